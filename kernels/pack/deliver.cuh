// The last step of a pack to the host: sends the index there, and checks each entry on the way.
//
// Any kernel can overwrite the index while it lies on the device. So this step runs after the copy,
// and compares the index with the column and the registry once more. The host then has exactly
// what was checked, and frees nothing unless it was sound. The look-ups hide behind the bus.
#pragma once

#include "measure.cuh"

namespace cuheap {
namespace detail {

// In host memory. It starts out zeroed.
struct Receipt {
  u32 damaged;
  u32 uneven; // Some row is no multiple of `element_bytes`.
};

// The addresses of 32 rows, if they lie at even steps, as a warp's blocks of one class do. The host
// then gets only this, since the bus is what limits a drain of small blocks.
struct Progression {
  u64 first;
  u64 step; // `uneven_steps` if the rows' sources were sent one by one.
};

constexpr u64 uneven_steps = ~0ull;

struct Delivery {
  Job job; // Its capacities are the result's exact sizes.
  u64 *offsets;
  u64 *starts; // Null, or for each block its offset with the padding.
  u64 *sources;
  Progression *progressions; // If null, every source is sent.
  u32 *validity;
  Receipt *receipt;
  u64 element_bytes;
  u64 unit_bytes; // The host's offsets count in these.
};

// Whether `source` and `offset`, as read from the index, are what measuring found for `row`.
CUHEAP_DEVICE bool row_is_sound(Layout heap, const Job &job, u64 row, u64 source, u64 offset) {
  const Measured found = measure_row(heap, job, row, source);
  if (found.flaw != no_row || job.offsets[row + 1] != pad(offset, padding(job)) + found.size)
    return false;
  if (!job.all_blocks) return source == job.column.get<u64>(row);
  // As many rising starts as there are live blocks can only be all of them.
  const u8 *const start = reinterpret_cast<const u8 *>(source);
  return block_at(heap, start).start == start && source > (row == 0 ? 0 : job.sources[row - 1]);
}

// Called by a whole warp.
CUHEAP_DEVICE Progression progression_of(u64 source) {
  const u64 first = shuffle(all_lanes, source, 0), step = shuffle(all_lanes, source, 1) - first;
  return {first, any_lane(all_lanes, source != first + lane_id() * step) ? uneven_steps : step};
}

// Called by a whole thread block, for the rows from `first_row` on. One store sends the values of
// all its warps, since each store to the host has a price of its own.
template <class T> CUHEAP_DEVICE void send_per_warp(T *to, u64 first_row, u64 rows, T value) {
  constexpr u32 warps = pack_threads / warp_lanes;
  __shared__ T values[warps];
  sync_thread_block(); // The last round's have been read.
  if (lane_id() == 0) values[threadIdx.x / warp_lanes] = value;
  sync_thread_block();
  constexpr u32 words = sizeof(T) / sizeof(u32);
  if (threadIdx.x < warps * words && first_row + threadIdx.x / words * warp_lanes < rows)
    reinterpret_cast<u32 *>(to + first_row / warp_lanes)[threadIdx.x] =
        reinterpret_cast<const u32 *>(values)[threadIdx.x];
}

CUHEAP_DEVICE void deliver_index(Layout heap, const Delivery &to) {
  const Job &job = to.job;
  const u64 rows = job.row_capacity;
  bool sound = true, even = true;
  // There is one more offset than rows.
  for (u64 first_row = u64(blockIdx.x) * pack_threads; first_row <= rows;
       first_row += grid_threads()) {
    const u64 row = first_row + threadIdx.x;
    const u64 source = row < rows ? job.sources[row] : 0;
    const u64 offset = row <= rows ? job.offsets[row] : 0;
    if (row == 0) sound &= offset == 0;
    if (row == rows) sound &= pad(offset, padding(job)) == job.byte_capacity;
    if (row < rows) sound &= row_is_sound(heap, job, row, source, offset);
    even &= offset % to.element_bytes == 0;
    if (row <= rows) to.offsets[row] = offset / to.unit_bytes;
    if (row < rows && to.starts != nullptr) to.starts[row] = pad(offset, padding(job));
    const Progression progression = progression_of(source);
    if (row < rows && (to.progressions == nullptr || progression.step == uneven_steps))
      to.sources[row] = source;
    if (to.progressions != nullptr) send_per_warp(to.progressions, first_row, rows, progression);
    if (job.all_blocks) continue;
    send_per_warp(to.validity, first_row, rows, ballot(all_lanes, source != 0));
    const u32 seal = seal_of(source);
    if (row < rows && lane_id() == 0) job.seals[row / warp_lanes] = seal;
  }
  if (!sound) to.receipt->damaged = 1;
  if (!even) to.receipt->uneven = 1;
}

} // namespace detail
} // namespace cuheap
