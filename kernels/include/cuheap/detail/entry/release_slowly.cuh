// The rest of `release`: spans, bad frees, and slabs that need the gate but could not have it at
// once.
#pragma once

#include "../pages/gate.cuh"
#include "../pages/span.cuh"
#include "../records/faults.cuh"
#include "release.cuh"

namespace cuheap {
namespace detail {

// Gives the pages of the span that starts at `address`. If there is none, it counts the bad frees.
CUHEAP_INLINE Run close_span_or_count(const Layout &heap, const void *address, u32 dead,
                                      bool is_slot) {
  const Place place(heap, address);
  const Run run = !is_slot && place.starts_span(heap) ? close_span(heap, place.page) : Run{0, 0};
#pragma unroll 1
  for (dead = run.pages != 0 ? 0 : dead; dead != 0; dead &= dead - 1)
    count_bad_free(heap,
                   static_cast<const u8 *>(address) + lowest_bit(dead) * place.shape.slot_bytes());
  return run;
}

CUHEAP_SLOW_PATH void cuheap_finish_release(PassedLayout passed, u32 lanes, const void *address,
                                            u32 dead, bool is_slot, u32 page) {
  const Layout &heap = passed;
  const Run run = close_span_or_count(heap, address, dead, is_slot);
  if (!any_lane(lanes, run.pages != 0 || page != no_page)) return;
  const u32 gate = home_stripe(heap);
  enter_gate(heap, lanes, gate);
  if (page != no_page) add_room(heap, page, 0);
  leave_gate_with_pages(heap, lanes, gate, run);
}

CUHEAP_SLOW_PATH void cuheap_return_spare_pages(PassedLayout passed, u32 first, u32 pages) {
  const Layout &heap = passed;
  const u32 lanes = kept_apart(active_lanes()), gate = home_stripe(heap);
  enter_gate(heap, lanes, gate);
  leave_gate_with_pages(heap, lanes, gate, {first, pages});
}

} // namespace detail
} // namespace cuheap
