// Makes the index of all live blocks, straight from the registry: sums for each page, a scan of
// those, and then each block's place from its page's.
#pragma once

#include "outcome.cuh"

namespace cuheap {
namespace detail {

// The live blocks of a whole slab or span and their padded bytes, and those that come before a
// part.
struct PartSums {
  PageEnd all, before;
  bool is_ragged; // Some block of the part needs padding.
};

CUHEAP_DEVICE PartSums sum_part(Layout heap, Part part) {
  u32 blocks = 0, ragged = 0;
  u64 bytes = 0;
  for_each_block_of(heap, part, [&](Block block) {
    blocks += block.start != nullptr, ragged |= u32(block.size);
    bytes += pad(block.size, granule_bytes - 1);
  });
  const bool is_ragged = any_lane(all_lanes, ragged % granule_bytes != 0);
  if (!part.is_shared) return {{sum_warp(blocks), sum_warp(bytes)}, {0, 0}, is_ragged};
  // A slab's sums fit 32 bits, so one scan has both.
  const u64 own = u64(blocks) << 32 | bytes;
  const Scanned scanned = scan_thread_block(own, Add());
  const u64 before = shuffle(all_lanes, scanned.inclusive - own, 0);
  return {{scanned.total >> 32, u32(scanned.total)}, {before >> 32, u32(before)}, is_ragged};
}

// Also adds each page's sums to those of its chunk, which the host has zeroed.
CUHEAP_DEVICE void count_blocks(Layout heap, const Job &job) {
  const u32 pages = reached_pages(heap), chunk_pages = static_cast<u32>(Chunk::length(pages));
  const auto count = [&](Part part) {
    const PartSums sums = sum_part(heap, part);
    Partial &partial = job.partials[part.page / chunk_pages];
    if (lane_id() == 0 && sums.is_ragged) store(&partial.ragged, 1ull);
    if ((part.is_shared ? threadIdx.x : lane_id()) != 0) return;
    job.page_ends[part.page] = sums.all;
    if (sums.all.blocks != 0)
      post_add(&partial.blocks, sums.all.blocks), post_add(&partial.bytes, sums.all.bytes);
  };
  for_each_part(heap, pages, count, [&](u32 page) { job.page_ends[page] = {0, 0}; });
}

CUHEAP_DEVICE void number_blocks(Layout heap, const Job &job) {
  const u32 pages = reached_pages(heap);
  scan_values(&job.page_ends->blocks, 2, pages, job.partials, &Partial::blocks);
  scan_values(&job.page_ends->bytes, 2, pages, job.partials, &Partial::bytes);
  if (blockIdx.x != gridDim.x - 1) return;
  decide(heap, job, sum_partials(job.partials, &Partial::blocks, gridDim.x), no_row);
  if (job.ragged == nullptr) return;
  const u64 ragged = sum_partials(job.partials, &Partial::ragged, gridDim.x);
  if (threadIdx.x == 0) *job.ragged = ragged;
}

// Has some whole warp call `visit(part, before)` for each part of the slabs and spans that have a
// live block. `before` has the sums of all that comes earlier.
template <class Visit>
CUHEAP_DEVICE void for_each_numbered_part(Layout heap, const PageEnd *ends, Visit visit) {
  const auto with_sums = [&](Part part) {
    const PageEnd before = part.page == 0 ? PageEnd{0, 0} : ends[part.page - 1];
    if (before.blocks == ends[part.page].blocks) return;
    const PageEnd within = part.is_shared ? sum_part(heap, part).before : PageEnd{0, 0};
    visit(part, PageEnd{before.blocks + within.blocks, before.bytes + within.bytes});
  };
  for_each_part(heap, reached_pages(heap), with_sums, [](u32) {});
}

CUHEAP_DEVICE void list_blocks(Layout heap, const Job &job) {
  if (job.outcome->status != packed) return;
  const u64 rows = smaller(job.outcome->rows, job.row_capacity);
  for_each_numbered_part(heap, job.page_ends, [&](Part part, PageEnd before) {
    for_each_block_of(heap, part, [&](Block block) {
      // A slab's sums fit 32 bits, and nothing comes after a span.
      const u32 live = ballot(all_lanes, block.start != nullptr);
      const u32 padded = u32(pad(block.size, granule_bytes - 1)), end = scan_warp(padded, Add());
      const u64 row = before.blocks + count_bits(live & lanes_below());
      if (block.start != nullptr && row < rows) {
        job.sources[row] = reinterpret_cast<u64>(block.start);
        job.offsets[row + 1] = before.bytes + (end - padded) + block.size;
      }
      before.blocks += count_bits(live);
      before.bytes += shuffle(all_lanes, end, warp_lanes - 1);
    });
  });
  if (grid_thread() == 0) job.offsets[0] = 0;
  for (u64 word = grid_thread(); word * 32 < rows; word += grid_threads())
    job.validity[word] = low_bits<u32>(u32(smaller<u64>(rows - word * 32, 32)));
}

} // namespace detail
} // namespace cuheap
