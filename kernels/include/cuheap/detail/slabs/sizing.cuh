// Decides how wide a grant's slabs are, and how many it has.
//
// A cursor is out of use while it is refilled, so a crowd needs grants that last far longer than a
// refill. But what a grant leaves unused spreads the live blocks over the arena.
#pragma once

#include "../pages/placement.cuh"
#include "cursor.cuh"

namespace cuheap {
namespace detail {

// With this many waiting, more are likely to come.
constexpr u32 least_crowd = 16;
// A call by this many lanes is likely to be one of many too.
constexpr u32 busy_lanes = 24;
// A crowd's grant has up to 2^`crowd_shift` times what was asked for.
constexpr u32 crowd_shift = 6;
// All the grants that are made at once take up to this part of the spare pages.
constexpr float spare_taken = 3.f / 8;
// Each lane of the team that makes a grant formats at most so many slabs.
constexpr u32 slabs_per_lane = 32;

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
  if (!wide || (granules & (page - 1)) == 0) return narrow;
  // Up to an eighth of a page, one page has a small end. Beyond that, take 3, 5 or 7 and have none.
  if (granules > page / 8) return granules >> lowest_bit(granules);
  return crowded ? crowd_width(page, size_class) : 1;
}

// Called together by `lanes`. The slots that have been `asked` of a cursor since it ran out, as far
// as a grant should heed them.
CUHEAP_INLINE u32 crowd_for(const Layout &heap, u32 lanes, u32 size_class, u32 asked,
                            const PoolView &view) {
  const u32 granules = slot_granules(size_class);
  // Beside requests for spans, the largest slots get one slab: the spans would find the heap full
  // while cursors still held long runs, and need a survey for each.
  const bool yields = any_lane(lanes, size_class == no_class) && granules > page_granules(heap) / 2;
  // The count is low near the end of a launch, and the next would soon need another refill.
  const bool is_busy = count_bits(lanes) >= busy_lanes && view.free >= view.used;
  const u32 least = is_busy ? divide_small(page_granules(heap), granules) : 0;
  return smaller(larger(asked, least), yields ? 1 : max_grant_slots);
}

// The free pages that a stripe can spare for grants: those by which they outnumber the ones in use.
// A busy launch that fills the heap further needs some too.
CUHEAP_INLINE u32 spare_pages(const Layout &heap, u32 lanes, const PoolView &view) {
  const u32 least = count_bits(lanes) >= busy_lanes ? view.free / 4 : 0;
  return larger(larger(view.free, view.used) - view.used, least) >> count_bits(heap.stripe_mask);
}

// Called together by `lanes`. Their requests are a sample of all that are being made, so each class
// gets the part of the `spare` pages that its `alike` lanes have of their bytes. One of those would
// be in the sample however rare the class was. So it counts for little, above all if it is large.
CUHEAP_BULKY u32 share_of_spare(u32 lanes, u32 size_class, u32 alike, u32 spare) {
  const u32 weight = size_class == no_class ? 0 : slot_granules(size_class);
  const u32 all = sum_over_lanes<largest_slot_bytes / granule_bytes>(lanes, weight);
  const float each = float(weight) * reciprocal(float(all + 1));
  const float first = smaller(each, weight <= 16 ? 1.f / 16 : 1.f / 32);
  return whole_part(float(spare) * spare_taken * (first + float(alike - 1) * each));
}

// The pages for a `crowd`. While one refill is made, a large crowd would use up many times its own
// size. So it gets more, out of its `share` of the spare pages.
CUHEAP_INLINE u32 grant_pages(const Layout &heap, u32 size_class, u32 crowd, u32 share, u32 free) {
  const u32 granules = slot_granules(size_class), shift = heap.page_shift - granule_shift;
  u32 pages = crowd * granules >> shift;
  if (crowd >= least_crowd) pages += smaller(crowd * granules >> (shift - crowd_shift), share);
  return smaller(smaller(pages, (free >> count_bits(heap.stripe_mask)) / 4),
                 max_grant_slots * granules >> shift);
}

// The slabs that the owner of a cursor wants.
struct Wish {
  u32 width, pages; // Both are zero if the class can have no slab.
};

// It is no more than its `team` can take in one round trip, and format quickly.
CUHEAP_INLINE Wish wish_for(const Layout &heap, Group team, u32 size_class, u32 crowd, u32 share,
                            u32 free, bool narrow) {
  const bool wide = allows_wide_slabs(heap, free) && !narrow;
  const u32 width = free == 0 ? 0 : slab_width(heap, size_class, wide, crowd >= least_crowd);
  const u32 pages = smaller(grant_pages(heap, size_class, crowd, share, free),
                            team.count() * smaller(width * slabs_per_lane, 64u));
  return {width, larger(divide_small(pages, width | !width), 1u) * width};
}

} // namespace detail
} // namespace cuheap
