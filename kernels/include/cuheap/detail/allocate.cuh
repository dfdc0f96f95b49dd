// `allocate`: the lanes of a warp group up by size class, and each group's leader draws for it.
//
// If any lane needs more than that, the whole warp leaves the fast path for good, by a call whose
// result is returned at once. So the fast path keeps nothing across a call and saves no registers.
#pragma once

#include "span.cuh"

namespace cuheap {
namespace detail {

// `size` and `align` are at most `largest_slot_bytes`.
CUHEAP_DEVICE u32 class_for_request(u32 size, u32 align) {
  return class_for(((larger(size, 1u) - 1) | (larger(align, granule_bytes) - 1)) + 1);
}

// With its own class exhausted, a block can still take a larger slot that is aligned well enough.
CUHEAP_OUTLINED u32 fallback_class(const Layout &heap, u32 size_class, u32 align) {
  for (u64 held = held_classes_above(heap, size_class); held != 0; held &= held - 1)
    if ((slot_bytes(lowest_bit(held)) & (align - 1)) == 0) return lowest_bit(held);
  return no_class;
}

// A lane's request for a slot, in one word, since what lives across a call costs a saved register.
class Request {
public:
  // No request.
  CUHEAP_DEVICE Request() : bits_(no_class << 16) {}
  CUHEAP_DEVICE Request(u32 size, u32 align, u32 size_class)
      : bits_(size | size_class << 16 | highest_bit(align) << 24) {}

  CUHEAP_DEVICE u32 size() const { return bits_ & 0xffff; }
  CUHEAP_DEVICE u32 size_class() const { return bits_ >> 16 & 0xff; }
  CUHEAP_DEVICE u32 align() const { return 1u << (bits_ >> 24 & 31); }
  CUHEAP_DEVICE bool is_pending() const { return size_class() != no_class; }
  CUHEAP_DEVICE bool has_failed() const { return bits_ >> 31; }

  CUHEAP_DEVICE void finish() { bits_ = no_class << 16; }

  // Fails if there is no class left to try.
  CUHEAP_DEVICE void move_to(u32 size_class) {
    bits_ = (bits_ & ~(0xffu << 16)) | size_class << 16 | u32(size_class == no_class) << 31;
  }

private:
  u32 bits_;
};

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

// Serves or fails each lane's request. The leaders have made one draw, from `stripe`.
CUHEAP_OUTLINED void *allocate_slots(const Layout &heap, u32 lanes, Request request, u32 stripe,
                                     u64 drawn) {
  void *block = nullptr;
  for (Group group(lanes, request.size_class());;) {
    // A leader may have a cursor to refill, so first every leader does what needs no waiting.
    Grant grant;
    if (request.is_pending() && group.leads()) {
      grant = redeem(heap, request.size_class(), drawn, group.count());
      if (grant.count() != group.count() && must_act(drawn))
        grant = act_on_draw(heap, request.size_class(), stripe, group.count(), drawn);
    }
    grant.share(lanes, group.leader());
    if (void *const claimed = claim_grant(heap, lanes, group.rank(), grant, request)) {
      block = claimed;
      request.finish();
    }
    if (!any_lane(lanes, request.is_pending())) break;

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

CUHEAP_DEVICE bool is_power_of_two(u64 align) { return align != 0 && (align & (align - 1)) == 0; }

CUHEAP_DEVICE bool fits_slot(const Layout &heap, u64 size, u64 align) {
  return is_power_of_two(align) && size <= largest_slot_bytes(heap) &&
         (align <= granule_bytes || align <= largest_slot_bytes(heap));
}

// For a warp in which some lane wants a span, or something impossible.
CUHEAP_OUTLINED void *allocate_any(const Layout &heap, u32 lanes, u64 size, u64 align) {
  const bool small = fits_slot(heap, size, align);
  void *block = nullptr;
  if (any_lane(lanes, small)) {
    Request request;
    if (small) request = Request(u32(size), u32(align), class_for_request(u32(size), u32(align)));
    const Group group(lanes, request.size_class());
    const u32 stripe = home_stripe(heap, request.size_class());
    const u64 drawn =
        small && group.leads() ? Cursor(heap, request.size_class(), stripe).draw(group.count()) : 0;
    block = allocate_slots(heap, lanes, request, stripe, drawn);
  }
  if (!small && is_power_of_two(align) && larger(size, align) <= arena_bytes(heap))
    block = allocate_span(heap, size, align);
  if (any_lane(lanes, !small && block == nullptr))
    count_failures(heap, lanes, !small && block == nullptr, size);
  return block;
}

// Finishes the fast path when `claim_in_order` found slots `taken`.
CUHEAP_OUTLINED void *replace_taken_slots(const Layout &heap, u32 lanes, u32 size_class, Slot slot,
                                          u32 size, u32 taken) {
  const bool lost = lost_slot(lanes, true, slot, taken);
  slot.index = claim_holes(heap, lanes, lost, slot, slab_capacity(heap, size_class));
  return hand_out(heap, size_class, slot, size);
}

CUHEAP_DEVICE void *allocate(const Layout &heap, u64 size, u64 align) {
  stamp_layout();
  const u32 lanes = active_lanes();
  if (any_lane(lanes, !fits_slot(heap, size, align)))
    return allocate_any(resident(heap), lanes, size, align);

  const u32 size_class = class_for_request(u32(size), u32(align));
  const u32 stripe = home_stripe(heap, size_class);
  const Group group(lanes, size_class);
  u64 drawn = group.leads() ? Cursor(heap, size_class, stripe).draw(group.count()) : 0;
  drawn = shuffle(lanes, drawn, group.leader());
  const u32 ticket = cursor_next(drawn) + group.rank();
  if (any_lane(lanes, ticket >= cursor_limit(drawn) || (drawn & cursor_scattered) != 0))
    return allocate_slots(resident(heap), lanes, Request(u32(size), u32(align), size_class), stripe,
                          drawn);

  const u32 capacity = slab_capacity(heap, size_class);
  const Slot slot = slot_for_ticket(cursor_page(drawn), ticket, capacity);
  const u32 taken =
      claim_in_order(heap, slot, group.leads(), group.count() - group.rank(), capacity);
  sync_lanes(lanes);
  if (any_lane(lanes, taken != 0))
    return replace_taken_slots(resident(heap), lanes, size_class, slot, u32(size), taken);
  return hand_out(heap, size_class, slot, u32(size));
}

} // namespace detail
} // namespace cuheap
