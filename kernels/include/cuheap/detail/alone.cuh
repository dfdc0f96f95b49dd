// The fast paths for a lane that calls by itself. They make the same accesses as `allocate` and
// `release`, without the warp operations, whose latency no other lane shares.
//
// Only bind.cu has them. Inlined, they would add to the code at every call.
#pragma once

#include "release_slowly.cuh"

namespace cuheap {
namespace detail {

CUHEAP_DEVICE bool is_alone() { return active_lanes() == own_lane(); }

CUHEAP_DEVICE void *allocate_alone(const Layout &heap, u64 size) {
  if (!fits_slot(heap, size, granule_bytes))
    return cuheap_allocate_any(heap, own_lane(), size, granule_bytes);
  const u32 size_class = class_for_request(u32(size), granule_bytes);
  const u32 stripe = home_stripe(heap, size_class);
  const u64 drawn = Cursor(heap, size_class, stripe).draw(1);
  if (cursor_next(drawn) >= cursor_limit(drawn))
    return allocate_slowly(heap, own_lane(), Request(u32(size), granule_bytes, size_class), stripe,
                           drawn);

  const u32 capacity = slab_capacity(heap, size_class);
  const Slot slot = slot_for_ticket(cursor_page(drawn), cursor_next(drawn), capacity);
  if (const u32 taken = claim_in_order(heap, slot, true, 1, capacity))
    return cuheap_replace_taken_slots(heap, own_lane(), size_class, slot, u32(size), taken);
  return hand_out(heap, size_class, slot, u32(size));
}

CUHEAP_DEVICE void release_alone(const Layout &heap, const void *address) {
  if (address == nullptr) return;
  const u64 offset = arena_offset(heap, address);
  const u32 page = smaller(static_cast<u32>(offset >> heap.page_shift), heap.pages - 1);
  u32 *const state = page_state(heap, page);
  const u32 kind = load(state);
  fence(); // Release, as in `aim`.
  // Checked only now, since a branch keeps `ptxas` from starting on `kind` before the fence. It
  // would wait for the load and the fence in turn.
  if (offset >= arena_bytes(heap)) return count_bad_free(heap, address);
  const Target target = target_at(heap, address, page, kind);
  if (!target.is_slot) return cuheap_release_any(heap, own_lane(), address, BadFree::count);

  const u32 bit = 1u << target.slot % 32;
  if ((fetch_and<Order::relaxed>(state + state_words + target.slot / 32, ~bit) & bit) == 0)
    return count_bad_free(heap, address);
  const u32 old = fetch_add<Order::relaxed>(state, 1u);
  if (((old & state_listed) == 0) | is_all_room(heap, class_of_state(kind), room_of(old) + 1))
    cuheap_finish_release(heap, own_lane(), page, old, 1, true, no_byte);
}

} // namespace detail
} // namespace cuheap
