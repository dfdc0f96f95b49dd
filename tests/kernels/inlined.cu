// Kernels that use the header: as a user would, and to damage the records on purpose.
#include <cuheap/detail/pages/gate.cuh>
#include <cuheap/heap.cuh>

extern "C" __global__ void make_rows(cuheap::Heap heap, unsigned **rows) {
  const unsigned t = threadIdx.x;
  heap.free(rows[t]);
  rows[t] = static_cast<unsigned *>(t % 2 ? heap.malloc(4) : heap.aligned_malloc(4, 512));
  *rows[t] = t;
}

using namespace cuheap::detail;

// Breaks the invariant with that number. The heap holds only `small`, of 64 bytes, and `large`, a
// span of 70 pages.
extern "C" __global__ void damage(cuheap::Heap handle, unsigned flaw, void *small, void *large) {
  Layout heap;
  memcpy(&heap, &handle, sizeof heap);
  Control &control = *heap.control;
  const Place place(heap, small);
  const u32 size_class = place.shape.size_class(), stripe = load_state(heap, place.page).owner();
  const u32 span = Place(heap, large).page, last = heap.pages - 1;
  const auto add = [&](u32 set, u32 page) { PageSet(heap, set).post({page, 1}); };
  switch (flaw) {
  case 1:
    *page_state(heap, last) = ~0ull;
    break;
  case 2:
    *page_state(heap, last) = PageState::slab(class_for(2048), 2, 0);
    break;
  case 3:
    *span_size(heap, span) += arena_bytes(heap);
    break;
  case 4:
    add(pool_set, span + 1);
    break;
  case 5:
    *Slab(heap, span, 1, 1).word(0) = 1;
    break;
  case 6:
    place.slab(heap).record_size(place.slot, 65);
    break;
  case 7:
    control.totals.value.reached = span;
    break;
  case 8:
    *cursor_of(heap, stripe, size_class) |= 1ull << 63;
    break;
  case 9:
    *cursor_of(heap, stripe, size_class) += heap.pages;
    break;
  case 10:
    draw_tickets(cursor_of(heap, stripe, size_class), 1);
    break;
  case 11:
    *page_state(heap, place.page) += PageState::room_for(1);
    break;
  case 12:
    *span_note(heap, (span / span_note_step + 1) * span_note_step) += 1;
    break;
  case 13:
    *PageSet(heap, unwatched_set).word(place.page / 64) = 0;
    break;
  case 14:
    add(held_set, last);
    break;
  case 15:
    *PageSet(heap, pool_set).summary(0) = 0;
    break;
  case 16:
    *surplus_of(heap, stripe, size_class) += surplus_page;
    break;
  case 17:
    control.page_counts[1].value += 1;
    break;
  case 18:
    control.totals.value.present -= 1;
    break;
  case 19:
    *gate_part(heap, heap.stripe_mask) += 1;
    break;
  case 20:
    for (u32 part = 0; part <= heap.stripe_mask; ++part) *gate_part(heap, part) |= gate_watched;
    control.verdicts[granule_shift] = Verdict::of(1, class_count, 1).bits;
    break;
  case 21:
    control.mailbox.value += 1;
    break;
  }
}

// One thread for each class.
extern "C" __global__ void hint_at_every_page(cuheap::Heap handle) {
  Layout heap;
  memcpy(&heap, &handle, sizeof heap);
  PageSet(heap, threadIdx.x).post({0, heap.pages});
}

// Counts the sizes whose class is wrong, and the dividends whose quotient is. One thread for each
// class.
extern "C" __global__ void check_arithmetic(unsigned *wrong) {
  const u32 size_class = threadIdx.x;
  for (u32 size = size_class ? slot_bytes(size_class - 1) + 1 : 1; size <= slot_bytes(size_class);
       ++size)
    if (class_for(size) != size_class) atomicAdd(wrong, 1);
  // Every count of slots in a slab, and every size of a slot.
  for (u32 i = size_class; i < 4096 + class_count; i += class_count) {
    const u32 divisor = i < 4096 ? i + 1 : slot_bytes(i - 4096);
    for (u32 multiple = divisor; multiple < 1u << 20; multiple += divisor)
      if (divide_small(multiple, divisor) * divisor != multiple ||
          divide_small(multiple - 1, divisor) * divisor != multiple - divisor)
        atomicAdd(wrong, 1);
  }
}
