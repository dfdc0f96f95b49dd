// Makes pages present or absent. An absent page has no memory, and is never in the pool; its state
// says that it is free.
#pragma once

#include "free.cuh"

namespace cuheap {
namespace detail {

// The pages are absent, and they and their records have been given memory.
CUHEAP_DEVICE void add_pages(Layout heap, Run run) {
  const u32 words = page_granules(heap) / 32;
  for (u64 page = grid_thread() / warp_lanes; page < run.pages;
       page += grid_threads() / warp_lanes) {
    const Slab slab(heap, run.first + u32(page), granule_bytes, page_granules(heap));
    for (u32 word = lane_id(); word < words; word += warp_lanes) *slab.word(word) = 0;
  }
  clear_heads(heap, run.first + u32(grid_thread()), run.first + run.pages, u32(grid_threads()));
  if (grid_thread() == 0) admit_pages(heap, run);
}

// The pages are in the pool. They also leave the sets that are only hints, where one may linger.
CUHEAP_DEVICE void remove_pages(Layout heap, Run run) {
  const u32 end = run.first + run.pages;
  for (u64 index = run.first / 64 + grid_thread(); index * 64 < end; index += grid_threads()) {
    for (u32 set = 0; set < set_count; ++set) {
      u64 *const word = PageSet(heap, set).word(u32(index));
      if (*word == 0) continue;
      post_and(word, ~bits_from(larger(u32(index) * 64, run.first), end));
      PageSet(heap, set).tidy(u32(index));
    }
  }
  if (grid_thread() == 0) count_present(heap, -int(run.pages));
}

} // namespace detail
} // namespace cuheap
