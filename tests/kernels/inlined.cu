// Kernels that use the header: as a user would, and to damage the records on purpose.
#include <cuheap/heap.cuh>

extern "C" __global__ void make_rows(cuheap::Heap heap, unsigned **rows) {
  const unsigned t = threadIdx.x;
  heap.free(rows[t]);
  rows[t] = static_cast<unsigned *>(t % 2 ? heap.malloc(4) : heap.aligned_malloc(4, 512));
  *rows[t] = t;
}

using namespace cuheap::detail;

// Breaks the invariant with that number, around a 64-byte block and a span of several pages.
extern "C" __global__ void damage(Layout heap, unsigned flaw, void *small, void *large) {
  const u32 size_class = class_for(64);
  const u32 slab = arena_offset(heap, small) >> heap.page_shift;
  const u32 span = arena_offset(heap, large) >> heap.page_shift;
  u64 *const cursor =
      Cursor(heap, size_class, lowest_bit(heap.control->classes[size_class].active_stripes[0]))
          .word();
  switch (flaw) {
  case 1:
    heap.control->layout.value.pages += 1;
    break;
  case 2:
    *cursor += tickets(cursor_max_limit);
    break;
  case 3:
    *cursor += heap.pages;
    break;
  case 4:
    *page_state(heap, heap.pages - 1) = ~0u;
    break;
  case 5:
    *live_word(heap, span, 0) = 1;
    break;
  case 6:
    *live_word(heap, slab, 0) ^= 1u << 31;
    break;
  case 7:
    record_slot_size(heap, slab, size_class, 0, 65);
    break;
  case 8:
    *span_size(heap, span) += page_bytes(heap);
    break;
  case 9:
    *PageSet(heap, pool_set).leaf(span / 64) |= bit_for(span);
    break;
  case 10:
    *page_state(heap, slab) |= state_listed;
    break;
  case 11:
    *PageSet(heap, pool_set).top(0) = 0;
    break;
  case 12:
    heap.control->classes[size_class].holders += 1;
    break;
  case 13:
    *pool_part(heap, 0) -= 1;
    break;
  case 14:
    heap.control->active_cursors.value += 1;
    break;
  }
}

// One thread for each class.
extern "C" __global__ void hint_at_every_page(Layout heap) {
  for (u32 page = 0; page < heap.pages; page = (page | 63) + 1)
    PageSet(heap, threadIdx.x).insert(page / 64, run_bits(page, heap.pages));
}

// Counts the sizes whose class is wrong, and the dividends whose quotient is. One thread for each
// class.
extern "C" __global__ void check_arithmetic(unsigned *wrong) {
  const u32 size_class = threadIdx.x;
  for (u32 size = size_class ? slot_bytes(size_class - 1) + 1 : 1; size <= slot_bytes(size_class);
       ++size)
    if (class_for(size) != size_class) atomicAdd(wrong, 1);
  for (u32 divisor = size_class + 1; divisor <= 4096; divisor += class_count)
    for (u32 multiple = divisor; multiple < 1u << 18; multiple += divisor)
      if (divide_small(multiple, divisor) * divisor != multiple ||
          divide_small(multiple - 1, divisor) * divisor != multiple - divisor)
        atomicAdd(wrong, 1);
}
