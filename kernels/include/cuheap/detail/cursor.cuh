// Cursors: each stripe keeps promised slots of each class, and hands them out with one atomic add.
//
//   63   40  39       38        37    23  22   0
//   | next | waking | dormant | limit   | page |
//
// A request draws tickets by adding to `next`. Those below `limit` are slots, counted from `page`
// through a run of new slabs.
//
//   fresh      The word is zero. The lane that draws first must fill the cursor.
//   dormant    Requests take holes. The lane that sets `waking` must fill the cursor.
//   open       0 < limit, and next <= limit.
//   refilling  Anything else. The lane whose tickets crossed the limit must refill the cursor. The
//              others wait, and draw again.
//
// A fresh or dormant cursor is asleep. Any other is active, and is a holder of its class.
#pragma once

#include "holes.cuh"

namespace cuheap {
namespace detail {

constexpr u32 cursor_limit_shift = 23;
constexpr u32 cursor_max_limit = (1u << 15) - 1;
constexpr u64 cursor_fresh = 0;
constexpr u64 cursor_dormant = 1ull << 38;
constexpr u64 cursor_waking = 1ull << 39;
// Each running thread draws once and then waits, so `next` can wrap only while `limit` is zero.
constexpr u32 cursor_next_shift = 40;

CUHEAP_DEVICE u32 cursor_page(u64 cursor) { return cursor & ((1u << cursor_limit_shift) - 1); }
CUHEAP_DEVICE u32 cursor_limit(u64 cursor) {
  return cursor >> cursor_limit_shift & cursor_max_limit;
}
CUHEAP_DEVICE u32 cursor_next(u64 cursor) { return cursor >> cursor_next_shift; }
CUHEAP_DEVICE u64 tickets(u32 count) { return u64(count) << cursor_next_shift; }

CUHEAP_DEVICE bool is_open(u64 cursor) {
  return cursor_limit(cursor) != 0 && cursor_next(cursor) <= cursor_limit(cursor);
}
CUHEAP_DEVICE bool is_dormant(u64 cursor) {
  return (cursor & (cursor_dormant | cursor_waking)) == cursor_dormant;
}
CUHEAP_DEVICE bool is_asleep(u64 cursor) { return cursor == cursor_fresh || is_dormant(cursor); }

// One stripe's cursor for one class.
class Cursor {
public:
  CUHEAP_DEVICE Cursor(const Layout &heap, u32 size_class, u32 stripe)
      : heap_(heap), class_(size_class), stripe_(stripe) {}

  CUHEAP_DEVICE u64 *word() const { return heap_.stripes[stripe_].cursors + class_; }

  // Acquire: the slabs have been cut, and their pages' last owners have finished. Pairs with
  // the fence before `open`.
  CUHEAP_DEVICE u64 draw(u32 count) const {
    return fetch_add<Order::acquire>(word(), tickets(count));
  }

  // Ends a refill. The caller has made a fence since it got the slots.
  CUHEAP_DEVICE void open(u64 cursor) const { store(word(), cursor); }

  // True if the caller must now fill the cursor. On one that is not asleep the bit means nothing.
  CUHEAP_DEVICE bool wake() const {
    return is_asleep(fetch_or<Order::acquire>(word(), cursor_waking));
  }

  // Begins the refill of a cursor that was asleep. Returns the class's holders.
  CUHEAP_DEVICE u64 activate() const {
    fetch_add<Order::relaxed>(&heap_.control->active_cursors.value, 1u);
    fetch_or<Order::relaxed>(active_word(), bit_for(stripe_));
    return add_holder(heap_, class_, cursor_holder) + cursor_holder;
  }

  // Ends a refill that has no slots, and leaves the cursor fresh or dormant.
  CUHEAP_DEVICE void retire(u64 asleep) const {
    // Release: a flush that skips this cursor must see its slots in their slabs.
    fence();
    drop_holder(heap_, class_, cursor_holder);
    fetch_and<Order::relaxed>(active_word(), ~bit_for(stripe_));
    fetch_add<Order::relaxed>(&heap_.control->active_cursors.value, ~0u);
    store<Order::release>(word(), asleep);
  }

