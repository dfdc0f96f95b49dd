// Thread t leaves the first t squares in its row.
#include <cuheap/heap.cuh>

__global__ void squares(cuheap::Heap heap, unsigned **rows) {
  const unsigned t = threadIdx.x;
  rows[t] = static_cast<unsigned *>(heap.malloc(t * sizeof(unsigned)));
  for (unsigned i = 0; rows[t] != nullptr && i < t; ++i) rows[t][i] = (i + 1) * (i + 1);
}
