// `malloc` and `free` as kernels get them: the allocator, and around it a checked heap's work.
#pragma once

#include "../records/label.cuh"
#include "allocate.cuh"
#include "release.cuh"

namespace cuheap {
namespace detail {

// The first kernel of a file that comes here pays for it in registers. See restraint.cuh. `malloc`
// needs those anyway, and so spares the kernels after it that only free.
CUHEAP_INLINE void isolate_free_paths() {
  CUHEAP_ISOLATE(cuheap_mark_freed);
  CUHEAP_ISOLATE(cuheap_hold_block);
  CUHEAP_ISOLATE(cuheap_kept_paint);
  CUHEAP_ISOLATE(cuheap_report_free);
  CUHEAP_ISOLATE(cuheap_report_damage);
}

// Gives the class that a request tries first. On a checked heap, the size and the alignment become
// those of its raw block.
CUHEAP_INLINE u32 prepare_request(const Layout &heap, u64 &size, u32 &align_shift) {
  const u32 smallest = class_for(last_byte(u32(size), align_shift) + 1);
  // One test sets aside all that is rare: empty, large and far-aligned blocks, and checked heaps.
  if (size - 1 < heap.plain_bytes && align_shift <= plain_align_shift) return smallest;
  if (is_checked(heap))
    size = raw_size(size, lead_shift_for(align_shift)), align_shift = raw_align_shift(align_shift);
  return class_for_request(heap, size, align_shift);
}

template <class Source> CUHEAP_INLINE void *heap_malloc(const Source &source, u64 size, u64 align) {
  CUHEAP_ISOLATE(cuheap_dress_block);
  isolate_free_paths();
  u32 align_shift = align_shift_of(align);
  const u32 lead_shift = lead_shift_for(align_shift);
  const u32 size_class = prepare_request(source, size, align_shift);
  void *const block = allocate(source, size, align_shift, size_class);
  return is_checked(source) ? cuheap_dress_block(layout_of(copy_of(source)), block, lead_shift)
                            : block;
}

// Checks a block, paints it and holds it back. Gives the raw block that must be released in its
// place, or null.
template <class Source>
CUHEAP_INLINE const u8 *free_checked(const Source &source, const void *address) {
  require_heap(source);
  Marked marked = cuheap_mark_freed(layout_of(copy_of(source)), address);
  if (marked.block.start == nullptr && address != nullptr) {
    if (marked.raw != nullptr) {
      marked = cuheap_report_damage(layout_of(copy_of(source)), marked.raw, true);
    } else {
      cuheap_report_free(layout_of(copy_of(source)), address);
      marked = {};
    }
  }
  const u8 *const evicted = cuheap_hold_block(layout_of(copy_of(source)), marked.raw, marked.block);
  check_held_blocks(source, evicted);
  return evicted;
}

template <class Source> CUHEAP_INLINE void heap_free(const Source &source, const void *address) {
  isolate_free_paths();
  if (is_checked(source)) address = free_checked(source, address);
  release(source, address, shape_at(source, address), Freer::user);
}

} // namespace detail
} // namespace cuheap