  // Waits for the refill or flush that is under way, if any, and returns the cursor. The lane that
  // does it is running, and waits for no cursor meanwhile.
  CUHEAP_DEVICE u64 settle() const {
    const u64 first = load<Order::acquire>(word());
    for (u64 now = first;; now = load<Order::acquire>(word())) {
      if (is_open(now) || is_asleep(now) || static_cast<u32>(now ^ first) != 0) return now;
      pause();
    }
  }

  // Returns the cursor's slots to their slabs, so that empty ones go back to the pool.
  CUHEAP_DEVICE void flush() const {
    // A second refill began after the caller's need was known, and so has kept nothing spare.
    u32 refills = 0;
    for (u64 cursor = load<Order::acquire>(word()); !is_asleep(cursor) && refills < 2;) {
      if (!is_open(cursor)) {
        cursor = settle();
        refills += 1;
      } else if (close(cursor)) {
        return empty(cursor, cursor_fresh);
      }
    }
  }

  // Sends requests to holes, unless the cursor is busy.
  CUHEAP_DEVICE void trim() const {
    u64 cursor = load(word());
    if (is_open(cursor) && close(cursor)) empty(cursor, cursor_dormant);
  }

private:
  // Draws all the tickets of an open cursor and one more, unless it has changed. Updates `cursor`.
  CUHEAP_DEVICE bool close(u64 &cursor) const {
    const u64 open = cursor, closed = open + tickets(cursor_limit(open) - cursor_next(open) + 1);
    cursor = compare_exchange<Order::acquire>(word(), open, closed);
    return cursor == open;
  }

  CUHEAP_DEVICE void empty(u64 cursor, u64 asleep) const {
    give_back_supply(heap_, class_, {cursor_page(cursor), cursor_limit(cursor)},
                     cursor_next(cursor));
    retire(asleep);
  }

  CUHEAP_DEVICE u64 *active_word() const {
    return heap_.control->classes[class_].active_stripes + stripe_ / 64;
  }

  const Layout &heap_;
  u32 class_, stripe_;
};

// About one stripe for each SM, and two for slots of 256 bytes or more, which run through slabs
// fastest.
CUHEAP_DEVICE u32 stripe_mask(const Layout &heap, u32 size_class) {
  return heap.stripe_mask & (size_class < linear_classes - 1 ? 127 : 255);
}

CUHEAP_DEVICE u32 home_stripe(const Layout &heap, u32 size_class) {
  return place_hint() & stripe_mask(heap, size_class);
}

// A span that waits for pages adds this to `active_cursors`. Each cursor's share of the pool then
// comes to one slab.
constexpr u32 starving_span = 1u << 16;

CUHEAP_DEVICE bool any_cursor_is_active(const Layout &heap) {
  return load<Order::acquire>(&heap.control->active_cursors.value) % starving_span != 0;
}

// Flushes, once, each cursor that is active. Lanes start at different places and share the work.
CUHEAP_OUTLINED void flush_cursors(const Layout &heap) {
  constexpr u32 class_words = max_stripes / 32, words = class_count * class_words;
  // The high half counts the words that are left, and the low half is the current one.
  for (u32 at = words << 16 | random_below(words); at >> 16 != 0; at -= 1u << 16) {
    const u32 index = at & 0xffff, size_class = index / class_words, part = index % class_words;
    if (part * 32 <= heap.stripe_mask) {
      for (u32 left = ~0u;;) {
        const u64 *const active = heap.control->classes[size_class].active_stripes + part / 2;
        left &= static_cast<u32>(load<Order::acquire>(active) >> part % 2 * 32);
        if (left == 0) break;
        const u32 bit = random_bit(left);
        left &= ~(1u << bit);
        Cursor(heap, size_class, part * 32 + bit).flush();
      }
    }
    at = index + 1 == words ? at - index : at + 1;
  }
}

} // namespace detail
} // namespace cuheap
