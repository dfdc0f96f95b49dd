// `cub::DeviceMemcpy::Batched` as a C function. `cub.rs` compiles this file and loads the result.
#include <cub/device/device_memcpy.cuh>

// With a null `scratch` it only sets `scratch_bytes`. Returns null, or what went wrong.
extern "C" const char *batched_copy(void *scratch, size_t *scratch_bytes, void **sources,
                                    void **destinations, unsigned *sizes, unsigned count,
                                    cudaStream_t stream) {
  // The benchmark's stream belongs to this device's primary context.
  cudaError_t error = cudaSetDevice(0);
  if (error == cudaSuccess)
    error = cub::DeviceMemcpy::Batched(scratch, *scratch_bytes, sources, destinations, sizes, count,
                                       stream);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
