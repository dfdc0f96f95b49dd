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

  // After three rounds among holes that were crowded or few, new slabs are the better way.
  CUHEAP_DEVICE bool is_impatient() const { return (bits_ >> 29 & 3) == 3; }
  CUHEAP_DEVICE void count_round() { bits_ += is_impatient() ? 0 : 1u << 29; }

  CUHEAP_DEVICE void finish() { bits_ = no_class << 16; }

  // Fails if there is no class left to try.
  CUHEAP_DEVICE void move_to(u32 size_class) {
    bits_ = (bits_ & ~(0xffu << 16)) | size_class << 16 | u32(size_class == no_class) << 31;
  }

private:
  u32 bits_;
};

CUHEAP_DEVICE bool is_power_of_two(u64 align) { return align != 0 && (align & (align - 1)) == 0; }

CUHEAP_DEVICE bool fits_slot(const Layout &heap, u64 size, u64 align) {
  return is_power_of_two(align) && size <= largest_slot_bytes(heap) &&
         (align <= granule_bytes || align <= largest_slot_bytes(heap));
}

// Serves or fails each lane's request. The leaders have made one draw, from `stripe`.
CUHEAP_SLOW_PATH void *cuheap_allocate_slots(const Layout &heap, u32 lanes, Request request,
                                             u32 stripe, u64 drawn);

// The same, for a warp whose leaders have all drawn from dormant cursors, and seen holes.
CUHEAP_SLOW_PATH void *cuheap_allocate_holes(const Layout &heap, u32 lanes, Request request);

// For a warp in which some lane wants a span, or something impossible.
CUHEAP_SLOW_PATH void *cuheap_allocate_any(const Layout &heap, u32 lanes, u64 size, u64 align);

// Finishes the fast path when `claim_in_order` found slots `taken`.
CUHEAP_SLOW_PATH void *cuheap_replace_taken_slots(const Layout &heap, u32 lanes, u32 size_class,
                                                  Slot slot, u32 size, u32 taken);

// Called together by `lanes`, when a draw has fallen short. Each has its leader's `drawn`.
CUHEAP_DEVICE void *allocate_slowly(const Layout &heap, u32 lanes, Request request, u32 stripe,
                                    u64 drawn) {
  const bool has_holes =
      is_dormant(drawn) && slabs_among(load(holders_of(heap, request.size_class()))) != 0;
  return any_lane(lanes, !has_holes)
             ? cuheap_allocate_slots(resident(heap), lanes, request, stripe, drawn)
             : cuheap_allocate_holes(resident(heap), lanes, request);
}

CUHEAP_DEVICE void *allocate(const Layout &heap, u64 size, u64 align) {
  stamp_layout();
  const u32 lanes = active_lanes();
  if (any_lane(lanes, !fits_slot(heap, size, align)))
    return cuheap_allocate_any(resident(heap), lanes, size, align);

  const u32 size_class = class_for_request(u32(size), u32(align));
  const u32 stripe = home_stripe(heap, size_class);
  const Group group(lanes, size_class);
  u64 drawn = group.leads() ? Cursor(heap, size_class, stripe).draw(group.count()) : 0;
  drawn = shuffle(lanes, drawn, group.leader());
  const u32 ticket = cursor_next(drawn) + group.rank();
  if (any_lane(lanes, ticket >= cursor_limit(drawn)))
    return allocate_slowly(heap, lanes, Request(u32(size), u32(align), size_class), stripe, drawn);

  const u32 capacity = slab_capacity(heap, size_class);
  const Slot slot = slot_for_ticket(cursor_page(drawn), ticket, capacity);
  const u32 taken =
      claim_in_order(heap, slot, group.leads(), group.count() - group.rank(), capacity);
  sync_lanes(lanes);
  if (any_lane(lanes, taken != 0))
    return cuheap_replace_taken_slots(resident(heap), lanes, size_class, slot, u32(size), taken);
  return hand_out(heap, size_class, slot, u32(size));
}

} // namespace detail
} // namespace cuheap
