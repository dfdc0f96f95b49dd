// Gives an empty cursor a new grant of slabs, inside the gate.
//
// The cursor's owner takes pages, its warp formats them, and it then publishes them. Meanwhile
// others draw from the cursors of other stripes.
#pragma once

#include "../pages/placement.cuh"
#include "cursor.cuh"

namespace cuheap {
namespace detail {

// With this many waiting, more are likely to come.
constexpr u32 least_crowd = 16;
constexpr u32 max_grant_pages = 1024;
// A crowd's grant has up to 2^`crowd_shift` times what was asked for.
constexpr u32 crowd_shift = 6;
// All the grants that are made at once take up to this part of the spare pages. What they leave
// unused spreads the live blocks over the arena.
constexpr float spare_taken = 7.f / 16;

// Pages are scarce once a heap has fewer than this many free for each that is in use.
constexpr u32 scarce_ratio = 5;

CUHEAP_INLINE bool are_scarce(u32 free, u32 used) { return free < used * scarce_ratio; }

// For a cursor's owner, which has read this `surplus`, and gives it as it should now be. While
// pages are scarce, a stripe tolerates only the slab that its cursor is in. If the surplus has
// changed meanwhile, that is left to the next refill.
CUHEAP_INLINE u32 adjust_tolerance(const Layout &heap, u32 stripe, u32 size_class, u32 surplus,
                                   bool is_scarce) {
  const u32 pages =
      is_scarce ? crowd_width(heap.page_granules, size_class) : tolerated_pages(size_class);
  const u32 adjusted =
      surplus + surplus_tolerating(pages) - surplus_tolerating(surplus % surplus_page);
  if (adjusted != surplus)
    compare_exchange(surplus_of(heap, stripe, size_class), surplus, adjusted);
  return adjusted;
}

// A slab of several pages wastes no end, but one live block keeps them all. So it is made only
// while that cannot leave anyone short.
CUHEAP_INLINE u32 least_free_for_wide_slabs(const Layout &heap) {
  return larger(least_wide_pages, heap.pages / 64);
}

CUHEAP_INLINE bool allows_wide_slabs(const Layout &heap, u32 free_pages) {
  return heap.page_shift == 16 && free_pages >= least_free_for_wide_slabs(heap);
}

// The pages in a new slab, or zero if blocks of that class should take spans.
CUHEAP_INLINE u32 slab_width(const Layout &heap, u32 size_class, bool wide, bool crowded) {
  const u32 granules = slot_granules(size_class), page = page_granules(heap);
  const u32 narrow = granules <= page / 2;
  if (!wide || granules % page == 0) return narrow;
  // Up to an eighth of a page, one page has a small end. Beyond that, take 3, 5 or 7 and have none.
  if (granules > page / 8) return granules >> lowest_bit(granules);
  return crowded ? crowd_width(page, size_class) : 1;
}

// Called together by `lanes`. Their classes are a sample of those that are being refilled at once,
// and share a stripe's `spare` pages by their slots' sizes. If the large ones come up only once,
// the sample has missed many others, and all get less.
CUHEAP_INLINE u32 share_of_spare(u32 lanes, u32 size_class, u32 spare) {
  const Group alike(lanes, size_class);
  const u32 weight = size_class == no_class ? 0 : slot_granules(size_class);
  const u32 repeats = ballot(lanes, alike.count() > 1);
  u32 all = 0, repeated = 0;
#pragma unroll 1
  for (u32 leaders = ballot(lanes, alike.leads()); leaders != 0; leaders &= leaders - 1) {
    const u32 one = shuffle(lanes, weight, lowest_bit(leaders));
    all += one, repeated += repeats >> lowest_bit(leaders) & 1 ? one : 0;
  }
  const float each = reciprocal(float(all + 1)),
              trust = (float(16 * repeated) * each + 1) * (1.f / 17);
  return whole_part(float(spare) * float(weight) * each * trust * spare_taken);
}

// Called together by `lanes`. The slots that have been `asked` of a cursor since it ran out, as far
// as a grant should heed them. Beside requests for spans, the largest slots get one slab: the spans
// would find the heap full while cursors still held long runs, and need a survey for each.
CUHEAP_INLINE u32 crowd_for(const Layout &heap, u32 lanes, u32 size_class, u32 asked) {
  const bool yields = any_lane(lanes, size_class == no_class) &&
                      slot_granules(size_class) > page_granules(heap) / 2;
  return smaller(asked, yields ? 1 : max_grant_slots);
}

// The pages for a `crowd`. While one refill is made, a large crowd would use up many times its own
// size. So it gets more, out of its `share` of the spare pages.
CUHEAP_INLINE u32 grant_pages(const Layout &heap, u32 size_class, u32 crowd, u32 share, u32 free) {
  const u32 granules = slot_granules(size_class), shift = heap.page_shift - granule_shift;
  u32 pages = crowd * granules >> shift;
  if (crowd >= least_crowd) pages += smaller(crowd * granules >> (shift - crowd_shift), share);
  return smaller(smaller(pages, (free >> count_bits(heap.stripe_mask)) / 4),
                 smaller(max_grant_slots * granules >> shift, max_grant_pages));
}

// What the owner of a cursor asks of the pool. Its `unit` is the slabs' width, or zero if the class
// can have none.
CUHEAP_INLINE Demand demand_for(const Layout &heap, u32 size_class, u32 crowd, u32 share, u32 free,
                                bool thorough) {
  // A survey vouches only for single pages.
  const bool wide = allows_wide_slabs(heap, free) &&
                    !(thorough && slab_width(heap, size_class, false, false) != 0);
  const u32 width = free == 0 ? 0 : slab_width(heap, size_class, wide, crowd >= least_crowd);
  const u32 slabs = divide_small(grant_pages(heap, size_class, crowd, share, free), width | !width);
  return {width, larger(slabs, 1u) * width, 1};
}

// New slabs that follow each other.
struct Grant {
  u32 first, pages;
  u32 state; // That of each slab.
  u32 shape; // That of each slab's first page.

