// Decides which free pages a slab or a span gets.
//
// Taking the lowest run that fits would keep the arena's end whole for long spans, but thousands
// of lanes would all fight for that run. Two searches come close to it, and spread them out:
//
//   gaps    A request looks at a random window of the pages that have been in use, and takes the
//           gap that fits it best. That keeps an old heap dense.
//   rover   Otherwise it draws a ticket for as many pages as it wants from the rover, which moves
//           up through the arena, and starts again at the bottom once many pages have come back.
#pragma once

#include "pool.cuh"
#include "scan.cuh"

namespace cuheap {
namespace detail {

// The tickets that a request tries, without a look and with one, before it goes back to its caller.
// A look brings a grant only one slab, so that stays blind for longer.
constexpr u32 blind_tries = 4, blind_grant_tries = 8, rover_tries = 4;
constexpr u32 gap_window = 96; // For each page that is wanted.

// What a slab or a span needs: so many pages, at a multiple of `align`.
struct Demand {
  u32 pages, align;
};

// A search that finds nothing gives a run with no pages, and one of these in place of the first.
constexpr u32 found_nothing = no_page, lost_races = no_page - 1;

// The pages from `page` to the next whose address is a multiple of `align` pages.
CUHEAP_INLINE u32 pages_to_alignment(const Layout &heap, u32 page, u32 align) {
  return (0 - static_cast<u32>(reinterpret_cast<u64>(heap.arena) >> heap.page_shift) - page) &
         (align - 1);
}

// Where `unit` free pages start at a multiple of `align`, or `no_page`: in the first run that has
// them, or with `best` in the tightest. It looks no further once a run has at most a quarter to
// spare.
CUHEAP_OUTLINED u32 find_run(PassedLayout passed, u32 from, u32 before, u32 unit, u32 align,
                             bool best) {
  const Layout &heap = passed;
  const u32 needed = unit + align - 1;
  u32 found = no_page, tightest = ~0u;
  keep_on_stack(found);
  scan_runs(heap, {from, before, unit, best ? 2 * needed + 64 : needed, best}, [&](Run run) {
    const u32 skipped = pages_to_alignment(heap, run.first, align);
    if (run.pages < skipped + unit || run.pages >= tightest) return false;
    found = run.first + skipped, tightest = run.pages;
    return !best || run.pages <= needed + needed / 4;
  });
  return found;
}

// They are read in one round trip, and need not be exact.
struct PoolCounts {
  u64 rover;
  u32 present, reached;
  PageCount count;
};

CUHEAP_INLINE PoolCounts read_pool_counts(const Layout &heap) {
  return {load(&heap.control->rover.value), load(&heap.control->totals.value.present),
          load(&heap.control->totals.value.reached), count_pages(heap)};
}

// What a search goes by.
struct PoolView {
  u32 free, used, reached;
  // The rover has passed nearly all the pages in use, and none has come back during its lap.
  bool is_filling;

  // Whether the pages that have been in use are so dense that filling their gaps is worth a search.
  CUHEAP_DEVICE bool has_gaps() const {
    return !is_filling && used > reached / 2 && used > free / 16 && used + 64 < reached;
  }
};

// The rover has the count of returned pages at which its lap began, above the next ticket's page.
// This also starts a new lap if one is due. All who see that start the same one. It is called
// together by `lanes`.
CUHEAP_BULKY PoolView view_pool(const Layout &heap, u32 lanes, PoolCounts counts, bool for_slabs) {
  const u64 rover = counts.rover;
  const u32 present = counts.present, reached = counts.reached;
  const PageCount count = counts.count;
  const u32 free = count.free(), used = larger(present, free) - free;
  const int returned = count.returned() - u32(rover >> 32);
  // Spans need long runs kept whole, so their laps are short. A new lap must pass the pages that
  // cursors hold, which cuts grants short, so for slabs it waits until most pages there are free.
  // But a slab fits almost any gap, and need not lie far up.
  const u32 ceiling = used + (used + free) / 2;
  const bool is_due = for_slabs ? returned > int(larger(free / 8, smaller(2 * used, free / 2))) ||
                                      u32(rover) > ceiling
                                : returned > int(smaller(used, free / 8));
  if (is_due && is_first_of(lanes)) {
    const u64 next = ((rover >> 32) + larger(returned, 1)) << 32;
    if (next > rover) post_max(&heap.control->rover.value, next);
    if (next < rover) store(&heap.control->rover.value, next);
  }
  return {free, used, smaller(reached, heap.pages),
          returned == 0 && used - used / 16 <= u32(rover)};
}

// Which searches to try, in this order.
struct Search {
  bool thorough; // A survey has found room: the lowest run that fits, wherever it is.
  u32 reached;   // Gaps below this page, unless it is zero.
  u32 floor;     // The rover, from this page at the lowest.

  // The rover mostly points at free pages, so they can be claimed without a look.
  CUHEAP_DEVICE bool starts_blind() const { return !thorough && reached == 0; }

