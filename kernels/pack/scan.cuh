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
  for (u32 step = 1; step < warp_lanes; step *= 2) {
    const T other = shuffle(all_lanes, value, lane_id() - step);
    if (lane_id() >= step) value = combine(value, other);
  }
  return value;
}

struct Add {
  template <class T> CUHEAP_DEVICE T operator()(T a, T b) const { return a + b; }
};

// Called by a whole warp. The sum of all its lanes' values.
template <class T> CUHEAP_DEVICE T sum_warp(T value) {
  return shuffle(all_lanes, scan_warp(value, Add()), warp_lanes - 1);
}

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

struct Scanned {
  u64 inclusive; // Over this thread and those below it.
  u64 total;
};

template <class Combine> CUHEAP_DEVICE Scanned scan_thread_block(u64 value, Combine combine) {
  __shared__ u64 warp_totals[pack_warps];
  value = scan_warp(value, combine);
  sync_thread_block(); // The last scan's totals have been read.
  if (lane_id() == warp_lanes - 1) warp_totals[threadIdx.x / warp_lanes] = value;
  sync_thread_block();
  Scanned scanned = {value, warp_totals[0]};
  for (u32 warp = 1; warp < pack_warps; ++warp) {
    if (warp == threadIdx.x / warp_lanes) scanned.inclusive = combine(scanned.total, value);
    scanned.total = combine(scanned.total, warp_totals[warp]);
  }
  return scanned;
}

// One member of the first `chunks` partials, added up.
CUHEAP_DEVICE u64 sum_partials(const Partial *partials, u64 Partial::*member, u32 chunks) {
  u64 sum = 0;
  for (u32 i = threadIdx.x; i < chunks; i += pack_threads) sum += partials[i].*member;
  return scan_thread_block(sum, Add()).total;
}

// Replaces each of some values, which lie `stride` words apart, with the sum up to and including
// it. The partials' `member` has each chunk's sum.
CUHEAP_DEVICE void scan_values(u64 *values, u32 stride, u64 items, const Partial *partials,
                               u64 Partial::*member) {
  // Each thread takes a few neighbours, so that a thread block scans seldom.
  constexpr u32 batch = 4;
  const Chunk chunk(items);
  if (chunk.begin == chunk.end) return;
  const u64 end = smaller(items, chunk.end);
  u64 before = 0;
  for (u64 base = chunk.begin; base < chunk.end; base += pack_threads * batch) {
    const u64 first = base + threadIdx.x * batch;
    u64 own[batch], sum = 0;
#pragma unroll
    for (u32 i = 0; i < batch; ++i) own[i] = first + i < end ? values[(first + i) * stride] : 0;
    if (base == chunk.begin) before = sum_partials(partials, member, blockIdx.x);
#pragma unroll
    for (u32 i = 0; i < batch; ++i) own[i] = sum += own[i];
    const Scanned scanned = scan_thread_block(sum, Add());
#pragma unroll
    for (u32 i = 0; i < batch; ++i)
      if (first + i < end) values[(first + i) * stride] = before + scanned.inclusive - sum + own[i];
    before += scanned.total;
  }
}

} // namespace detail
} // namespace cuheap
