// What the copies out of a heap and into it share: moving granules between any two alignments, and
// finding the row at a position.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

// Granules that each lane loads before it stores any, to keep enough bytes in flight.
constexpr u32 copy_batch = 2;
constexpr u32 line_bytes = 128;
constexpr u32 warp_bytes = warp_lanes * granule_bytes;
// Warps take tiles of the values in turn, so that the chip works on one stretch of memory at a
// time.
constexpr u32 max_tile_bytes = 16 << 10;

// Has some whole warp call `visit(tile, bytes)` for each tile of the positions from `from` up to
// `before`.
template <class Visit> CUHEAP_DEVICE void for_each_tile(u64 from, u64 before, Visit visit) {
  const u32 warps = gridDim.x * pack_warps;
  const u32 most = smaller<u64>(pad((before - from) / warps + 1, warp_bytes - 1), max_tile_bytes);
  for (u64 tile = from + grid_thread() / warp_lanes * most; tile < before;
       tile += u64(warps) * most)
    visit(tile, u32(smaller<u64>(before - tile, most)));
}

// The first lane whose `end` is above `position`. The ends rise, and the last lane's is above it.
CUHEAP_DEVICE u32 lane_that_covers(u32 end, u32 position) {
  u32 lane = 0;
#pragma unroll
  for (u32 step = warp_lanes / 2; step != 0; step /= 2)
    if (shuffle(all_lanes, end, lane + step - 1) <= position) lane += step;
  return lane;
}

// How far the copy relies on the index. One that may have been overwritten gives wrong values,
// which `deliver_index` then refuses, but neither a crash nor an endless loop.
struct Trusting {
  static constexpr bool wary = false;
  CUHEAP_DEVICE bool may_load(const uint4 *) const { return true; }
};

struct Wary {
  static constexpr bool wary = true;
  Layout heap;
  CUHEAP_DEVICE bool may_load(const uint4 *at) const { return has_memory(heap, at); }
};

// Bytes `begin` to `end` of one output granule, whose byte 0 would lie at `address`.
// Only aligned granules that hold one of those bytes are read, so no load leaves the block's slot.
class Piece {
public:
  template <class Trust> CUHEAP_DEVICE void read(Trust trust, u64 address, u32 begin, u32 end) {
    skip_ = address % granule_bytes;
    const uint4 *const aligned = reinterpret_cast<const uint4 *>(address - skip_);
    low_ = high_ = make_uint4(0, 0, 0, 0);
    if (begin < end && skip_ + begin < granule_bytes && trust.may_load(aligned))
      low_ = load_granule(aligned);
    if (begin < end && skip_ + end > granule_bytes && trust.may_load(aligned + 1))
      high_ = load_granule(aligned + 1);
  }

  // The granule `first` is to start at byte `begin`, which is not zero.
  static CUHEAP_DEVICE Piece starting_with(uint4 first, u32 begin) {
    Piece piece;
    piece.low_ = make_uint4(0, 0, 0, 0), piece.high_ = first, piece.skip_ = granule_bytes - begin;
    return piece;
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

// Writes nothing beyond `room` bytes.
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

// The first row that ends after `position`, found by a whole warp. One must exist. The first probes
// surround `guess`.
CUHEAP_DEVICE u64 find_row(const u64 *ends, u64 rows, u64 position, u64 guess) {
  u64 low = 0, high = rows - 1; // It is one of these, or between them.
  u64 first = guess - smaller<u64>(guess, warp_lanes / 2), step = 1;
  while (low < high) {
    const u64 probe = first + lane_id() * step;
    const u32 passed =
        count_bits(ballot(all_lanes, probe < high && load_constant(ends + probe) <= position));
    if (passed != 0) low = first + (passed - 1) * step + 1;
    if (passed != warp_lanes) high = smaller(high, first + passed * step);
    step = (high - low + warp_lanes - 1) / warp_lanes;
    first = low + step - 1;
  }
  return low;
}

} // namespace detail
} // namespace cuheap
