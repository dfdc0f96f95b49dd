// A slab's life: it is cut from a page, listed while it has room, and returned when it is empty.
//
// Allocation has two steps. A lane is first promised a slot, by lowering a slab's room or by a
// cursor; it then sets a live bit, of which its promise guarantees that one is clear.
#pragma once

#include "pool.cuh"
#include "size_class.cuh"

namespace cuheap {
namespace detail {

// Slots promised in one slab, or in a run of new slabs.
struct Supply {
  u32 page;
  u32 slots;
};

CUHEAP_DEVICE void add_holder(const Layout &heap, u32 size_class) {
  if (fetch_add<Order::relaxed>(&heap.control->classes[size_class].holders, 1u) == 0)
    fetch_or<Order::release>(&heap.control->held_classes.value, bit_for(size_class));
}

// Release: the slots' next holder must be visible first. Pairs with `class_is_exhausted`.
CUHEAP_DEVICE void drop_holder(const Layout &heap, u32 size_class) {
  fetch_add<Order::release>(&heap.control->classes[size_class].holders, ~0u);
}

// True if there was a moment when the class had no free slot and the pool no page.
CUHEAP_DEVICE bool class_is_exhausted(const Layout &heap, u32 size_class) {
  const u64 pool = load<Order::acquire>(&heap.control->pool.value);
  return free_pages(pool) == 0 &&
         load<Order::acquire>(&heap.control->classes[size_class].holders) == 0 &&
         load(&heap.control->pool.value) == pool;
}

// The classes above an exhausted one that may have a slot. Corrects the hint for that one.
CUHEAP_DEVICE u64 held_classes_above(const Layout &heap, u32 size_class) {
  u64 *const hint = &heap.control->held_classes.value;
  const u64 held = load(hint);
  if (held & bit_for(size_class)) {
    fetch_and<Order::acquire>(hint, ~bit_for(size_class));
    if (load(&heap.control->classes[size_class].holders) != 0)
      fetch_or<Order::release>(hint, bit_for(size_class));
  }
  return held & ~1ull << size_class;
}

// New slabs with room for up to `slots`, all promised to the caller, who must be a holder.
CUHEAP_DEVICE Supply cut_slabs(const Layout &heap, u32 size_class, u32 slots) {
  const u32 capacity = slab_capacity(heap, size_class);
  const Run run = take_some_pages(heap, divide_small(slots + capacity - 1, capacity));
#pragma unroll 1
  for (u32 page = run.first; page != run.first + run.pages; ++page)
    store(heap.states + page, slab_state(size_class));
  return {run.first, run.pages * capacity};
}

// Takes an empty slab off its list, unless another lane takes a slot of it first.
CUHEAP_DEVICE bool unlist_empty_slab(const Layout &heap, u32 page, u32 empty) {
  const PageSet listed(heap, class_of_state(empty));
  // The bit is missing only while another lane moves the slab, and that lane waits for nobody.
  while (!listed.remove_page(page)) {
    if ((load(heap.states + page) | state_listed) != empty) return false;
    pause();
  }
  if (compare_exchange<Order::relaxed>(heap.states + page, empty, state_free) == empty) return true;
  listed.insert(page / 64, bit_for(page));
  return false;
}

// Finishes `give_back` for a slab that was full, is now empty, or is not yet listed.
CUHEAP_OUTLINED void settle_slab(const Layout &heap, u32 page, u32 old, u32 slots) {
  u32 *const state = heap.states + page;
  const u32 size_class = class_of_state(old);
  const bool was_full = room_of(old) == 0;
  if (room_of(old) + slots == slab_capacity(heap, size_class)) {
    if (was_full) {
      store(state, state_free);
    } else if (!unlist_empty_slab(heap, page, (old + slots) | state_listed)) {
      return;
    }
    return_pages(heap, {page, 1});
    if (!was_full) drop_holder(heap, size_class);
  } else if (was_full) {
    add_holder(heap, size_class);
    // Release: pairs with the acquire below, so that a lane that waits there sees the holder.
    fetch_or<Order::release>(state, state_listed);
    PageSet(heap, size_class).insert(page / 64, bit_for(page));
  } else {
    // Another lane may still be listing the slab. Leaving now, this one could ask for the slot that
    // it has just freed and be told that the heap is full.
    for (u32 now = old; (now & ~state_number) == slab_state(size_class) && room_of(now) != 0;) {
      pause();
      now = load<Order::acquire>(state);
    }
  }
}

// Adds slots to a slab's room: freed ones, or promised ones that nobody took. When it returns,
// every request can find them. The caller has made a fence since it last touched them.
CUHEAP_DEVICE void give_back(const Layout &heap, u32 page, u32 slots) {
  const u32 old = fetch_add<Order::relaxed>(heap.states + page, slots);
  if ((old & state_listed) == 0 || room_of(old) + slots == slab_capacity(heap, class_of_state(old)))
    settle_slab(resident(heap), page, old, slots);
}

// Takes all the room of a listed slab. On success the caller inherits the slab's place as a holder.
CUHEAP_DEVICE u32 take_all_room(const Layout &heap, u32 size_class, u32 page) {
  if (!PageSet(heap, size_class).remove_page(page)) return 0;
  return room_of(fetch_and<Order::acquire>(heap.states + page, ~(state_listed | state_number)));
}

// Takes `slots` from a listed slab that has more, which leaves it listed. Updates `state`.
CUHEAP_DEVICE bool take_some_room(const Layout &heap, u32 size_class, u32 page, u32 slots,
                                  u32 &state) {
  while ((state & ~state_number) == (slab_state(size_class) | state_listed) &&
         room_of(state) > slots) {
    const u32 expected = state;
    state = compare_exchange<Order::acquire>(heap.states + page, expected, expected - slots);
    if (state == expected) return true;
  }
  return false;
}

// Finds and sets a clear live bit for a lane that has been promised one. Lanes with consecutive
// values of `spread` start in different words.
CUHEAP_OUTLINED u32 claim_any_slot(const Layout &heap, u32 page, u32 capacity, u32 spread) {
  const u32 words = (capacity + 31) / 32;
  for (u32 slot = (spread - divide_small(spread, words) * words) * 32;;) {
    u32 *const word = heap.live + live_index(heap, page, slot);
    const u32 slots = low_bits<u32>(smaller(capacity - slot, 32u));
    for (u32 clear = ~load(word) & slots; clear != 0;) {
      const u32 bit = random_bit(clear);
      // Acquire: the slot's last owner has finished with it. Pairs with the fence in `release`.
      clear = ~fetch_or<Order::acquire>(word, 1u << bit) & slots;
      if (clear >> bit & 1) return slot + bit;
    }
    slot = slot + 32 < capacity ? slot + 32 : 0;
  }
}

} // namespace detail
} // namespace cuheap
