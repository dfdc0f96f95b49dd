// Copies the rows. The work is split by output bytes, so that a million tiny blocks and one huge
// block both fill the chip, and every store is one whole, aligned granule.
#pragma once

#include "job.cuh"

namespace cuheap {
namespace detail {

// Granules that each lane loads before it stores any, to keep enough bytes in flight.
constexpr u32 copy_batch = 4;

// The first row from `row` on that ends after `position`. One must exist.
CUHEAP_DEVICE u64 row_at(const u64 *ends, u64 rows, u64 row, u64 position) {
  if (load_constant(ends + row) > position) return row;
  u64 step = 1;
  for (; row + step < rows && load_constant(ends + row + step) <= position; step *= 2) row += step;
  while ((step /= 2) != 0)
    if (row + step < rows && load_constant(ends + row + step) <= position) row += step;
  return row + 1;
}

// Bytes `begin` to `end` of one output granule, whose byte 0 would lie at `address` on the heap.
// Only aligned granules that hold one of those bytes are read, so no load leaves the block's slot.
class Piece {
public:
  CUHEAP_DEVICE void read(u64 address, u32 begin, u32 end) {
    skip_ = address % granule_bytes;
    const uint4 *const aligned = reinterpret_cast<const uint4 *>(address - skip_);
    low_ = high_ = make_uint4(0, 0, 0, 0);
    if (begin < end && skip_ + begin < granule_bytes) low_ = load_granule(aligned);
    if (begin < end && skip_ + end > granule_bytes) high_ = load_granule(aligned + 1);
  }

  // The same bytes, in their places, with zeros around them.
  CUHEAP_DEVICE uint4 bytes(u32 begin, u32 end) const {
    uint4 out = low_;
    if (skip_ != 0) {
      u32 w[] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
#pragma unroll
      for (u32 i = 0; i < 6; ++i) w[i] = skip_ & 8 ? w[i + 2] : w[i];
#pragma unroll
      for (u32 i = 0; i < 5; ++i) w[i] = skip_ & 4 ? w[i + 1] : w[i];
      const u32 bits = skip_ * 8;
      out = make_uint4(funnel_right(w[0], w[1], bits), funnel_right(w[1], w[2], bits),
                       funnel_right(w[2], w[3], bits), funnel_right(w[3], w[4], bits));
    }
    if (end - begin != granule_bytes) {
      const u32 keep = (1u << end) - (1u << begin);
      out = make_uint4(out.x & byte_mask(keep), out.y & byte_mask(keep >> 4),
                       out.z & byte_mask(keep >> 8), out.w & byte_mask(keep >> 12));
    }
    return out;
  }

private:
  // Widens each of the low four bits to a byte.
  static CUHEAP_DEVICE u32 byte_mask(u32 bits) {
    return ((bits & 15) * 0x00204081u & 0x01010101u) * 0xff;
  }

  uint4 low_, high_;
  u32 skip_;
};

// Fills a granule, from byte `filled` on, with the rows that follow `row`.
CUHEAP_DEVICE uint4 append_rows(const Job &job, u64 rows, u64 row, u64 position, u64 bytes,
                                u32 filled, uint4 granule) {
  while (filled < granule_bytes && position + filled < bytes) {
    row = row_at(job.offsets + 1, rows, row + 1, position + filled);
    const u32 end = smaller<u64>(load_constant(job.offsets + row + 1) - position, granule_bytes);
    Piece piece;
    piece.read(load_constant(job.sources + row) - filled, filled, end);
    const uint4 more = piece.bytes(filled, end);
    granule =
        make_uint4(granule.x | more.x, granule.y | more.y, granule.z | more.z, granule.w | more.w);
    filled = end;
  }
  return granule;
}

// Writes nothing past the result's end.
CUHEAP_DEVICE void store_granule(u8 *at, uint4 granule, u64 room) {
  if (room >= granule_bytes) {
    *reinterpret_cast<uint4 *>(at) = granule;
    return;
  }
#pragma unroll 1
  for (u32 i = 0; i < room; ++i) {
    const u32 word = i < 4 ? granule.x : i < 8 ? granule.y : i < 12 ? granule.z : granule.w;
    at[i] = static_cast<u8>(word >> i % 4 * 8);
  }
}

CUHEAP_DEVICE void copy_rows(const Job &job) {
  if (job.outcome->status != packed) return;
  const u64 rows = job.outcome->rows, bytes = job.outcome->bytes;
  constexpr u32 warp_bytes = warp_lanes * granule_bytes;
  const u64 warps = grid_threads() / warp_lanes;
  const u64 share = pad((bytes + warps - 1) / warps, warp_bytes - 1);
  const u64 begin = grid_thread() / warp_lanes * share, end = smaller(begin + share, bytes);

  u64 row = 0;
  for (u64 base = begin + lane_id() * granule_bytes; base < end; base += copy_batch * warp_bytes) {
    Piece pieces[copy_batch];
    u32 filled[copy_batch];
    u64 first_rows[copy_batch];
#pragma unroll
    for (u32 i = 0; i < copy_batch; ++i) {
      const u64 position = base + i * warp_bytes;
      if (position >= end) break;
      first_rows[i] = row = row_at(job.offsets + 1, rows, row, position);
      const u64 start = pad(load_constant(job.offsets + row), padding(job));
      filled[i] = smaller<u64>(load_constant(job.offsets + row + 1) - position, granule_bytes);
      pieces[i].read(load_constant(job.sources + row) + (position - start), 0, filled[i]);
    }
#pragma unroll
    for (u32 i = 0; i < copy_batch; ++i) {
      const u64 position = base + i * warp_bytes;
      if (position >= end) break;
      uint4 granule = pieces[i].bytes(0, filled[i]);
      if (!job.all_blocks)
        granule = append_rows(job, rows, first_rows[i], position, bytes, filled[i], granule);
      store_granule(job.values + position, granule, bytes - position);
    }
  }
}

} // namespace detail
} // namespace cuheap
