// The slow path of growing a block. It includes all the others. See `CUHEAP_SLOW_PATH`.
#pragma once

#include "release_slowly.cuh"
#include "resize.cuh"

namespace cuheap {
namespace detail {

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

CUHEAP_SLOW_PATH void *cuheap_move_block(const Layout &heap, const void *block, u64 bytes, u64 size,
                                         void *spare) {
  void *const moved = allocate(heap, size, granule_bytes);
  if (moved == nullptr) return nullptr;
  copy_block(moved, block, bytes);
  if (spare != nullptr) release(heap, spare, BadFree::count);
  return moved;
}

} // namespace detail
} // namespace cuheap
