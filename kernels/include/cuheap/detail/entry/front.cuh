// `malloc` and `free` as kernels get them: the allocator, and around it a checked heap's work.
#pragma once

#include "../records/label.cuh"
#include "allocate.cuh"
#include "release.cuh"

namespace cuheap {
namespace detail {

template <class Source> CUHEAP_INLINE void *heap_malloc(const Source &source, u64 size, u64 align) {
  CUHEAP_ISOLATE(cuheap_dress_block);
  const Layout &heap = source;
  const u32 lead_shift = lead_shift_for(align_shift_of(align));
  void *const block = allocate(source, is_checked(heap) ? raw_size(size, lead_shift) : size, align);
  return is_checked(heap) ? cuheap_dress_block(layout_of(copy_of(source)), block, lead_shift)
                          : block;
}

template <class Source> CUHEAP_INLINE void heap_free(const Source &source, const void *address) {
  if (is_checked(source)) address = cuheap_free_checked(layout_of(copy_of(source)), address);
  release(source, address, BadFree::count);
}

} // namespace detail
} // namespace cuheap
