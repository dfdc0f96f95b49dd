// Keeps down the registers of a module that has its own slow paths. A kernel needs as many as they
// do, and with more than 64 it cannot have 1,024 threads in a thread block. Left alone, `ptxas`
// takes over 128. No code in this file ever runs.
//
// A whole program gives each kernel its own copy of what it calls, and the registers of all that
// add up. But functions that can be reached from an address save their callers' registers on the
// stack, so then only the largest counts. So `CUHEAP_ISOLATE` takes the address of each function
// that a fast path calls. A kernel that takes such an address needs the registers of every such
// function, even of those that it never calls. With the address in a variable, only the first does.
// Each function is then held to 40 registers by `keep_on_stack`. `capi/tests/compare` checks that.
//
// Half of the registers above R31 survive such a call, so a kernel with many live values needs
// twice as many. `.abi_preserve` would make it spill them instead, but then any virtual function
// that allocates or frees takes 255, and relocatable code that has one does not build.
#pragma once

#include "front.cuh"

namespace cuheap {
namespace detail {

#ifdef CUHEAP_SHARED_CALLEES

#ifdef __maxnreg__
#define CUHEAP_BOUND __maxnreg__(32)
#elif __CUDA_ARCH__ == 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900
#define CUHEAP_BOUND __launch_bounds__(1024, 2)
#else
#define CUHEAP_BOUND __launch_bounds__(1024)
#endif

// Relocatable code and -G have one copy of each function, and this kernel's bound passes to all
// that it calls. It is a template so that the linker keeps only one, and drops the copies that
// nobody uses.
//
// `ptxas` gives up on that in relocatable code if another bounded kernel reaches them through a
// pointer or a weak function. Its error names this kernel, so the name has the flag that helps.
template <class = void>
__global__ void CUHEAP_BOUND needs_Xptxas_func_maxrregcount_32(Layout heap, void **blocks, u64 size,
                                                               u64 align) {
  blocks[0] = heap_malloc(heap, size, align);
  heap_free(heap, blocks[1]);
  cuheap_move_guard(heap, static_cast<u8 *>(blocks[2]), size);
  cuheap_return_spare_pages(heap, u32(size), u32(align));
}
template __global__ void needs_Xptxas_func_maxrregcount_32<>(Layout, void **, u64, u64);

#endif

} // namespace detail
} // namespace cuheap
