// How the leader of a group of lanes gets slots for it: from its stripe's cursor if it can, else
// from holes, from new slabs, or from other stripes.
#pragma once

#include "cursor.cuh"

namespace cuheap {
namespace detail {

constexpr u32 hole_samples = 3;

// Promises from a listed slab: all its room, or just `slots` where it has more. `holds` tells
// whether the caller inherited the slab's place as a holder.
//
// While the pool has pages, a slab that is over three quarters full is passed over. Under churn,
// chasing each hole as it appears would cost a refill for every few blocks.
CUHEAP_OUTLINED Supply find_holes(const Layout &heap, u32 size_class, u32 slots, bool &holds) {
  const PageSet listed(heap, size_class);
  for (u32 tries = 0; tries < hole_samples && !listed.seems_empty(); ++tries) {
    const u32 page = listed.sample();
    if (page == no_page) continue;
    u32 state = load(heap.states + page);
    const bool refilling = slots > warp_lanes;
    if (refilling && room_of(state) * 4 < slab_capacity(heap, size_class) &&
        free_pages(load(&heap.control->pool.value)) != 0)
      continue;
    if (take_some_room(heap, size_class, page, slots, state)) return {page, slots};
    const u32 room = take_all_room(heap, size_class, page);
    if (room != 0) {
      holds = true;
      return {page, room};
    }
  }
  return {no_page, 0};
}

// The slots that lanes have asked a refilling cursor for, up to what one refill can bring.
CUHEAP_DEVICE u32 backlog(const Layout &heap, u32 size_class, const Cursor &cursor) {
  const u64 now = load(cursor.word());
  const u32 capacity = slab_capacity(heap, size_class);
  const u32 most = smaller(max_refill_pages * capacity, cursor_max_limit - capacity);
  return smaller(larger(cursor_next(now) - cursor_limit(now), 1u), most);
}

// Refills a cursor, or retires it if there is nothing to be had. Keeps up to `own` slots for the
// caller, so that each refill serves somebody whatever other lanes do next.
CUHEAP_DEVICE Grant refill(const Layout &heap, u32 size_class, const Cursor &cursor, u32 own) {
  bool holds = false;
  Supply supply = find_holes(heap, size_class, state_number, holds);
  const u32 wanted = backlog(heap, size_class, cursor);
  if (!holds) supply = cut_slabs(heap, size_class, wanted);
  if (supply.slots == 0) {
    cursor.retire();
    return {};
  }
  own = smaller(own, supply.slots);
  cursor.publish(supply.page | u64(supply.slots) << cursor_limit_shift | tickets(own) |
                 (holds ? cursor_scattered : 0) | (supply.slots * 4 < wanted ? cursor_short : 0));
  if (holds) drop_holder(heap, size_class);
  return {supply.page, holds, 0, own};
}

// Serves a group without the cursor, when holes or free runs are too small for refills to keep up.
CUHEAP_OUTLINED Grant bypass_cursor(const Layout &heap, u32 size_class, u32 count, bool scattered) {
  bool holds = false;
  Supply supply = {no_page, 0};
  if (scattered) {
    supply = find_holes(heap, size_class, count, holds);
  } else if (count * 8 >= slab_capacity(heap, size_class)) {
    // A smaller group waits, or a crowd of them would each cut a slab and leave it nearly empty.
    add_holder(heap, size_class);
    holds = true;
    supply = cut_slabs(heap, size_class, count);
  }
  count = smaller(count, supply.slots);
  if (supply.slots > count) {
    fence();
    give_back(heap, supply.page + divide_small(supply.slots - 1, slab_capacity(heap, size_class)),
              supply.slots - count);
  }
  if (holds) drop_holder(heap, size_class);
  return {supply.page, scattered, scattered ? random_below(128) : 0, count};
}

// Some stripe whose cursor for the class is active, or `max_stripes`.
CUHEAP_DEVICE u32 any_active_stripe(const Layout &heap, u32 size_class) {
  const u32 words = heap.stripe_mask / 64 + 1, start = random_below(words);
  for (u32 i = 0; i < words; ++i) {
    const u32 word = (start + i) & (words - 1);
    const u64 active = load(heap.control->classes[size_class].active_stripes + word);
    if (active != 0) return word * 64 + random_bit(active);
  }
  return max_stripes;
}

// The slots that `count` tickets, drawn when the cursor read `drawn`, stand for.
CUHEAP_DEVICE Grant redeem(u64 drawn, u32 count) {
  const u32 next = cursor_next(drawn), limit = cursor_limit(drawn);
  return {cursor_page(drawn), (drawn & cursor_scattered) != 0, next,
          smaller(count, limit - smaller(next, limit))};
}

// Goes on from a draw that fell short.
CUHEAP_OUTLINED Grant request_slowly(const Layout &heap, u32 size_class, u32 stripe, u32 count,
                                     u64 drawn) {
  for (;; drawn = Cursor(heap, size_class, stripe).draw(count)) {
    const Cursor cursor(heap, size_class, stripe);
    Grant grant = redeem(drawn, count);
    if (grant.count() == count) return grant;

    bool must_refill = is_open(drawn);
    if (is_asleep(drawn) && (free_pages(load(&heap.control->pool.value)) != 0 ||
                             !PageSet(heap, size_class).seems_empty())) {
      must_refill = cursor.wake();
      drawn |= cursor_waking;
    }

    if (must_refill) {
      const Grant own = refill(heap, size_class, cursor, grant.count() == 0 ? count : 0);
      if (grant.count() == 0) grant = own;
    } else if (!is_asleep(drawn)) {
      if ((drawn & cursor_short) != 0 && cursor_next(drawn) < cursor_max_backlog)
        grant = bypass_cursor(heap, size_class, count, grant.scattered());
      if (grant.count() == 0) cursor.wait(drawn);
    } else {
      // No page and no listed slab: what room is left lies in cursors.
      if (any_cursor_is_active(heap)) {
        const u32 other = any_active_stripe(heap, size_class);
        if (other != max_stripes) {
          stripe = other;
          pause();
          continue;
        }
        flush_cursors(heap);
      }
      if (class_is_exhausted(heap, size_class)) return {};
      pause(512);
    }
    if (grant.count() != 0) return grant;
  }
}

// From 1 to `count` slots, or none if the class has no free slot and the pool no page.
CUHEAP_DEVICE Grant request_slots(const Layout &heap, u32 size_class, u32 count) {
  const u32 stripe = home_stripe(heap, size_class);
  const u64 drawn = Cursor(heap, size_class, stripe).draw(count);
  const Grant grant = redeem(drawn, count);
  if (grant.count() == count) return grant;
  return request_slowly(resident(heap), size_class, stripe, count, drawn);
}

} // namespace detail
} // namespace cuheap
