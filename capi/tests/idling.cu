// A program that never allocates gets no heap, until it asks for one. It needs the device to
// itself.
#include "check.h"
#include "idle.cu"

size_t free_bytes() {
  size_t bytes = 0, total = 0;
  CUDA(cudaMemGetInfo(&bytes, &total));
  return bytes;
}

int main() {
  int *value = nullptr;
  CUDA(cudaMalloc(&value, sizeof *value));
  const size_t before = free_bytes();
  idle<<<1, 1>>>(value);
  CUDA(cudaDeviceSynchronize());
  // Older compilers give no sign that a file never allocates.
  EXPECT(before - free_bytes() <= 2 << 20 || __CUDACC_VER_MAJOR__ < 13);
  cuheap_stats stats;
  EXPECT(cuheap_get_stats(cuheap_drop_in_heap(), &stats) == CUHEAP_OK && stats.capacity != 0);
}
