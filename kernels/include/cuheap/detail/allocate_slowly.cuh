// The slow paths of `allocate`. See `CUHEAP_SLOW_PATH`.
#pragma once

#include "release.cuh"

namespace cuheap {
namespace detail {

// With its own class exhausted, a block can still take a larger slot that is aligned well enough.
CUHEAP_OUTLINED u32 fallback_class(const Layout &heap, u32 size_class, u32 align) {
  for (u64 held = held_classes_above(heap, size_class); held != 0; held &= held - 1)
    if ((slot_bytes(lowest_bit(held)) & (align - 1)) == 0) return lowest_bit(held);
  return no_class;
}

// Claims the slots of a group's grant, and returns null in the lanes that it does not stretch to.
CUHEAP_DEVICE void *claim_grant(const Layout &heap, u32 lanes, u32 rank, Grant grant,
                                Request request) {
  const bool served = rank < grant.count(), in_order = served && !grant.scattered();
  if (!any_lane(lanes, served)) return nullptr;
  const u32 capacity = slab_capacity(heap, request.size_class());
  Slot slot = {grant.page(), grant.first()};
  u32 taken = 0;
  if (in_order) {
    slot = slot_for_ticket(grant.page(), grant.first() + rank, capacity);
    taken = claim_in_order(heap, slot, rank == 0, grant.count() - rank, capacity);
  }
  sync_lanes(lanes);
  if (any_lane(lanes, served && (taken != 0 || !in_order))) {
    const bool lost = lost_slot(lanes, in_order, slot, taken);
    slot.index = claim_holes(heap, lanes, in_order ? lost : served, slot, capacity);
  }
  return served ? hand_out(heap, request.size_class(), slot, request.size()) : nullptr;
}

CUHEAP_SLOW_PATH void *cuheap_allocate_slots(const Layout &heap, u32 lanes, Request request,
                                             u32 stripe, u64 drawn) {
  void *block = nullptr;
  for (Group group(lanes, request.size_class());;) {
    // A leader may have a cursor to refill, so first every leader does what needs no waiting.
    Grant grant;
    if (request.is_pending() && group.leads()) {
      grant = is_dormant(drawn) ? take_holes(heap, request.size_class(), group.count())
                                : redeem(drawn, group.count());
      if (grant.count() != group.count() && must_act(drawn) &&
          (!grant.scattered() || request.is_impatient()))
        grant = act_on_draw(heap, request.size_class(), stripe, group.count(), drawn, grant);
    }
    grant.share(lanes, group.leader());
    if (void *const claimed = claim_grant(heap, lanes, group.rank(), grant, request)) {
      block = claimed;
      request.finish();
    }
    if (!any_lane(lanes, request.is_pending())) break;

    if (grant.scattered()) request.count_round();
    if (request.is_pending() && group.leads() && grant.count() == 0 &&
        is_asleep(Cursor(heap, request.size_class(), stripe).settle()))
      stripe = find_stripe(heap, request.size_class(), stripe);
    stripe = shuffle(lanes, stripe, group.leader());
    if (stripe == no_stripe) {
      request.move_to(fallback_class(heap, request.size_class(), request.align()));
      stripe = home_stripe(heap, request.size_class());
    }
    group = Group(lanes, request.size_class());
    if (request.is_pending() && group.leads())
      drawn = Cursor(heap, request.size_class(), stripe).draw(group.count());
  }
  if (any_lane(lanes, request.has_failed()))
    count_failures(heap, lanes, request.has_failed(), request.size());
  return block;
}

// The general path would do, but this one has far fewer registers to save.
CUHEAP_SLOW_PATH void *cuheap_allocate_holes(const Layout &heap, u32 lanes, Request request) {
  void *block = nullptr;
  for (bool leave = false; !any_lane(lanes, leave);) {
    const Group group(lanes, request.size_class());
    Grant grant;
    if (request.is_pending() && group.leads())
      grant = take_holes(heap, request.size_class(), group.count());
    grant.share(lanes, group.leader());
    const bool served = group.rank() < grant.count();
    Slot slot = {grant.page(), grant.first()};
    slot.index = claim_holes(heap, lanes, served, slot, slab_capacity(heap, request.size_class()));
    if (served) {
      block = hand_out(heap, request.size_class(), slot, request.size());
      request.finish();
    }
    if (!any_lane(lanes, request.is_pending())) return block;
    request.count_round();
    leave = request.is_pending() && (!grant.scattered() || request.is_impatient());
  }
  // A draw from a dormant cursor stands for nothing, so this one need not be made.
  const u32 stripe = home_stripe(heap, request.size_class());
  void *const other = cuheap_allocate_slots(heap, lanes, request, stripe, cursor_dormant);
  return block != nullptr ? block : other;
}

CUHEAP_SLOW_PATH void *cuheap_allocate_any(const Layout &heap, u32 lanes, u64 size, u64 align) {
  const bool small = fits_slot(heap, size, align);
  void *block = nullptr;
  if (any_lane(lanes, small)) {
    Request request;
    if (small) request = Request(u32(size), u32(align), class_for_request(u32(size), u32(align)));
    const Group group(lanes, request.size_class());
    const u32 stripe = home_stripe(heap, request.size_class());
    const u64 drawn =
        small && group.leads() ? Cursor(heap, request.size_class(), stripe).draw(group.count()) : 0;
    block = cuheap_allocate_slots(heap, lanes, request, stripe, drawn);
  }
  if (!small && is_power_of_two(align) && larger(size, align) <= arena_bytes(heap))
    block = allocate_span(heap, size, align);
  if (any_lane(lanes, !small && block == nullptr))
    count_failures(heap, lanes, !small && block == nullptr, size);
  return block;
}

CUHEAP_SLOW_PATH void *cuheap_replace_taken_slots(const Layout &heap, u32 lanes, u32 size_class,
                                                  Slot slot, u32 size, u32 taken) {
  const bool lost = lost_slot(lanes, true, slot, taken);
  slot.index = claim_holes(heap, lanes, lost, slot, slab_capacity(heap, size_class));
  return hand_out(heap, size_class, slot, size);
}

} // namespace detail
} // namespace cuheap
