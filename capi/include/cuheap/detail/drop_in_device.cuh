// Defines the heap functions for one translation unit's kernels, and tells the library how to bind
// them.
#pragma once

#define CUHEAP_LAYOUT_IS_RESIDENT
#include <cuheap/standalone.cuh>

namespace cuheap {
namespace detail {

// All zeros until it is bound.
static __constant__ Layout drop_in_layout;
static_assert(sizeof(Layout) == CUHEAP_HANDLE_BYTES, "cuheap.h describes these headers");

static CUHEAP_DEVICE void require_heap() {
#ifdef __CUDA_ARCH__
  if (drop_in_layout.pages == 0)
    __assert_fail(
        "cuheap: this kernel has no heap. Unless a reason is printed above, it was launched "
        "by the driver API, or from a file built without cuheap/drop_in.cuh",
        "cuheap/drop_in.cuh", 1, "malloc");
#endif
}

CUHEAP_OUTLINED void *drop_in_malloc(size_t size) {
  require_heap();
  return allocate(drop_in_layout, size, granule_bytes);
}

CUHEAP_OUTLINED void *drop_in_aligned_malloc(size_t size, size_t align) {
  require_heap();
  return allocate(drop_in_layout, size, align);
}

CUHEAP_OUTLINED void drop_in_free(void *block) {
  require_heap();
  release(drop_in_layout, block, BadFree::count);
}

// Left alone, `ptxas` gives those three up to 126 registers, and a thread block of 1,024 could no
// longer be launched. A kernel that never runs restrains it: to 32 with relocatable code, where its
// bound passes to what it calls, and otherwise to about 48, because it calls through pointers.
#ifdef __maxnreg__
#define CUHEAP_BOUND __maxnreg__(32)
#elif __CUDA_ARCH__ == 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900
#define CUHEAP_BOUND __launch_bounds__(1024, 2)
#else
#define CUHEAP_BOUND __launch_bounds__(1024)
#endif
#ifdef __CUDACC_RDC__
#define CUHEAP_CALL(function) function
#else
#define CUHEAP_CALL(function)                                                                      \
  (blocks[0] ? function : reinterpret_cast<decltype(&function)>(blocks[1]))
#endif

static __global__ __attribute__((used)) void CUHEAP_BOUND restrain(void **blocks, size_t size) {
  blocks[2] = CUHEAP_CALL(drop_in_malloc)(size);
  blocks[3] = CUHEAP_CALL(drop_in_aligned_malloc)(size, size);
  CUHEAP_CALL(drop_in_free)(blocks[4]);
}

#undef CUHEAP_BOUND
#undef CUHEAP_CALL

// A unit may have no code for this device. That is no error of the launch that is being made.
static void bind_drop_in(const void *handle) {
  const cudaError_t earlier = cudaPeekAtLastError();
  if (cudaMemcpyToSymbol(drop_in_layout, handle, sizeof(Layout)) == cudaSuccess) {
    cudaStreamSynchronize(nullptr);
  } else if (earlier == cudaSuccess) {
    cudaGetLastError();
  }
}

namespace {
struct DropInUnit {
  DropInUnit() { cuheap_drop_in_add_unit(bind_drop_in, CUHEAP_LAYOUT_VERSION); }
  ~DropInUnit() { cuheap_drop_in_remove_unit(bind_drop_in); }
} drop_in_unit;
} // namespace

} // namespace detail
} // namespace cuheap

// Only for the device, and weak, since with relocatable code every unit has them. The operators go
// by their symbols, so that they do not collide with a program's own for the host.
#ifdef __CUDA_ARCH__

#define CUHEAP_WEAK inline __device__ __attribute__((used))

#define CUHEAP_NEW(name)                                                                           \
  CUHEAP_WEAK void *name(size_t size) { return cuheap::detail::drop_in_malloc(size); }             \
  CUHEAP_WEAK void *name##St11align_val_t(size_t size, size_t align) {                             \
    return cuheap::detail::drop_in_aligned_malloc(size, align);                                    \
  }

#define CUHEAP_DELETE(name, ...)                                                                   \
  CUHEAP_WEAK void _ZdlPv##name(void *block, ##__VA_ARGS__) {                                      \
    cuheap::detail::drop_in_free(block);                                                           \
  }                                                                                                \
  CUHEAP_WEAK void _ZdaPv##name(void *block, ##__VA_ARGS__) { cuheap::detail::drop_in_free(block); }

CUHEAP_WEAK void *__nv_aligned_device_malloc_impl(size_t size, size_t align) {
  return cuheap::detail::drop_in_aligned_malloc(size, align);
}

extern "C" {
CUHEAP_WEAK void *malloc(size_t size) noexcept { return cuheap::detail::drop_in_malloc(size); }
CUHEAP_WEAK void free(void *block) noexcept { cuheap::detail::drop_in_free(block); }
CUHEAP_NEW(_Znwm)
CUHEAP_NEW(_Znam)
CUHEAP_DELETE()
CUHEAP_DELETE(m, size_t)
CUHEAP_DELETE(St11align_val_t, size_t)
CUHEAP_DELETE(mSt11align_val_t, size_t, size_t)
}

#undef CUHEAP_DELETE
#undef CUHEAP_NEW
#undef CUHEAP_WEAK

#endif
