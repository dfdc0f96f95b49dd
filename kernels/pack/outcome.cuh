// Decides whether a pack may go on, and counts what is on a heap.
#pragma once

#include "parts.cuh"

namespace cuheap {
namespace detail {

// Called by a whole thread block.
CUHEAP_DEVICE FaultCounts read_faults(Layout heap) {
  static_assert(max_stripes <= pack_threads, "each thread reads one stripe");
  const FaultLog &log = heap.control->faults.value;
  FaultCounts faults = {0, 0, log.first_failed_size, log.bad_frees, log.first_bad_free};
  if (log.any_failure == 0) return faults;
  const Stripe *const stripe =
      threadIdx.x <= heap.stripe_mask ? stripe_at(heap, threadIdx.x) : nullptr;
  faults.failed_requests = sum_thread_block(stripe ? stripe->failed_requests : 0);
  faults.failed_bytes = reduce_thread_block(stripe ? stripe->failed_bytes : 0,
                                            [](u64 a, u64 b) { return a + b < a ? ~0ull : a + b; });
  if (log.failed_bytes_overflowed) faults.failed_bytes = ~0ull;
  return faults;
}

// Called by a whole thread block, once every chunk has been measured or counted.
CUHEAP_DEVICE void decide(Layout heap, const Job &job, bool all_blocks) {
  const u64 *const others = partials(job, all_blocks ? chunk_blocks : chunk_flaw);
  u64 bytes = 0, blocks = 0, flaw = no_row;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < gridDim.x; i += pack_threads)
    bytes += partials(job, chunk_bytes)[i], blocks += others[i], flaw = smaller(flaw, others[i]);
  const FaultCounts faults = read_faults(heap);
  bytes = sum_thread_block(bytes);
  const u64 rows = all_blocks ? sum_thread_block(blocks) : job.rows;
  flaw = all_blocks ? no_row : reduce_thread_block(flaw, Least());
  if (threadIdx.x != 0) return;
  const Status status = faults.failed_requests != 0 && !job.allow_partial ? out_of_memory
                        : flaw != no_row ? (flaw % 2 == 0 ? bad_row : long_row)
                        : rows > job.row_capacity || bytes > job.byte_capacity ? too_small
                                                                               : packed;
  const u64 row = flaw == no_row ? no_row : flaw / 2;
  *job.outcome = {status, rows, bytes, row, row == no_row ? 0 : job.column.get<u64>(row), faults};
  if (job.offsets != nullptr) job.offsets[0] = 0;
}

// `census` starts out zeroed.
CUHEAP_DEVICE void take_census(Layout heap, Census *census) {
  u64 blocks = 0, bytes = 0;
  for_each_raw_block(heap, [&](Part part, auto raw) {
    const Block block = raw.within(heap, part).in(heap, part);
    blocks += block.start != nullptr;
    bytes += block.size;
  });
  blocks = sum_thread_block(blocks);
  bytes = sum_thread_block(bytes);
  if (threadIdx.x == 0 && blocks != 0) {
    post_add(&census->live_blocks, blocks);
    post_add(&census->live_bytes, bytes);
  }
  if (blockIdx.x != 0) return;
  const FaultCounts faults = read_faults(heap);
  if (threadIdx.x == 0) census->faults = faults;
}

} // namespace detail
} // namespace cuheap
