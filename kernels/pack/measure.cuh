// Makes the index of a column: looks each row up in the registry, and gives it its place.
#pragma once

#include "outcome.cuh"

namespace cuheap {
namespace detail {

struct Measured {
  u64 size;
  u64 flaw; // As in `Partial`.
};

CUHEAP_DEVICE u64 length_of(const Job &job, u64 row) {
  return job.length_bytes == 8   ? job.lengths.get<u64>(row)
         : job.length_bytes == 4 ? job.lengths.get<u32>(row)
         : job.length_bytes == 2 ? job.lengths.get<u16>(row)
                                 : job.lengths.get<u8>(row);
}

// A row runs from its pointer to the end of its block, unless it has a length.
CUHEAP_DEVICE Measured measure_row(Layout heap, const Job &job, u64 row, u64 source) {
  const Block block = block_at(heap, reinterpret_cast<const void *>(source));
  if (source != 0 && block.start == nullptr) return {0, 2 * row};
  const u64 rest = reinterpret_cast<u64>(block.start) + block.size - source;
  if (job.length_bytes == 0) return {rest, no_row};
  const u64 length = length_of(job, row), size = length * job.length_unit;
  const bool fits = __umul64hi(length, job.length_unit) == 0 && size <= rest;
  return fits ? Measured{size, no_row} : Measured{0, 2 * row + 1};
}

// Rows that the result has no room for are measured all the same, so that the error can say what
// they need.
CUHEAP_DEVICE void measure_rows(Layout heap, const Job &job) {
  const Chunk chunk(job.rows);
  Partial partial = {0, 0, no_row, 0};
  const auto source_of = [&](u64 row) -> u64 {
    return row < smaller(job.rows, chunk.end) ? job.column.get<u64>(row) : 0;
  };
  // Each load is under way during the look-up before it.
  u64 next = source_of(chunk.begin + threadIdx.x);
  for (u64 row = chunk.begin + threadIdx.x; row < chunk.end; row += pack_threads) {
    const u64 source = next;
    next = source_of(row + pack_threads);
    const Measured found =
        row < job.rows ? measure_row(heap, job, row, source) : Measured{0, no_row};
    partial.flaw = smaller(partial.flaw, found.flaw);
    partial.bytes += found.size;
    const u32 valid = ballot(all_lanes, source != 0);
    if (row < smaller(job.rows, job.row_capacity)) {
      job.sources[row] = source;
      job.offsets[row + 1] = found.size;
      if (lane_id() == 0) job.validity[row / 32] = valid;
    }
  }
  partial.bytes = scan_thread_block(partial.bytes, Add()).total;
  partial.flaw = scan_thread_block(partial.flaw, Least()).total;
  if (threadIdx.x == 0) job.partials[blockIdx.x] = partial;
}

CUHEAP_DEVICE void place_rows(Layout heap, const Job &job) {
  if (job.rows <= job.row_capacity)
    scan_values(job.offsets + 1, 1, job.rows, job.partials, &Partial::bytes);
  if (blockIdx.x != gridDim.x - 1) return;
  u64 flaw = no_row;
  for (u32 i = threadIdx.x; i < gridDim.x; i += pack_threads)
    flaw = smaller(flaw, job.partials[i].flaw);
  decide(heap, job, job.rows, scan_thread_block(flaw, Least()).total);
}

} // namespace detail
} // namespace cuheap
