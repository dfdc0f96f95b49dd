// Puts pages that have been given memory in the pool. No other lane may be moving room.
//
// The pages of an elastic heap that have memory are always its first. It starts with few, and a
// survey asks the host for more.
#pragma once

#include "../pages/placement.cuh"
#include "../records/mailbox.cuh"
#include "../records/verdict.cuh"
#include "room.cuh"

namespace cuheap {
namespace detail {

// An elastic heap grows once less than one page in this many is free. A fuller heap is slow.
constexpr u32 least_free_share = 4;

CUHEAP_INLINE u32 idle_flag(const Layout &heap, u32 stripe, u32 present_pages) {
  return stripe > busy_stripe_mask(heap, present_pages) ? idle : 0;
}

// For one lane. `pages` have come, or gone if it is negative.
CUHEAP_INLINE void count_present(const Layout &heap, int pages) {
  const u32 present = load(&heap.control->totals.value.present) + pages;
  store(&heap.control->totals.value.present, present);
  post_add(page_count_part(heap), u64(static_cast<long long>(pages)));
  make_verdicts_stale(heap);
#pragma unroll 1
  for (u32 stripe = 1; stripe <= heap.stripe_mask; ++stripe) {
    const u32 flag = idle_flag(heap, stripe, present);
    if ((load(surplus_of(heap, stripe, 0)) & idle) == flag) continue;
#pragma unroll 1
    for (u32 size_class = 0; size_class < class_count; ++size_class)
      post_add(surplus_of(heap, stripe, size_class), flag != 0 ? idle : 0 - idle);
  }
}

// Clears the state and the words in the head of every `step`-th page from `first` up to `end`.
CUHEAP_INLINE void clear_heads(const Layout &heap, u32 first, u32 end, u32 step) {
#pragma unroll 1
  for (u32 page = first; page < end; page += step) {
    clear_pair(page_state(heap, page));
    clear_pair(reinterpret_cast<u64 *>(page_head(heap, page) + head_words));
  }
}

// For one lane. The pages were absent, and their heads are being cleared.
CUHEAP_OUTLINED void admit_pages(PassedLayout passed, Run run) {
  const Layout &heap = passed;
  poison(page_start(heap, run.first), u64(run.pages) << heap.page_shift);
#pragma unroll 1
  for (u32 set = pool_set; set <= present_set; ++set) PageSet(heap, set).post(run);
  count_present(heap, int(run.pages));
  // The rover moves only upwards, and may have passed these pages while they were absent.
  const u64 rover = load(&heap.control->rover.value);
  store(&heap.control->rover.value, smaller(rover, rover >> 32 << 32 | run.first));
}

// Where the free pages start that come right before `end`.
CUHEAP_INLINE u32 start_of_free_pages(const Layout &heap, u32 end) {
#pragma unroll 1
  while (end != 0) {
    const u32 first = (end - 1) / 64 * 64;
    const u64 used = ~load(PageSet(heap, pool_set).word(first / 64)) & bits_from(first, end);
    if (used != 0) return first + highest_bit(used) + 1;
    end = first;
  }
  return 0;
}

// What an elastic heap's surveyor has got out of the host.
struct Growth {
  u32 pages;   // Those that have memory.
  u32 ceiling; // The host may still give memory to all below this one.
  bool fits;   // The pool has a run for the request, once it has those pages.
};

// For one lane, which wants `pages` at a multiple of `align` pages.
CUHEAP_OUTLINED Growth ask_for_room(PassedLayout passed, u32 pages, u32 align, bool fits) {
  const Layout &heap = passed;
  const u32 present = recorded_pages(heap);
  u32 needed = present + (count_pages(heap).free() < present / least_free_share);
  if (!fits) {
    const u32 start = start_of_free_pages(heap, present);
    needed = start + pages_to_alignment(heap, start, align) + pages;
  }
  if (needed <= present || needed > heap.pages) return {present, heap.pages, fits};
  const u32 given = larger(ask_for_pages(heap, needed), present);
  return {given, given < needed ? needed - 1 : heap.pages, fits || given >= needed};
}

// Called together by the `team` that has closed the gate of an elastic heap. Makes it grow if the
// lane that `asks` has no other way to get its pages, or if few are free. Tells whether that lane's
// request now fits, and leaves the survey its ceiling.
CUHEAP_OUTLINED bool grow_for(PassedLayout passed, Group team, bool asks, u32 pages, u32 align) {
  const Layout &heap = passed;
  Growth growth = {};
  if (asks) {
    const bool fits = find_run(heap, 0, recorded_pages(heap), pages, align, false) != no_page;
    growth = ask_for_room(heap, pages, align, fits);
    store(&heap.control->survey.value.ceiling, growth.ceiling);
  }
  const u32 present = recorded_pages(heap);
  sync_lanes(team.peers);
  const u32 end = shuffle(team.peers, growth.pages, lowest_bit(ballot(team.peers, asks)));
  clear_heads(heap, present + team.rank(), end, team.count());
  sync_lanes(team.peers);
  if (asks && end != present) admit_pages(heap, {present, end - present});
  sync_lanes(team.peers);
  return any_lane(team.peers, growth.fits);
}

} // namespace detail
} // namespace cuheap
