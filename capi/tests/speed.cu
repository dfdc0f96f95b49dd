// The benchmark's case `mixed-256`, with its kernels and by its method, for building with the
// drop-in.
#include "check.h"
#include <algorithm>

#define HEAP_PARAMETER int heap
#define ALLOCATE(size) malloc(size)
#define RELEASE(block) free(block)
#include "../../benches/kernels/timed.cuh"

__global__ void spin() {
  for (const long long start = clock64(); clock64() - start < 500000;) continue;
}

int main() {
  const Work work = {1 << 20, 0, 1, 256, 0, 0};
  void **blocks;
  cudaEvent_t events[3];
  float times[8];
  CUDA(cudaMalloc(&blocks, work.threads * sizeof(void *)));
  for (cudaEvent_t &event : events) CUDA(cudaEventCreate(&event));
  for (float &time : times) {
    spin<<<1, 1>>>();
    CUDA(cudaEventRecord(events[0]));
    allocate<<<work.threads / 256, 256>>>(blocks, work, 0);
    CUDA(cudaEventRecord(events[1]));
    release<<<work.threads / 256, 256>>>(blocks, work, 0);
    CUDA(cudaEventRecord(events[2]));
    CUDA(cudaEventSynchronize(events[2]));
    CUDA(cudaEventElapsedTime(&time, events[0], events[2]));
  }
  cuheap_stats left;
  EXPECT(cuheap_get_stats(cuheap_drop_in_heap(), &left) == CUHEAP_OK);
  EXPECT(left.live_blocks == 0 && left.faults.failed_requests == 0 && left.faults.bad_frees == 0);
  std::sort(times + 1, times + 8);
  printf("mixed-256: %.1f us\n", times[4] * 1000);
}
