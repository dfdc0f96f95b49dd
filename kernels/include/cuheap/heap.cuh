// The heap for kernels that take it as an argument, with the allocator inlined.
//
// A kernel that calls plain `malloc` or `new` needs no header. Everything under `detail` may
// change.
#pragma once

#include "detail/release.cuh"

namespace cuheap {

// A handle to a heap. Take it by value as a kernel parameter; the host passes `&heap`.
class Heap {
public:
  // A block of `size` bytes, aligned to 16, or null if the heap has no room for it.
  CUHEAP_DEVICE void *malloc(unsigned long long size) const {
    return detail::allocate(layout_, size, detail::granule_bytes);
  }

  // As `malloc`, at a multiple of `align`. Null unless `align` is a power of two.
  CUHEAP_DEVICE void *aligned_malloc(unsigned long long size, unsigned long long align) const {
    return detail::allocate(layout_, size, align);
  }

  // Ignores null. Anything else that is not the start of a live block is counted as a bad free.
  CUHEAP_DEVICE void free(void *block) const {
    detail::release(layout_, block, detail::BadFree::count);
  }

private:
  detail::Layout layout_;
};

} // namespace cuheap
