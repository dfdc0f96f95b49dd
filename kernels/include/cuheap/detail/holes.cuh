// Holes: the free slots of listed slabs. Each group of lanes finds its own, with no cursor, since
// one slab has too few for a whole SM to be worth waiting for.
#pragma once

#include "slab.cuh"

namespace cuheap {
namespace detail {

// A crowd at one slab gets through it one at a time, so each group soon tries another.
constexpr u32 hole_tries = 6;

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

CUHEAP_DEVICE bool is_listed(u32 state, u32 size_class) {
  return (state & ~state_number) == (slab_state(size_class) | state_listed);
}

// Takes the room of a listed slab that has no more than `count`, and unlists it. Either way a page
// that has no room for the class leaves the class's set.
CUHEAP_DEVICE Grant take_last_holes(const Layout &heap, u32 size_class, u32 page, u32 count) {
  const PageSet listed(heap, size_class);
  // The bit goes first, so that it cannot be one that a later listing has set.
  if (listed.remove(page / 64, bit_for(page)) == 0) return {page, true, 0, 0};
  u32 state = load(page_state(heap, page));
  while (is_listed(state, size_class) && room_of(state) <= count) {
    const u32 expected = state;
    state = compare_exchange<Order::acquire>(page_state(heap, page), state, slab_state(size_class));
    if (state != expected) continue;
    drop_holder(heap, size_class, slab_holder);
    return {page, true, resume_of(state), room_of(state)};
  }
  if (class_of_state(state) == size_class && room_of(state) != 0) {
    fence();
    listed.insert(page / 64, bit_for(page));
  }
  return {page, true, 0, 0};
}

// Up to `count` holes in some listed slab. The grant may be empty, and is scattered unless the
// class seems to have no listed slab at all.
CUHEAP_DEVICE Grant take_holes(const Layout &heap, u32 size_class, u32 count) {
  const u32 page = PageSet(heap, size_class).sample();
  if (page == no_page) return {};
  const u32 capacity = slab_capacity(heap, size_class);
  u32 state = load(page_state(heap, page));
#pragma unroll 1
  for (u32 tries = 0; is_listed(state, size_class) && room_of(state) > count; ++tries) {
    if (tries == hole_tries) return {page, true, 0, 0};
    const u32 expected = state, room = room_of(state);
    u32 start = resume_of(state), resume = start;
    if (count * 32 < room) {
      // A few holes among many are found at once, if no other group starts nearby.
      start = (room * 0x9e3779b1u >> 20) * capacity >> 12;
    } else {
      // Groups sweep the slab, each through its share of the stretch that is left.
      if (capacity - start < room) start = 0;
      resume = start + divide_small(count * (capacity - start), room);
    }
    state = compare_exchange<Order::acquire>(page_state(heap, page), state,
                                             (state & ~state_number) | resume << resume_shift |
                                                 (room - count));
    if (state == expected) return {page, true, start, count};
  }
  return take_last_holes(heap, size_class, page, count);
}

} // namespace detail
} // namespace cuheap
