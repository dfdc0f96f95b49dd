// The heap for kernels that take it as an argument, with the allocator inlined.
//
// A kernel that calls plain `malloc` or `new` needs no header. Everything under `detail` may
// change.
#pragma once

#include "detail/entry/front.cuh"
#include "detail/entry/handle.cuh"
#include "detail/entry/resize.cuh"
#include "detail/entry/restraint.cuh"

namespace cuheap {

// A handle to a heap. Take it by value as a kernel parameter; the host passes `&heap`.
class Heap {
public:
  // A block of `size` bytes, aligned to 16, or null if the heap has no room for it.
  CUHEAP_DEVICE void *malloc(unsigned long long size) const {
    return aligned_malloc(size, detail::granule_bytes);
  }

  // As `malloc`, at a multiple of `align`. Null unless `align` is a power of two.
  CUHEAP_DEVICE void *aligned_malloc(unsigned long long size, unsigned long long align) const {
    return detail::heap_malloc(layout(), size, align);
  }

  // As `malloc`, for `count` elements of `size` bytes, filled with zeros.
  CUHEAP_DEVICE void *calloc(unsigned long long count, unsigned long long size) const {
    void *const block = malloc(detail::array_bytes(count, size));
    if (block != nullptr) detail::zero_block(block, count * size);
    return block;
  }

  // Gives a block another size without moving it, and says whether it could. Shrinking always can.
  // The registry, and so a drain, has the new size.
  CUHEAP_DEVICE bool resize(void *block, unsigned long long size) const {
    const detail::Extent extent = detail::extent_of(layout(), block);
    if (!extent.exists || size > extent.room) return false;
    detail::resize_in_place(layout(), block, extent, size);
    return true;
  }

  // As `resize` if that can; otherwise the bytes move to a new block, aligned to 16. On null the
  // old block is unchanged. A null `block` makes it `malloc`, a size of zero keeps an empty block,
  // and a `block` that is no live block's start is counted as a bad free.
  CUHEAP_DEVICE void *realloc(void *block, unsigned long long size) const {
    const detail::Extent extent = detail::extent_of(layout(), block);
    if (!extent.exists && block != nullptr) {
      detail::refuse_free(layout(), block);
      return nullptr;
    }
    if (extent.exists && size <= extent.room) {
      detail::resize_in_place(layout(), block, extent, size);
      return block;
    }
    void *const moved = malloc(size);
    if (moved == nullptr) return nullptr;
    detail::copy_block(moved, block, extent.exists ? extent.size : 0);
    free(block);
    return moved;
  }

  // Ignores null. Anything else that is not the start of a live block is counted as a bad free.
  CUHEAP_DEVICE void free(void *block) const { detail::heap_free(layout(), block); }

private:
  CUHEAP_DEVICE detail::Layout layout() const { return detail::stamped(layout_); }

  detail::Layout layout_;
};

} // namespace cuheap
