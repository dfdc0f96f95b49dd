// The steps of `allocate` that are compiled out of line. Each is flat, and calls further functions
// only for rare work: a call must save registers, and a chip full of warps that do so is slow.
#pragma once

#include "../pages/span.cuh"
#include "../records/faults.cuh"
#include "../slabs/holes.cuh"
#include "allocate.cuh"
#include "refill_cursors.cuh"
#include "survey.cuh"

namespace cuheap {
namespace detail {

// A stripe that has turned to holes would leave its grant unused for long. When pages are scarce,
// that drives other blocks into the last long runs.
CUHEAP_INLINE void give_up_grant(const Layout &heap, u32 stripe, u32 size_class) {
  const u32 present = load(&heap.control->totals.value.present), free = count_pages(heap).free();
  if (are_scarce(free, larger(present, free) - free)) flush_alone(heap, stripe, size_class);
}

CUHEAP_WRAPPED_PATH Reservation cuheap_mend_set(PassedLayout passed, u32 stripe, u32 size_class,
                                                Reservation reserved, u32 count) {
  const Layout &heap = passed;
  if (reserved.page == no_page) return {renew_hint(heap, stripe, size_class), reserved.bits};
  // Now and then is often enough.
  if (random_below(8) == 0) give_up_grant(heap, stripe, size_class);
  if (reserved.room() < count) add_room(heap, reserved.page, count - reserved.room());
  drop_from_set(heap, size_class, reserved.page);
  return reserved;
}

// A class that fits one page gets wide slabs only if they waste less, and a `verdict` has a run for
// one. Those of a heap that can grow count pages that are still absent.
CUHEAP_INLINE Advice advice_from(const Layout &heap, u32 size_class, Verdict verdict) {
  if (size_class == no_class || slab_width(heap, size_class, false, false) == 0)
    return Advice::room;
  const u32 width = slab_width(heap, size_class, true, false);
  return width > 1 && width <= verdict.longest() && !can_grow(heap) ? Advice::room : Advice::pages;
}

// Returns whether a verdict rules the request out. It starts again if a new one does not.
CUHEAP_INLINE bool heed_verdict(const Layout &heap, Request &request, u64 size) {
  const Verdict verdict = request.verdict(heap);
  const bool is_new = request.has_verdict() && !request.has_seen(verdict);
  if ((is_new || !verdict.is_stale()) && request.is_ruled_out(heap, size, verdict)) return true;
  if (is_new) request.set_advice(advice_from(heap, request.own_class(), verdict));
  if (!request.has_verdict()) request.set_advice(Advice::seen);
  if (is_new && request.stage() == Stage::exhausted) {
    request.set_stage(request.own_class() == no_class ? Stage::span : Stage::holes);
    request.set_target(request.own_class());
  }
  request.set_survey(verdict.survey() & 15);
  return false;
}

// Moves on from a source that had nothing.
CUHEAP_INLINE void try_next_source(const Layout &heap, Request &request, u64 size) {
  const u32 own = request.own_class(),
            tried = request.target() == no_class ? own : request.target();
  request.set_lost_holes(0);
  request.set_may_fail(true);
  if (request.target() == own && own != no_class && slab_width(heap, own, false, false) == 0) {
    request.set_stage(Stage::span);
    request.set_target(no_class);
    return;
  }
  u64 classes = load(&heap.control->survey.value.room_classes) & ~1ull << tried;
  if (span_pages(heap, size) <= request.verdict(heap).longest()) classes = 0;
  while (classes != 0 && !is_aligned(heap, lowest_bit(classes), request.align_shift()))
    classes &= classes - 1;
  request.set_stage(classes == 0 ? Stage::exhausted : Stage::holes);
  if (classes != 0) request.set_target(lowest_bit(classes));
}

// Passes over the sources that plainly have nothing. Trying them would mean entering the gate,
// which makes the verdicts stale, and so a full heap would need one survey after another.
CUHEAP_INLINE void skip_empty_sources(const Layout &heap, Request &request) {
  if (request.stage() == Stage::holes &&
      PageSet(heap, request.target()).next_word(0, set_words(heap)) == no_word) {
    request.set_lost_holes(0);
    request.give_up_holes();
  }
  if (request.stage() != Stage::drawing || !request.found_no_holes()) return;
  const u32 free = count_pages(heap).free();
  if (free == 0 || slab_width(heap, request.own_class(), allows_wide_slabs(heap, free), false) == 0)
    request.set_stage(Stage::stuck);
}

// Called together by `lanes`. One try at a span for each request that is at that stage.
CUHEAP_OUTLINED Progress take_spans(PassedLayout passed, u32 lanes, Progress progress) {
  const Layout &heap = passed;
  Request &request = progress.request;
  const u32 gate = home_stripe(heap);
  keep_on_stack(progress);
  const u32 pages = span_pages(heap, progress.value);
  const PoolCounts counts = read_pool_counts(heap);
  enter_gate(heap, lanes, gate);
  const PoolView view = view_pool(heap, lanes, counts, false);
  const bool takes = request.stage() == Stage::span;
  const Run claim =
      take_pages(heap, lanes, {takes && pages <= view.free ? pages : 0, request.align_pages(heap)},
                 Search::of(view, request.thorough(), true));
  if (claim.pages != 0) {
    // Others go by the count of free pages, so it must not wait for lanes that still search.
    finish_claim(heap, active_lanes() & lanes, claim, view.reached);
    progress.finish(open_span(heap, claim, progress.value));
  }
  if (takes && claim.first == found_nothing) request.set_stage(Stage::stuck);
  leave_gate(heap, lanes, gate);
  return progress;
}

// Called together by `lanes`. Each request that searches fails, or moves on to a source worth
// trying.
CUHEAP_INLINE void choose_sources(const Layout &heap, u32 lanes, Progress &progress) {
  Request &request = progress.request;
  const u64 size = progress.value;
  bool fails = false;
  if (request.searches()) {
    const bool is_possible =
        size <= arena_bytes(heap) && arena_bytes(heap) >> request.align_shift() != 0;
    fails = !is_possible || heed_verdict(heap, request, size);
    if (fails) progress.finish(nullptr);
    skip_empty_sources(heap, request);
    if (request.stage() == Stage::stuck) try_next_source(heap, request, size);
  }
  if (any_lane(lanes, fails) && (heap.modes & quiet_mode) == 0)
    count_failures(heap, lanes, fails,
                   is_checked(heap) ? size_within(size, lead_shift_for(request.align_shift()))
                                    : size);
}

CUHEAP_WRAPPED_PATH Progress cuheap_search(PassedLayout passed, u32 lanes, Progress progress) {
  const Layout &heap = passed;
  const Request &request = progress.request;
  const u64 size = progress.value;
  choose_sources(heap, lanes, progress);
  if (any_lane(lanes, request.stage() == Stage::span)) return take_spans(heap, lanes, progress);
  // A survey can take long, so it waits until the other lanes have tried their sources.
  if (any_lane(lanes, request.stage() == Stage::exhausted) &&
      !any_lane(lanes, request.stage() < Stage::span))
    survey_heap(heap, lanes, request, size);
  return progress;
}

} // namespace detail
} // namespace cuheap
