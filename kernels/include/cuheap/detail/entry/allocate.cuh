// `allocate`: the lanes of a warp group up by size class, and each group draws tickets from its
// stripe's cursor. Nearly always that serves all. Otherwise they go on in rounds.
#pragma once

#include "rounds.cuh"

namespace cuheap {
namespace detail {

// What the lanes of a call have got from the cursors of their home stripe.
struct Start {
  Group group;
  Draw draw; // Only leaders have it.
  u32 serves_all;
  void *block;
};

// Called together by `lanes`. It redeems their tickets only if each has got one.
template <class Lanes>
CUHEAP_INLINE Start draw_at_home(const Layout &heap, Lanes lanes, u32 stripe, u32 size_class,
                                 u32 size) {
  const auto group = group_within(lanes, size_class);
  Draw draw = Draw::none();
  if (!is_lone(lanes)) {
    draw = draw_at(heap, stripe, size_class, group, some_surplus);
  } else if (size_class != no_class) {
    draw = draw_in_haste(heap, stripe, size_class, 1, some_surplus);
  }
  if (any_lane(lanes, group.leads() && draw.tickets.left() < int(group.count())))
    return {Group(group.peers), draw, false, nullptr};
  sync_lanes(lanes);
  const Tickets tickets = {shuffle(lanes, draw.tickets.bits, group.leader())};
  void *const block = redeem_ticket(heap, size_class, tickets, group.rank(), group.count(), size);
  sync_lanes(lanes);
  return {Group(group.peers), draw, true, block};
}

// `size_class` is what `class_for_request` gives.
template <class Source>
CUHEAP_INLINE void *allocate(const Source &source, u64 size, u32 align_shift, u32 size_class) {
  const Layout &heap = source;
  const u32 active = active_lanes();
  const u32 stripe = home_stripe(heap);
  const Start start = is_one_lane(active)
                          ? draw_at_home(heap, Lone(), stripe, size_class, u32(size))
                          : draw_at_home(heap, active, stripe, size_class, u32(size));
  if (start.serves_all) return start.block;

  // Inside the rounds, a call to the toolkit would give some kernels twice the registers.
  require_heap(source);
  return enter_rounds(source, kept_apart(active),
                      Progress{size, Request::of(size_class, align_shift)}, stripe, start.group,
                      start.draw);
}

} // namespace detail
} // namespace cuheap
