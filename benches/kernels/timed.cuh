// The timed kernels, for an allocator that the including file defines:
//   HEAP_PARAMETER, ALLOCATE(size) and RELEASE(block)
#pragma once

#include "work.cuh"

extern "C" __global__ void allocate(void **blocks, Work work, HEAP_PARAMETER) {
  const u32 t = thread_index();
  if (takes_part(work, t)) blocks[t] = ALLOCATE(size_of(work, t));
}

extern "C" __global__ void release(void **blocks, Work work, HEAP_PARAMETER) {
  const u32 t = thread_index();
  if (takes_part(work, t)) RELEASE(blocks[t]);
}

// Rounds of allocate, write and free. A null, or with `check` a damaged block, adds to `errors`.
template <bool check>
__device__ void cycle(void **blocks, Work work, u32 rounds, u64 *errors, HEAP_PARAMETER) {
  const u32 t = thread_index();
  if (!takes_part(work, t)) return;
#pragma unroll 1
  for (u32 round = 0; round < rounds; ++round) {
    const u32 key = t + round * work.threads, size = size_of(work, key);
    u8 *const block = static_cast<u8 *>(ALLOCATE(size));
    blocks[t] = block;
    bool good = block != nullptr;
    if (good && !check) *reinterpret_cast<u32 *>(block) = key;
    if (good && check) {
      paint_range(block, size, key, 0, 1);
      __threadfence();
      good = is_painted(block, size, key, 0, 1);
    }
    if (!good) atomicAdd(errors, 1ull);
    RELEASE(block);
  }
}

extern "C" __global__ void churn(void **blocks, Work work, u32 rounds, u64 *errors,
                                 HEAP_PARAMETER) {
  cycle<false>(blocks, work, rounds, errors, heap);
}

extern "C" __global__ void checked_churn(void **blocks, Work work, u32 rounds, u64 *errors,
                                         HEAP_PARAMETER) {
  cycle<true>(blocks, work, rounds, errors, heap);
}
