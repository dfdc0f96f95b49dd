// A survey proves that a heap has no room: it closes the gate, looks at every cursor, free page and
// unwatched slab, and leaves a verdict for each alignment. All requests that are waiting share it.
//
// While the gate is closed no room can appear that the survey misses. A `free` in a watched slab,
// or one that would free a page, waits at the gate, so its block still counts as live.
#pragma once

#include "../pages/gate.cuh"
#include "../pages/placement.cuh"
#include "../pages/recount.cuh"
#include "../slabs/cursor.cuh"
#include "../slabs/growth.cuh"
#include "check.cuh"
#include "request.cuh"

namespace cuheap {
namespace detail {

// All the lanes of the `team` meet, and see each other's atomics. An outlined function that the
// whole team calls must do so before it returns: see `sync_lanes`.
CUHEAP_INLINE void meet(Group team) { sync_lanes(team.peers); }

// Has some lane call `visit(stripe, size_class)` for each cursor that has tickets.
template <class Visit>
CUHEAP_INLINE void share_cursors(const Layout &heap, Group team, Visit visit) {
  constexpr u32 batch = 11, batches = class_count / batch;
  static_assert(class_count % batch == 0, "no class is left over");
#pragma unroll 1
  for (u32 i = team.rank(); i < (heap.stripe_mask + 1u) * batches; i += team.count()) {
    const u32 stripe = i / batches, first = i % batches * batch;
    u32 holding = 0;
#pragma unroll
    for (u32 k = 0; k < batch; ++k)
      holding |= u32(Tickets{load(cursor_of(heap, stripe, first + k))}.left() > 0) << k;
#pragma unroll 1
    for (; holding != 0; holding &= holding - 1) visit(stripe, first + lowest_bit(holding));
  }
}

// Notes which classes have tickets, and marks the pages that cursors would give up.
CUHEAP_OUTLINED void survey_cursors(PassedLayout passed, Group team) {
  const Layout &heap = passed;
  u64 classes = 0;
  share_cursors(heap, team, [&](u32 stripe, u32 size_class) {
    classes |= bit_for(size_class);
    const Tickets tickets = {load(cursor_of(heap, stripe, size_class))};
    if (tickets.left() <= 0) return;
    const u32 capacity = slab_capacity(heap, size_class, tickets.width());
    const u32 first = slot_of_ticket(tickets, tickets.left(), capacity).page;
    for_each_word(first, tickets.last_slab() + tickets.width(), [&](u32 index, u64 bits) {
      post_or(PageSet(heap, held_set).word(index), bits);
      post_or(PageSet(heap, pool_set).summary(index / 64), bit_for(index));
    });
  });
  post_or(&heap.control->survey.value.room_classes, classes);
  meet(team);
}

// Notes which classes have holes, makes sure that requests can find them, and watches the slabs
// that have none.
CUHEAP_OUTLINED void survey_slabs(PassedLayout passed, Group team) {
  const Layout &heap = passed;
  constexpr u32 batch = 4;
  u32 pages_in_all = recorded_pages(heap);
  u64 classes = 0;
  keep_on_stack(team, pages_in_all, classes);
#pragma unroll 1
  for (u32 index = team.rank(); index * 64 < pages_in_all; index += team.count()) {
    u64 *const unwatched = PageSet(heap, unwatched_set).word(index);
    u64 pages = load(unwatched) & ~load(PageSet(heap, pool_set).word(index)), with_room = 0;
    keep_on_stack(pages, with_room);
#pragma unroll 1
    while (pages != 0) {
      const u32 bit = lowest_bit(pages) / batch * batch;
      PageState states[batch];
#pragma unroll
      for (u32 k = 0; k < batch; ++k)
        states[k].bits = pages >> (bit + k) & 1 ? load_state(heap, index * 64 + bit + k).bits : 0;
#pragma unroll
      for (u32 k = 0; k < batch; ++k)
        if (states[k].starts_slab() && (states[k].room() == 0 || !states[k].is_eager()))
          states[k].bits = fetch_or(page_state(heap, index * 64 + bit + k),
                                    PageState::eager | PageState::watched);
      // A byte for each slab: its class plus one if it has room, and else zero.
      u32 found = 0;
#pragma unroll
      for (u32 k = 0; k < batch; ++k)
        found |= states[k].room() != 0 ? (states[k].size_class() + 1) << 8 * k : 0;
#pragma unroll 1
      for (u32 page = index * 64 + bit; found != 0; found >>= 8, ++page) {
        if (u8(found) == 0) continue;
        // Only a slab with no room stays watched.
        post_and(page_state(heap, page), ~PageState::watched);
        const PageSet set(heap, u8(found) - 1);
        post_or(set.word(index), bit_for(page));
        post_or(set.summary(index / 64), bit_for(index));
        classes |= bit_for(u8(found) - 1), with_room |= bit_for(page);
      }
      pages &= ~(low_bits<u64>(batch) << bit);
    }
    store(unwatched, with_room);
  }
  post_or(&heap.control->survey.value.room_classes, classes);
  meet(team);
}

// Notes the longest run for each alignment. The pages that cursors hold count as free, and so do
// those that an elastic heap may still get.
CUHEAP_OUTLINED void survey_pages(PassedLayout passed, Group team) {
  const Layout &heap = passed;
  Survey &survey = heap.control->survey.value;
  const u32 end = recorded_pages(heap), share = (end / 256 / team.count() + 1) * 256;
  const u32 from = smaller(team.rank() * share, end), before = smaller(from + share, end);
  bool is_first = true;
  keep_on_stack(team);
  const auto note = [&](Run run) {
    if (is_first) post_max(&survey.lowest_free, ~run.first);
    is_first = false;
    if (run.first + run.pages == end) run.pages = larger(load(&survey.ceiling), end) - run.first;
#pragma unroll 1
    for (u32 bits = 0; bits <= max_page_bits; ++bits) {
      const u32 skipped = pages_to_alignment(heap, run.first, 1u << bits);
      if (skipped >= run.pages) break;
      post_max(&survey.longest[bits], run.pages - skipped);
    }
    return false;
  };
  if (from < before) scan_runs(heap, {from, before, 1, ~0u, true}, note, held_set);
  if (team.leads()) note({end, 0});
  meet(team);
#pragma unroll 4
  for (u32 index = team.rank(); index * 64 < end; index += team.count())
    store(PageSet(heap, held_set).word(index), 0ull);
  meet(team);
}

CUHEAP_OUTLINED void flush_cursors(PassedLayout passed, Group team) {
  const Layout &heap = passed;
  share_cursors(heap, team,
                [&](u32 stripe, u32 size_class) { flush_alone(heap, stripe, size_class); });
  meet(team);
}

// The longest run that the survey has noted for an alignment.
CUHEAP_INLINE u32 longest_run(const Layout &heap, u32 align_shift) {
  const u32 bits =
      smaller(larger<u32>(align_shift, heap.page_shift) - heap.page_shift, max_page_bits);
  return load(&heap.control->survey.value.longest[bits]);
}

// The gate is closed. The verdicts may promise too much, but never too little. Looking at the slabs
// takes longest, so that is done only if some lane could use a slot but has no pages.
CUHEAP_OUTLINED void make_verdicts(PassedLayout passed, Group team, bool could_use_slot, u32 pages,
                                   u32 align_shift) {
  const Layout &heap = passed;
  Survey &survey = heap.control->survey.value;
  for (u32 bits = team.rank(); bits <= max_page_bits; bits += team.count())
    store(&survey.longest[bits], 0u);
  if (team.leads()) {
    post_add(&survey.number, 1u);
    store(&survey.room_classes, 0ull);
    store(&survey.lowest_free, ~heap.pages);
  }
  meet(team);
  survey_cursors(heap, team);
  survey_pages(heap, team);
  const bool knows_slots =
      any_lane(team.peers, could_use_slot && longest_run(heap, align_shift) < pages);
  if (knows_slots) survey_slabs(heap, team);
  u64 classes = knows_slots ? load(&survey.room_classes) : low_bits<u64>(class_count);
  // A host that has refused may have memory by the next call.
  const u64 stale = can_grow(heap) && load(&survey.ceiling) < heap.pages ? Verdict::stale : 0;
#pragma unroll 1
  for (u32 shift = granule_shift + team.rank(); shift <= max_align_shift; shift += team.count()) {
    while (classes != 0 && !is_aligned(heap, highest_bit(classes), shift))
      classes &= shift > heap.page_shift ? 0 : ~bit_for(highest_bit(classes));
    const u32 class_limit = classes == 0 ? 0 : highest_bit(classes) + 1;
    store(&heap.control->verdicts[shift],
          Verdict::of(load(&survey.number), class_limit, longest_run(heap, shift)).bits | stale);
  }
  u64 *const rover = &heap.control->rover.value;
  if (team.leads()) store(rover, load(rover) >> 32 << 32 | ~load(&survey.lowest_free));
  meet(team);
}

// Lanes that keep asking for what cannot fit would keep the gate closed to everyone. So their
// survey waits four times as long as the last one took, or until no page has been given back for a
// quarter of that one's time. Returns false as soon as it is no longer `needed`.
template <class Needed> CUHEAP_INLINE bool back_off(const Layout &heap, u32 lanes, Needed needed) {
  const u32 start = clock_hint(),
            cycles = smaller(load(&heap.control->survey.value.cycles), 1u << 24);
  u32 returned = count_pages(heap).returned(), changed = start;
  while (
      any_lane(lanes, clock_hint() - start < 4 * cycles && clock_hint() - changed < cycles / 4)) {
    pause(1024);
    if (!needed()) return false;
    const u32 count = count_pages(heap).returned();
    if (count != returned) returned = count, changed = clock_hint();
  }
  return true;
}

// Called together by `lanes`, outside the gate, when some of their requests are exhausted. Makes a
// survey, unless another warp is making one or has made one since.
CUHEAP_OUTLINED void survey_heap(PassedLayout passed, u32 lanes, Request request, u64 size) {
  const Layout &heap = passed;
  keep_on_stack(request);
  const Group team(lanes);
  Survey &survey = heap.control->survey.value;
  const bool waits = request.stage() == Stage::exhausted;
  const auto has_hope = [&] {
    return any_lane(lanes, waits && !request.is_ruled_out(heap, size, request.verdict(heap)));
  };
  const auto needs_verdict = [&] {
    return any_lane(lanes, waits && request.has_seen(request.verdict(heap)));
  };
  // This wait comes before the lock, which a request that has hope would otherwise keep losing.
  if (!has_hope() && !back_off(heap, lanes, needs_verdict)) return;
  // Acquire (surveyor): the last survey's notes.
  const bool locked = team.leads() && load(&survey.lock) == 0 &&
                      compare_exchange<Order::acquire>(&survey.lock, 0u, 1u) == 0;
  meet(team);
  if (!any_lane(lanes, locked)) {
    pause(2048);
    return meet(team);
  }

  if (needs_verdict()) {
    if (is_checked(heap)) close_cells(heap, team);
    if (team.leads()) store(&survey.cycles, clock_hint());
    close_gate(heap, team);
    settle_pool(heap, team);
    // Cursors give up their slots only if that may help, since it slows everyone else.
#pragma unroll 1
    for (bool flushed = false;; flushed = true) {
      const bool fits =
          can_grow(heap) && grow_for(heap, team, waits & is_first_of(ballot(lanes, waits)),
                                     span_pages(heap, size), request.align_pages(heap));
      make_verdicts(heap, team, waits && request.own_class() != no_class, span_pages(heap, size),
                    request.align_shift());
      if (flushed || fits || !has_hope()) break;
      flush_cursors(heap, team);
    }
    if (team.leads()) store(&survey.cycles, clock_hint() - load(&survey.cycles));
    open_gate(heap, team);
    if (is_checked(heap) &&
        any_lane(lanes, count_pages(heap).free() > load(&heap.control->totals.value.present) / 4))
      open_cells(heap, team.rank(), team.count());
    meet(team);
  }
  // Release (surveyor): the notes, and that the gate is open before the next survey closes it.
  fence();
  if (team.leads()) store(&survey.lock, 0u);
  meet(team);
}

} // namespace detail
} // namespace cuheap
