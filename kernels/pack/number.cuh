// Makes the index of all live blocks, straight from the registry: sums for each page, a scan of
// those, and then each block's place from its page's.
#pragma once

#include "outcome.cuh"

namespace cuheap {
namespace detail {

// Also adds each page's sums to those of its chunk, which the host has zeroed.
CUHEAP_DEVICE void count_blocks(Layout heap, const Job &job) {
  const u32 pages = reached_pages(heap), chunk_pages = static_cast<u32>(Chunk::length(pages));
  const auto count = [&](u32 page, PageState state) {
    u32 blocks = 0, ragged = 0;
    u64 bytes = 0;
    for_each_block_of(heap, page, state, [&](Block block) {
      blocks += block.start != nullptr, ragged |= u32(block.size);
      bytes += pad(block.size, granule_bytes - 1);
    });
    const PageEnd sums = {sum_warp(blocks), sum_warp(bytes)};
    const bool is_ragged = any_lane(all_lanes, ragged % granule_bytes != 0);
    if (lane_id() != 0) return;
    job.page_ends[page] = sums;
    Partial &partial = job.partials[page / chunk_pages];
    if (sums.blocks != 0)
      post_add(&partial.blocks, sums.blocks), post_add(&partial.bytes, sums.bytes);
    if (is_ragged) store(&partial.ragged, 1ull);
  };
  for_each_page(heap, pages, count, [&](u32 page) { job.page_ends[page] = {0, 0}; });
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

// Has some whole warp call `visit(page, state, before)` for each slab or span that has a live
// block. `before` has the sums of all earlier pages.
template <class Visit>
CUHEAP_DEVICE void for_each_numbered_page(Layout heap, const PageEnd *ends, Visit visit) {
  const auto with_sums = [&](u32 page, PageState state) {
    const PageEnd before = page == 0 ? PageEnd{0, 0} : ends[page - 1];
    if (before.blocks != ends[page].blocks) visit(page, state, before);
  };
  for_each_page(heap, reached_pages(heap), with_sums, [](u32) {});
}

CUHEAP_DEVICE void list_blocks(Layout heap, const Job &job) {
  if (job.outcome->status != packed) return;
  const u64 rows = smaller(job.outcome->rows, job.row_capacity);
  for_each_numbered_page(heap, job.page_ends, [&](u32 page, PageState state, PageEnd before) {
    for_each_block_of(heap, page, state, [&](Block block) {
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
