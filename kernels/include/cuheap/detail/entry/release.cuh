// `release`: the lanes of a warp group up by slab. Each clears its live bit, which also finds a
// double free, and adds to the slab's room. Whoever makes the slab rich lists it, and whoever
// empties it retires it.
#pragma once

#include "../pages/gate.cuh"
#include "../slabs/room.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

// Who frees. Only a user's free of something that is neither null nor a live block is counted.
enum class Freer {
  user,
  checker, // A checked heap, which has held the block back.
  packer   // A kernel of the host's that has not touched the block, and so needs no fence.
};

// What a lane has done to its slot, and to those of the lanes that it acts for.
struct Release {
  Place place;
  u32 bits, freed; // It has asked to clear those in the slot's word, of which these were live.
  PageState old;   // The slab's, before it got that room.
  u32 has_more;    // Whether some lane of the call must `follow_up`.
};

// Called together by `lanes`, when some of them have more to do.
template <class Source>
CUHEAP_INLINE void follow_up(const Source &source, u32 lanes, const void *address, Freer freer,
                             const Release &done) {
  const Layout &heap = source;
  const Place &place = done.place;
  const bool is_slot = place.starts_slot();
  const u32 dead = is_slot ? (done.bits ^ done.freed) >> place.slot % 32 : address != nullptr;
  const u32 slots = count_bits(done.freed);
  const PageState state = {slots != 0 ? done.old.bits + PageState::room_for(slots) : 0};
  const bool empties = slots != 0 && u32(state.room()) == place.shape.capacity();
  // Acquire (woken): if the slab is no longer watched, that the verdicts are stale.
  // Acquire (listing): if the slab has been dropped from its set, that comes first.
  // Each acquire empties the SM's cache, so the addition to the room leaves its own until here.
  if (slots != 0) load<Order::acquire>(page_state(heap, place.page));
  // A launch ends with retirements, and waits for each instruction here. So every lane knocks for
  // itself, which takes no warp operations.
  bool has_retired = false;
  if (empties && !state.is_watched() && slip_through_gate(heap, state.owner())) {
    has_retired = retire_slab<InCrowd>(heap, place.page, state, slots);
    leave_gate_with_pages(heap, Lone(), state.owner(),
                          {place.page, has_retired ? state.width() : 0});
  }
  if (!has_retired) list_slab(heap, place.page, state, place.shape.capacity(), slots);
  const bool is_unsettled = state.is_watched() || (empties && !has_retired);
  sync_lanes(lanes);
  if (any_lane(lanes, dead != 0 || is_unsettled))
    cuheap_finish_release(layout_of(copy_of(source)), lanes, dead != 0 ? address : nullptr,
                          freer == Freer::user ? dead : 0, is_slot,
                          is_unsettled ? place.page : no_page);
}

// Whether `slots` more room may call for listing, waking or retiring a slab in this `old` state. It
// is a number, so that it takes no branches.
CUHEAP_INLINE u32 may_change_slab(PageState old, u32 slots, u32 capacity) {
  return u32(old.is_eager()) | (rich_room(capacity) - old.room() < slots) |
         (old.room() + slots == capacity);
}

// The load of the `shape` is still under way during the fence, which saves a round trip.
CUHEAP_INLINE Place place_after_fence(const Layout &heap, const void *address, PageShape shape,
                                      Freer freer) {
  return Place(heap, address, {freer != Freer::packer ? needed_only_now(shape.bits) : shape.bits});
}

// Lanes with the same key may have slots of one slab. A match takes longer for each different key,
// so slabs of one class share eight.
CUHEAP_INLINE u32 slab_key(const Place &place) {
  return place.shape.slot_bytes() | (place.page ^ place.page / max_slab_width) % 8;
}

// Called together by `lanes`. Whether a lane's group holds slots that follow each other.
template <class Lanes, class Peers>
CUHEAP_INLINE bool is_in_order(Lanes lanes, Peers group, const Place &place) {
  const u64 first = u64(place.page) << 32 | (place.slot - group.rank());
  return (ballot(lanes, shuffle(lanes, first, group.last()) != first) & group.peers) == 0;
}

// Called together by `lanes`. The two atomics that free a slot.
template <class Lanes>
CUHEAP_INLINE Release release_slots(const Layout &heap, Lanes lanes, const void *address,
                                    PageShape shape, Freer freer) {
  sync_lanes(lanes);
  // Release (block, room): each lane's stores to its block must land before the next owner's.
  if (freer != Freer::packer) fence();
  const Place place = place_after_fence(heap, address, shape, freer);
  const bool is_slot = place.starts_slot();
  if (is_slot && place.slot < place.shape.capacity()) poison(address, place.shape.slot_bytes());

  // If a group's slots are in order, one lane for each word acts for the rest. Otherwise each acts
  // for itself, so that of two lanes with one block just one finds it live.
  const auto group = group_within(lanes, is_slot ? slab_key(place) : 0);
  const bool in_order = is_in_order(lanes, group, place);
  u32 bits = 0, freed = 0;
  PageState old = {0};
  bool has_more = !is_slot && address != nullptr;
  if (is_slot & (!in_order | group.leads() | (place.slot % 32 == 0))) {
    bits = slot_bits(place.slot, in_order ? group.count() - group.rank() : 1);
    u64 *const word = place.slab(heap).word(place.slot / 32);
    // Acquire (words): so this cannot come after the slab has retired for the room added below.
    freed = live_bits(fetch_and<Order::acquire>(word, ~u64(bits))) & bits;
    const u32 count = count_bits(freed);
    old.bits = fetch_add(page_state(heap, place.page), PageState::room_for(count));
    has_more = u32(freed != bits) | may_change_slab(old, count, place.shape.capacity());
  }
  has_more = any_lane(lanes, has_more);
  // No lane may go on to ask for its slot again before another has given it back.
  if (!has_more) sync_lanes(lanes);
  return {place, bits, freed, old, has_more};
}

// Frees the live block that starts at `address`, whose page has that `shape`. If there is none,
// it changes nothing.
template <class Source>
CUHEAP_INLINE void release(const Source &source, const void *address, PageShape shape,
                           Freer freer) {
  const u32 lanes = active_lanes();
  const Release done = freer == Freer::user && is_one_lane(lanes)
                           ? release_slots(source, Lone(), address, shape, freer)
                           : release_slots(source, lanes, address, shape, freer);
  if (done.has_more) follow_up(source, kept_apart(lanes), address, freer, done);
}

} // namespace detail
} // namespace cuheap
