// What one lane asks for, and how far its search has come.
//
// entry/ has the functions that kernels call. It uses all the layers below.
#pragma once

#include "../records/registry.cuh"
#include "../records/verdict.cuh"

namespace cuheap {
namespace detail {

CUHEAP_INLINE bool is_power_of_two(u64 align) { return align != 0 && (align & (align - 1)) == 0; }

// At least that of a granule, and 63 if the alignment is no power of two.
CUHEAP_INLINE u32 align_shift_of(u64 align) {
  return is_power_of_two(align) ? larger(highest_bit(align), granule_shift) : 63;
}

// Half of the smallest page.
constexpr u32 plain_align_shift = 11;

// The offset of a block's last byte, once its size, which is not zero, is rounded to its alignment.
CUHEAP_INLINE u32 last_byte(u32 size, u32 align_shift) {
  return (size - 1) | low_bits<u32>(smaller(align_shift, 31u));
}

// The class that a request tries first, or `no_class` if it takes a span.
CUHEAP_INLINE u32 class_for_request(const Layout &heap, u64 size, u32 align_shift) {
  const u32 last = last_byte(larger(u32(size), 1u), align_shift);
  const u32 size_class = class_for(last + 1);
  if (size <= page_bytes(heap) / 2 && last < page_bytes(heap) / 2) return size_class;
  const bool fits_wide_slab = align_shift <= heap.page_shift && size <= largest_slot_bytes &&
                              last < largest_slot_bytes && heap.page_shift == 16 &&
                              heap.pages >= least_wide_pages;
  // A slot of whole pages would be no tighter than a span.
  return fits_wide_slab && u16(slot_bytes(size_class)) != 0 ? size_class : no_class;
}

// What a request does next. `allocate` has the order.
enum class Stage : u32 {
  drawing,   // From the cursor of its own class.
  holes,     // Of the class `target`: its own, or a larger one.
  span,      // From the pool.
  stuck,     // Its last source had nothing.
  exhausted, // It has tried them all, and needs a new verdict.
  done
};

// What the verdicts have told a request.
enum class Advice : u32 {
  none,
  seen,  // It has read one, which may be older than its call.
  room,  // A survey has found room since.
  pages, // Likewise, but perhaps only single pages, so it wants no wide slab.
};

#define CUHEAP_FIELD(Type, name, shift, width)                                                     \
  CUHEAP_DEVICE Type name() const { return Type(bits >> shift & low_bits<u32>(width)); }           \
  CUHEAP_DEVICE void set_##name(Type value) {                                                      \
    bits = (bits & ~(low_bits<u32>(width) << shift)) | u32(value) << shift;                        \
  }

// One word, since whatever lives across a call costs a register. Bit fields would take four.
struct Request {
  u32 bits;

  CUHEAP_FIELD(Stage, stage, 0, 3)
  CUHEAP_FIELD(u32, own_class, 3, 6)
  // The class whose holes it tried last, or `no_class` after a span.
  CUHEAP_FIELD(u32, target, 9, 6)
  CUHEAP_FIELD(u32, align_shift, 15, 6)
  // How often others have taken the holes first, since it last found that there are none.
  CUHEAP_FIELD(u32, lost_holes, 21, 3)
  // It has given up on holes, so it wants a ticket even if its stripe has a surplus.
  CUHEAP_FIELD(bool, insists, 24, 1)
  // Its stripe is starved, so a verdict may rule it out.
  CUHEAP_FIELD(bool, may_fail, 25, 1)
  CUHEAP_FIELD(Advice, advice, 26, 2)
  // The low bits of the last verdict's number, if it has seen one.
  CUHEAP_FIELD(u32, survey, 28, 4)

  static CUHEAP_DEVICE Request of(u32 size_class, u32 align_shift) {
    Request request = {0};
    request.set_stage(size_class == no_class ? Stage::span : Stage::drawing);
    request.set_own_class(size_class);
    request.set_target(size_class);
    request.set_align_shift(align_shift);
    return request;
  }

  CUHEAP_DEVICE bool is_pending() const { return stage() != Stage::done; }
  CUHEAP_DEVICE bool found_no_holes() const { return insists() && lost_holes() == 0; }
  CUHEAP_DEVICE bool has_verdict() const { return advice() != Advice::none; }
  // Whether it looks for pages everywhere.
  CUHEAP_DEVICE bool thorough() const { return advice() >= Advice::room; }
  // Whether its next step is `cuheap_search`.
  CUHEAP_DEVICE bool searches() const {
    return is_pending() && (stage() > Stage::holes || may_fail());
  }

  CUHEAP_DEVICE u32 align_pages(const Layout &heap) const {
    return 1u << (larger<u32>(align_shift(), heap.page_shift) - heap.page_shift) % 32;
  }

  CUHEAP_DEVICE void give_up_holes() {
    set_stage(target() == own_class() ? Stage::drawing : Stage::stuck);
    set_insists(true);
  }

  CUHEAP_DEVICE Verdict verdict(const Layout &heap) const {
    return {load(&heap.control->verdicts[align_shift()])};
  }
  CUHEAP_DEVICE bool has_seen(Verdict found) const { return (found.survey() & 15) == survey(); }

  // A slab needs only one page, and so does a span of the same request.
  CUHEAP_DEVICE bool is_ruled_out(const Layout &heap, u64 size, Verdict found) const {
    return span_pages(heap, size) > found.longest() && own_class() >= found.class_limit();
  }
};

#undef CUHEAP_FIELD

// All that a lane keeps from round to round.
struct Progress {
  u64 value; // The request's size until it is done, and then its block or null.
  Request request;

  // An assignment would also copy the padding, which takes CUDA 12.6 three registers.
  CUHEAP_DEVICE void become(Progress next) { value = next.value, request = next.request; }

  CUHEAP_DEVICE void finish(void *block) {
    value = reinterpret_cast<u64>(block);
    request.set_stage(Stage::done);
  }
};

} // namespace detail
} // namespace cuheap
