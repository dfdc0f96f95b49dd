// Defines the heap functions for one translation unit's kernels.
#pragma once

#include "drop_in_unit.cuh"
#include <cuheap/detail/entry/operators.cuh>

namespace cuheap {

// The heap on which this device's `malloc` allocates, such as for a `Vector`.
static CUHEAP_DEVICE Heap drop_in_heap() {
  detail::require_heap(detail::BoundHeap());
  const detail::Layout layout = detail::BoundHeap();
  Heap heap;
  memcpy(&heap, &layout, sizeof heap);
  return heap;
}

} // namespace cuheap

#ifndef CUHEAP_NO_CALLOC
#include "own_calloc_or_realloc_needs_CUHEAP_NO_CALLOC.cuh"
#endif

#ifdef __CUDA_ARCH__

// nvcc adds its own `new` and `delete` late, and they call the first three functions below. In
// relocatable code they reach ours, which must therefore be there in any case.
#ifdef __CUDACC_RDC__
#define CUHEAP_BASIC CUHEAP_WEAK
#else
#define CUHEAP_BASIC inline __device__
#endif

extern "C" {

CUHEAP_BASIC void *malloc(size_t size) noexcept { return cuheap::detail::drop_in_malloc(size); }

CUHEAP_BASIC void free(void *block) noexcept { cuheap::detail::drop_in_free(block); }

CUHEAP_BASIC void *__cuda_syscall_aligned_malloc(size_t size, size_t align) {
  return cuheap::detail::drop_in_aligned_malloc(size, align);
}
}

#undef CUHEAP_BASIC

inline __device__ void *__nv_aligned_device_malloc_impl(size_t size, size_t align) {
  return __cuda_syscall_aligned_malloc(size, align);
}

// A kernel's `cudaMalloc` and `cudaFree`. The macros below reach host code too, which is only
// parsed here.
template <class T>
static inline __host__ __device__ cudaError_t cuheap_cudaMalloc(T **address, size_t size) {
  *address = static_cast<T *>(malloc(size));
  return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

static inline __host__ __device__ cudaError_t cuheap_cudaMalloc(void **address, size_t size) {
  return cuheap_cudaMalloc<void>(address, size);
}

static inline __host__ __device__ cudaError_t cuheap_cudaFree(void *address) {
  free(address);
  return cudaSuccess;
}

#if defined(__CUDACC_RDC__) && !defined(CUDA_FORCE_CDP1_IF_SUPPORTED)

// They call these, whose names the toolkit hides by macros. Ours are always inlined, since a linker
// would prefer those of the device runtime.
#undef __cudaCDP2Malloc
#undef __cudaCDP2Free
extern "C" __forceinline__ __device__ cudaError_t __cudaCDP2Malloc(void **address, size_t size) {
  return cuheap_cudaMalloc(address, size);
}
extern "C" __forceinline__ __device__ cudaError_t __cudaCDP2Free(void *address) {
  return cuheap_cudaFree(address);
}

#else

// A call that names its type escapes the macro below. This overload has no type to deduce, which
// makes it more specialised than the toolkit's.
template <class T> struct cuheap_named {
  using type = T;
};
template <class T>
static inline __host__ __device__ cudaError_t cudaMalloc(typename cuheap_named<T>::type **address,
                                                         size_t size) {
  return cuheap_cudaMalloc(address, size);
}

// The toolkit has defined them already. Only calls may change: Thrust has both functions as
// arguments of its kernels' templates, whose names must be the same for the host and the device.
#define cudaMalloc(...) cuheap_cudaMalloc(__VA_ARGS__)
#define cudaFree(...) cuheap_cudaFree(__VA_ARGS__)

#endif

// In a whole program nvcc's own `new` and `delete` would reach the built-in heap.
#ifndef __CUDACC_RDC__
#include "own_new_or_delete_needs_rdc.cuh"
#endif

#endif
