// The registry: from any address, in constant time, the live block that it lies in.
//
// A page's share of `sizes` holds what was asked for: one byte for each slot of the smallest class,
// two for each slot of any other, or eight for a span. It means nothing unless the block is live.
#pragma once

#include "size_class.cuh"

namespace cuheap {
namespace detail {

CUHEAP_DEVICE u8 *size_records(const Layout &heap, u32 page) {
  return heap.sizes + (u64(page) << (heap.page_shift - granule_shift));
}

CUHEAP_DEVICE void record_slot_size(const Layout &heap, u32 page, u32 size_class, u32 slot,
                                    u32 size) {
  if (slot_granules(size_class) == 1) {
    size_records(heap, page)[slot] = static_cast<u8>(size);
  } else {
    reinterpret_cast<u16 *>(size_records(heap, page))[slot] = static_cast<u16>(size);
  }
}

CUHEAP_DEVICE u32 recorded_slot_size(const Layout &heap, u32 page, u32 size_class, u32 slot) {
  const u8 *const records = size_records(heap, page);
  return size_class == 0 ? records[slot] : reinterpret_cast<const u16 *>(records)[slot];
}

CUHEAP_DEVICE u64 *span_size(const Layout &heap, u32 page) {
  return reinterpret_cast<u64 *>(size_records(heap, page));
}

// `size` is at most `arena_bytes`. Even an empty block takes a page, so that its address is unique.
CUHEAP_DEVICE u32 span_pages(const Layout &heap, u64 size) {
  return larger(static_cast<u32>((size + page_bytes(heap) - 1) >> heap.page_shift), 1u);
}

struct Block {
  u8 *start; // Null when there is no such block.
  u64 size;
};

// The live block that `address` points into, or just past the end of while still inside its slot or
// span. No kernel may be allocating, since the loads are plain.
CUHEAP_DEVICE Block locate(const Layout &heap, const void *address) {
  const u64 offset = arena_offset(heap, address);
  if (offset >= arena_bytes(heap)) return {nullptr, 0};
  u32 page = static_cast<u32>(offset >> heap.page_shift);
  const u32 state = *page_state(heap, page);
  Block block = {nullptr, 0};
  if (is_slab(state)) {
    const u32 size_class = class_of_state(state);
    const u32 slot = slot_at(size_class, offset & (page_bytes(heap) - 1));
    const u32 size = recorded_slot_size(heap, page, size_class, slot);
    if (*live_word(heap, page, slot) >> slot % 32 & 1)
      block = {page_start(heap, page) + slot * slot_bytes(size_class), size};
  } else {
    if (is_span_tail(state)) page -= smaller(state & state_number, page);
    if (*page_state(heap, page) == state_span_head)
      block = {page_start(heap, page), *span_size(heap, page)};
  }
  if (offset - arena_offset(heap, block.start) > block.size) return {nullptr, 0};
  return block;
}

} // namespace detail
} // namespace cuheap
