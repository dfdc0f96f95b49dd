// Loads a second copy of its own kernel by the Driver API, from the fatbin that it is given. Both
// copies must use the one heap, even after a limit that would have called for another.
#include "check.h"
#include <cuda.h>

extern "C" __global__ void replace(int **block) {
  free(*block);
  *block = new int(7);
}

int main(int, char **arguments) {
  int **block = nullptr, value = 0;
  CUDA(cudaMallocHost(&block, sizeof *block));
  *block = nullptr;
  CUmodule module;
  CUfunction loaded;
  EXPECT(cuModuleLoad(&module, arguments[1]) == CUDA_SUCCESS);
  EXPECT(cuModuleGetFunction(&loaded, module, "missing") == CUDA_ERROR_NOT_FOUND);
  EXPECT(cuModuleGetFunction(&loaded, module, "replace") == CUDA_SUCCESS);
  size_t free_bytes = 0, total = 0;
  CUDA(cudaMemGetInfo(&free_bytes, &total));
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, total / 3));

  void *values[] = {&block};
  for (int round = 0; round < 2; ++round) {
    EXPECT(cuLaunchKernel(loaded, 1, 1, 1, 1, 1, 1, 0, nullptr, values, nullptr) == CUDA_SUCCESS);
    if (round == 0) replace<<<1, 1>>>(block);
  }
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaMemcpy(&value, *block, sizeof value, cudaMemcpyDeviceToHost));
  cuheap_stats stats;
  EXPECT(cuheap_get_stats(cuheap_drop_in_heap(), &stats) == CUHEAP_OK);
  EXPECT(value == 7 && stats.live_blocks == 1 && stats.faults.bad_frees == 0);
  CUDA(cudaFree(*block));
}
