// What the leader of a group of lanes does when its stripe's cursor falls short: it refills the
// cursor, goes around it, waits for it, or turns to other stripes.
#pragma once

#include "cursor.cuh"

namespace cuheap {
namespace detail {

constexpr u32 hole_samples = 3;
constexpr u32 max_refill_pages = 64;
constexpr u32 warps_per_multiprocessor = 64;
constexpr u32 no_stripe = max_stripes;

// What a group of lanes was promised, in two words so that two shuffles pass it on. Its slots
// follow each other from `first`; or, if it is scattered, `first` is where to start looking for
// holes.
class Grant {
public:
  CUHEAP_DEVICE Grant() : place_(0), slots_(0) {}
  CUHEAP_DEVICE Grant(u32 page, bool scattered, u32 first, u32 count)
      : place_(page << 1 | scattered), slots_(first << 6 | count) {}

  CUHEAP_DEVICE u32 page() const { return place_ >> 1; }
  CUHEAP_DEVICE bool scattered() const { return place_ & 1; }
  CUHEAP_DEVICE u32 first() const { return slots_ >> 6; }
  CUHEAP_DEVICE u32 count() const { return slots_ & 63; }

  CUHEAP_DEVICE void share(u32 lanes, u32 from) {
    place_ = shuffle(lanes, place_, from);
    slots_ = shuffle(lanes, slots_, from);
  }

private:
  u32 place_, slots_;
};

// The slots that `count` tickets, drawn when the cursor read `drawn`, stand for.
CUHEAP_DEVICE Grant redeem(const Layout &heap, u32 size_class, u64 drawn, u32 count) {
  const u32 limit = cursor_limit(drawn), next = cursor_next(drawn);
  if (next >= limit) return {};
  const bool scattered = (drawn & cursor_scattered) != 0;
  // Holes lie all over the slab, so tickets are spread over it likewise.
  const u32 first =
      scattered ? divide_small(next * 64, limit) * slab_capacity(heap, size_class) / 64 : next;
  return {cursor_page(drawn), scattered, first, smaller(count, limit - next)};
}

struct Holes {
  Supply supply;
  bool whole; // It is all the slab's room, and the slab's place as a holder comes with it.
};

// Promises from a listed slab with at least `least` room: all of that, or `most` where it has more.
CUHEAP_OUTLINED Holes find_holes(const Layout &heap, u32 size_class, u32 least, u32 most) {
#pragma unroll 1
  for (u32 tries = 0; tries < hole_samples; ++tries) {
    const u32 page = PageSet(heap, size_class).sample();
    if (page == no_page) continue;
    u32 state = load(page_state(heap, page));
    // A crowd at one slab gets through it one at a time, so each lane gives up soon.
    for (u32 left = 4; left != 0 && is_listed(state, size_class) && room_of(state) > most; --left) {
      const u32 expected = state;
      state = compare_exchange<Order::acquire>(page_state(heap, page), state, state - most);
      if (state == expected) return {{page, most}, false};
    }
    if (is_listed(state, size_class) && (room_of(state) < least || room_of(state) > most)) continue;
    const u32 room = take_all_room(heap, size_class, page);
    if (room != 0) return {{page, room}, true};
  }
  return {{no_page, 0}, false};
}

// New slabs are faster to hand out than holes, so a class may keep a few listed slabs for each of
// its cursors while pages are plentiful. Under churn those are about to be empty anyway.
CUHEAP_DEVICE bool has_many_holes(u64 holders, u64 pool) {
  return slabs_among(holders) > smaller(4 * cursors_among(holders), free_pages(pool) / 128);
}

// Enough for every warp of an SM to ask as this one did, or four times the last refill. All cursors
// together keep at most about a quarter of the free pages.
CUHEAP_DEVICE u32 refill_pages(u32 capacity, u32 count, u32 last, u64 pool, u32 active_cursors) {
  const u32 slots = larger(count * warps_per_multiprocessor, 4 * last) + capacity - 1;
  const u32 pages = divide_small(smaller(slots, cursor_max_limit), capacity);
  const u32 share = divide_small(smaller(free_pages(pool) / 4, 1u << 17), active_cursors + 32);
  return larger(smaller(smaller(pages, share), max_refill_pages), 1u);
}

// Refills a cursor, or retires it if there is nothing to be had. Keeps up to `own` slots for the
// caller, so that each refill serves somebody whatever other lanes do next.
CUHEAP_DEVICE Grant refill(const Layout &heap, u32 size_class, const Cursor &cursor, u64 drawn,
                           u32 count, u32 own) {
  const u64 holders = load(holders_of(heap, size_class)), pool = load(&heap.control->pool.value);
  const u32 capacity = slab_capacity(heap, size_class);
  u32 pages = refill_pages(capacity, count, cursor_limit(drawn), pool,
                           load(&heap.control->active_cursors.value));
  Holes found = {{no_page, 0}, false};
  if (drawn & cursor_scattered ? slabs_among(holders) != 0 : has_many_holes(holders, pool)) {
    // Chasing the last holes of each slab would cost a refill for every few blocks.
    found = find_holes(heap, size_class, free_pages(pool) == 0 ? 0 : capacity / 32, state_number);
    pages = 1;
  }
  const Supply supply = found.whole ? found.supply : cut_slabs(heap, size_class, pool, pages);
  if (supply.slots == 0) {
    cursor.retire();
    return {};
  }
  own = smaller(own, supply.slots);
  const u64 now = load(cursor.word());
  fence();
  const bool is_short = supply.slots * 2 < cursor_next(now) - cursor_limit(now);
  cursor.open(supply.page | u64(supply.slots) << cursor_limit_shift | tickets(own) |
              (found.whole ? cursor_scattered : 0) | (is_short ? cursor_short : 0));
  if (found.whole) drop_holder(heap, size_class, slab_holder);
  return {supply.page, found.whole, 0, own};
}

// Serves a group without the cursor, when holes or free runs are too small for refills to keep up.
CUHEAP_DEVICE Grant bypass(const Layout &heap, u32 size_class, u32 count, bool scattered) {
  const u32 capacity = slab_capacity(heap, size_class);
  Holes found = {{no_page, 0}, false};
  if (scattered) {
    found = find_holes(heap, size_class, 0, count);
  } else if (count * 8 >= capacity) {
    // A smaller group waits, or a crowd of them would each cut a slab and leave it nearly empty.
    add_holder(heap, size_class, slab_holder);
    found = {cut_slabs(heap, size_class, load(&heap.control->pool.value),
                       divide_small(count + capacity - 1, capacity)),
             true};
  }
  count = smaller(count, found.supply.slots);
  if (found.supply.slots > count) give_back_supply(heap, size_class, found.supply, count);
  if (found.whole) {
    fence();
    drop_holder(heap, size_class, slab_holder);
  }
  return {found.supply.page, scattered, scattered ? random_below(capacity) : 0, count};
}

// Whether a free page or a listed slab exists, so that waking a cursor is worth it.
CUHEAP_DEVICE bool can_refill(const Layout &heap, u32 size_class) {
  const u64 pool = load(&heap.control->pool.value), holders = load(holders_of(heap, size_class));
  return free_pages(pool) != 0 || slabs_among(holders) != 0;
}

// Whether a draw that fell short leaves more to do than to wait.
CUHEAP_DEVICE bool must_act(u64 drawn) {
  return is_open(drawn) || is_asleep(drawn) ||
         ((drawn & cursor_short) != 0 && cursor_next(drawn) < cursor_max_backlog);
}

// Acts on such a draw, without waiting for any cursor. The grant may be partial or empty.
CUHEAP_OUTLINED Grant act_on_draw(const Layout &heap, u32 size_class, u32 stripe, u32 count,
                                  u64 drawn) {
  const Cursor cursor(heap, size_class, stripe);
  if (is_asleep(drawn)) {
    if (!can_refill(heap, size_class) || !cursor.wake()) return {};
  } else if (!is_open(drawn)) {
    return bypass(heap, size_class, count, (drawn & cursor_scattered) != 0);
  }
  const bool has_some = is_open(drawn) && cursor_next(drawn) < cursor_limit(drawn);
  const Grant own = refill(heap, size_class, cursor, drawn, count, has_some ? 0 : count);
  return has_some ? redeem(heap, size_class, drawn, count) : own;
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

// Where to draw after finding the cursor of `stripe` idle, or `no_stripe` if the class has no free
// slot and the pool no page.
CUHEAP_OUTLINED u32 find_stripe(const Layout &heap, u32 size_class, u32 stripe) {
  if (!can_refill(heap, size_class)) {
    // What room is left lies in cursors.
    if (any_cursor_is_active(heap)) {
      const u32 other = any_active_stripe(heap, size_class);
      if (other == no_stripe) flush_cursors(heap);
      if (other != no_stripe) stripe = other;
    }
    if (class_is_exhausted(heap, size_class)) return no_stripe;
  }
  pause();
  return stripe;
}

} // namespace detail
} // namespace cuheap
