// Hands out holes: slots that were freed in slabs that are still in use.
//
// A group's leader finds a listed slab and reserves room in it. That keeps the slab from retiring,
// and promises each lane a hole, which it then finds by itself.
#pragma once

#include "../pages/placement.cuh"
#include "room.cuh"

namespace cuheap {
namespace detail {

// What a group's leader has found.
struct Reservation {
  static constexpr u32 mending = 1 << 15;

  u32 page; // It is `found_nothing` if the class has no listed slab.
  u32 bits;

  static CUHEAP_DEVICE Reservation of(u32 page, u32 room, u32 capacity) {
    return {page, room << 16 | capacity};
  }

  // What the slab had for the group. That many of its first lanes have a hole there.
  CUHEAP_DEVICE u32 room() const { return bits >> 16; }
  CUHEAP_DEVICE u32 capacity() const { return bits % mending; }
  // Whether the leader has to call `cuheap_mend_set`, which moves room.
  CUHEAP_DEVICE bool needs_mending() const { return (bits & mending) != 0; }
};

// The summary word in which a stripe looks for slabs of a class, if a random one has none.
CUHEAP_INLINE u32 *hole_hint(const Layout &heap, u32 stripe, u32 size_class) {
  return &stripe_at(heap, stripe)->hole_hint[size_class];
}

// Points a stripe's hint at some listed slab, and tidies the summary on the way.
CUHEAP_INLINE u32 renew_hint(const Layout &heap, u32 stripe, u32 size_class) {
  const PageSet set(heap, size_class);
  const u32 words = (smaller(load(&heap.control->totals.value.reached), heap.pages) + 63) / 64;
#pragma unroll 1
  for (u32 tries = 0; tries < 8; ++tries) {
    const u32 from = random_below(words);
    u32 index = set.next_word(from, words);
    if (index == no_word) index = set.next_word(0, from);
    if (index == no_word) return found_nothing;
    if (load(set.word(index)) == 0) {
      set.tidy(index);
      continue;
    }
    store(hole_hint(heap, stripe, size_class), index / 64);
    break;
  }
  return lost_races;
}

// What a search for a slab starts from. Neither number need be exact.
struct HoleSearch {
  u32 hint, reached;
};

CUHEAP_INLINE HoleSearch start_hole_search(const Layout &heap, u32 stripe, u32 size_class) {
  return {load(hole_hint(heap, stripe, size_class)), load(&heap.control->totals.value.reached)};
}

// A random page of a class's set, or `no_page`. The more evenly a crowd spreads over the slabs, the
// fewer of them it uses up, and the last holes of a slab are the slowest to get.
CUHEAP_INLINE u32 pick_slab(const Layout &heap, u32 size_class, HoleSearch search) {
  const PageSet set(heap, size_class);
  const u32 random = random_bits();
  const u32 anywhere =
      u32(u64(smaller(search.reached, heap.pages) / 64) * (random >> 16) >> 16) / 64;
  const u32 hint = smaller(search.hint, heap.summary_words - 1);
  const u64 hinted = load(set.summary(hint)), found = load(set.summary(anywhere));
  const u64 words = found != 0 ? found : hinted;
  const u32 index = (found != 0 ? anywhere : hint) * 64 + random_bit(words, random);
  const u64 pages = words != 0 ? load(set.word(index)) : 0;
  return pages != 0 ? index * 64 + random_bit(pages, random >> 8) : no_page;
}

// One try at up to `count` holes in some listed slab. The caller is inside the gate.
CUHEAP_INLINE Reservation reserve_holes(const Layout &heap, u32 size_class, u32 count,
                                        HoleSearch search) {
  Reservation reserved = {pick_slab(heap, size_class, search), 0};
  if (reserved.page != no_page) {
    // Acquire (room): the slab's records, as they were when that room was made or later.
    const PageState old = {fetch_add<Order::acquire>(page_state(heap, reserved.page),
                                                     PageState::room_for(-int(count)))};
    const u32 capacity = slab_capacity(heap, old.size_class() & 63, old.width());
    if (old.tops(rich_room(capacity), count)) count_rich_slab(heap, old, -1);
    // A large group would take long to find a slab's last holes, so it leaves them.
    const int spared = smaller(poor_room(old, capacity) / 4, count - 1);
    if (old.starts_slab_of(size_class))
      reserved = Reservation::of(reserved.page, larger(old.room() - spared, 0), capacity);
    if (reserved.room() >= count && !old.tops(poor_room(old, capacity), count)) return reserved;
  }
  return {reserved.page, reserved.bits | Reservation::mending};
}

// The holes in the pair of words that has a slot. A word beyond the slab's end is zero.
struct PairOfHoles {
  u32 even, odd;

