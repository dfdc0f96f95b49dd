// Counts failed requests and bad frees, and keeps the first of each for the host's message.
#pragma once

#include "mailbox.cuh"

namespace cuheap {
namespace detail {

// Called together by `lanes`. Those that `failed` are about to return null.
CUHEAP_INLINE void count_failures(const Layout &heap, u32 lanes, bool failed, u64 size) {
  FaultLog &log = heap.control->faults.value;
  // Lanes that asked for the same size count as one, if 32 times that size cannot overflow.
  const Group group(lanes, failed && size >> 31 == 0 ? static_cast<u32>(size) : ~lane_id());
  if (failed && group.leads()) {
    Stripe &stripe = *stripe_at(heap, home_stripe(heap));
    const u64 bytes = size * group.count();
    post_add(&stripe.failed_requests, u64(group.count()));
    const u64 before = fetch_add(&stripe.failed_bytes, bytes);
    // Acquire (told): that the host's flag is set.
    if (load<Order::acquire>(&log.any_failure) == 0) {
      if (fetch_or(&log.first_failure_taken, 1u) == 0) store(&log.first_failed_size, size);
      tell_host(&heap.control->mailbox.value->ran_out, 1u);
      // Release (told): a lane that finds this set may crash at once.
      fence();
      store(&log.any_failure, 1u);
    }
    if (before + bytes < before) store(&log.failed_bytes_overflowed, 1ull);
  }
  // A lane that writes through its null kills the context, so the host must have been told by then.
  sync_lanes(lanes);
}

CUHEAP_INLINE void count_bad_free(const Layout &heap, const void *address) {
  FaultLog &log = heap.control->faults.value;
  if (fetch_add(&log.bad_frees, 1ull) == 0)
    store(&log.first_bad_free, reinterpret_cast<u64>(address));
}

} // namespace detail
} // namespace cuheap
