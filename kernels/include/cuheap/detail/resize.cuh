// Changes the size of a block that the caller owns, in place or by moving it.
#pragma once

#include "release.cuh"

namespace cuheap {
namespace detail {

// A live block's entry in the registry.
struct Extent {
  u32 page, slot;
  u32 size_class; // `no_class` for a span.
  u64 size;
  u64 room; // What its slot or span can hold. Zero if there is no such block.
};

// The live block that starts at `address`. Other lanes may be allocating and freeing meanwhile.
CUHEAP_DEVICE Extent extent_of(const Layout &heap, const void *address) {
  stamp_layout();
  const u64 offset = arena_offset(heap, address);
  if (offset >= arena_bytes(heap)) return {};
  const u32 page = static_cast<u32>(offset >> heap.page_shift);
  const u32 byte = offset & (page_bytes(heap) - 1), state = load(page_state(heap, page));
  if (state == state_span_head && byte == 0) {
    const u64 size = load(span_size(heap, page));
    return {page, 0, no_class, size, u64(span_pages(heap, size)) << heap.page_shift};
  }
  if (!is_slab(state)) return {};
  const u32 size_class = class_of_state(state), slot = slot_at(size_class, byte);
  if (slot * slot_bytes(size_class) != byte ||
      !(load(live_word(heap, page, slot)) >> slot % 32 & 1))
    return {};
  return {page, slot, size_class, recorded_slot_size(heap, page, size_class, slot),
          slot_bytes(size_class)};
}

// `size` is at most the extent's room. A span gives back the pages that it no longer reaches.
CUHEAP_DEVICE void resize_in_place(const Layout &heap, void *block, Extent extent, u64 size) {
  poison(block, extent.room);
  unpoison(block, size);
  if (extent.size_class != no_class)
    return record_slot_size(heap, extent.page, extent.size_class, extent.slot, u32(size));
  store(span_size(heap, extent.page), size);
  const u32 kept = span_pages(heap, size);
  const Run spare = {extent.page + kept, span_pages(heap, extent.size) - kept};
  if (spare.pages == 0) return;
  set_states(heap, spare, state_free);
  return_pages(heap, spare);
}

// Both blocks start on a granule. One lane does it all, so several loads must be in flight.
CUHEAP_DEVICE void copy_block(void *to, const void *from, u64 size) {
  constexpr u32 batch = 4;
  uint4 *const out = static_cast<uint4 *>(to);
  const uint4 *const in = static_cast<const uint4 *>(from);
  u64 i = 0;
#pragma unroll 1
  for (; i + batch <= size / granule_bytes; i += batch) {
    const uint4 a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];
    out[i] = a, out[i + 1] = b, out[i + 2] = c, out[i + 3] = d;
  }
#pragma unroll 1
  for (; i < size / granule_bytes; ++i) out[i] = in[i];
#pragma unroll 1
  for (i *= granule_bytes; i < size; ++i)
    static_cast<u8 *>(to)[i] = static_cast<const u8 *>(from)[i];
}

CUHEAP_DEVICE void zero_block(void *block, u64 size) {
  for (u64 i = 0; i < size / granule_bytes; ++i)
    static_cast<uint4 *>(block)[i] = make_uint4(0, 0, 0, 0);
  for (u64 i = size - size % granule_bytes; i < size; ++i) static_cast<u8 *>(block)[i] = 0;
}

// The product, or the largest size if it overflows, which no heap can serve.
CUHEAP_DEVICE u64 array_bytes(u64 count, u64 size) {
  return size != 0 && count > ~0ull / size ? ~0ull : count * size;
}

} // namespace detail
} // namespace cuheap