  static CUHEAP_DEVICE Grant of(const Layout &heap, Claim claim, u32 stripe, u32 size_class,
                                u32 width) {
    const u32 capacity = slab_capacity(heap, size_class, width);
    return {claim.first, claim.pages, u32(PageState::slab(size_class, width, stripe)),
            PageShape::of(slot_bytes(size_class), capacity, 0).bits};
  }

  CUHEAP_DEVICE u32 width() const { return PageState{state}.width(); }
  CUHEAP_DEVICE Tickets tickets() const {
    return Tickets::of(divide_small(pages, width()) * PageShape{shape}.capacity(), width(),
                       first + pages - width());
  }
};

// Called together by `lanes`, which share out the work on all their grants.
CUHEAP_INLINE void format_grants(const Layout &heap, u32 lanes, Grant grant) {
  const u32 owners = ballot(lanes, grant.pages != 0);
  if (owners == 0) return;
  const u32 owner = next_bit_around(owners, lane_id());
  const Group team(lanes, owner);
  grant = {shuffle(lanes, grant.first, owner), shuffle(lanes, grant.pages, owner),
           shuffle(lanes, grant.state, owner), shuffle(lanes, grant.shape, owner)};
  const u32 width = grant.width(), end = grant.first + grant.pages;
#pragma unroll 1
  for (u32 page = grant.first + team.rank() * width; page < end; page += team.count() * width) {
    // One warp that cleared all the slot tables of new pages would keep the chip waiting.
    const u32 capacity = PageShape{grant.shape}.capacity();
    if (is_elastic(heap)) Slab(heap, page, 0, capacity).clear_words(capacity);
    post_add(page_state(heap, page), u64(grant.state));
    post_or(PageSet(heap, unwatched_set).word(page / 64), bit_for(page));
#pragma unroll 1
    for (u32 behind = 0; behind < width; ++behind)
      store(page_shape(heap, page) - behind, grant.shape | PageShape::of(0, 0, behind).bits);
  }
}

// For the cursor's owner, once the lanes have met. It keeps the first tickets for its own group.
CUHEAP_INLINE void publish_grant(u64 *cursor, Tickets all, u32 kept) {
  // Release (grant): whoever draws a ticket must see the slabs' records.
  fence();
  store(cursor, all.bits - (u64(smaller<u32>(kept, all.left())) << 32));
}

} // namespace detail
} // namespace cuheap
