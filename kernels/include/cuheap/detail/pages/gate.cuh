// The gate: a reader-writer lock around everything that moves room from one place to another.
//
// While a page goes from the pool to a cursor, or from a slab to the pool, it is in neither, and a
// search could wrongly find the heap full. So a warp does such work inside the gate, where any
// number can be at once. A survey closes the gate and waits until it is empty, and then sees all
// the room that there is. The fast paths never come here.
//
// Nobody inside waits for anything, so a survey's wait is short.
//
// pages/ owns the pages that are not in slabs. It uses records/.
#pragma once

#include "../records/verdict.cuh"

namespace cuheap {
namespace detail {

// Each stripe has a part of the gate, which counts those inside it, under these flags.
constexpr u32 gate_closed = 1u << 31;
constexpr u32 gate_watched =
    1u << 30; // The verdicts may be fresh, so whoever enters must end that.

CUHEAP_INLINE u32 *gate_part(const Layout &heap, u32 stripe) {
  return &stripe_at(heap, stripe)->gate;
}

// Counts one more in, and returns the flags and the count that it found.
CUHEAP_INLINE u32 knock(u32 *gate) {
  // Acquire (gate, stale): what the last survey changed, and that the verdicts are stale.
  return fetch_add<Order::acquire>(gate, 1u);
}

// Called together by `lanes`, which each pass a `stripe` that they also pass to `leave_gate`. One
// enters for all, since a lane inside must not be kept waiting for one of its own warp that is shut
// out.
CUHEAP_INLINE void enter_gate(const Layout &heap, u32 lanes, u32 stripe) {
  u32 *const gate = gate_part(heap, stripe);
  u32 found = is_first_of(lanes) ? knock(gate) : 0;
#pragma unroll 1
  while (any_lane(lanes, found >= gate_watched)) {
    if (found >= gate_closed) {
      post_add(gate, ~0u);
#pragma unroll 1
      while (load(gate) >= gate_closed) pause(512);
      found = knock(gate);
    } else if (found >= gate_watched) {
      make_verdicts_stale(heap);
      // Release (stale): whoever enters and finds no flag must see that the verdicts are stale.
      fence();
      post_and(gate, ~gate_watched);
      found = 0;
    }
  }
  sync_lanes(lanes);
}

// For one lane. It enters only if that takes no wait and no other work, and so can keep no other
// lane of its call waiting inside.
CUHEAP_INLINE bool slip_through_gate(const Layout &heap, u32 stripe) {
  u32 *const gate = gate_part(heap, stripe);
  const bool is_open = knock(gate) < gate_watched;
  if (!is_open) post_add(gate, ~0u);
  return is_open;
}

// A warp that has only used room up need not have `made_room`: a survey may promise too much.
template <class Lanes>
CUHEAP_INLINE void leave_gate(const Layout &heap, Lanes lanes, u32 stripe, bool made_room = true) {
  sync_lanes(lanes);
  // Release (survey): a survey must see all the room that was made or moved inside.
  // Release (pages, words): for pages that the lane returns right after this.
  if (made_room) fence();
  if (is_first_of(lanes)) post_add(gate_part(heap, stripe), ~0u);
}

// These two are for the `team` that holds the survey's lock.
CUHEAP_INLINE void close_gate(const Layout &heap, Group team) {
#pragma unroll 1
  for (u32 stripe = team.rank(); stripe <= heap.stripe_mask; stripe += team.count())
    post_or(gate_part(heap, stripe), gate_closed);
#pragma unroll 1
  for (u32 stripe = team.rank(); stripe <= heap.stripe_mask; stripe += team.count()) {
    // Acquire (survey): all that was done inside.
    while (load<Order::acquire>(gate_part(heap, stripe)) % gate_watched != 0) pause();
    post_or(gate_part(heap, stripe), gate_watched);
  }
  sync_lanes(team.peers);
}

CUHEAP_INLINE void open_gate(const Layout &heap, Group team) {
  sync_lanes(team.peers);
  // Release (gate): those who enter must see what the survey changed, the verdicts above all.
  fence();
#pragma unroll 1
  for (u32 stripe = team.rank(); stripe <= heap.stripe_mask; stripe += team.count())
    post_and(gate_part(heap, stripe), ~gate_closed);
  sync_lanes(team.peers);
}

} // namespace detail
} // namespace cuheap
