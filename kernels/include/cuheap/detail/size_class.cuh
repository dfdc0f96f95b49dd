// Size classes: steps of 16 bytes up to 256, then four steps to each doubling, up to half a page.
//
// They are computed, since lanes that read different entries of a constant table take turns.
#pragma once

#include "layout.cuh"

namespace cuheap {
namespace detail {

constexpr u32 linear_classes = 16;
constexpr u32 no_class = class_count;

CUHEAP_DEVICE u32 largest_slot_bytes(const Layout &heap) { return 1u << (heap.page_shift - 1); }

// The smallest class that holds `bytes`, which is from 1 to `largest_slot_bytes`. When `bytes` is a
// multiple of a power of two, so is the slot's size: that is how alignment is honoured.
CUHEAP_DEVICE u32 class_for(u32 bytes) {
  const u32 last = (bytes - 1) >> granule_shift;
  const u32 shift = highest_bit(last | linear_classes) - 2;
  return last < linear_classes ? last : 4 * shift + 4 + (last >> shift);
}

CUHEAP_DEVICE u32 slot_granules(u32 size_class) {
  return size_class < linear_classes ? size_class + 1
                                     : (size_class % 4 + 5) << (size_class / 4 - 2);
}

CUHEAP_DEVICE u32 slot_bytes(u32 size_class) { return slot_granules(size_class) << granule_shift; }

CUHEAP_DEVICE u32 slab_capacity(const Layout &heap, u32 size_class) {
  return divide_small(heap.granules, slot_granules(size_class));
}

// Whether a slab with this much room holds nothing. It spares the division.
CUHEAP_DEVICE bool is_all_room(const Layout &heap, u32 size_class, u32 room) {
  return (room + 1) * slot_granules(size_class) > heap.granules;
}

// The slot that covers a byte of a slab. It equals the capacity in the slab's unused end.
CUHEAP_DEVICE u32 slot_at(u32 size_class, u32 byte) {
  return divide_small(byte >> granule_shift, slot_granules(size_class));
}

} // namespace detail
} // namespace cuheap
