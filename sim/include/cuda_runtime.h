// Stands in for what nvcc gives device code. The simulator includes it before every source file.
#pragma once

#define CUHEAP_SIMULATOR 1
#define __CUDA_ARCH__ 700

// Device code has C linkage for the sake of its symbols' names, and no C ever calls it.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif

#include "atomics.hpp"
#include "fast_math.hpp"
#include "scalars.hpp"
#include "vectors.hpp"
#include "warp.hpp"

#include <assert.h>
#include <new>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// `__global__` and `__shared__` stay in the text, for `sim/rewrite.rs`.
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Empty, because the standard library writes `__attribute__((__noinline__))`.
#define __noinline__

extern "C" void *__cuda_syscall_aligned_malloc(size_t size, size_t align);

inline void *__nv_aligned_device_malloc(size_t size, size_t align) {
  return __cuda_syscall_aligned_malloc(size, align);
}

[[noreturn]] inline void __trap() {
  constexpr unsigned launch_failed = 719;
  for (;;) cuheap::sim::ask(cuheap::sim::Op::trap, 0, launch_failed);
}

// The linker sends a failed `assert` here, so that it ends the launch and not the process.
extern "C" __attribute__((weak)) void __wrap___assert_fail(const char *condition, const char *file,
                                                           unsigned line, const char *function) {
  constexpr unsigned assertion_failed = 710;
  fprintf(stderr, "%s:%u: %s: Assertion `%s` failed.\n", file, line, function, condition);
  cuheap::sim::ask(cuheap::sim::Op::trap, 0, assertion_failed);
}

inline void __nanosleep(unsigned) { cuheap::sim::ask(cuheap::sim::Op::pause); }
inline long long clock64() { return cuheap::sim::ask(cuheap::sim::Op::clock); }

template <class T> T __ldg(const T *at) { return *at; }
