// Changes the size of a block that the caller owns, in place or by moving it.
#pragma once

#include "../records/faults.cuh"
#include "../records/label.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

// A live block's entry in the registry.
struct Extent {
  Place place; // Of its raw block, on a checked heap.
  bool exists;
  u64 size;
  u64 room;    // The size that it could have in its slot or span.
  u64 guarded; // What its raw block has beyond that.
};

// The live block that starts at `address`. Other lanes may be allocating and freeing meanwhile.
CUHEAP_INLINE Extent extent_of(const Layout &heap, const void *address) {
  Place place(heap, address);
  if (place.page == no_page || (place.byte != 0 && !is_checked(heap)))
    return {place, false, 0, 0, 0};
  const Block raw = block_around(heap, place), block = block_within(heap, raw);
  if (!place.shape.is_slab()) place.page = u32(arena_offset(heap, raw.start) >> heap.page_shift);
  const u64 room = place.shape.is_slab() ? place.shape.slot_bytes()
                                         : u64(span_pages(heap, raw.size)) << heap.page_shift;
  const u64 guarded = raw.size - block.size;
  return {place, block.start == address, block.size, room - guarded, guarded};
}

// For `realloc` of something that is no live block's start. A checked heap also reports it.
CUHEAP_INLINE void refuse_free(const Layout &heap, const void *address) {
  if (!is_checked(heap)) return count_bad_free(heap, address);
  // Acquire (label): as in any checked `free`.
  fence();
  cuheap_report_free(copy_of(heap), address);
}

// `size` is at most the extent's room. A span gives back the pages that it no longer reaches.
CUHEAP_INLINE void resize_in_place(const Layout &heap, void *block, const Extent &extent,
                                   u64 size) {
  CUHEAP_ISOLATE(cuheap_move_guard);
  CUHEAP_ISOLATE(cuheap_return_spare_pages);
  if (is_checked(heap)) {
    cuheap_move_guard(copy_of(heap), static_cast<u8 *>(block), size);
  } else {
    poison(block, extent.room);
    unpoison(block, size);
  }
  const Place &place = extent.place;
  size += extent.guarded;
  if (place.shape.is_slab()) return place.slab(heap).record_size(place.slot, u32(size));
  store_global(span_size(heap, place.page), size);
  const u32 kept = span_pages(heap, size),
            had = u32((extent.room + extent.guarded) >> heap.page_shift);
  if (kept != had) cuheap_return_spare_pages(copy_of(heap), place.page + kept, had - kept);
}

// Both blocks start on a granule. One lane does it all, so several loads must be in flight.
CUHEAP_INLINE void copy_block(void *to, const void *from, u64 size) {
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

CUHEAP_INLINE void zero_block(void *block, u64 size) {
  for (u64 i = 0; i < size / granule_bytes; ++i)
    static_cast<uint4 *>(block)[i] = make_uint4(0, 0, 0, 0);
  for (u64 i = size - size % granule_bytes; i < size; ++i) static_cast<u8 *>(block)[i] = 0;
}

// The product, or the largest size if it overflows, which no heap can serve.
CUHEAP_INLINE u64 array_bytes(u64 count, u64 size) {
  return size != 0 && count > ~0ull / size ? ~0ull : count * size;
}

} // namespace detail
} // namespace cuheap