  // If windows among the pages in use have no gap, the rover would pass many more that have none.
  // It skips them, until pages become scarce.
  static CUHEAP_DEVICE Search of(const PoolView &view, bool thorough, bool for_gaps) {
    for_gaps = for_gaps && view.has_gaps();
    return {thorough, for_gaps ? view.reached : 0,
            for_gaps && view.free > view.used / 2 ? view.used : 0};
  }
};

// Claims a demand at `first`, which may be anywhere.
CUHEAP_BULKY Run claim_at(const Layout &heap, u32 first, Demand demand) {
  const bool fits = demand.pages <= heap.pages - smaller(first, heap.pages);
  Run claim = claim_run(heap, {first, fits ? demand.pages : 0});
  if (claim.pages == 0) claim.first = lost_races;
  return claim;
}

// Moves the rover on by so many `pages`, and gives the first.
CUHEAP_INLINE u32 draw_pages(const Layout &heap, u64 pages) {
  return smaller(u32(fetch_add(&heap.control->rover.value, pages)), heap.pages);
}

// Called together by `lanes`. Draws tickets for a demand, and gives the page at which it should
// claim. All requests share the rover, so lanes that want as many pages draw as one.
CUHEAP_BULKY u32 draw_place(const Layout &heap, u32 lanes, Demand demand) {
  const u32 pages = (demand.pages + demand.align - 1) & (0 - demand.align);
  const Group group(lanes, pages);
  u32 first = 0;
  if (pages != 0 && group.leads()) first = draw_pages(heap, u64(pages) * group.count());
  first = smaller(shuffle(lanes, first, group.leader()) + pages * group.rank(), heap.pages);
  return first + pages_to_alignment(heap, first, demand.align);
}

// For a lane whose blind tries have failed, or that makes none.
CUHEAP_OUTLINED Run search_for_pages(PassedLayout passed, Demand demand, Search search) {
  const Layout &heap = passed;
  keep_on_stack(demand, search);
  u64 *const rover = &heap.control->rover.value;
  // Long gaps are rare, so the window grows with the demand.
  const u32 window = smaller(demand.pages, 1u << 15) * gap_window + 512;
  const u32 looks = search.thorough || search.reached != 0;
#pragma unroll 1
  for (u32 tries = 0; tries < looks + rover_tries; ++tries) {
    const bool for_gap = tries < looks && !search.thorough;
    const u64 seen = load(rover);
    u32 from = 0, before = heap.pages;
    if (for_gap) {
      const u32 end =
          window >= search.reached ? search.reached : random_below(search.reached + window);
      from = larger(end, window) - window, before = smaller(end, search.reached);
    } else if (tries >= looks) {
      from = smaller(larger(u32(seen), search.floor), heap.pages);
    }
    u32 first = find_run(heap, from, before, demand.pages, demand.align, for_gap);
    if (first == no_page && for_gap) continue;
    if (first == no_page) return {found_nothing, 0};
    if (tries >= looks) {
      // Others may have found the same run. Tickets share it out.
      post_max(rover, seen >> 32 << 32 | first);
      first = draw_place(heap, own_lane(), demand);
    }
    const Run claim = claim_at(heap, first, demand);
    if (claim.pages != 0) return claim;
    if (tries < looks && search.thorough) store(rover, seen >> 32 << 32 | first);
  }
  return {lost_races, 0};
}

// Called together by `lanes`, inside the gate. Takes pages from the pool. Lanes that want none come
// along.
CUHEAP_BULKY Run take_pages(const Layout &heap, u32 lanes, Demand demand, Search search) {
  bool is_blind = search.starts_blind() && demand.pages - 1 < 64;
  Run claim = {found_nothing, 0};
  keep_on_stack(search, claim, lanes, demand);
#pragma unroll 1
  for (u32 tries = 0; tries < blind_tries && any_lane(lanes, is_blind); ++tries) {
    const u32 first = draw_place(heap, lanes, {is_blind ? demand.pages : 0, demand.align});
    const Run tried = claim_at(heap, is_blind ? first : no_page, demand);
    if (is_blind) claim = tried;
    is_blind &= claim.pages == 0;
  }
  return claim.pages == 0 && demand.pages != 0 ? search_for_pages(heap, demand, search) : claim;
}

// The same for grants. The `owner` of each `team` passes the most `pages` that it wants, and all
// pass its slabs' `width`. A search brings only one slab.
CUHEAP_BULKY Haul take_grant_pages(const Layout &heap, u32 lanes, Group team, u32 owner, u32 pages,
                                   u32 width, Search search) {
  bool is_blind = search.starts_blind() && pages != 0;
  Haul haul = {{found_nothing, 0}, 0, 0};
  keep_on_stack(haul, search, width, team, owner, pages, lanes);
  u32 tries = 0;
#pragma unroll 1
  do {
    Run run = {0, 0};
    if (is_blind) {
      run.first = draw_pages(heap, pages);
      run.pages = smaller(pages, heap.pages - run.first);
    }
    run = {shuffle(lanes, run.first, owner), shuffle(lanes, run.pages, owner)};
    const Haul tried = haul_pages(heap, lanes, team, run, width);
    if (tried.claim.pages != 0) haul = tried, is_blind = false;
    if (tried.claim.pages == 0 && tried.spare != 0) {
      // Release (pages): what was acquired with those that go back.
      fence();
      put_spare_back(heap, tried);
    }
  } while (++tries < blind_grant_tries && any_lane(lanes, is_blind));
  const bool searches = pages != 0 && haul.claim.pages == 0;
  if (any_lane(lanes, searches)) {
    if (searches) haul.claim = search_for_pages(heap, {width, 1}, search);
    haul.claim.first = shuffle(lanes, haul.claim.first, owner);
    haul.claim.pages = shuffle(lanes, haul.claim.pages, owner);
  }
  sync_lanes(lanes);
  return haul;
}

} // namespace detail
} // namespace cuheap
