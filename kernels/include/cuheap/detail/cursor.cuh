// Cursors: each stripe keeps promised slots of each class, and hands them out with one atomic add.
//
//   63   41  40       39      38          37    23  22   0
//   | next | waking | short | scattered | limit   | page |
//
// A request draws tickets by adding to `next`. Those below `limit` are slots, counted from `page`
// through a run of new slabs; or, if `scattered`, promises of holes somewhere in that one slab.
//
//   idle       limit = 0. The lane that sets `waking` must fill the cursor.
//   open       next <= limit.
//   refilling  next > limit. The lane whose tickets crossed the limit must refill the cursor. The
//              tickets drawn since tell it how many slots are wanted, so one refill serves them
//              all.
//
// A cursor that is not idle is active, and is a holder of its class.
#pragma once

#include "slab.cuh"

namespace cuheap {
namespace detail {

constexpr u32 cursor_limit_shift = 23;
constexpr u32 cursor_max_limit = (1u << 15) - 1;
constexpr u64 cursor_scattered = 1ull << 38;
constexpr u64 cursor_short = 1ull << 39; // The last refill fell far short: waiting would be slow.
constexpr u64 cursor_waking = 1ull << 40;
constexpr u32 cursor_next_shift = 41;
// Past this, every lane waits for the refill, so that `next` cannot wrap.
constexpr u32 cursor_max_backlog = 1u << 22;
constexpr u32 max_refill_pages = 64;

CUHEAP_DEVICE u32 cursor_page(u64 cursor) { return cursor & ((1u << cursor_limit_shift) - 1); }
CUHEAP_DEVICE u32 cursor_limit(u64 cursor) {
  return cursor >> cursor_limit_shift & cursor_max_limit;
}
CUHEAP_DEVICE u32 cursor_next(u64 cursor) { return cursor >> cursor_next_shift; }
CUHEAP_DEVICE u64 tickets(u32 count) { return u64(count) << cursor_next_shift; }

CUHEAP_DEVICE bool is_open(u64 cursor) {
  return cursor_limit(cursor) != 0 && cursor_next(cursor) <= cursor_limit(cursor);
}
CUHEAP_DEVICE bool is_asleep(u64 cursor) {
  return cursor_limit(cursor) == 0 && (cursor & cursor_waking) == 0;
}

// What a group of lanes was promised, in two words so that two shuffles pass it on.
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

// One stripe's cursor for one class.
class Cursor {
public:
  CUHEAP_DEVICE Cursor(const Layout &heap, u32 size_class, u32 stripe)
      : heap_(heap), class_(size_class), stripe_(stripe) {}

  CUHEAP_DEVICE u64 *word() const { return heap_.stripes[stripe_].cursors + class_; }

  // Acquire: the slabs have been cut, and their pages' last owners have finished. Pairs with
  // `publish`.
  CUHEAP_DEVICE u64 draw(u32 count) const {
    return fetch_add<Order::acquire>(word(), tickets(count));
  }

  CUHEAP_DEVICE void publish(u64 cursor) const { store<Order::release>(word(), cursor); }

  // True if the caller must now fill the cursor. On one that is not idle the bit means nothing.
  CUHEAP_DEVICE bool wake() const {
    if (!is_asleep(fetch_or<Order::acquire>(word(), cursor_waking))) return false;
    fetch_add<Order::relaxed>(&heap_.control->active_cursors.value, 1u);
    fetch_or<Order::relaxed>(active_word(), bit_for(stripe_));
    add_holder(heap_, class_);
    return true;
  }

  // Ends a refill that has no slots to publish.
  CUHEAP_DEVICE void retire() const {
    drop_holder(heap_, class_);
    // Release: a flush that skips this cursor must see its slots in their slabs.
    fetch_and<Order::release>(active_word(), ~bit_for(stripe_));
    fetch_add<Order::release>(&heap_.control->active_cursors.value, ~0u);
    publish(0);
  }

  // Waits for the refill or flush that was under way when the cursor read `busy`. The lane that
  // does it is running, and waits for no cursor meanwhile.
  CUHEAP_DEVICE void wait(u64 busy) const {
    for (;;) {
      pause();
      const u64 now = load<Order::acquire>(word());
      if (is_open(now) || is_asleep(now) || static_cast<u32>(now) != static_cast<u32>(busy)) return;
    }
  }

  // Returns the cursor's slots to their slabs, so that empty ones go back to the pool.
  CUHEAP_DEVICE void flush() const {
    u64 cursor = load<Order::acquire>(word());
    for (;;) {
      if (is_asleep(cursor)) return;
      if (!is_open(cursor)) return wait(cursor);
      const u64 expected = cursor;
      const u64 closed = cursor + tickets(cursor_limit(cursor) - cursor_next(cursor) + 1);
      cursor = compare_exchange<Order::acq_rel>(word(), expected, closed);
      if (cursor == expected) break;
    }
    fence();
    // From the last slab back, since only the first can be partly handed out.
    u32 page =
        cursor_page(cursor) + divide_small(cursor_limit(cursor) - 1, slab_capacity(heap_, class_));
    for (u32 left = cursor_limit(cursor) - cursor_next(cursor); left != 0; --page) {
      const u32 slots = smaller(left, slab_capacity(heap_, class_));
      left -= slots;
      give_back(heap_, page, slots);
    }
    retire();
  }

private:
  CUHEAP_DEVICE u64 *active_word() const {
    return heap_.control->classes[class_].active_stripes + stripe_ / 64;
  }

  const Layout &heap_;
  u32 class_, stripe_;
};

// Larger slots run through slabs faster, and get more stripes. Each stripe keeps a slab part used.
CUHEAP_DEVICE u32 home_stripe(const Layout &heap, u32 size_class) {
  const u32 mask = size_class < 8 ? 31 : size_class < 20 ? 63 : size_class < 24 ? 127 : 255;
  return place_hint() & mask & heap.stripe_mask;
}

CUHEAP_DEVICE bool any_cursor_is_active(const Layout &heap) {
  return load<Order::acquire>(&heap.control->active_cursors.value) != 0;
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
