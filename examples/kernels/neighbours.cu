// Each thread lists its point's neighbours in one pass, without knowing how many there will be.
#include "neighbours.cuh"
#include <cuheap/vector.cuh>

extern "C" __global__ void list_neighbours(cuheap::Heap heap, Grid grid, unsigned capacity,
                                           unsigned **rows) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= grid.count) return;
  cuheap::Vector<unsigned> found(heap, capacity);
  for_each_neighbour(grid, i, [&](unsigned other) { found.push(other); });
  rows[i] = found.finish();
}
