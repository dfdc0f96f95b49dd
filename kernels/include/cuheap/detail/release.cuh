// `release`: the lanes of a warp group up by live word, and each group's leader gives its slots
// back. As in `allocate`, the whole warp leaves the fast path together.
#pragma once

#include "allocate.cuh"

namespace cuheap {
namespace detail {

constexpr u32 resident_threads = 1u << 18; // About what a large chip runs at once.

// Whether to count a free of something that is neither null nor the start of a live block.
enum class BadFree { count, ignore };

// Once a class has more listed slabs than its cursors and the frees under way account for, its
// holes should be used before the new slabs that cursors keep. Each further listing trims one
// cursor.
CUHEAP_OUTLINED void trim_cursor(const Layout &heap, u32 size_class, u32 listed_slabs) {
  Cursor(heap, size_class, listed_slabs & stripe_mask(heap, size_class)).trim();
}

CUHEAP_DEVICE bool should_trim(const Layout &heap, u32 size_class, u32 listed_slabs) {
  const u32 passing = divide_small(resident_threads - 1, slab_capacity(heap, size_class));
  return listed_slabs >
         4 * (stripe_mask(heap, size_class) + 1) + smaller(passing, heap.pages / 256);
}

// Frees a span, or notes a bad free.
CUHEAP_OUTLINED void release_stray(const Layout &heap, const void *address, BadFree bad_free) {
  const u64 offset = arena_offset(heap, address);
  const bool freed = offset < arena_bytes(heap) && (offset & (page_bytes(heap) - 1)) == 0 &&
                     release_span(heap, static_cast<u32>(offset >> heap.page_shift));
  if (!freed && bad_free == BadFree::count) count_bad_free(heap, address);
}

// The rest of `release`. Each leader has added `slots` to the state of `page`, which was `old`.
// `stray` is null, or the lane's address if that was no live slot.
CUHEAP_OUTLINED void finish_release(const Layout &heap, u32 lanes, u32 page, u32 old, u32 slots,
                                    const void *stray, BadFree bad_free) {
  const bool settles = slots != 0 && must_settle(heap, class_of_state(old), old, slots);
  // Another leader of this warp may wait for this one's listing, so that comes first.
  if (settles) {
    const u32 listed_slabs = settle_slab(heap, page, old, slots);
    if (should_trim(heap, class_of_state(old), listed_slabs))
      trim_cursor(heap, class_of_state(old), listed_slabs);
  }
  sync_lanes(lanes);
  if (slots != 0 && !settles && (old & state_listed) == 0) await_listing(heap, page);
  if (stray != nullptr) release_stray(heap, stray, bad_free);
  sync_lanes(lanes);
}

// Frees the live block that starts at `address`. If there is none, it changes nothing.
CUHEAP_DEVICE void release(const Layout &heap, const void *address, BadFree bad_free) {
  stamp_layout();
  const u32 lanes = active_lanes();
  const u64 offset = arena_offset(heap, address);
  const u32 page = static_cast<u32>(offset >> heap.page_shift);
  const u32 byte = offset & (page_bytes(heap) - 1);
  const u32 state = offset < arena_bytes(heap) ? load(page_state(heap, page)) : state_free;

  // Release, for every lane: our stores to the block must land before its next owner's. Pairs with
  // the acquires on live bits, and through the pool with the one in `Cursor::draw`.
  sync_lanes(lanes);
  fence();

  const u32 size_class = is_slab(state) ? class_of_state(state) : 0;
  const u32 slot = slot_at(size_class, byte);
  const bool in_slab = is_slab(state) && slot * slot_bytes(size_class) == byte;
  if (in_slab) poison(address, smaller(slot_bytes(size_class), page_bytes(heap) - byte));
  const Group group(lanes, in_slab ? page << 7 | slot / 32 : ~0u);

  // Lanes that hold consecutive slots in order clear their bits with one atomic. Otherwise each
  // clears its own, so that of two lanes with one block just one finds it live.
  const bool astray = shuffle(lanes, slot, group.leader()) + group.rank() != slot;
  const bool in_order = (ballot(lanes, astray) & group.peers) == 0;
  u32 live = 0;
  if (in_slab && (group.leads() || !in_order)) {
    const u32 bits = low_bits<u32>(in_order ? group.count() : 1) << slot % 32;
    live = fetch_and<Order::relaxed>(live_word(heap, page, slot), ~bits);
  }
  const bool freed = shuffle(lanes, live, in_order ? group.leader() : lane_id()) >> slot % 32 & 1;
  const u32 freed_peers = ballot(lanes, freed) & group.peers;
  const u32 slots = group.leads() ? count_bits(freed_peers) : 0;
  const u32 old = slots != 0 ? fetch_add<Order::relaxed>(page_state(heap, page), slots) : 0;

  const bool stray = !freed && address != nullptr;
  if (any_lane(lanes, stray | ((slots != 0) & must_settle(heap, size_class, old, slots))))
    return finish_release(resident(heap), lanes, page, old, slots, stray ? address : nullptr,
                          bad_free);
  if (slots != 0 && (old & state_listed) == 0) await_listing(heap, page);
  // No lane may go on to ask for its slot again before its leader has given it back.
  sync_lanes(lanes);
}

} // namespace detail
} // namespace cuheap