  static CUHEAP_DEVICE PairOfHoles around(const Slab &slab, u32 slot) {
    u64 even, odd;
    load_pair(slab.word(slot / 64 * 2), even, odd);
    return {hole_bits(even), hole_bits(odd)};
  }
};

// The same place in the next pair, or after the last in the first.
CUHEAP_INLINE u32 in_next_pair(u32 slot, u32 capacity) {
  return (slot | 63) + 1 < capacity ? slot + 64 : slot % 64;
}

// Gives the holes of a word near `slot`, and moves that into the word. A search for a slab's last
// holes can keep a whole launch waiting, so one that `has_missed` reads two pairs at once.
CUHEAP_INLINE u32 find_holes(const Slab &slab, u32 capacity, u32 &slot, bool has_missed) {
  const u32 later = in_next_pair(slot, capacity);
  PairOfHoles pair = PairOfHoles::around(slab, slot);
  const PairOfHoles next = has_missed ? PairOfHoles::around(slab, later) : PairOfHoles{0, 0};
  if (has_missed && (pair.even | pair.odd) == 0) pair = next, slot = later;
  const bool is_odd = slot & 32 ? pair.odd != 0 : pair.even == 0;
  slot = is_odd ? slot | 32 : slot & ~32u;
  return is_odd ? pair.odd : pair.even;
}

// Makes a hole a live block, for lane number `rank` of a reservation. Lanes that it does not serve
// come along, and get null.
CUHEAP_INLINE void *take_hole(const Layout &heap, u32 size_class, Reservation reserved, u32 rank,
                              u32 size) {
  const u32 capacity = reserved.capacity();
  const Slab slab(heap, reserved.page, 0, capacity);
  // The lanes start about eight holes apart, or as far as the slab allows, so that they seldom
  // meet. The room differs for each group that is in the slab at once, and scatters them.
  u32 slot = (u16(reserved.room() * 40503u) * capacity >> 16) +
             divide_small(rank * capacity, larger(reserved.room() / 8, warp_lanes));
  slot -= slot < capacity ? 0 : capacity;
  u32 holes = 0;
#pragma unroll 1
  for (bool seeks = rank < reserved.room(), has_missed = false; some_lane(seeks);
       has_missed = true) {
    if (seeks && holes == 0) holes = find_holes(slab, capacity, slot, has_missed);
    if (seeks && holes != 0) {
      slot = slot / 32 * 32 + next_bit_around(holes, slot);
      // Acquire (block): the last owner's stores to the slot must not land after ours.
      holes = hole_bits(fetch_or<Order::acquire>(slab.word(slot / 32), u64(slot_bits(slot, 1))));
      seeks = (holes & slot_bits(slot, 1)) == 0;
      // Those who wanted the same hole must not go on to the same one.
      if (seeks) slot ^= (clock_hint() + lane_id() * 7) % 32;
    }
    if (seeks && holes == 0) slot = in_next_pair(slot, capacity);
  }
  if (rank >= reserved.room()) return nullptr;
  const u32 bytes = slot_bytes(afresh(size_class));
  Slab(heap, reserved.page, bytes, afresh(capacity)).record_size(slot, size);
  u8 *const block = slot_start(heap, reserved.page, bytes, slot);
  unpoison(block, size);
  return block;
}

} // namespace detail
} // namespace cuheap
