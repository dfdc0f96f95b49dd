// A slab's life: it is cut from a page, listed while it has room, and returned when it is empty.
//
// Allocation has two steps. A lane is first promised a slot, by lowering a slab's room or by a
// cursor; it then sets a live bit, of which its promise guarantees that one is clear.
//
// The lane that clears a state's `listed` bit takes over the slab's place as a holder. The class's
// page set only helps to find listed slabs, and may hold other pages too.
#pragma once

#include "pool.cuh"

namespace cuheap {
namespace detail {

// Slots promised in a run of new slabs.
struct Supply {
  u32 page;
  u32 slots;
};

constexpr u64 slab_holder = 1;
constexpr u64 cursor_holder = 1ull << 32;

CUHEAP_DEVICE u32 slabs_among(u64 holders) { return static_cast<u32>(holders); }
CUHEAP_DEVICE u32 cursors_among(u64 holders) { return holders >> 32; }

CUHEAP_DEVICE u64 *holders_of(const Layout &heap, u32 size_class) {
  return &heap.control->classes[size_class].holders;
}

// Returns the holders that there were before. It makes a fence.
CUHEAP_DEVICE u64 add_holder(const Layout &heap, u32 size_class, u64 holder) {
  const u64 before = fence_past(fetch_add<Order::relaxed>(holders_of(heap, size_class), holder));
  if (before == 0) {
    fetch_or<Order::relaxed>(&heap.control->held_classes.value, bit_for(size_class));
    fence();
  }
  return before;
}

// If the slots have a next holder, the caller has made a fence since it counted that. It pairs with
// the acquire in `class_is_exhausted`.
CUHEAP_DEVICE void drop_holder(const Layout &heap, u32 size_class, u64 holder) {
  fetch_add<Order::relaxed>(holders_of(heap, size_class), 0 - holder);
}

// True if there was a moment when the class had no free slot and the pool no page. `pool` is its
// word, with a count of zero, and the caller has made a fence since it read that.
CUHEAP_DEVICE bool class_is_exhausted(const Layout &heap, u32 size_class, u64 pool) {
  return load<Order::acquire>(holders_of(heap, size_class)) == 0 && read_pool(heap) == pool;
}

// The classes above an exhausted one that may have a slot. Corrects the hint for that one.
CUHEAP_DEVICE u64 held_classes_above(const Layout &heap, u32 size_class) {
  u64 *const hint = &heap.control->held_classes.value;
  const u64 held = load(hint);
  if (held & bit_for(size_class)) {
    fetch_and<Order::acquire>(hint, ~bit_for(size_class));
    if (load(holders_of(heap, size_class)) != 0)
      fetch_or<Order::release>(hint, bit_for(size_class));
  }
  return held & ~1ull << size_class;
}

CUHEAP_DEVICE bool is_being_listed(u32 state) {
  return is_slab(state) && (state & state_listed) == 0 && room_of(state) != 0;
}

// A lane that added room to a slab which another is listing must wait for that. Otherwise it could
// ask for the slot that it has just freed, and be told that the heap is full.
CUHEAP_DEVICE void await_listing(const Layout &heap, u32 page) {
  // Acquire: pairs with the fence in `add_holder`, so that the holder is visible.
  while (is_being_listed(load<Order::acquire>(page_state(heap, page)))) pause(32);
}

// Returns a listed, empty slab to the pool, unless another lane takes a slot of it first.
CUHEAP_DEVICE void dissolve_slab(const Layout &heap, u32 page, u32 state) {
  // Acquire: every owner of a slot has finished. Pairs with the fence in `release`.
  if (compare_exchange<Order::acquire>(page_state(heap, page), state, state_free) != state) return;
  const PageSet listed(heap, class_of_state(state));
  fetch_and<Order::relaxed>(listed.leaf(page / 64), ~bit_for(page));
  return_pages(heap, {page, 1});
  drop_holder(heap, class_of_state(state), slab_holder);
}

// Lists a slab whose first room the caller has made, and returns its new state.
CUHEAP_DEVICE u32 list_slab(const Layout &heap, u32 size_class, u32 page, u32 &listed_slabs) {
  listed_slabs = slabs_among(add_holder(heap, size_class, slab_holder));
  const u32 state = fetch_or<Order::relaxed>(page_state(heap, page), state_listed);
  PageSet(heap, size_class).insert(page / 64, bit_for(page));
  return state | state_listed;
}

// Whether the lane that added `slots` to a state that was `old` must call `settle_slab`.
CUHEAP_DEVICE bool must_settle(const Layout &heap, u32 old, u32 slots) {
  const bool was_full = room_of(old) == 0, was_listed = (old & state_listed) != 0;
  const bool is_empty = is_all_room(heap, class_of_state(old), room_of(old) + slots);
  return was_full | (was_listed & is_empty); // Without branches.
}

// Whether a slab that the caller must list has become empty meanwhile. That is worth a look only if
// its `slots` are a good part of the slab, and of the warp, whose other leaders must wait.
CUHEAP_DEVICE bool has_emptied(const Layout &heap, u32 size_class, u32 page, u32 slots) {
  // Acquire: as in `dissolve_slab`.
  return slots >= 8 && 8 * slots * slot_granules(size_class) >= heap.granules &&
         is_all_room(heap, size_class, room_of(load<Order::acquire>(page_state(heap, page))));
}

// Lists a slab that was full, and returns one that is now empty to the pool. It waits for nobody.
// If it lists the slab, it returns the number of the class's other listed slabs, and otherwise
// zero.
CUHEAP_DEVICE u32 settle_slab(const Layout &heap, u32 page, u32 old, u32 slots) {
  const u32 size_class = class_of_state(old);
  u32 state = old + slots, listed_slabs = 0;
  if (room_of(old) == 0 && is_all_room(heap, size_class, slots)) {
    store(page_state(heap, page), state_free);
    return_pages(heap, {page, 1});
  } else if (room_of(old) == 0 && has_emptied(heap, size_class, page, slots)) {
    // Release: those in `await_listing` must find the page counted.
    count_run(heap, {page, 1}, 1);
    store<Order::release>(page_state(heap, page), state_free);
    insert_run(heap, page, page + 1);
  } else {
    if (room_of(old) == 0) state = list_slab(heap, size_class, page, listed_slabs);
    if (!is_all_room(heap, size_class, room_of(state))) return listed_slabs;
    dissolve_slab(heap, page, state);
  }
  // Only now and then, since it reads words that the whole chip shares.
  if (page % 256 == 0) recall_rover(heap);
  return listed_slabs;
}

// Gives back all but the first `used` slots of a supply. When it returns, every request can find
// them.
CUHEAP_OUTLINED void give_back_supply(const Layout &heap, u32 size_class, Supply supply, u32 used) {
  const u32 capacity = slab_capacity(heap, size_class);
  const u32 whole = divide_small(supply.slots - used, capacity);
  const u32 rest = supply.slots - used - whole * capacity;
  const u32 page = supply.page + divide_small(used, capacity);
  if (whole != 0) {
    const Run untouched = {page + (rest != 0), whole};
    set_states(heap, untouched, state_free);
    return_pages(heap, untouched);
    recall_rover(heap);
  }
  if (rest == 0) return;
  // Release: passes on what the caller acquired with the supply.
  const u32 old = fetch_add<Order::release>(page_state(heap, page), rest);
  if (must_settle(heap, old, rest)) {
    settle_slab(heap, page, old, rest);
  } else if ((old & state_listed) == 0) {
    await_listing(heap, page);
  }
}

} // namespace detail
} // namespace cuheap
