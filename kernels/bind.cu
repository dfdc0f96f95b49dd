// Linked into a user's module in place of the built-in heap. The loader fills `cuheap_bound_heap`,
// and copies the bodies of the three heap functions into the kernels that call them.
// nvcc: -arch=sm_70 -rdc=true
#include <cuheap/detail/entry/allocate_slowly.cuh>
#include <cuheap/detail/entry/front.cuh>
#include <cuheap/detail/entry/operators.cuh>
#include <cuheap/detail/entry/release_slowly.cuh>
#include <stddef.h>

using namespace cuheap::detail;

static_assert(offsetof(Layout, control) >= 32, "a kernel of layout 1 must find no real pointer");

#ifdef CUHEAP_SIMULATOR
// The process has its own functions by these names; the linker's --wrap sends the module here.
#define BOUND(name) __wrap_##name
#else
#define BOUND(name) name
#endif

extern "C" {

__constant__ Layout cuheap_bound_heap;

__device__ __noinline__ void *BOUND(malloc)(size_t size) noexcept {
  return heap_malloc(cuheap_bound_heap, size, granule_bytes);
}

__device__ __noinline__ void BOUND(free)(void *block) noexcept {
  heap_free(cuheap_bound_heap, block);
}

// What nvcc turns `__nv_aligned_device_malloc` into.
__device__ __noinline__ void *BOUND(__cuda_syscall_aligned_malloc)(size_t size, size_t align) {
  return heap_malloc(cuheap_bound_heap, size, align);
}

// For compilers that leave them to the linker. They are weak, because a module may define its own
// on top of `malloc`.
#define OPERATOR(symbol, Result, name, parameters, function, arguments)                            \
  CUHEAP_WEAK Result BOUND(symbol) parameters { return BOUND(function) arguments; }
CUHEAP_OPERATORS(OPERATOR, size_t)
}
