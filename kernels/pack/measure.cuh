// Makes the index of a column: looks each row up in the registry, and gives it its place.
#pragma once

#include "outcome.cuh"

namespace cuheap {
namespace detail {

struct Measured {
  u64 size;
  u64 flaw; // As in `chunk_flaw`.
};

CUHEAP_DEVICE u64 length_of(const Job &job, u64 row) {
  return job.length_bytes == 8   ? job.lengths.get<u64>(row)
         : job.length_bytes == 4 ? job.lengths.get<u32>(row)
         : job.length_bytes == 2 ? job.lengths.get<u16>(row)
                                 : job.lengths.get<u8>(row);
}

constexpr u64 no_block = ~0ull;

// The bytes from `address` to the end of its block. Null has none.
CUHEAP_DEVICE u64 bytes_from(Layout heap, const void *address) {
  if (address == nullptr) return 0;
  const Block block = block_at(heap, address);
  return block.start != nullptr ? block.start + block.size - static_cast<const u8 *>(address)
                                : no_block;
}

// A row runs from its pointer to the end of its block, unless it has a length.
CUHEAP_DEVICE Measured measure_row(Layout heap, const Job &job, u64 row, u64 source) {
  const u64 rest = bytes_from(heap, reinterpret_cast<const void *>(source));
  if (rest == no_block) return {0, 2 * row};
  if (job.length_bytes == 0) return {rest, no_row};
  const u64 length = length_of(job, row), size = length * job.length_unit;
  const bool fits = __umul64hi(length, job.length_unit) == 0 && size <= rest;
  return fits ? Measured{size, no_row} : Measured{0, 2 * row + 1};
}

// Rows that the result has no room for are measured all the same, so that the error can say what
// they need.
CUHEAP_DEVICE void measure_rows(Layout heap, const Job &job) {
  const Chunk chunk(job.rows);
  // From here on, rows count from the start of the chunk.
  const auto share_of = [&](u64 rows) {
    return u32(smaller(larger(rows, chunk.begin), chunk.end) - chunk.begin);
  };
  const u32 count = share_of(job.rows), stored = smaller(count, share_of(job.row_capacity));
  const Strided column = {job.column.first + chunk.begin * job.column.stride, job.column.stride};
  u64 *const sources = job.sources + chunk.begin, *const ends = job.offsets + 1 + chunk.begin;
  u32 *const validity = job.validity + chunk.begin / 32;
  u64 bytes = 0, flaw = no_row;
  // Each load is under way during the look-up before it.
  u64 next = threadIdx.x < count ? column.get<u64>(threadIdx.x) : 0;
#pragma unroll 1
  for (u32 i = threadIdx.x; i - threadIdx.x < count; i += pack_threads) {
    const u64 source = next;
    next = i + pack_threads < count ? column.get<u64>(i + pack_threads) : 0;
    const Measured found =
        i < count ? measure_row(heap, job, chunk.begin + i, source) : Measured{0, no_row};
    flaw = smaller(flaw, found.flaw);
    bytes += found.size;
    const u32 valid = ballot(all_lanes, source != 0);
    if (i >= stored) continue;
    sources[i] = source, ends[i] = found.size;
    if (lane_id() == 0) validity[i / 32] = valid;
  }
  bytes = sum_thread_block(bytes);
  if (any_thread(flaw != no_row)) flaw = reduce_thread_block(flaw, Least());
  if (threadIdx.x != 0) return;
  partials(job, chunk_bytes)[blockIdx.x] = bytes;
  partials(job, chunk_flaw)[blockIdx.x] = flaw;
}

CUHEAP_DEVICE void place_rows(Layout heap, const Job &job) {
  if (job.rows <= job.row_capacity)
    scan_values(job.offsets + 1, 1, job.rows, partials(job, chunk_bytes));
  if (blockIdx.x == gridDim.x - 1) decide(heap, job, false);
}

} // namespace detail
} // namespace cuheap
