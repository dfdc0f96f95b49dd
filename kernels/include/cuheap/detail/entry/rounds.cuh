// The rounds of `allocate`, in each of which a lane tries one source of room.
//
// A request that got no ticket from its stripe's cursor tries these, in order:
//
//   1. holes of its class, if its stripe has a surplus of them
//   2. a ticket again: it refills the cursor if it owns it, and else moves to another stripe
//   3. a span, if its class can have no slab just now
//   4. holes of larger classes, if the last survey found no pages for it
//   5. a survey, after which it fails or starts again
#pragma once

#include "../pages/gate.cuh"
#include "../slabs/cursor.cuh"
#include "../slabs/holes.cuh"
#include "request.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

// A request that has lost the holes to others this often wants a ticket instead. A loss counts
// twice if `many_losers` of its group share it, since one refill would serve them all.
constexpr u32 hole_patience = 4, many_losers = 2;

// A request moves on to this many stripes in a row, and to the first few without a pause.
constexpr u32 most_moves = 16, quick_moves = 4;
// A call takes a random step if one of its cursors is overdrawn by more than this.
constexpr int scattering_crowd = 48;

// Called together by `lanes`, with what their leaders have drawn. Those who came to a cursor that
// is being refilled, or to an idle stripe, try other stripes. That ends as soon as any of them owns
// a cursor, since others then wait for it.
CUHEAP_INLINE void try_other_stripes(const Layout &heap, u32 lanes, Group group, u32 size_class,
                                     u32 limit, u32 &stripe, Draw &draw) {
#pragma unroll 1
  for (u32 tries = 0; tries < most_moves; ++tries) {
    const bool moves = draw.tickets.was_drawn() ? draw.tickets.left() < 0 : draw.surplus & idle;
    const bool has_work = draw.tickets.gives_ownership(group.count()) || draw.is_starved();
    // With no branch between them, both votes share one check of the mask.
    const bool all_stay = !any_lane(lanes, moves), some_work = any_lane(lanes, has_work);
    if (all_stay | some_work) return;
    // Requests that kept asking would slow the refills that they wait for.
    if (tries >= quick_moves) pause(512);
    // With even steps, a large crowd would all move on to one cursor and empty it too. With random
    // ones, a few requests would leave a slab partly used in every stripe. All the groups take the
    // same step, so that their draws still share cache lines.
    const bool scatters = any_lane(lanes, moves && draw.tickets.left() < -scattering_crowd);
    if (!moves) continue;
    const u32 step = scatters ? clock_hint() * 0x9e3779b1u >> 27 : 0;
    // The count of pages may be from before an elastic heap grew, and then names fewer stripes.
    stripe = (stripe + (step | 1)) &
             (draw.surplus & idle
                  ? busy_stripe_mask(heap, load_constant(&heap.control->totals.value.present))
                  : heap.stripe_mask);
    draw = draw_in_haste(heap, stripe, size_class, group.count(), limit);
  }
}

// For a request that got no hole, as one of `losers` in its group. It goes back to tickets at once
// if its stripe's `surplus` is gone. A strict stripe would refuse it a refill until then.
CUHEAP_INLINE void note_lost_holes(Request &request, bool found_none, u32 losers, u32 surplus) {
  const u32 losses = request.lost_holes() + (losers >= many_losers ? 2 : 1);
  const bool draws = surplus < some_surplus ||
                     (losses >= hole_patience && !is_strict(surplus, request.own_class()));
  request.set_lost_holes(found_none ? 0 : smaller(losses, hole_patience));
  if (found_none || (draws && request.target() == request.own_class())) request.give_up_holes();
}

// Called together by `lanes`. One try at holes for each group that `takes` them.
template <class Source>
CUHEAP_BULKY void try_holes(const Source &source, Parkable<u32> lanes, Parkable<Group> group,
                            bool takes, Parkable<u32> stripe, Progress &progress) {
  const Layout &heap = source;
  Request &request = progress.request;
  const HoleSearch search = start_hole_search(heap, stripe, request.target());
  enter_gate(heap, lanes, stripe);
  Reservation reserved = {lost_races, 0};
  if (takes && group.leads()) {
    reserved = reserve_holes(heap, request.target(), group.count(), search);
    if (reserved.needs_mending())
      while_parked(
          [&] {
            reserved = mend_class_set(source, stripe, request.target(), reserved, group.count());
          },
          lanes, group.peers, stripe, progress.value, request.bits, takes);
  }
  leave_gate(heap, lanes, stripe, any_lane(lanes, reserved.needs_mending()));
  const u32 size_class = request.target();
  reserved = {shuffle(lanes, reserved.page, group.leader()),
              shuffle(lanes, reserved.bits, group.leader())};
  if (takes && group.rank() >= reserved.room())
    note_lost_holes(request, reserved.page == found_nothing, group.count() - reserved.room(),
                    load(surplus_of(heap, stripe, size_class)));
  void *const block = take_hole(heap, size_class, reserved, group.rank(), u32(progress.value));
  if (group.rank() < reserved.room()) progress.finish(block);
}

