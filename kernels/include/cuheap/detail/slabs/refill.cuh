// The steps that give an empty cursor a new grant of slabs, inside the gate.
//
// The lanes of the owner's call form a team for each cursor. That takes pages and formats them, and
// the owner then publishes them. Meanwhile others draw from the cursors of other stripes.
#pragma once

#include "clearing.cuh"
#include "sizing.cuh"

namespace cuheap {
namespace detail {

// Pages are scarce once a heap has fewer than this many free for each that is in use.
constexpr u32 scarce_ratio = 2;

CUHEAP_INLINE bool are_scarce(u32 free, u32 used) { return free < used * scarce_ratio; }

// For a cursor's owner, which has read this `surplus`, and gives it as it should now be. While
// pages are scarce, a stripe tolerates only the slab that its cursor is in. If the surplus has
// changed meanwhile, that is left to the next refill.
CUHEAP_INLINE u32 adjust_tolerance(const Layout &heap, u32 stripe, u32 size_class, u32 surplus,
                                   bool is_scarce) {
  const u32 pages =
      is_scarce ? crowd_width(page_granules(heap), size_class) : tolerated_pages(size_class);
  const u32 adjusted =
      surplus + surplus_tolerating(pages) - surplus_tolerating(surplus % surplus_page);
  if (adjusted != surplus)
    compare_exchange(surplus_of(heap, stripe, size_class), surplus, adjusted);
  return adjusted;
}

// Called together by `lanes`. Whether a lane that `owns` a cursor should leave it to one of those
// who have `asked` since, because its row has an owner already.
CUHEAP_INLINE bool leaves_to_others(u32 lanes, bool owns, u32 asked) {
  return (ballot(lanes, owns) & lanes_below()) >> start_of_row() != 0 && asked >= least_crowd;
}

// Called together by `lanes`. The owner whose team a lane joins. A small team gets few pages, so
// teams are made of whole rows where that can be.
CUHEAP_INLINE u32 owner_to_help(u32 lanes, bool owns) {
  return next_bit_around(ballot(lanes, owns), owns ? lane_id() : start_of_row());
}

// New slabs that follow each other.
struct Grant {
  Run run;
  PageState state; // That of each slab.

  CUHEAP_DEVICE u32 capacity(const Layout &heap) const {
    return slab_capacity(heap, state.size_class(), state.width());
  }
  CUHEAP_DEVICE Tickets tickets(const Layout &heap) const {
    return Tickets::of(divide_small(run.pages, state.width()) * capacity(heap), state.width(),
                       run.first + run.pages - state.width());
  }
};

// Called by each lane of a `team`, which shares out the slabs.
CUHEAP_INLINE void format_grant(const Layout &heap, Group team, Grant grant) {
  const u32 width = grant.state.width(), capacity = grant.capacity(heap);
  PageShape first = PageShape::of(slot_bytes(grant.state.size_class()), capacity, 0);
  keep_on_stack(team, first);
#pragma unroll 1
  for (u32 skipped = team.rank() * width; skipped < grant.run.pages;
       skipped += team.count() * width) {
    const u32 page = grant.run.first + skipped;
    post_add(page_state(heap, page), grant.state.bits);
    post_or(PageSet(heap, unwatched_set).word(page / 64), bit_for(page));
    store_shapes<false>(heap, page, width, first);
  }
  // One warp that cleared all the slot tables of new pages would keep the chip waiting.
#pragma unroll 1
  for (u32 skipped = team.rank() * width; is_elastic(heap) && skipped < grant.run.pages;
       skipped += team.count() * width)
    clear_slab(heap, grant.run.first + skipped, capacity, Lone());
}

// For the cursor's owner, after a release. It has `kept` the first tickets for its own group.
CUHEAP_INLINE void publish_grant(u64 *cursor, Tickets all, u32 kept) {
  store(cursor, all.bits - (u64(smaller<u32>(kept, all.left())) << 32));
}

} // namespace detail
} // namespace cuheap
