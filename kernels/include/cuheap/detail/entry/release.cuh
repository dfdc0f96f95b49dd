// `release`: the lanes of a warp group up by slab. Each clears its live bit, which also finds a
// double free, and adds to the slab's room. Whoever makes the first room lists the slab, and
// whoever empties it retires it.
#pragma once

#include "../pages/gate.cuh"
#include "../slabs/room.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

// Whether to count a free of something that is neither null nor the start of a live block.
enum class BadFree { count, ignore };

// Frees the live block that starts at `address`. If there is none, it changes nothing.
template <class Source>
CUHEAP_INLINE void release(const Source &source, const void *address, BadFree bad_free) {
  const Layout &heap = source;
  const Place place(heap, address);
  const u32 lanes = active_lanes();
  const bool is_slot = place.shape.is_slab() && place.byte == 0;
  if (is_slot && place.slot < place.shape.capacity())
    poison(address, place.shape.granules() << granule_shift);

  // If a group holds slots that follow each other, one lane for each word acts for the rest.
  // Otherwise each acts for itself, so that of two lanes with one block just one finds it live.
  const Group group = Group::within(lanes, is_slot ? place.page : no_page);
  const bool astray = shuffle(lanes, place.slot, group.leader()) + group.rank() != place.slot;
  const bool in_order = (ballot(lanes, astray) & group.peers) == 0;
  const u32 bits = slot_bits(place.slot, in_order ? count_bits(group.peers & ~lanes_below()) : 1);
  const bool acts = is_slot & (!in_order | group.leads() | (place.slot % 32 == 0));
  u64 *const word = place.slab(heap).word(place.slot / 32);
  sync_lanes(lanes);
  // Release (block, room): each lane's stores to its block must land before the next owner's.
  fence();
  // Acquire (words): so this cannot come after the slab has retired for the room added below.
  const u32 live = acts ? live_bits(fetch_and<Order::acquire>(word, ~u64(bits))) : 0;
  const u32 freed = count_bits(live & bits);
  const u32 dead = acts ? (bits & ~live) >> place.slot % 32 : !is_slot && address != nullptr;
  const u64 more = PageState::room_for(freed);
  // Acquire (woken): if the slab is no longer watched, that the verdicts are stale.
  // Acquire (listing): if the slab has been dropped from its set, that comes first.
  PageState state = {
      freed != 0 ? fetch_add<Order::acquire>(page_state(heap, place.page), more) + more : 0};

  bool lists = state.got_first_room(freed);
  const bool empties = freed != 0 && u32(state.room()) == place.shape.capacity();
  if (any_lane(lanes, dead != 0 || state.is_watched() || lists || empties)) {
    const u32 apart = kept_apart(lanes);
    if (any_lane(apart, dead != 0 || state.is_watched())) {
      cuheap_finish_release(layout_of(copy_of(source)), apart, dead != 0 ? address : nullptr,
                            bad_free == BadFree::count ? dead : 0, is_slot,
                            state.is_watched() ? place.page : no_page);
      state.bits &= ~PageState::watched;
    }
    if (any_lane(apart, empties)) {
      const u32 gate = home_stripe(heap);
      enter_gate(heap, apart, gate);
      if (empties && retire_slab(heap, place.page, state, !lists)) lists = false;
      leave_gate(heap, apart, gate);
    }
    if (lists) list_slab(heap, place.page, state);
    return sync_lanes(apart);
  }
  // No lane may go on to ask for its slot again before another has given it back.
  sync_lanes(lanes);
}

} // namespace detail
} // namespace cuheap
