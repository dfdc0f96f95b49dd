// Prefix sums in two launches of one grid: each thread block sums its chunk, and then scans it from
// the total of the chunks before. No thread block waits for another.
#pragma once

#include "job.cuh"

namespace cuheap {
namespace detail {

// A thread block's share of some items. Both ends are multiples of the thread block's size.
struct Chunk {
  u64 begin, end;

  // That of every chunk but the last ones.
  static CUHEAP_DEVICE u64 length(u64 items) {
    return (pad(items, pack_threads - 1) / pack_threads + gridDim.x - 1) / gridDim.x * pack_threads;
  }

  CUHEAP_DEVICE explicit Chunk(u64 items)
      : begin(smaller(length(items) * blockIdx.x, pad(items, pack_threads - 1))),
        end(smaller(begin + length(items), pad(items, pack_threads - 1))) {}
};

// Combines `value` over this lane and those below it.
template <class T, class Combine> CUHEAP_DEVICE T scan_warp(T value, Combine combine) {
#pragma unroll
  for (u32 step = 1; step < warp_lanes; step *= 2) {
    const T other = shuffle_up(all_lanes, value, step);
    if (lane_id() >= step) value = combine(value, other);
  }
  return value;
}

struct Add {
  template <class T> CUHEAP_DEVICE T operator()(T a, T b) const { return a + b; }
};

// Called by a whole warp. Combines the values of each `lanes` in a row.
template <u32 lanes = warp_lanes, class T, class Combine>
CUHEAP_DEVICE T reduce_warp(T value, Combine combine) {
#pragma unroll
  for (u32 flip = 1; flip < lanes; flip *= 2)
    value = combine(value, shuffle_across(all_lanes, value, flip));
  return value;
}

template <class T> CUHEAP_DEVICE T sum_warp(T value) { return reduce_warp(value, Add()); }

// Called by a whole warp. A hash of all its lanes' `source`, which is the same in each lane.
CUHEAP_DEVICE u32 seal_of(u64 source) {
  constexpr u64 odd = 0x9e3779b97f4a7c15ull;
  const u64 mixed = (source + lane_id()) * odd;
  const u32 hash = static_cast<u32>((mixed ^ mixed >> 32) * odd >> 32);
  return sum_warp(hash);
}

struct Least {
  CUHEAP_DEVICE u64 operator()(u64 a, u64 b) const { return smaller(a, b); }
};

// Called by a whole thread block. Each warp passes one value, and its lane `i` gets that of warp
// `i % pack_warps`.
CUHEAP_DEVICE u64 trade_between_warps(u64 value) {
  __shared__ u64 values[pack_warps];
  sync_thread_block(); // The last ones have been read.
  if (lane_id() == 0) values[threadIdx.x / warp_lanes] = value;
  sync_thread_block();
  return values[lane_id() % pack_warps];
}

template <class Combine> CUHEAP_DEVICE u64 reduce_thread_block(u64 value, Combine combine) {
  return reduce_warp<pack_warps>(trade_between_warps(reduce_warp(value, combine)), combine);
}

CUHEAP_DEVICE u64 sum_thread_block(u64 value) { return reduce_thread_block(value, Add()); }

struct WarpSums {
  u64 before; // Of the warps below this one.
  u64 all;
};

// Called by a whole thread block, in which each warp passes one value.
CUHEAP_DEVICE WarpSums sum_warps(u64 value) {
  const u64 each = trade_between_warps(value);
  const bool is_below = lane_id() % pack_warps < threadIdx.x / warp_lanes;
  return {reduce_warp<pack_warps>(is_below ? each : 0, Add()),
          reduce_warp<pack_warps>(each, Add())};
}

// The sums of the first `chunks` chunks, added up.
CUHEAP_DEVICE u64 sum_chunks(const u64 *sums, u32 chunks) {
  u64 sum = 0;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < chunks; i += pack_threads) sum += sums[i];
  return sum_thread_block(sum);
}

// Replaces each of some values, which lie `stride` words apart, with the sum up to and including
// it. `sums` has each chunk's.
CUHEAP_DEVICE void scan_values(u64 *values, u32 stride, u64 items, const u64 *sums) {
  // Each warp takes a few rounds' worth at once, so that a thread block meets seldom.
  constexpr u32 batch = 4;
  const Chunk chunk(items);
  const u64 end = smaller(items, chunk.end);
  u64 before = 0;
  for (u64 base = chunk.begin; base < chunk.end; base += pack_threads * batch) {
    const u32 first = threadIdx.x / warp_lanes * warp_lanes * batch + lane_id();
    const u32 count = smaller<u64>(end - base, pack_threads * batch);
    u64 *const at = values + (base + first) * stride;
    u64 own[batch], sum = 0;
#pragma unroll
    for (u32 i = 0; i < batch; ++i)
      own[i] = first + i * warp_lanes < count ? at[i * warp_lanes * stride] : 0;
    if (base == chunk.begin) before = sum_chunks(sums, blockIdx.x);
#pragma unroll
    for (u32 i = 0; i < batch; ++i) {
      // Nearly always the sums fit 32 bits, which halves the shuffles.
      const bool is_narrow = !any_lane(all_lanes, own[i] >> 27 != 0);
      own[i] = sum + (is_narrow ? scan_warp(u32(own[i]), Add()) : scan_warp(own[i], Add()));
      sum = shuffle(all_lanes, own[i], warp_lanes - 1);
    }
    const WarpSums warps = sum_warps(sum);
#pragma unroll
    for (u32 i = 0; i < batch; ++i)
      if (first + i * warp_lanes < count)
        at[i * warp_lanes * stride] = before + warps.before + own[i];
    before += warps.all;
  }
}

} // namespace detail
} // namespace cuheap
