// A survey's first step. Pages are counted inside the gate, but may reach the pool later. So the
// pool is whole only once it has as many as were counted.
#pragma once

#include "pool.cuh"

namespace cuheap {
namespace detail {

// Counts the free pages in the `words` that one word of the pool's summary stands for, and leaves
// in it just those that have some.
CUHEAP_INLINE u32 recount_words(const PageSet &pool, u32 summary, u64 words) {
  u32 pages = 0;
  u64 filled = 0;
#pragma unroll 1
  while (words != 0) {
    const u32 bit = lowest_bit(words) / 4 * 4;
    u64 four[4];
    load_four(pool.word(summary * 64 + bit), four);
    words &= ~(15ull << bit);
    // With this test, `ptxas` starts both halves of the load before it waits for either.
    if ((four[0] | four[1] | four[2] | four[3]) == 0) continue;
    u32 found = 0;
#pragma unroll
    for (u32 k = 0; k < 4; ++k) pages += count_bits(four[k]), found |= u32(four[k] != 0) << k;
    filled |= u64(found) << bit;
  }
  store(pool.summary(summary), filled);
  return pages;
}

// Called together by the `team` that has closed the gate. Waits for the pages that are on their way
// back, and makes the pool's summary exact. Only its first look goes by that summary, which may
// lack those pages.
CUHEAP_OUTLINED void settle_pool(PassedLayout passed, Group team) {
  const Layout &heap = passed;
  const PageSet pool(heap, pool_set);
  const u32 words = (recorded_pages(heap) + 63) / 64;
  u32 counted = count_pages(heap).free();
  keep_on_stack(team, counted);
#pragma unroll 1
  for (bool is_first = true;; is_first = false, pause()) {
    u32 found = 0;
#pragma unroll 1
    for (u32 index = team.rank(); index * 64 < words; index += team.count())
      found += recount_words(pool, index,
                             is_first ? load(pool.summary(index)) : bits_from(index * 64, words));
    if (sum_over_lanes<1 << max_page_bits>(team.peers, found) >= counted) break;
  }
  sync_lanes(team.peers);
}

} // namespace detail
} // namespace cuheap
