// Spans: a run of whole pages for one block that is too large, or too aligned, for a slot.
#pragma once

#include "claim.cuh"

namespace cuheap {
namespace detail {

// `size` and `align` are at most `arena_bytes`. Returns null if no run is free.
CUHEAP_OUTLINED void *allocate_span(const Layout &heap, u64 size, u64 align) {
  u32 *const crowd = &heap.control->active_cursors.value;
  u32 first;
#pragma unroll 1
  for (bool flushed = false;; flushed = true) {
    // If no cursor is active and the pool then stands still, no flush can help.
    const u64 pool = read_pool(heap);
    fence();
    const bool cursors_hold_pages = any_cursor_is_active(heap);
    first = take_run(heap, span_pages(heap, size), span_pages(heap, align));
    if (flushed) fetch_add<Order::relaxed>(crowd, 0 - starving_span);
    if (first != no_page) break;
    if (flushed || (!cursors_hold_pages && read_pool(heap) == pool)) return nullptr;
    fetch_add<Order::acquire>(crowd, starving_span);
    flush_cursors(heap);
  }
  finish_claim(heap, {first, span_pages(heap, size)});
  store(span_size(heap, first), size);
#pragma unroll 1
  for (u32 i = 1; i < span_pages(heap, size); ++i)
    store(page_state(heap, first + i), state_span_tail | i);
  store(page_state(heap, first), state_span_head);
  unpoison(page_start(heap, first), size);
  return page_start(heap, first);
}

// False if no span starts at `first`, or another lane freed it first.
CUHEAP_DEVICE bool release_span(const Layout &heap, u32 first) {
  if (compare_exchange<Order::acquire>(page_state(heap, first), state_span_head, state_free) !=
      state_span_head)
    return false;
  const u32 pages = span_pages(heap, load(span_size(heap, first)));
  set_states(heap, {first + 1, pages - 1}, state_free);
  poison(page_start(heap, first), u64(pages) << heap.page_shift);
  return_pages(heap, {first, pages});
  recall_rover(heap);
  return true;
}

} // namespace detail
} // namespace cuheap
