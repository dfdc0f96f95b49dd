// Calls each runtime function that the drop-in diverts, in each of its forms. It is never run.

__global__ void kernel() {}

// As Thrust does.
template <cudaError_t (*allocate)(void **, size_t)> void allocate_by(void **out) {
  allocate(out, 1);
}

void allocate(void **plain, int **typed, size_t *size, cudaPitchedPtr *pitched,
              cudaArray_t *array) {
  cudaMalloc(plain, 1), cudaMalloc(typed, 1), allocate_by<cudaMalloc>(plain);
  cudaMallocPitch(plain, size, 1, 1), cudaMallocPitch(typed, size, 1, 1);
  cudaMallocAsync(plain, 1, nullptr), cudaMallocAsync(typed, 1, nullptr);
  cudaMalloc3D(pitched, {}), cudaMallocArray(array, nullptr, 1),
      cudaMalloc3DArray(array, nullptr, {});
  cudaFree(*plain), cudaFreeAsync(*plain, nullptr);
}

void manage(size_t *size) {
  cudaMemGetInfo(size, size), cudaDeviceEnablePeerAccess(0, 0), cudaDeviceReset();
  cudaDeviceSetLimit(cudaLimitStackSize, 1), cudaDeviceGetLimit(size, cudaLimitStackSize);
}

void launch(const void *plain, const int *typed, const cudaLaunchConfig_t *options) {
  kernel<<<1, 1>>>(), cudaLaunchKernelEx(options, kernel);
  cudaLaunchKernel(plain, 1, 1, nullptr, 0, nullptr), cudaLaunchKernel(typed, 1, 1, nullptr);
  cudaLaunchCooperativeKernel(plain, 1, 1, nullptr, 0, nullptr);
  cudaLaunchCooperativeKernel(typed, 1, 1, nullptr);
  cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal), cudaGraphLaunch(nullptr, nullptr);
#if CUDART_VERSION >= 12030
  cudaStreamBeginCaptureToGraph(nullptr, nullptr, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
#endif
}
