// What the leader of a group of lanes does when its stripe's cursor falls short: it refills the
// cursor, waits for it, or turns to other stripes.
#pragma once

#include "cursor.cuh"

namespace cuheap {
namespace detail {

constexpr u32 max_refill_pages = 64;
constexpr u32 refill_groups = 256; // Four times the warps of an SM.
constexpr u32 no_stripe = max_stripes;

// The slots that `count` tickets, drawn when the cursor read `drawn`, stand for.
CUHEAP_DEVICE Grant redeem(u64 drawn, u32 count) {
  const u32 limit = cursor_limit(drawn), next = cursor_next(drawn);
  if (next >= limit) return {};
  return {cursor_page(drawn), false, next, smaller(count, limit - next)};
}

// New slabs are faster to hand out than holes, so a class may keep a few listed slabs for each of
// its cursors while pages are plentiful. Under churn those are about to be empty anyway.
CUHEAP_DEVICE bool has_many_holes(u64 holders, u64 pool) {
  return slabs_among(holders) > smaller(4 * cursors_among(holders), free_pages(pool) / 32);
}

// Enough for many groups like this one, or four times the last refill. All the `cursors` together
// keep about half of the free pages at most.
CUHEAP_DEVICE u32 refill_pages(u32 capacity, u32 count, u32 last, u64 pool, u32 cursors) {
  const u32 slots = larger(count * refill_groups, 4 * last) + capacity - 1;
  const u32 pages = divide_small(smaller(slots, cursor_max_limit), capacity);
  const u32 share = divide_small(smaller(free_pages(pool) / 2, 1u << 17), cursors + 32);
  return larger(smaller(smaller(pages, share), max_refill_pages), 1u);
}

// Refills a cursor, or leaves it dormant if holes come first or there is no page. Keeps up to `own`
// slots for the caller, so that each refill serves somebody whatever other lanes do next.
CUHEAP_DEVICE Grant refill(const Layout &heap, u32 size_class, const Cursor &cursor, u64 drawn,
                           u32 count, u32 own) {
  const u64 holders = is_open(drawn) ? load(holders_of(heap, size_class)) : cursor.activate();
  // Many cursors wake at once, and have not all been counted yet.
  const u32 cursors =
      load(&heap.control->active_cursors.value) + (is_open(drawn) ? 0 : 4 * heap.stripe_mask);
  const u64 pool = read_pool(heap);
  if (own == 0 && cursors >= starving_span) {
    // Its slab might stay empty, and have cost a span its last chance. Whoever draws next will use
    // one.
    cursor.retire(cursor_fresh);
    return {};
  }
  const u32 capacity = slab_capacity(heap, size_class);
  Run run = {no_page, 0};
  // Whoever woke a dormant cursor has tried the holes.
  if (is_dormant(drawn) || !has_many_holes(holders, pool))
    run = take_some_pages(heap, pool,
                          refill_pages(capacity, count, cursor_limit(drawn), pool, cursors));
  if (run.pages == 0) {
    cursor.retire(cursor_dormant);
    return {};
  }
  set_states(heap, run, slab_state(size_class));
  const u32 slots = run.pages * capacity;
  own = smaller(own, slots);
  fence();
  cursor.open(run.first | u64(slots) << cursor_limit_shift | tickets(own));
  finish_claim(heap, run);
  return {run.first, false, 0, own};
}

// Whether a draw that fell short leaves more to do than to wait.
CUHEAP_DEVICE bool must_act(u64 drawn) { return is_open(drawn) || is_asleep(drawn); }

// Acts on such a draw, without waiting for any cursor. Returns the group's `grant`, or if that is
// empty a new one, which may be partial or empty too.
CUHEAP_OUTLINED Grant act_on_draw(const Layout &heap, u32 size_class, u32 stripe, u32 count,
                                  u64 drawn, Grant grant) {
  const Cursor cursor(heap, size_class, stripe);
  if (is_dormant(drawn) && (free_pages(read_pool(heap)) == 0 || !cursor.wake())) return grant;
  const Grant own = refill(heap, size_class, cursor, drawn, count, grant.count() == 0 ? count : 0);
  return grant.count() == 0 ? own : grant;
}

// Some stripe whose cursor for the class is active, or `no_stripe`.
CUHEAP_DEVICE u32 any_active_stripe(const Layout &heap, u32 size_class) {
  const u32 words = heap.stripe_mask / 64 + 1, start = random_below(words);
  for (u32 i = 0; i < words; ++i) {
    const u32 word = (start + i) & (words - 1);
    const u64 active = load(heap.control->classes[size_class].active_stripes + word);
    if (active != 0) return word * 64 + random_bit(active);
  }
  return no_stripe;
}

// Where to draw after finding the cursor of `stripe` asleep, or `no_stripe` if the class has no
// free slot and the pool no page.
CUHEAP_OUTLINED u32 find_stripe(const Layout &heap, u32 size_class, u32 stripe) {
  const bool has_holes = slabs_among(load(holders_of(heap, size_class))) != 0;
  const u64 pool = has_holes ? 0 : read_pool(heap);
  if (!has_holes && free_pages(pool) == 0) {
    // What room is left lies in cursors, which were active before they took it from the pool. No
    // null may come of this look unless all of them have given it up.
    fence();
    if (any_cursor_is_active(heap)) {
      const u32 other = any_active_stripe(heap, size_class);
      if (other != no_stripe) return other;
      flush_cursors(heap);
    }
    if (class_is_exhausted(heap, size_class, pool)) return no_stripe;
  }
  pause();
  return stripe;
}

} // namespace detail
} // namespace cuheap
