// What a drain is compared with: plain copies, and a count, scan and copy written by hand.
#include "work.cuh"

// Every kernel here runs in thread blocks of this size.
constexpr u32 block_threads = 256;
// A thread block counts and scans one tile of rows.
constexpr u32 rows_per_thread = 4;

// A thread loads all its words before it stores any.
template <u32 words_per_thread>
__device__ void copy_words(uint4 *__restrict__ to, const uint4 *__restrict__ from, u64 words) {
  const u64 first = u64(blockIdx.x) * block_threads * words_per_thread + threadIdx.x;
  uint4 held[words_per_thread] = {};
  for (u32 i = 0; i < words_per_thread; ++i)
    if (first + i * block_threads < words) held[i] = from[first + i * block_threads];
  for (u32 i = 0; i < words_per_thread; ++i)
    if (first + i * block_threads < words) to[first + i * block_threads] = held[i];
}

extern "C" __global__ void copy_16(uint4 *to, const uint4 *from, u64 words) {
  copy_words<1>(to, from, words);
}

extern "C" __global__ void copy_64(uint4 *to, const uint4 *from, u64 words) {
  copy_words<4>(to, from, words);
}

// Not timed: without a registry, the allocating kernel would have stored these.
extern "C" __global__ void store_sizes(u32 *sizes, Work work) {
  const u32 t = thread_index();
  if (t < work.threads) sizes[t] = size_of(work, t);
}

template <u64 align = 16> __device__ u64 padded(u64 bytes) {
  return (bytes + align - 1) & ~(align - 1);
}

// The sum over the thread block's threads up to and including this one.
__device__ u64 scan_threads(u64 value) {
  __shared__ u64 warp_sums[block_threads / 32];
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (u32 step = 1; step < 32; step *= 2) {
    const u64 below = __shfl_up_sync(~0u, value, step);
    if (lane >= step) value += below;
  }
  if (lane == 31) warp_sums[warp] = value;
  __syncthreads();
  for (u32 earlier = 0; earlier < warp; ++earlier) value += warp_sums[earlier];
  return value;
}

template <u64 align> __device__ u64 bytes_of_own_rows(const u32 *sizes, u32 count) {
  const u32 first = thread_index() * rows_per_thread;
  u64 bytes = 0;
  for (u32 i = 0; i < rows_per_thread; ++i)
    if (first + i < count) bytes += padded<align>(sizes[first + i]);
  return bytes;
}

template <u64 align> __device__ void sum_tile(const u32 *sizes, u32 count, u64 *tile_bytes) {
  const u64 bytes = scan_threads(bytes_of_own_rows<align>(sizes, count));
  if (threadIdx.x == block_threads - 1) tile_bytes[blockIdx.x] = bytes;
}

// Row `i` ends at `offsets[i + 1]`. Each thread block adds up the earlier tiles itself, which for
// a thousand tiles is cheaper than another launch.
template <u64 align>
__device__ void place_tile(const u32 *__restrict__ sizes, u32 count,
                           const u64 *__restrict__ tile_bytes, u64 *__restrict__ offsets) {
  __shared__ u64 tile_start;
  u64 earlier = 0;
  for (u32 tile = threadIdx.x; tile < blockIdx.x; tile += block_threads)
    earlier += tile_bytes[tile];
  earlier = scan_threads(earlier);
  if (threadIdx.x == block_threads - 1) tile_start = earlier;
  __syncthreads();
  const u32 first = thread_index() * rows_per_thread;
  const u64 own = bytes_of_own_rows<align>(sizes, count);
  u64 start = tile_start + scan_threads(own) - own;
  for (u32 row = first; row < first + rows_per_thread && row < count; ++row) {
    offsets[row + 1] = start + sizes[row];
    start += padded<align>(sizes[row]);
  }
}

// A scan is two launches. With these, each row starts at a multiple of 16 bytes.
extern "C" __global__ void count_tiles(const u32 *sizes, u32 count, u64 *tile_bytes) {
  sum_tile<16>(sizes, count, tile_bytes);
}

extern "C" __global__ void place_rows(const u32 *__restrict__ sizes, u32 count,
                                      const u64 *__restrict__ tile_bytes,
                                      u64 *__restrict__ offsets) {
  place_tile<16>(sizes, count, tile_bytes, offsets);
}

// With these, the rows have no gaps.
extern "C" __global__ void count_tight_tiles(const u32 *sizes, u32 count, u64 *tile_bytes) {
  sum_tile<1>(sizes, count, tile_bytes);
}

extern "C" __global__ void place_tight_rows(const u32 *__restrict__ sizes, u32 count,
                                            const u64 *__restrict__ tile_bytes,
                                            u64 *__restrict__ offsets) {
  place_tile<1>(sizes, count, tile_bytes, offsets);
}

// Each row has `1 << team_shift` threads, which copy 16 bytes at a time, padding included.
extern "C" __global__ void copy_rows(const uint4 *const *__restrict__ rows, u32 count,
                                     const u64 *__restrict__ offsets, uint4 *__restrict__ values,
                                     u32 team_shift) {
  constexpr u32 in_flight = 4;
  const u32 row = thread_index() >> team_shift, team = 1 << team_shift;
  if (row >= count) return;
  const u64 start = padded(offsets[row]) / 16;
  const u32 words = padded(offsets[row + 1]) / 16 - start;
  const uint4 *const from = rows[row];
  for (u32 word = thread_index() & (team - 1); word < words; word += in_flight * team) {
    uint4 held[in_flight] = {};
    for (u32 i = 0; i < in_flight; ++i)
      if (word + i * team < words) held[i] = __ldg(from + word + i * team);
    for (u32 i = 0; i < in_flight; ++i)
      if (word + i * team < words) values[start + word + i * team] = held[i];
  }
}

// Not timed: CUB takes a pointer for each destination.
extern "C" __global__ void store_destinations(u8 **destinations, u32 count, const u64 *offsets,
                                              u8 *values) {
  const u32 t = thread_index();
  if (t < count) destinations[t] = values + padded(offsets[t]);
}
