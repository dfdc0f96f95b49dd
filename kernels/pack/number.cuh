// Makes the index of all live blocks, straight from the registry: sums for each page, a scan of
// those, and then each block's place from its page's.
#pragma once

#include "outcome.cuh"

namespace cuheap {
namespace detail {

// The live blocks of a part of a slab, above their granules. A whole slab's fit too.
struct PartSums {
  u32 bits;

  static CUHEAP_DEVICE u32 of_block(u32 size) {
    return (1 << 16) + (size + granule_bytes - 1) / granule_bytes;
  }
  CUHEAP_DEVICE PageEnd ends() const { return {bits >> 16, (bits & 0xffff) * granule_bytes}; }
};

// A slab of several parts has its records in its slot table, so its head has room for their sums.
CUHEAP_DEVICE u32 *part_sums(Layout heap, u32 page) {
  return reinterpret_cast<u32 *>(page_head(heap, page) + head_sizes);
}

// Also adds each page's sums to those of its chunk, which the host has zeroed.
CUHEAP_DEVICE void count_blocks(Layout heap, const Job &job) {
  __shared__ u32 slab_sums[pack_threads];
  const u32 pages = reached_pages(heap);
  u32 ragged = 0;
  PageEnd own = {0, 0}; // Of this thread's page.
  const auto start = [&](u32 page, PageState state) {
    slab_sums[threadIdx.x] = 0, own = {0, 0};
    if (!state.starts_span()) return is_opened(heap, page, state);
    const Block block = block_within(heap, {page_start(heap, page), *span_size(heap, page)});
    own = {block.start != nullptr, pad(block.size, granule_bytes - 1)}, ragged |= u32(block.size);
    return false;
  };
  const auto count = [&](Part part, u32 thread) {
    u32 sums = 0;
    for_each_raw_block(heap, part, [&](auto raw) {
      const auto found = raw.within(heap, part);
      if (found.is_live) sums += PartSums::of_block(u32(found.size)), ragged |= u32(found.size);
    });
    sums = sum_warp(sums);
    if (lane_id() != 0) return;
    if (part_count(heap, part.state) > 1) part_sums(heap, part.page)[part.index] = sums;
    atomicAdd(&slab_sums[thread], sums);
  };
  for_each_part(heap, pages, start, count, [&](u32 page) {
    if (own.blocks == 0) own = PartSums{slab_sums[threadIdx.x]}.ends();
    job.page_ends[page] = own;
    if (own.blocks == 0) return;
    const u32 chunk = page / u32(Chunk::length(pages));
    post_add(partials(job, chunk_blocks) + chunk, own.blocks);
    post_add(partials(job, chunk_bytes) + chunk, own.bytes);
  });
  if (any_thread(ragged % granule_bytes != 0) && threadIdx.x == 0)
    store(partials(job, chunk_ragged), 1ull);
}

CUHEAP_DEVICE void number_blocks(Layout heap, const Job &job) {
  const u32 pages = reached_pages(heap);
  scan_values(&job.page_ends->blocks, 2, pages, partials(job, chunk_blocks));
  scan_values(&job.page_ends->bytes, 2, pages, partials(job, chunk_bytes));
  if (blockIdx.x != gridDim.x - 1) return;
  if (threadIdx.x == 0) heap.control->totals.value.numbered = pages;
  decide(heap, job, true);
  if (job.ragged != nullptr && threadIdx.x == 0) *job.ragged = *partials(job, chunk_ragged);
}

// Has some whole warp call `visit(part, before)` for each part of the slabs and spans that have a
// live block. `before` has the sums of all that comes earlier.
template <class Visit>
CUHEAP_DEVICE void for_each_numbered_part(Layout heap, const PageEnd *ends, Visit visit) {
  __shared__ PageEnd starts[pack_threads];
  const auto has_blocks = [&](u32 page, PageState) {
    const PageEnd start = starts[threadIdx.x] = page == 0 ? PageEnd{0, 0} : ends[page - 1];
    return start.blocks != ends[page].blocks;
  };
  const auto with_sums = [&](Part part, u32 thread) {
    const u32 sums =
        lane_id() < part.index ? load_global(part_sums(heap, part.page) + lane_id()) : 0;
    const PageEnd within = PartSums{sum_warp(sums)}.ends();
    visit(part,
          PageEnd{starts[thread].blocks + within.blocks, starts[thread].bytes + within.bytes});
  };
  for_each_part(heap, reached_pages(heap), has_blocks, with_sums, [](u32) {});
}

CUHEAP_DEVICE void list_blocks(Layout heap, const Job &job) {
  if (job.outcome->status != packed) return;
  const u64 rows = smaller(job.outcome->rows, job.row_capacity);
  for_each_numbered_part(heap, job.page_ends, [&](Part part, PageEnd before) {
    u64 *const sources = job.sources + before.blocks, *const ends = job.offsets + 1 + before.blocks;
    const u32 room = smaller<u64>(rows - smaller(before.blocks, rows), ~0u);
    u32 blocks = 0, bytes = 0; // A slab's sums fit 32 bits, and nothing comes after a span.
    for_each_raw_block(heap, part, [&](auto raw) {
      const auto found = raw.within(heap, part);
      const u32 live = ballot(all_lanes, found.is_live),
                row = blocks + count_bits(live & lanes_below());
      const u32 padded = found.is_live ? u32(pad(found.size, granule_bytes - 1)) : 0;
      const u32 end = bytes + scan_warp(padded, Add());
      if (found.is_live && row < room) {
        store_global(sources + row, reinterpret_cast<u64>(found.in(heap, part).start));
        store_global(ends + row, before.bytes + (end - padded + found.size));
      }
      blocks += count_bits(live);
      bytes = shuffle(all_lanes, end, warp_lanes - 1);
    });
  });
  if (grid_thread() == 0) job.offsets[0] = 0;
  for (u64 word = grid_thread(); word * 32 < rows; word += grid_threads())
    job.validity[word] = low_bits<u32>(u32(smaller<u64>(rows - word * 32, 32)));
}

} // namespace detail
} // namespace cuheap
