// Keeps the books when a slab's room changes.
//
// A slab is listed, or put in its class's page set, once it is rich: about an eighth of it is room.
// It stays so until little is left. One that was listed for each hole would come and go all the
// time, and a crowd would keep finding it used up. The sets, and each stripe's count of its rich
// slabs, only steer requests to holes. So they need no gate, and no null rests on them. A slab that
// becomes empty retires to the pool, inside the gate.
//
// A survey makes slabs eager: from then on they are listed for as long as they have any room.
// It also watches each slab in which it finds none. Whoever then makes room there enters the
// gate, which ends the survey's verdicts, and wakes the slab.
//
// slabs/ cuts pages into slots. It uses pages/.
#pragma once

#include "../pages/pool.cuh"
#include "clearing.cuh"

namespace cuheap {
namespace detail {

constexpr u32 crowd_slots = 512; // The slots that a slab for a crowd should have.

// The pages in a slab for a crowd. It would use up slabs of a few slots so fast that opening and
// retiring them would take most of the time.
CUHEAP_INLINE u32 crowd_width(u32 page_granules, u32 size_class) {
  return smaller(larger(slot_granules(size_class) * crowd_slots >> lowest_bit(page_granules), 1u),
                 max_slab_width);
}

// The pages in rich slabs that a stripe lets be, since holes are slower to hand out than new
// slabs. A kernel that allocates and frees at once always has some, which will soon be empty. The
// more pages its live blocks fill, the more it has; but large slots must not lie idle for long.
CUHEAP_INLINE u32 tolerated_pages(u32 size_class) {
  const u32 granules = slot_granules(size_class);
  return 2 + crowd_width(4096, size_class) + smaller(granules / 2, divide_small(1024, granules));
}

// A stripe's surplus in one class: the pages of its rich slabs, less those that it tolerates.
//
//       31      30   29       6 5         0
//   | starved | idle | surplus | tolerated |
//
// From `some_surplus` on, its requests draw no tickets. Either flag keeps it there.
constexpr u32 surplus_page = 64, some_surplus = 1u << 28;
constexpr u32 idle = 1u << 30;    // Its requests go to another stripe. See `busy_stripe_mask`.
constexpr u32 starved = 1u << 31; // Its last refill found no pages, so the heap may be full.

// Each stripe keeps a slab of each class partly used. So a heap that has not grown to its full
// size leaves some stripes idle, or their slabs would take all its pages.
CUHEAP_INLINE u32 busy_stripe_mask(const Layout &heap, u32 present_pages) {
  return heap.stripe_mask & ((1u << highest_bit(present_pages / pages_per_stripe | 1)) - 1);
}

CUHEAP_INLINE u32 *surplus_of(const Layout &heap, u32 stripe, u32 size_class) {
  return &stripe_at(heap, stripe)->surplus[size_class];
}

// The surplus of a stripe that has no rich slabs.
CUHEAP_INLINE u32 surplus_tolerating(u32 pages) {
  return some_surplus - (pages + 1) * surplus_page + pages;
}

// Whether a refill has found pages scarce, and made the stripe tolerate fewer.
CUHEAP_INLINE bool is_strict(u32 surplus, u32 size_class) {
  return surplus % surplus_page != tolerated_pages(size_class);
}

// With more room than this, a slab is rich. It is zero for a slab of few slots, whose holes are
// large.
CUHEAP_INLINE u32 rich_room(u32 capacity) { return capacity / 256 * 32; }

// With no more than this, it leaves its set. The rest is for those who have already picked it.
CUHEAP_INLINE u32 poor_room(PageState state, u32 capacity) {
  return state.is_eager() ? 0 : rich_room(capacity) / 2;
}

// Counts a slab in its owner's surplus, or with a `sign` of -1 takes that back.
CUHEAP_INLINE void count_rich_slab(const Layout &heap, PageState state, int sign) {
  post_add(surplus_of(heap, state.owner(), afresh(state.size_class())),
           sign * state.width() * surplus_page);
}

// Does what `slots` more room call for, in a slab that they have given this state.
CUHEAP_INLINE void list_slab(const Layout &heap, u32 page, PageState state, u32 capacity,
                             u32 slots) {
  const bool got_rich = state.tops(rich_room(capacity), slots);
  if (got_rich) count_rich_slab(heap, state, 1);
  if (got_rich || (state.is_eager() && state.tops(0, slots)))
    PageSet(heap, state.size_class()).insert(page / 64, bit_for(page));
}

// Takes a page out of a class's set, unless it is a slab of that class that has room again by now.
CUHEAP_INLINE void drop_from_set(const Layout &heap, u32 size_class, u32 page) {
  const PageSet set(heap, size_class);
  const u64 pages = fetch_and(set.word(page / 64), ~bit_for(page));
  if ((pages & bit_for(page)) == 0) return;
  // Release (listing): whoever makes room after the look below sets the bit after it was cleared.
  fence();
  const PageState state = {fetch_add(page_state(heap, page), 0ull)};
  if (state.starts_slab_of(size_class) &&
      state.room() > int(poor_room(state, slab_capacity(heap, size_class, state.width())))) {
    set.insert(page / 64, bit_for(page));
  } else if (pages == bit_for(page)) {
    set.tidy(page / 64);
  }
}

// Inside the gate. The page may be anything by now, and only a watched slab has the flag.
CUHEAP_INLINE void wake_slab(const Layout &heap, u32 page) {
  post_or(PageSet(heap, unwatched_set).word(page / 64), bit_for(page));
  // Release (woken): a lane that frees and finds no flag returns at once. Its next request must not
  // go by a verdict from before this lane entered the gate.
  fence();
  post_and(page_state(heap, page), ~PageState::watched);
}

// Inside the gate, for a slab whose room `slots` have brought to its whole capacity. If the state
// has changed since, this does nothing and returns false. A lane that has changed the room has the
// duty, and must then return the slab's pages. `Company` is `Lone` or `InCrowd`.
template <class Company>
CUHEAP_INLINE bool retire_slab(const Layout &heap, u32 page, PageState state, u32 slots) {
  // Acquire (block, room): the stores to the slab's blocks, to pass on to the pool.
  if (compare_exchange<Order::acquire>(page_state(heap, page), state.bits, 0ull) != state.bits)
    return false;
  if (!state.tops(rich_room(state.room()), slots)) count_rich_slab(heap, state, -1);
  if (slots != u32(state.room()))
    post_and(PageSet(heap, state.size_class()).word(page / 64), ~bit_for(page));
  store_shapes<true>(heap, page, state.width());
  clear_slab(heap, page, state.room(), Company());
  return true;
}

// Adds to the room of a page from inside the gate, and does all that this calls for. With no
// `slots` it still wakes or retires a slab that needs it.
CUHEAP_OUTLINED void add_room(PassedLayout passed, u32 page, u32 slots) {
  const Layout &heap = passed;
  const u64 more = PageState::room_for(slots);
  // Acquire (listing): if the slab has been dropped from its set, that comes first.
  PageState state = {fetch_add<Order::acquire>(page_state(heap, page), more) + more};
  if (!state.starts_slab() || state.room() <= 0) return;
  if (state.is_watched()) wake_slab(heap, page);
  state.bits &= ~PageState::watched;
  const u32 capacity = slab_capacity(heap, state.size_class(), state.width());
  if (u32(state.room()) == capacity && retire_slab<Lone>(heap, page, state, slots))
    return return_pages(heap, {page, state.width()});
  list_slab(heap, page, state, capacity, slots);
}

} // namespace detail
} // namespace cuheap
