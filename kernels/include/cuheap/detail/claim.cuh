// Turns promises into live slots. Each function here is called together by `lanes`.
#pragma once

#include "request.cuh"

namespace cuheap {
namespace detail {

struct Slot {
  u32 page;
  u32 index;
};

// The slot that a ticket names in a run of new slabs.
CUHEAP_DEVICE Slot slot_for_ticket(u32 first_page, u32 ticket, u32 capacity) {
  const u32 slabs = divide_small(ticket, capacity);
  return {first_page + slabs, ticket - slabs * capacity};
}

// Sets the live bits of consecutive slots, one atomic for each word. `from_here` counts this lane's
// slot and those after it. Returns, in the lane that set a word, the bits that were set already: a
// lane that was promised a hole in the same slab may have taken them.
CUHEAP_DEVICE u32 claim_in_order(const Layout &heap, Slot slot, bool first, u32 from_here,
                                 u32 capacity) {
  if (!first && slot.index % 32 != 0) return 0;
  const u32 bits = low_bits<u32>(smaller(from_here, capacity - slot.index)) << slot.index % 32;
  // Acquire, passed on by `sync_lanes`: pairs with the fence in `release`.
  return fetch_or<Order::acquire>(live_word(heap, slot.page, slot.index), bits) & bits;
}

// The first free slot after `skip` others, going round the slab from `slot`.
CUHEAP_DEVICE u32 find_free_slot(const Layout &heap, Slot slot, u32 capacity, u32 skip) {
  u64 unseen = ~0ull << slot.index % 64;
  for (u32 base = slot.index / 64 * 64;; base = base + 64 < capacity ? base + 64 : 0) {
    const u64 live = load(reinterpret_cast<const u64 *>(live_word(heap, slot.page, base)));
    const u64 free = ~live & unseen & low_bits<u64>(smaller(capacity - base, 64u));
    if (skip < count_bits(free)) return base + nth_bit(free, skip);
    skip -= count_bits(free);
    unseen = ~0ull;
  }
}

// Gives each lane that is `searching` a hole in its slab, looking from `slot` on. Its promise
// guarantees one. Returns the slot's index, which in the other lanes is unchanged.
CUHEAP_DEVICE u32 claim_holes(const Layout &heap, u32 lanes, bool searching, Slot slot,
                              u32 capacity) {
  do {
    const Group group(lanes, searching ? slot.page : no_page);
    const u32 start = shuffle(lanes, slot.index, group.leader());
    if (searching) {
      slot.index = find_free_slot(heap, {slot.page, start}, capacity, group.rank());
      const u32 bit = 1u << slot.index % 32;
      // Acquire: the slot's last owner has finished with it. Pairs with the fence in `release`.
      searching = fetch_or<Order::acquire>(live_word(heap, slot.page, slot.index), bit) & bit;
    }
  } while (any_lane(lanes, searching));
  return slot.index;
}

// Whether this lane's slot is among those that `claim_in_order` found `taken`.
CUHEAP_DEVICE bool lost_slot(u32 lanes, bool in_order, Slot slot, u32 taken) {
  const Group word(lanes, in_order ? word_key(slot.page, slot.index) : ~0u);
  return shuffle(lanes, taken, word.leader()) >> slot.index % 32 & 1;
}

// Records a claimed slot's size, and gives its block.
CUHEAP_DEVICE void *hand_out(const Layout &heap, u32 size_class, Slot slot, u32 size) {
  record_slot_size(heap, slot.page, size_class, slot.index, size);
  void *const block = page_start(heap, slot.page) + slot.index * slot_bytes(size_class);
  unpoison(block, size);
  return block;
}

} // namespace detail
} // namespace cuheap
