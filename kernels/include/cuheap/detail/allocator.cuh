// `allocate` and `release`: the lanes of a warp group up, and one of each group acts for all.
//
// Every warp operation here names all the lanes that are still at work, never one group: a mask
// that differs between lanes makes the hardware run the groups one after another.
#pragma once

#include "faults.cuh"
#include "request.cuh"
#include "span.cuh"

namespace cuheap {
namespace detail {

// Turns a group's grant into live slots. Returns null in the lanes that it does not stretch to.
CUHEAP_DEVICE void *claim_slots(const Layout &heap, u32 lanes, u32 peers, Grant grant,
                                u32 size_class, u32 size) {
  const u32 rank = count_bits(peers & lanes_below());
  const bool served = rank < grant.count();
  const u32 capacity = slab_capacity(heap, size_class);
  const u32 slabs = grant.scattered() ? 0 : divide_small(grant.first() + rank, capacity);
  const u32 page = grant.page() + slabs;
  u32 slot = grant.first() + rank - slabs * capacity;

  // Tickets in new slabs name consecutive slots, so the first lane of each word sets all its bits.
  const bool sets = served && !grant.scattered() && (rank == 0 || slot % 32 == 0);
  const u32 setters = ballot(lanes, sets) & peers & (lanes_below() * 2 + 1);
  u32 taken = ~0u;
  if (sets) {
    const u32 bits = low_bits<u32>(smaller(grant.count() - rank, capacity - slot)) << slot % 32;
    // Acquire, passed on by `sync_lanes`: pairs with the fence in `release`.
    taken = fetch_or<Order::acquire>(heap.live + live_index(heap, page, slot), bits);
  }
  taken = shuffle(lanes, taken, setters == 0 ? lane_id() : highest_bit(setters));
  sync_lanes(lanes);
  if (!served) return nullptr;

  // A lane that was promised a hole in the same slab may have taken this slot. Another is free.
  if (taken >> slot % 32 & 1) slot = claim_any_slot(resident(heap), page, capacity, slot);
  record_slot_size(heap, page, size_class, slot, size);
  return page_start(heap, page) + slot * slot_bytes(size_class);
}

// With its own class exhausted, a block can still take a larger slot that is aligned well enough.
CUHEAP_OUTLINED u32 fallback_class(const Layout &heap, u32 size_class, u32 align) {
  for (u64 held = held_classes_above(heap, size_class); held != 0; held &= held - 1)
    if ((slot_bytes(lowest_bit(held)) & (align - 1)) == 0) return lowest_bit(held);
  return no_class;
}

// Called together by `lanes`. `size` and `align` are at most `largest_slot_bytes`.
CUHEAP_DEVICE void *allocate_slot(const Layout &heap, u32 lanes, u32 size, u32 align) {
  for (u32 size_class = class_for((larger(size, 1u) + align - 1) & (0 - align));;) {
    const u32 peers = lanes_matching(lanes, size_class);
    Grant grant;
    if ((peers & lanes_below()) == 0) grant = request_slots(heap, size_class, count_bits(peers));
    grant.share(lanes, lowest_bit(peers));
    void *const block = claim_slots(heap, lanes, peers, grant, size_class, size);
    if (grant.count() == 0) size_class = fallback_class(resident(heap), size_class, align);
    const bool done = block != nullptr || size_class == no_class;
    lanes = ballot(lanes, !done);
    if (done) return block;
  }
}

CUHEAP_DEVICE void *allocate(const Layout &heap, u64 size, u64 align) {
  stamp_layout();
  const u32 lanes = active_lanes();
  const u64 reach = larger(size, align);
  const bool valid = align != 0 && (align & (align - 1)) == 0 && reach <= arena_bytes(heap);
  const bool small = valid && reach <= largest_slot_bytes(heap);
  const u32 small_lanes = ballot(lanes, small);
  void *block = nullptr;
  if (small) {
    block = allocate_slot(heap, small_lanes, static_cast<u32>(size), static_cast<u32>(align));
  } else if (valid) {
    block = allocate_span(resident(heap), size, align);
  }
  if (block != nullptr) unpoison(block, size);
  const u32 failed = ballot(lanes, block == nullptr);
  if (block == nullptr) count_failures(resident(heap), failed, size);
  return block;
}

// Frees the live block that starts at `address`. If there is none, returns false and changes
// nothing.
CUHEAP_DEVICE bool release(const Layout &heap, const void *address) {
  stamp_layout();
  const u32 lanes = active_lanes();
  const u64 offset = arena_offset(heap, address);
  const u32 page = static_cast<u32>(offset >> heap.page_shift);
  const u32 byte = offset & (page_bytes(heap) - 1);
  const u32 state = offset < arena_bytes(heap) ? load(heap.states + page) : state_free;

  // Release, for every lane: our stores to the block must land before its next owner's. Pairs with
  // the acquires on live bits, and through the pool with the one in `Cursor::draw`.
  sync_lanes(lanes);
  fence();

  const u32 size_class = is_slab(state) ? class_of_state(state) : 0;
  const u32 slot = slot_at(size_class, byte);
  const bool in_slab = is_slab(state) && slot * slot_bytes(size_class) == byte;
  if (in_slab) poison(address, slot_bytes(size_class));
  const u32 word = in_slab ? live_index(heap, page, slot) : ~0u;
  const u32 peers = lanes_matching(lanes, word);
  const u32 rank = count_bits(peers & lanes_below()), leader = lowest_bit(peers);

  // Lanes that hold consecutive slots in order clear their bits with one atomic. Otherwise each
  // clears its own, so that of two lanes with one block just one finds it live.
  const bool in_order = (ballot(lanes, shuffle(lanes, slot, leader) + rank != slot) & peers) == 0;
  u32 live = 0;
  if (in_slab && (rank == 0 || !in_order)) {
    const u32 bits = low_bits<u32>(in_order ? count_bits(peers) : 1) << slot % 32;
    live = fetch_and<Order::relaxed>(heap.live + word, ~bits);
  }
  const bool freed = shuffle(lanes, live, in_order ? leader : lane_id()) >> slot % 32 & 1;
  const u32 slots = count_bits(ballot(lanes, freed) & peers);
  if (rank == 0 && slots != 0) give_back(heap, page, slots);
  const bool freed_span =
      state == state_span_head && byte == 0 && release_span(resident(heap), page);
  // No lane may go on to ask for its slot again before its leader has given it back.
  sync_lanes(lanes);
  return freed || freed_span;
}

} // namespace detail
} // namespace cuheap
