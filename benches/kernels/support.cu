// The kernels around the timed ones: the floor to compare with, and the checks.
#include "work.cuh"

// Keeps the stream busy while the host queues the timed work behind it.
extern "C" __global__ void spin(u32 cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

extern "C" __global__ void store_only(void **blocks, Work work) {
  const u32 t = thread_index();
  if (takes_part(work, t)) blocks[t] = blocks + size_of(work, t);
}

// Moves about half of the pointers to `picked`, and leaves null in their place.
extern "C" __global__ void pick_half(void **blocks, Work work, void **picked) {
  const u32 t = thread_index();
  if (t >= work.threads) return;
  const bool pick = mix(~t) & 1;
  picked[t] = pick ? blocks[t] : nullptr;
  if (pick) blocks[t] = nullptr;
}

// Counts the requests that were served, and their bytes.
extern "C" __global__ void total(void *const *blocks, Work work, u64 *sums) {
  const u32 t = thread_index();
  if (!takes_part(work, t) || blocks[t] == nullptr) return;
  atomicAdd(sums, 1ull);
  atomicAdd(sums + 1, u64(size_of(work, t)));
}

// The kernels below give each block a warp.

// A drained block is known by its old address and size, since its thread may no longer be.
__device__ u32 key_of(const void *address, u64 size) {
  return mix(static_cast<u32>(reinterpret_cast<u64>(address) >> 4)) + static_cast<u32>(size);
}

extern "C" __global__ void paint(u8 *const *blocks, Work work, u32 by_address) {
  const u32 t = thread_index() / 32;
  if (!takes_part(work, t) || blocks[t] == nullptr) return;
  const u32 size = size_of(work, t), key = by_address ? key_of(blocks[t], size) : t;
  for (u32 i = threadIdx.x % 32; i < size; i += 32) blocks[t][i] = pattern(key, i);
}

extern "C" __global__ void check_blocks(const u8 *const *blocks, Work work, u64 *errors) {
  const u32 t = thread_index() / 32;
  if (!takes_part(work, t)) return;
  bool good = blocks[t] != nullptr;
  for (u32 i = threadIdx.x % 32; good && i < size_of(work, t); i += 32)
    good = blocks[t][i] == pattern(t, i);
  if (!good) atomicAdd(errors, 1ull);
}

// Rows must be in the column's order. Otherwise the addresses must rise, so that none is repeated.
extern "C" __global__ void check_drained(const u8 *values, const u64 *offsets,
                                         const u8 *const *addresses, const u8 *const *column,
                                         u32 count, u32 padding, u64 *errors) {
  const u32 t = thread_index() / 32;
  if (t >= count) return;
  const u64 start = (offsets[t] + padding) & ~u64(padding), size = offsets[t + 1] - start;
  bool good = size != 0 && (padding == 0 ? addresses[t] == column[t]
                                         : t == 0 || addresses[t - 1] < addresses[t]);
  for (u64 i = threadIdx.x % 32; good && i < size; i += 32)
    good = values[start + i] == pattern(key_of(addresses[t], size), i);
  if (!good) atomicAdd(errors, 1ull);
}