// Called together by `lanes`. Gives each lane its leader's `draw` and `stripe`. A group that was
// refused a draw for its stripe's surplus turns to holes.
CUHEAP_INLINE void share_draw(u32 lanes, Group group, Draw &draw, u32 &stripe, Request &request) {
  sync_lanes(lanes);
  draw = {{shuffle(lanes, draw.tickets.bits, group.leader())},
          shuffle(lanes, draw.surplus, group.leader())};
  stripe = shuffle(lanes, stripe, group.leader());
  if (draw.was_refused()) request.set_stage(Stage::holes);
}

// A draw this far below zero waits until the owner is done, so that the count cannot wrap.
constexpr int most_overdrawn = 1 << 24;

// The surplus below which a request draws. Losing races for holes gets it past a mere surplus, and
// only finding none gets it past the flags. The low six bits are clear, for a class to be added.
CUHEAP_INLINE u32 surplus_limit_for(Request request) {
  return request.found_no_holes() ? ~63u : request.insists() ? idle : some_surplus;
}

// Called together by `lanes`. Those whose next step is the same form a group.
CUHEAP_INLINE Group regroup(u32 lanes, Request request) {
  return Group(lanes, request.stage() == Stage::drawing
                          ? surplus_limit_for(request) + request.own_class()
                      : request.stage() == Stage::holes ? request.target()
                                                        : no_class);
}

// Called together by `lanes`, with their groups' draws. Refills the cursors that they have come to
// own. The last two parameters are only parked meanwhile.
template <class Source>
CUHEAP_INLINE void tend_cursors(const Source &source, u32 &lanes, u32 &stripe, Round &round,
                                u64 &value, bool &takes) {
  const Layout &heap = source;
  const bool owns = round.tickets.gives_ownership(round.group.count());
  const bool is_behind = round.tickets.was_drawn() && round.tickets.left() < 0;
  if (!any_lane(lanes, owns || is_behind)) return;
  if (any_lane(lanes, owns)) {
    while_parked([&] { round = make_grant(source, lanes, stripe, round); }, lanes, stripe, value,
                 takes);
  } else {
    pause(256);
  }
  const u32 size_class = round.request.own_class();
#pragma unroll 1
  for (int left = round.tickets.was_drawn() ? round.tickets.left() : 0; left < -most_overdrawn;) {
    pause(1024);
    left = Tickets{load(cursor_of(heap, stripe, size_class))}.left();
  }
}

// Called together by `lanes`. Finishes the round for which their leaders have a `draw`, and makes
// further ones until each lane has its block or null.
template <class Source>
CUHEAP_INLINE void *allocate_in_rounds(const Source &source, u32 lanes, Progress progress,
                                       u32 stripe, Group group, Draw draw) {
  const Layout &heap = source;
  Request &request = progress.request;
#pragma unroll 1
  for (;;) {
    try_other_stripes(heap, lanes, group, request.own_class(), surplus_limit_for(request), stripe,
                      draw);
    share_draw(lanes, group, draw, stripe, request);
    // A starved stripe's requests consult the verdicts before they try anything.
    if (draw.is_starved()) request.set_may_fail(true);
    bool takes = request.stage() == Stage::holes && draw.surplus < starved;
    Round round = {draw.tickets, group, request};
    tend_cursors(source, lanes, stripe, round, progress.value, takes);
    request = round.request, group = round.group;
    if (int(group.rank()) < round.tickets.left())
      progress.finish(redeem_ticket(heap, request.own_class(), round.tickets, group.rank(),
                                    smaller<u32>(group.count(), round.tickets.left()),
                                    u32(progress.value)));
    if (any_lane(lanes, takes)) try_holes(source, lanes, group, takes, stripe, progress);
    sync_lanes(lanes);
    if (!any_lane(lanes, request.is_pending())) break;
    if (any_lane(lanes, request.searches())) {
      while_parked([&] { progress.become(search_further(source, lanes, progress)); }, lanes,
                   stripe);
      if (!any_lane(lanes, request.is_pending())) break;
    }

    group = regroup(lanes, request), draw = Draw::none();
    if (request.stage() == Stage::drawing)
      draw = draw_at(heap, stripe, request.own_class(), group, surplus_limit_for(request));
  }
  return reinterpret_cast<void *>(progress.value);
}

template <class Source>
CUHEAP_STEP void *call_rounds(const Source &source, u32 lanes, Progress progress, u32 stripe,
                              Group group, Draw draw) {
  return allocate_in_rounds(LayoutInMemory{source}, lanes, progress, stripe, group, draw);
}

// A crowd of calls is slow, so the rounds are inlined wherever the kernel can spare the registers.
// A standalone one cannot if its layout is an argument. See restraint.cuh.
template <class Source, class... Rest>
CUHEAP_DEVICE void *enter_rounds(const Source &source, Rest... rest) {
#ifdef CUHEAP_INLINING_COSTS
  CUHEAP_ISOLATE(call_rounds<Source>);
  return call_rounds(source, rest...);
#else
  CUHEAP_ISOLATE(make_grant<Source>);
  CUHEAP_ISOLATE(mend_class_set<Source>);
  CUHEAP_ISOLATE(search_further<Source>);
  return allocate_in_rounds(source, rest...);
#endif
}
template <class... Rest> CUHEAP_DEVICE void *enter_rounds(const Layout &heap, Rest... rest) {
  CUHEAP_ISOLATE(call_rounds<Layout>);
  return call_rounds(copy_of(heap), rest...);
}

} // namespace detail
} // namespace cuheap
