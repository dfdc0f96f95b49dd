// Makes pages present or absent. An absent page has no memory, and is never in the pool; its state
// says that it is free.
#pragma once

#include "job.cuh"

namespace cuheap {
namespace detail {

// Has some thread of the grid call `visit(word, bits)` for each leaf word of a run.
template <class Visit> CUHEAP_DEVICE void for_each_leaf(Run run, Visit visit) {
  const u32 end = run.first + run.pages;
  for (u64 word = run.first / 64 + grid_thread(); word * 64 < end; word += grid_threads())
    visit(u32(word), run_bits(larger(u32(word) * 64, run.first), end));
}

CUHEAP_DEVICE void count_present(const Layout &heap, u32 word, int pages) {
  Presence &present = heap.control->present.value;
  fetch_add<Order::relaxed>(&present.pages, u32(pages));
  fetch_add<Order::relaxed>(present.parts + word % pool_parts, u32(pages));
  fetch_add<Order::relaxed>(pool_part(heap, word * 64), pool_version_step + pages);
}

// The pages are absent, and have been given memory.
CUHEAP_DEVICE void add_pages(const Layout &heap, Run run) {
  if (grid_thread() == 0) poison(page_start(heap, run.first), u64(run.pages) << heap.page_shift);
  for_each_leaf(run, [&](u32 word, u64 bits) {
    count_present(heap, word, count_bits(bits));
    PageSet(heap, present_set).insert(word, bits);
    PageSet(heap, pool_set).insert(word, bits);
  });
}

// The pages are in the pool.
CUHEAP_DEVICE void remove_pages(const Layout &heap, Run run) {
  for_each_leaf(run, [&](u32 word, u64 bits) {
    count_present(heap, word, -int(count_bits(bits)));
    for (u32 set = pool_set; set <= present_set; ++set) {
      PageSet(heap, set).remove(word, bits);
      PageSet(heap, set).tidy(word);
    }
  });
}

} // namespace detail
} // namespace cuheap
