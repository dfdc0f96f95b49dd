// What is inlined and what is called.
#pragma once

// Always inlined: methods, and the smallest functions.
#define CUHEAP_DEVICE __device__ __forceinline__
#ifdef __CUDACC_DEBUG__
// With -G, every inlined call keeps a stack frame of its own for good, and they add up to 10 KB.
// So all other functions are called. They are local, since a bound on registers passes to no
// others.
#define CUHEAP_INLINE static __device__ inline
#else
#define CUHEAP_INLINE CUHEAP_DEVICE
#endif
// For rare work, and for work with several callers. Inlined, it would multiply the code.
#define CUHEAP_OUTLINED static __device__ __noinline__ __attribute__((unused))

// A `CUHEAP_STEP` is inlined, unless that would cost too many registers. See entry/restraint.cuh.
//
// A `CUHEAP_WRAPPED_PATH` is a slow path that only one such step calls, so just one of the two need
// be a call. If that is the step, it can be a template, and read a layout where it lies.
#ifdef CUHEAP_STANDALONE
#define CUHEAP_STEP CUHEAP_OUTLINED
#define CUHEAP_WRAPPED_PATH CUHEAP_DEVICE
#else
#define CUHEAP_STEP CUHEAP_INLINE
#define CUHEAP_WRAPPED_PATH CUHEAP_SLOW_PATH
#endif

// Before `sm_90` a warp operation may be a call, across which values need more registers. Before
// CUDA 12.6 they need more on `sm_90` too. Inlined, these functions would then take a whole
// program's kernels beyond 64.
#if defined(CUHEAP_WHOLE_PROGRAM) && defined(__CUDA_ARCH__) &&                                     \
    (__CUDA_ARCH__ < 900 || __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1206)
#define CUHEAP_INLINING_COSTS
#define CUHEAP_BULKY CUHEAP_OUTLINED
#else
#define CUHEAP_BULKY CUHEAP_INLINE
#endif

// Makes a function save its callers' registers, and not add to them. See entry/restraint.cuh.
#ifndef CUHEAP_WHOLE_PROGRAM
#define CUHEAP_ISOLATE(function)
#elif __CUDACC_VER_MAJOR__ >= 13
#define CUHEAP_ISOLATE(function)                                                                   \
  do {                                                                                             \
    static decltype(&function) address = function;                                                 \
    asm volatile("" ::"l"(&address));                                                              \
  } while (false)
#else
// CUDA 12.0 would keep that variable, and so the function, in files that never allocate.
#define CUHEAP_ISOLATE(function) asm volatile("" ::"l"(function))
#endif

namespace cuheap {
namespace detail {

// A parameter that its function parks, which must then reach the caller's own value. Where the
// function is not inlined, a reference would only cost registers.
#ifdef CUHEAP_INLINING_COSTS
template <class T> using Parkable = T;
#else
template <class T> using Parkable = T &;
#endif

// Spills these variables by hand, for the rest of their lives. In a whole program `ptxas` spills
// none, and each kernel would get as many registers as the rarest path can use.
#if defined(CUHEAP_WHOLE_PROGRAM) && !defined(CUHEAP_INLINING_COSTS)
CUHEAP_DEVICE void keep_on_stack() {}
template <class T, class... Rest> CUHEAP_DEVICE void keep_on_stack(T &value, Rest &...rest) {
  asm volatile("" ::"l"(static_cast<void *>(&value)) : "memory");
  keep_on_stack(rest...);
}
#else
template <class... T> CUHEAP_DEVICE void keep_on_stack(T &...) {}
#endif

// Makes a rare `call`, and keeps the `values` on the stack meanwhile. In a whole program, each that
// stayed in a register would cost the kernel two, also where it makes no call.
#if defined(CUHEAP_WHOLE_PROGRAM) && !defined(CUHEAP_INLINING_COSTS)
template <class Call> CUHEAP_DEVICE void while_parked(Call call) { call(); }
template <class Call, class T, class... Rest>
CUHEAP_DEVICE void while_parked(Call call, T &value, Rest &...rest) {
  const volatile T parked = value;
  while_parked(call, rest...);
  value = parked;
}
#else
template <class Call, class... T> CUHEAP_DEVICE void while_parked(Call call, T &...) { call(); }
#endif

} // namespace detail
} // namespace cuheap

// Where a fast path ends. Users' code only declares these functions, and the loader links them in,
// compiled to fit 32 registers. A module that cuheap does not load defines them itself.
#ifdef CUHEAP_OWN_SLOW_PATHS
#define CUHEAP_SLOW_PATH CUHEAP_OUTLINED
#else
#define CUHEAP_SLOW_PATH extern "C" __device__ __noinline__
// `ptxas` calls a function with this prefix as it calls the built-in `malloc`: values may stay in
// all registers from R32 up. Across any other call only half of those survive, so a kernel would
// need up to twice as many. A function that fits 32 registers can be called either way.
#define cuheap_refill __cuda_syscall_cuheap_refill
#define cuheap_mend_set __cuda_syscall_cuheap_mend_set
#define cuheap_search __cuda_syscall_cuheap_search
#define cuheap_finish_release __cuda_syscall_cuheap_finish_release
#define cuheap_dress_block __cuda_syscall_cuheap_dress_block
#define cuheap_hold_block __cuda_syscall_cuheap_hold_block
#define cuheap_kept_paint __cuda_syscall_cuheap_kept_paint
#define cuheap_move_guard __cuda_syscall_cuheap_move_guard
#define cuheap_report_free __cuda_syscall_cuheap_report_free
#define cuheap_mark_freed __cuda_syscall_cuheap_mark_freed
#define cuheap_report_damage __cuda_syscall_cuheap_report_damage
#define cuheap_return_spare_pages __cuda_syscall_cuheap_return_spare_pages
#endif
