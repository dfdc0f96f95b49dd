// The mirror of a drain: gives each row a block, and copies its bytes there.
#pragma once

#include "free.cuh"
#include "granules.cuh"
#include "outcome.cuh"

namespace cuheap {
namespace detail {

// What has gone wrong. It starts out zeroed.
struct Trouble {
  u64 flaw; // The complement of the first row whose offsets are wrong, or zero.
  u64 nulls;
};

// Row `i` runs from `offsets[i]`, rounded up by `padding`, to `offsets[i + 1]`.
struct Upload {
  Strided column; // Where the blocks' addresses go.
  u64 rows;
  const u64 *offsets;
  u64 unit_bytes; // What the offsets count in.
  u64 units;      // The length of all the values.
  u64 padding;
  u64 align;          // Of the blocks.
  const u8 *validity; // If null, no row is.
  const u8 *values;   // Where position zero would lie.
  u64 from, before;   // One copy takes the granules of blocks that start between these positions.
  const Outcome *origin; // Null, or that of the pack that made the rows.
  Trouble *trouble;
  Outcome *outcome;
  u64 is_abandoned; // By the host, which could not queue all its steps.
};

CUHEAP_DEVICE bool is_troubled(const Upload &job) {
  return job.trouble != nullptr && (job.trouble->flaw | job.trouble->nulls) != 0;
}

CUHEAP_DEVICE void allocate_rows(Layout heap, const Upload &job) {
  const bool were_made =
      job.origin == nullptr || (job.origin->status == packed && job.origin->rows >= job.rows);
  for (u64 row = grid_thread(); row < pad(job.rows, warp_lanes - 1); row += grid_threads()) {
    const bool exists = row < job.rows;
    const u64 start = exists ? job.offsets[row] : 0, end = exists ? job.offsets[row + 1] : 0;
    const bool is_sound =
        were_made && start <= end && end <= job.units && pad(start, job.padding) <= end;
    if (!is_sound) post_max(&job.trouble->flaw, ~row);
    const bool is_valid =
        exists && is_sound && (job.validity == nullptr || job.validity[row / 8] >> row % 8 & 1);
    sync_lanes(all_lanes);
    void *const block =
        is_valid ? heap_malloc(heap, (end - pad(start, job.padding)) * job.unit_bytes, job.align)
                 : nullptr;
    if (is_valid && block == nullptr) store(&job.trouble->nulls, 1ull);
    if (exists) job.column.set(row, reinterpret_cast<u64>(block));
  }
}

// Granules that each lane loads before it stores any, to keep enough bytes in flight.
constexpr u32 fill_batch = 2;

// Called by a whole warp. Copies what 32 rows have in a tile, and gives the position at which the
// last one ends.
CUHEAP_DEVICE u64 fill_window(const Upload &job, u64 first_row, u64 tile, u32 tile_bytes) {
  const u64 row = smaller(first_row + lane_id(), job.rows - 1);
  const u64 start = pad(job.offsets[row] * job.unit_bytes, job.padding);
  const u64 end = job.offsets[row + 1] * job.unit_bytes;
  const u64 block = first_row + lane_id() < job.rows ? job.column.get<u64>(row) : 0;
  // From here on, positions count from the tile's start.
  const u32 begin =
      start < tile ? (start - tile) % granule_bytes : smaller<u64>(start - tile, tile_bytes);
  const u32 reach = smaller<u64>(larger(end, tile) - tile, tile_bytes + granule_bytes);
  const u32 stop = smaller(reach, tile_bytes);
  const u32 own =
      block != 0 && begin < stop ? (stop - begin + granule_bytes - 1) / granule_bytes : 0;
  const u32 counted = scan_warp(own, Add()), count = shuffle(all_lanes, counted, warp_lanes - 1);
  const u32 shift = begin - (counted - own) * granule_bytes;
  const u64 origin = block + (tile - start);

  for (u32 base = 0; base < count; base += fill_batch * warp_lanes) {
    Piece pieces[fill_batch];
    u64 targets[fill_batch];
    u32 sizes[fill_batch];
#pragma unroll
    for (u32 i = 0; i < fill_batch; ++i) {
      const u32 number = base + i * warp_lanes + lane_id(),
                owner = lane_that_covers(counted, number);
      const u32 position = shuffle(all_lanes, shift, owner) + number * granule_bytes;
      const u32 left = shuffle(all_lanes, reach, owner) - position;
      targets[i] = shuffle(all_lanes, origin, owner) + position;
      sizes[i] = number < count ? smaller(left, granule_bytes) : 0;
      pieces[i].read(Trusting(), reinterpret_cast<u64>(job.values) + tile + position, 0, sizes[i]);
    }
#pragma unroll
    for (u32 i = 0; i < fill_batch; ++i)
      store_granule(reinterpret_cast<u8 *>(targets[i]), pieces[i].whole(), sizes[i]);
  }
  return shuffle(all_lanes, end, warp_lanes - 1);
}

// The work is split by the values' bytes, and every store but a block's last is a whole granule. It
// reads up to 15 bytes beyond `before`, but none beyond a row.
CUHEAP_DEVICE void fill_rows(const Upload &job) {
  if (job.rows == 0 || is_troubled(job)) return;
  const u64 last = job.offsets[job.rows] * job.unit_bytes, before = smaller(job.before, last);
  const u64 from = larger(job.from, job.offsets[0] * job.unit_bytes);
  if (from >= before) return;
  const double rows_per_byte = static_cast<double>(job.rows) / static_cast<double>(last);
  for_each_tile(from, before, [&](u64 tile, u32 bytes) {
    u64 row = static_cast<u64>(static_cast<double>(tile) * rows_per_byte);
    bool searches = true;
    for (u64 done = tile; done < tile + bytes; row += warp_lanes) {
      if (searches)
        row =
            find_row(job.offsets + 1, job.rows, done / job.unit_bytes, smaller(row, job.rows - 1));
      const u64 end = fill_window(job, row, tile, bytes);
      // A long run of empty rows may follow.
      searches = end == done;
      done = end;
    }
  });
}

// Says how it went, and takes every block back unless all went well.
CUHEAP_DEVICE void finish_upload(Layout heap, const Upload &job) {
  if (blockIdx.x == 0) {
    const FaultCounts faults = read_faults(heap);
    const u64 row = ~job.trouble->flaw;
    const Status status = row != no_row                                 ? bad_offsets
                          : job.trouble->nulls != 0 || job.is_abandoned ? no_room
                                                                        : packed;
    const u64 units = row == no_row && job.rows != 0 ? job.offsets[job.rows] - job.offsets[0] : 0;
    if (threadIdx.x == 0) *job.outcome = {status, job.rows, units * job.unit_bytes, row, 0, faults};
  }
  if (!is_troubled(job) && !job.is_abandoned) return;
  flush_each_cursor(heap);
  for (u64 row = grid_thread(); row < pad(job.rows, warp_lanes - 1); row += grid_threads()) {
    const u64 pointer = row < job.rows ? job.column.get<u64>(row) : 0;
    sync_lanes(all_lanes);
    release_rows(heap, pointer);
    if (row < job.rows) job.column.set(row, 0);
  }
}

} // namespace detail
} // namespace cuheap
