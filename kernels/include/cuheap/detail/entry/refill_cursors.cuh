// The step of `allocate` that refills cursors: plan, take pages, format them, and publish.
//
// Others wait for it, so all that can be is left until the grant has been published.
#pragma once

#include "../pages/gate.cuh"
#include "../slabs/refill.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

// A lane's part in a refill.
struct Plan {
  Group team;
  u32 owner; // Of the cursor that the team serves.
  u32 state; // That of each new slab.
  u32 pages; // The most that it wants, which is none unless it is the owner.
  Search search;
  u32 reached;
  bool has_holes; // The cursor's stripe.
};

// Called together by `lanes`, which it takes inside the `gate`. A lane that `owns` a cursor is one
// of so many `alike` in the call.
CUHEAP_BULKY Plan plan_refill(const Layout &heap, u32 lanes, u32 gate, u32 stripe, Request request,
                              bool owns, u32 alike) {
  keep_on_stack(request, alike, stripe);
  const u32 size_class = request.own_class();
  // These loads and the knock are under way together, as long as nothing uses their values.
  u32 surplus = load(surplus_of(heap, stripe, owns ? size_class : 0));
  const u32 left = Tickets{load(cursor_of(heap, stripe, owns ? size_class : 0))}.left();
  const PoolCounts counts = read_pool_counts(heap);
  enter_gate(heap, lanes, gate);
  surplus = needed_only_now(surplus);
  const u32 asked = owns ? 0 - needed_only_now(left) : 0;
  if (leaves_to_others(lanes, owns, asked))
    store(cursor_of(heap, stripe, size_class), Tickets::none), owns = false;
  const u32 owner = owner_to_help(lanes, owns);

  const PoolView view = view_pool(heap, lanes, counts, true);
  const bool is_scarce = are_scarce(view.free, view.used);
  if (owns) surplus = adjust_tolerance(heap, stripe, size_class, surplus, is_scarce);
  // When pages are scarce, losing the races for holes is no reason to take one.
  const bool has_holes = is_scarce && surplus % idle >= some_surplus && !request.found_no_holes();
  const u32 crowd = crowd_for(heap, lanes, size_class, asked, view);
  const u32 share = share_of_spare(lanes, size_class, alike, spare_pages(heap, lanes, view));
  const Group team(lanes, owner);
  const Wish wish =
      wish_for(heap, team, size_class, crowd, share, view.free, request.advice() == Advice::pages);
  const u32 state = u32(PageState::slab(size_class, larger(wish.width, 1u), stripe));
  // A crowd needs a long run at once, and does not look for a gap.
  return {team,
          owner,
          shuffle(lanes, state, owner),
          owns && !has_holes ? wish.pages : 0,
          Search::of(view, request.thorough(), crowd < least_crowd),
          view.reached,
          has_holes};
}

CUHEAP_WRAPPED_PATH Round cuheap_refill(PassedLayout passed, u32 lanes, u32 stripe, Round round) {
  const Layout &heap = passed;
  Request &request = round.request;
  const bool lacks = round.tickets.gives_ownership(round.group.count()) &&
                     int(round.group.rank()) >= round.tickets.left();
  const u32 lacking = ballot(lanes, lacks), alike = round.group.count();
  u32 gate = home_stripe(heap);
  if (lacks) round.group.peers &= lacking, round.tickets.bits = Tickets::not_drawn;
  keep_on_stack(round, gate, lanes);
  Plan plan = plan_refill(heap, lanes, gate, stripe, request, lacks && round.group.leads(), alike);
  keep_on_stack(plan);

  Group team = plan.team;
  PageState state = {plan.state};
  keep_on_stack(team, state);
  Haul haul =
      take_grant_pages(heap, lanes, team, plan.owner, plan.pages, state.width(), plan.search);
  keep_on_stack(haul);
  const Grant grant = {haul.claim, state};
  format_grant(heap, team, grant);
  const bool owns = lane_id() == plan.owner, publishes = owns && grant.run.pages != 0;
  if (publishes) round.tickets = grant.tickets(heap);
  sync_lanes(lanes);
  // Release (grant): whoever draws a ticket must see the slabs' records.
  // Release (pages): what was acquired with the spare ones.
  fence();

  u64 *const cursor = cursor_of(heap, state.owner(), state.size_class());
  u32 *const surplus = surplus_of(heap, state.owner(), state.size_class());
  if (publishes) {
    post_and(surplus, ~starved);
    publish_grant(cursor, round.tickets, round.group.count());
  } else if (owns) {
    if (haul.claim.first == found_nothing) {
      if (!plan.has_holes) post_or(surplus, starved);
      request.set_stage(request.found_no_holes() ? Stage::stuck : Stage::holes);
    }
    store(cursor, Tickets::none);
  }
  put_spare_back(heap, haul);
  if (publishes) finish_claim(heap, Lone(), haul.claim, plan.reached);
  leave_gate(heap, lanes, gate);
  round.tickets.bits = shuffle(lanes, round.tickets.bits, round.group.leader());
  return round;
}

} // namespace detail
} // namespace cuheap
