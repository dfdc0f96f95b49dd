// What a page is used for: its shape, which `free` reads, and its state, which atomics change.
#pragma once

#include "size_class.cuh"

namespace cuheap {
namespace detail {

constexpr u32 max_slab_width = 8;

// The slab that a page lies in, or zero. It does not change while the slab has a block.
//
//   31      19 17       4   2      0
//   | capacity | granules | | behind |
//
// `granules` is the size of a slot, so with the low bits clear it is in bytes. The page lies
// `behind` pages after the slab's first.
struct PageShape {
  u32 bits;

  static CUHEAP_DEVICE PageShape of(u32 slot_bytes, u32 capacity, u32 behind) {
    return {capacity << 19 | slot_bytes | behind};
  }

  CUHEAP_DEVICE bool is_slab() const { return bits != 0; }
  CUHEAP_DEVICE u32 slot_bytes() const { return bits & 0x3fff0; }
  CUHEAP_DEVICE u32 capacity() const { return bits >> 19; }
  CUHEAP_DEVICE u32 behind() const { return bits & 7; }
  CUHEAP_DEVICE u32 size_class() const { return class_for(slot_bytes()); }
};

// Only the first page of a slab or span has a state. It is one word, so that an atomic on a slab's
// room also sees its class.
//
//   63  32   18      17       16     15    9 8         6 5         0
//   | room | eager | span | watched | owner | width - 1 | class + 1 |
//
//   room     the slots that were freed, less those that requests have reserved since
//   eager    a survey has looked at the slab, so its every hole matters (see slabs/room.cuh)
//   watched  that survey found no room, so whoever makes some must tell
//   owner    the stripe that opened the slab
//   width    its pages
//
// A request may take room that turns out not to be there, even from a page that is no slab any
// more, and then puts it back. So room can be negative for a moment, and a state is never stored,
// only added to.
struct PageState {
  static constexpr u64 watched = 1 << 16, span = 1 << 17, eager = 1 << 18;

  u64 bits;

  static CUHEAP_DEVICE u64 slab(u32 size_class, u32 width, u32 owner) {
    return (size_class + 1) | (width - 1) << 6 | owner << 9;
  }
  static CUHEAP_DEVICE u64 room_for(int slots) { return u64(u32(slots)) << 32; }

  CUHEAP_DEVICE bool starts_slab() const { return (u32(bits) & 63) != 0; }
  CUHEAP_DEVICE bool starts_slab_of(u32 size_class) const {
    return (u32(bits) & 63) == size_class + 1;
  }
  CUHEAP_DEVICE bool starts_span() const { return (bits & span) != 0; }
  CUHEAP_DEVICE u32 size_class() const { return (u32(bits) & 63) - 1; }
  CUHEAP_DEVICE u32 width() const { return (u32(bits) >> 6 & 7) + 1; }
  CUHEAP_DEVICE u32 owner() const { return u32(bits) >> 9 & 127; }
  CUHEAP_DEVICE bool is_watched() const { return (low_half(bits) & u32(watched)) != 0; }
  CUHEAP_DEVICE bool is_eager() const { return (low_half(bits) & u32(eager)) != 0; }
  CUHEAP_DEVICE int room() const { return int(bits >> 32); }

  // Whether the last `slots` of its room are what takes it above `level`.
  CUHEAP_DEVICE bool tops(u32 level, u32 slots) const { return u32(room() - 1) - level < slots; }
};

CUHEAP_INLINE u32 *page_shape(const Layout &heap, u32 page) {
  return reinterpret_cast<u32 *>(offset_by(reinterpret_cast<u8 *>(heap.control), ~page, 4));
}

// Writes the shapes of the slab at `page`, whose first is `first`, or clears them.
template <bool clears>
CUHEAP_INLINE void store_shapes(const Layout &heap, u32 page, u32 width, PageShape first = {0}) {
#pragma unroll
  for (u32 behind = 0; behind < max_slab_width; ++behind)
    if (behind < width) store(page_shape(heap, page) - behind, clears ? 0 : first.bits | behind);
}

// Neighbours have theirs in heads that lie far apart. Scattered frees would otherwise load the
// slices of the L2 cache unevenly. So heads come in whole blocks, of eight for each stripe.
CUHEAP_INLINE u64 *page_state(const Layout &heap, u32 page) {
  return reinterpret_cast<u64 *>(page_head(heap, page ^ (page & heap.stripe_mask) << 3));
}

CUHEAP_INLINE PageState load_state(const Layout &heap, u32 page) {
  return {load(page_state(heap, page))};
}

} // namespace detail
} // namespace cuheap
