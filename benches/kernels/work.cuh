// The sizes and byte patterns of a benchmark case. `benches/speed/rig.rs` mirrors `Work`.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

struct Work {
  u32 threads;
  u32 skipped;   // Threads whose index has one of these bits take no part.
  u32 low, high; // Sizes are uniform from `low` to `high`,
  u32 doublings; // and are then doubled up to this many times.
  u32 salt;
};

__device__ inline u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}

__device__ inline u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline bool takes_part(const Work &work, u32 thread) {
  return thread < work.threads && (thread & work.skipped) == 0;
}

__device__ inline u32 size_of(const Work &work, u32 thread) {
  const u32 hash = mix(thread + work.salt);
  return (work.low + __umulhi(hash, work.high - work.low + 1))
         << __umulhi(hash, work.doublings + 1);
}

__device__ inline u8 pattern(u32 key, u64 byte) {
  return mix(key * 0x9e3779b1u + static_cast<u32>(byte / 4)) >> byte % 4 * 8;
}
