// The slow paths of `release`. See `CUHEAP_SLOW_PATH`.
#pragma once

#include "allocate_slowly.cuh"

namespace cuheap {
namespace detail {

constexpr u32 resident_threads = 1u << 18; // About what a large chip runs at once.

// Once a class has more listed slabs than its cursors and the frees under way account for, its
// holes should be used before the new slabs that cursors keep. Each further listing trims one
// cursor, unless it comes from slots that are freed in order: their slab is likely to empty.
CUHEAP_OUTLINED void trim_cursor(const Layout &heap, u32 size_class, u32 listed_slabs) {
  Cursor(heap, size_class, listed_slabs & stripe_mask(heap, size_class)).trim();
}

CUHEAP_DEVICE bool should_trim(const Layout &heap, u32 size_class, u32 listed_slabs) {
  const u32 passing = divide_small(resident_threads - 1, slab_capacity(heap, size_class));
  return listed_slabs >
         4 * (stripe_mask(heap, size_class) + 1) + smaller(passing, heap.pages / 256);
}

CUHEAP_SLOW_PATH void cuheap_finish_release(const Layout &heap, u32 lanes, u32 page, u32 old,
                                            u32 slots, bool in_order, u32 dead) {
  if (dead != no_byte) count_bad_free(heap, page_start(heap, page) + dead);
  const bool settles = slots != 0 && must_settle(heap, old, slots);
  // Another leader of this warp may wait for this one's listing, so that comes first.
  if (settles) {
    const u32 listed_slabs = settle_slab(heap, page, old, slots);
    if (!in_order && should_trim(heap, class_of_state(old), listed_slabs))
      trim_cursor(heap, class_of_state(old), listed_slabs);
  }
  sync_lanes(lanes);
  if (slots != 0 && !settles && (old & state_listed) == 0) await_listing(heap, page);
  sync_lanes(lanes);
}

CUHEAP_SLOW_PATH void cuheap_release_any(const Layout &heap, u32 lanes, const void *address,
                                         BadFree bad_free) {
  const Target target = aim(heap, lanes, address);
  if (!target.is_slot && address != nullptr) {
    const bool freed = arena_offset(heap, address) < arena_bytes(heap) && target.byte == 0 &&
                       release_span(heap, target.page);
    if (!freed && bad_free == BadFree::count) count_bad_free(heap, address);
  }
  release_slots(heap, lanes, target, bad_free);
}

} // namespace detail
} // namespace cuheap
