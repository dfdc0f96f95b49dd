// What the copies out of a heap and into it share: moving granules between any two alignments, and
// finding the row at a position.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

constexpr u32 line_bytes = 128;
constexpr u32 warp_bytes = warp_lanes * granule_bytes;
// Warps take tiles of the values in turn, so that the chip works on one stretch of memory at a
// time.
constexpr u32 max_tile_bytes = 16 << 10;

// Has some whole warp call `visit(tile, bytes)` for each tile of the positions from `from` up to
// `before`.
template <class Visit> CUHEAP_DEVICE void for_each_tile(u64 from, u64 before, Visit visit) {
  const u32 warps = gridDim.x * pack_warps;
  // The tiles are of such a size that each warp gets as many.
  const u64 share = u64(double(before - from) / warps) + 1;
  const u32 most = pad(u32(double(share) / (share / max_tile_bytes + 1)) + 1, warp_bytes - 1);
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
  CUHEAP_DEVICE uint4 load(const uint4 *at) const { return load_granule(at); }
};

// For a kernel that also frees the blocks.
struct Wiping : Trusting {
  CUHEAP_DEVICE uint4 load(const uint4 *at) const { return load_freed_granule(at); }
};

struct Wary {
  static constexpr bool wary = true;
  Layout heap;
  CUHEAP_DEVICE bool may_load(const uint4 *at) const { return has_memory(heap, at); }
  CUHEAP_DEVICE uint4 load(const uint4 *at) const { return load_granule(at); }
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
      low_ = trust.load(aligned);
    if (begin < end && skip_ + end > granule_bytes && trust.may_load(aligned + 1))
      high_ = trust.load(aligned + 1);
  }

  // The granule `first` is to start at byte `begin`, which is not zero.
  static CUHEAP_DEVICE Piece starting_with(uint4 first, u32 begin) {
    Piece piece;
    piece.low_ = make_uint4(0, 0, 0, 0), piece.high_ = first, piece.skip_ = granule_bytes - begin;
    return piece;
  }

  // The bytes that were asked for are in their places. The others mean nothing.
  CUHEAP_DEVICE uint4 whole() const {
    if (skip_ == 0) return low_;
    u32 w[] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
#pragma unroll
    for (u32 i = 0; i < 6; ++i) w[i] = skip_ & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (u32 i = 0; i < 5; ++i) w[i] = skip_ & 4 ? w[i + 1] : w[i];
    const u32 bits = skip_ * 8;
    return make_uint4(funnel_right(w[0], w[1], bits), funnel_right(w[1], w[2], bits),
                      funnel_right(w[2], w[3], bits), funnel_right(w[3], w[4], bits));
  }

private:
  uint4 low_, high_;
  u32 skip_;
};

// The first `count` bytes of one granule, and the other's from there on.
CUHEAP_DEVICE uint4 spliced(uint4 first, uint4 rest, u32 count) {
  const auto word = [&](u32 from_first, u32 from_rest, int place) {
    const u32 mask = bytes_below(count, place);
    return (from_first & mask) | (from_rest & ~mask);
  };
  return make_uint4(word(first.x, rest.x, 0), word(first.y, rest.y, 1), word(first.z, rest.z, 2),
                    word(first.w, rest.w, 3));
}

// Writes nothing beyond `room` bytes.
CUHEAP_DEVICE void store_granule(u8 *at, uint4 granule, u32 room) {
  if (room >= granule_bytes) return store_passing(reinterpret_cast<uint4 *>(at), granule);
#pragma unroll 1
  for (u32 i = 0; i < room; ++i) {
    const u32 word = i < 4 ? granule.x : i < 8 ? granule.y : i < 12 ? granule.z : granule.w;
    at[i] = static_cast<u8>(word >> i % 4 * 8);
  }
}

// The first row that ends after `position`, found by a whole warp. One must exist. A good `guess`
// saves round trips.
CUHEAP_DEVICE u64 find_row(const u64 *ends, u64 rows, u64 position, u64 guess) {
  const auto count_passed = [&](u64 probe) {
    return count_bits(
        ballot(all_lanes, probe < rows - 1 && load_constant(ends + probe) <= position));
  };
  // The first probes lie at doubling distances on both sides of the guess.
  const auto near = [&](u32 lane) {
    return lane < 16 ? guess - smaller<u64>(guess, 1u << (15 - lane))
                     : guess + (1u << (lane - 16)) - 1;
  };
  const u32 passed = count_passed(near(lane_id()));
  // If it is further off, the search starts afresh, with probes that others have put in the cache.
  const bool is_far = passed % warp_lanes == 0;
  u64 low = is_far ? 0 : near(passed - 1) + 1;
  const u64 reach = !is_far ? near(passed) - low : passed == 0 && near(0) == 0 ? 0 : rows;
#pragma unroll 1
  for (int shift = reach != 0 ? int(highest_bit(reach)) / 5 * 5 : -1; shift >= 0; shift -= 5)
    low += u64(count_passed(low + (u64(lane_id() + 1) << shift) - 1)) << shift;
  return low;
}

} // namespace detail
} // namespace cuheap
