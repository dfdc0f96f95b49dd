// `release`: the lanes of a warp group up by live word, and each group's leader gives its slots
// back. As in `allocate`, the whole warp leaves the fast path together.
#pragma once

#include "allocate.cuh"

namespace cuheap {
namespace detail {

constexpr u32 no_byte = ~0u;

// Whether to count a free of something that is neither null nor the start of a live block.
enum class BadFree { count, ignore };

// The rest of `release_slots`. Each leader has added `slots` to the state of `page`, which was
// `old`; they were `in_order` if they had no gaps. A lane whose slot was not live has `dead` set to
// its byte in the page.
CUHEAP_SLOW_PATH void cuheap_finish_release(const Layout &heap, u32 lanes, u32 page, u32 old,
                                            u32 slots, bool in_order, u32 dead);

// For a warp in which some lane's address is neither null nor the start of a slot.
CUHEAP_SLOW_PATH void cuheap_release_any(const Layout &heap, u32 lanes, const void *address,
                                         BadFree bad_free);

// What an address that is being freed points to.
struct Target {
  u32 page, byte, slot;
  bool is_slot; // It is the start of one, live or not.
};

// `state` is that of the address's `page`. The caller has made its release fence.
CUHEAP_DEVICE Target target_at(const Layout &heap, const void *address, u32 page, u32 state) {
  const u32 byte = static_cast<u32>(arena_offset(heap, address)) - (page << heap.page_shift);
  const u32 size_class = is_slab(state) ? class_of_state(state) : 0;
  const u32 slot = slot_at(size_class, byte);
  const bool is_slot = is_slab(state) && slot * slot_bytes(size_class) == byte;
  if (is_slot) poison(address, smaller(slot_bytes(size_class), page_bytes(heap) - byte));
  return {page, byte, slot, is_slot};
}

// Called together by `lanes`, before they free anything.
CUHEAP_DEVICE Target aim(const Layout &heap, u32 lanes, const void *address) {
  const u64 offset = arena_offset(heap, address);
  const u32 page = static_cast<u32>(offset >> heap.page_shift);
  const u32 state = offset < arena_bytes(heap) ? load(page_state(heap, page)) : state_free;

  // Release, for every lane: our stores to the block must land before its next owner's. Pairs with
  // the acquires on live bits, and through the pool with the one in `Cursor::draw`.
  sync_lanes(lanes);
  fence();
  return target_at(heap, address, page, state);
}

// Called together by `lanes`. Frees the targets that are slots.
CUHEAP_DEVICE void release_slots(const Layout &heap, u32 lanes, Target target, BadFree bad_free) {
  const u32 page = target.page, slot = target.slot;
  const Group group(lanes, target.is_slot ? word_key(page, slot) : ~0u);

  // Lanes that hold consecutive slots in order clear their bits with one atomic. Otherwise each
  // clears its own, so that of two lanes with one block just one finds it live.
  const bool astray = shuffle(lanes, slot, group.leader()) + group.rank() != slot;
  const bool in_order = (ballot(lanes, astray) & group.peers) == 0;
  u32 live = 0;
  if (target.is_slot && (group.leads() || !in_order)) {
    const u32 bits = ((2u << (in_order ? group.count() - 1 : 0)) - 1) << slot % 32;
    live = fetch_and<Order::relaxed>(live_word(heap, page, slot), ~bits);
  }
  const bool freed = shuffle(lanes, live, in_order ? group.leader() : lane_id()) >> slot % 32 & 1;
  const u32 freed_peers = ballot(lanes, freed) & group.peers;
  const u32 slots = group.leads() ? count_bits(freed_peers) : 0;
  const u32 old = slots != 0 ? fetch_add<Order::relaxed>(page_state(heap, page), slots) : 0;

  const bool dead = target.is_slot && !freed && bad_free == BadFree::count;
  const bool settles = must_settle(heap, old, slots);
  if (any_lane(lanes, dead | ((slots != 0) & settles)))
    return cuheap_finish_release(resident(heap), lanes, page, old, slots, in_order,
                                 dead ? target.byte : no_byte);
  if (slots != 0 && (old & state_listed) == 0) await_listing(heap, page);
  // No lane may go on to ask for its slot again before its leader has given it back.
  sync_lanes(lanes);
}

// Frees the live block that starts at `address`. If there is none, it changes nothing.
CUHEAP_DEVICE void release(const Layout &heap, const void *address, BadFree bad_free) {
  stamp_layout();
  const u32 lanes = active_lanes();
  const Target target = aim(heap, lanes, address);
  if (any_lane(lanes, !target.is_slot && address != nullptr))
    return cuheap_release_any(resident(heap), lanes, address, bad_free);
  release_slots(heap, lanes, target, bad_free);
}

} // namespace detail
} // namespace cuheap
