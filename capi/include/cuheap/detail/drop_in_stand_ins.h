// The functions that a program reaches in place of the runtime's. Only drop_in_host.h includes it.
//
// Each of the runtime's functions gets a new symbol, that of its stand-in. Unlike a macro, that
// also catches `<<<...>>>`, the runtime's own templates and pointers to the function, and it
// changes no name in the source. The linker keeps one copy of each stand-in.

// clang-format off
#define CUHEAP_PRAGMA(text) _Pragma(#text)
#define CUHEAP_DIVERT(name, stand_in) CUHEAP_PRAGMA(redefine_extname name stand_in)

// nvcc refuses that pragma for an overloaded name. But it has the runtime's types already.
#ifdef __CUDACC__
#define CUHEAP_DIVERT_LAUNCH(name) \
  cudaError_t name(const void *, dim3, dim3, void **, size_t, cudaStream_t) __asm__("cuheap_before_" #name);
#else
#define CUHEAP_DIVERT_LAUNCH(name) CUHEAP_DIVERT(name, cuheap_before_##name)
#endif

// A body follows each of these two.
#define CUHEAP_DEFINE(name, parameters) \
  CUHEAP_REAL(name, parameters); \
  __attribute__((weak, visibility("hidden"))) unsigned cuheap_before_##name parameters
#define CUHEAP_STAND_IN(name, parameters) \
  CUHEAP_DIVERT(name, cuheap_before_##name) CUHEAP_DEFINE(name, parameters)

#define CUHEAP_PREPARES(name, arguments) \
  { \
    cuheap_drop_in_heap(); \
    return cuheap_real_##name arguments; \
  }
#define CUHEAP_NEEDS_HEAP(name, parameters, arguments) \
  CUHEAP_STAND_IN(name, parameters) CUHEAP_PREPARES(name, arguments)

// Weak, because runtimes before 12.3 lack it.
__attribute__((weak)) CUHEAP_REAL(cudaFuncGetName, (const char **name, const void *kernel));

// What a null stream is to the functions with each suffix: the legacy stream, or the thread's.
#define CUHEAP_DEFAULT_STREAM 0
#define CUHEAP_DEFAULT_STREAM_ptsz 2
#define CUHEAP_NOTES(name, arguments, kernel, stream_at, default_stream) \
  { \
    cuheap_drop_in_note_launch(cuheap_drop_in_heap(), kernel, cuheap_real_cudaFuncGetName, stream_at, default_stream); \
    return cuheap_real_##name arguments; \
  }
#define CUHEAP_LAUNCHES(name, default_stream) \
  CUHEAP_DEFINE(name, (const void *kernel, struct cuheap_dim3 grid, struct cuheap_dim3 block, \
                       void **values, size_t shared, void *stream)) \
  CUHEAP_NOTES(name, (kernel, grid, block, values, shared, stream), kernel, &stream, default_stream)
#define CUHEAP_LAUNCHES_GRAPH(name, default_stream) \
  CUHEAP_STAND_IN(name, (void *graph, void *stream)) \
  CUHEAP_NOTES(name, (graph, stream), NULL, &stream, default_stream)

static __inline__ int cuheap_drop_in_frees(void *address) {
  int is_ours = 0;
  return cuheap_drop_in_free(address, &is_ours) == CUHEAP_OK && is_ours;
}

// The runtime refuses an address on a heap, so it also supplies the error for a bad one.
#define CUHEAP_FREES(name, parameters, arguments) \
  CUHEAP_STAND_IN(name, parameters) { \
    if (cuheap_drop_in_frees(address)) return cuheap_success; \
    return cuheap_real_##name arguments; \
  }

// Those that take a stream have a second symbol, for a default stream in each thread. Making a heap
// would spoil a capture, so a capture needs the heap as a launch does.
#define CUHEAP_WITH_STREAM(suffix) \
  CUHEAP_DIVERT_LAUNCH(cudaLaunchKernel##suffix) \
  CUHEAP_LAUNCHES(cudaLaunchKernel##suffix, CUHEAP_DEFAULT_STREAM##suffix) \
  CUHEAP_DIVERT_LAUNCH(cudaLaunchCooperativeKernel##suffix) \
  CUHEAP_LAUNCHES(cudaLaunchCooperativeKernel##suffix, CUHEAP_DEFAULT_STREAM##suffix) \
  CUHEAP_STAND_IN(cudaLaunchKernelExC##suffix, \
      (const struct cuheap_launch_config *options, const void *kernel, void **values)) \
  CUHEAP_NOTES(cudaLaunchKernelExC##suffix, (options, kernel, values), kernel, \
      options ? &options->stream : NULL, CUHEAP_DEFAULT_STREAM##suffix) \
  CUHEAP_NEEDS_HEAP(cudaStreamBeginCapture##suffix, (void *stream, unsigned mode), (stream, mode)) \
  /* Weak, because runtimes before 12.3 lack it. */ \
  __attribute__((weak)) unsigned cuheap_real_cudaStreamBeginCaptureToGraph##suffix( \
      void *, void *, const void *, const void *, size_t, unsigned); \
  CUHEAP_NEEDS_HEAP(cudaStreamBeginCaptureToGraph##suffix, \
      (void *stream, void *graph, const void *nodes, const void *edges, size_t count, unsigned mode), \
      (stream, graph, nodes, edges, count, mode)) \
  CUHEAP_FREES(cudaFreeAsync##suffix, (void *address, void *stream), (address, stream))

CUHEAP_WITH_STREAM(_ptsz)
// If nvcc has already chosen those, the plain names are macros for them.
#ifndef cudaLaunchKernel
CUHEAP_WITH_STREAM()
CUHEAP_LAUNCHES_GRAPH(cudaGraphLaunch_ptsz, CUHEAP_DEFAULT_STREAM_ptsz)
#endif

// In that case the toolkit defines this function's second symbol itself, and it calls the first.
#pragma push_macro("cudaGraphLaunch")
#undef cudaGraphLaunch
CUHEAP_LAUNCHES_GRAPH(cudaGraphLaunch, CUHEAP_DEFAULT_STREAM)
#pragma pop_macro("cudaGraphLaunch")

#ifdef __CUDACC__
CUHEAP_NEEDS_HEAP(__cudaPushCallConfiguration,
    (struct cuheap_dim3 grid, struct cuheap_dim3 block, size_t shared, void *stream),
    (grid, block, shared, stream))
// Earlier compilers turn `<<<...>>>` into `cudaLaunchKernel`.
#if __CUDACC_VER_MAJOR__ >= 13
CUHEAP_DIVERT(__cudaLaunchKernel, cuheap_before___cudaLaunchKernel)
CUHEAP_LAUNCHES(__cudaLaunchKernel, CUHEAP_DEFAULT_STREAM)
CUHEAP_DIVERT(__cudaLaunchKernel_ptsz, cuheap_before___cudaLaunchKernel_ptsz)
CUHEAP_LAUNCHES(__cudaLaunchKernel_ptsz, CUHEAP_DEFAULT_STREAM_ptsz)
#endif
#endif

CUHEAP_FREES(cudaFree, (void *address), (address))

CUHEAP_STAND_IN(cudaDeviceSetLimit, (unsigned limit, size_t value)) {
  const int device = cuheap_drop_in_device();
  if (limit != cuheap_heap_limit || device < 0) return cuheap_real_cudaDeviceSetLimit(limit, value);
  return cuheap_drop_in_set_limit(device, value) == CUHEAP_OK ? cuheap_success : cuheap_invalid_value;
}

CUHEAP_STAND_IN(cudaDeviceGetLimit, (size_t *value, unsigned limit)) {
  const unsigned error = cuheap_real_cudaDeviceGetLimit(value, limit);
  uint64_t bytes = 0;
  if (error == cuheap_success && limit == cuheap_heap_limit &&
      cuheap_drop_in_get_limit(cuheap_drop_in_device(), &bytes) == CUHEAP_OK)
    *value = bytes;
  return error;
}

CUHEAP_STAND_IN(cudaDeviceReset, (void)) {
  cuheap_drop_in_reset(cuheap_drop_in_device());
  return cuheap_real_cudaDeviceReset();
}

// CUDA 12 still has their older names.
CUHEAP_DIVERT(cudaThreadSetLimit, cuheap_before_cudaDeviceSetLimit)
CUHEAP_DIVERT(cudaThreadGetLimit, cuheap_before_cudaDeviceGetLimit)
CUHEAP_DIVERT(cudaThreadExit, cuheap_before_cudaDeviceReset)

#undef CUHEAP_WITH_STREAM
#undef CUHEAP_FREES
#undef CUHEAP_NEEDS_HEAP
#undef CUHEAP_LAUNCHES_GRAPH
#undef CUHEAP_LAUNCHES
#undef CUHEAP_NOTES
#undef CUHEAP_DEFAULT_STREAM_ptsz
#undef CUHEAP_DEFAULT_STREAM
#undef CUHEAP_PREPARES
#undef CUHEAP_STAND_IN
#undef CUHEAP_DEFINE
#undef CUHEAP_DIVERT_LAUNCH
#undef CUHEAP_DIVERT
#undef CUHEAP_PRAGMA
