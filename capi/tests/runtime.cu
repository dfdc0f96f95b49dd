// The drop-in under the rest of the runtime API, with runtime_other.cu and runtime_host.c. It
// leaves one block of 777 bytes, one failed request and one bad free for the report.
#include "check.h"
#include <cuheap/host.hpp>

void free_elsewhere(void **blocks, int count);
extern "C" cudaError_t free_from_c(void *block);

struct alignas(128) Wide {
  int value;
};

__global__ void allocate(void **blocks, size_t size) {
  blocks[blockIdx.x * blockDim.x + threadIdx.x] = malloc(size);
}

__global__ void __launch_bounds__(1024, 2) allocate_otherwise(void **blocks) {
  blocks[0] = new Wide{7};
  blocks[1] = new Wide[2];
  cudaMalloc(&blocks[2], 8);
  cudaMalloc<int>(reinterpret_cast<int **>(&blocks[3]), 12);
}

__global__ void free_otherwise(void **blocks) {
  delete static_cast<Wide *>(blocks[0]);
  delete[] static_cast<Wide *>(blocks[1]);
  cudaFree(blocks[2]);
  cudaFree(blocks[3]);
}

__global__ void number(int **rows) {
  rows[threadIdx.x] = threadIdx.x == 0 ? nullptr : new int[2]{int(threadIdx.x), 5};
}

// Each thread leaves a row of four, by a way of its own.
__global__ void resize(int **rows) {
  if (threadIdx.x == 0) {
    cuheap::Vector<int> vector(cuheap::drop_in_heap(), 1);
    for (int value = 5; value < 9; ++value) vector.push(value);
    rows[0] = vector.finish();
    return;
  }
  int *const row = static_cast<int *>(calloc(3, sizeof(int)));
  row[1] = 4;
  int *const moved = static_cast<int *>(realloc(row, 1000));
  moved[3] = 6;
  rows[1] = static_cast<int *>(std::realloc(moved, 4 * sizeof(int)));
}

void **new_column() {
  void **blocks;
  CUDA(cudaMallocManaged(&blocks, 4096 * sizeof(void *)));
  return blocks;
}

cuheap_stats stats() {
  cuheap_stats found;
  EXPECT(cuheap_get_stats(cuheap_drop_in_heap(), &found) == CUHEAP_OK);
  return found;
}

// Each way comes first after a reset, so that it alone must make the heap.
void every_way_to_launch_makes_the_heap() {
  for (int way = 0; way < 5; ++way) {
    CUDA(cudaDeviceReset());
    void **blocks = new_column();
    size_t size = 24;
    void *const kernel = reinterpret_cast<void *>(allocate);
    void *values[] = {&blocks, &size};
    cudaLaunchConfig_t options = {};
    options.gridDim = options.blockDim = 1;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CUDA(cudaStreamCreate(&options.stream));
    if (way == 0) CUDA(cudaLaunchKernel(kernel, 1, 1, values));
    if (way == 1) CUDA(cudaLaunchCooperativeKernel(kernel, 1, 1, values));
    if (way == 2) CUDA(cudaLaunchKernelEx(&options, allocate, blocks, size));
    if (way == 3) {
      CUDA(cudaStreamBeginCapture(options.stream, cudaStreamCaptureModeGlobal));
      allocate<<<1, 1, 0, options.stream>>>(blocks, size);
      CUDA(cudaStreamEndCapture(options.stream, &graph));
    }
    if (way == 4) {
      const cudaKernelNodeParams node = {kernel, 1, 1, 0, values, nullptr};
      cudaGraphNode_t added;
      CUDA(cudaGraphCreate(&graph, 0));
      CUDA(cudaGraphAddKernelNode(&added, graph, nullptr, 0, &node));
    }
    if (way >= 3) {
      CUDA(cudaGraphInstantiateWithFlags(&replay, graph, 0));
      CUDA(cudaGraphLaunch(replay, options.stream));
    }
    CUDA(cudaDeviceSynchronize());
    EXPECT(stats().live_bytes == 24);
    CUDA(way % 2 ? free_from_c(blocks[0]) : cudaFreeAsync(blocks[0], options.stream));
    EXPECT(stats().live_blocks == 0);
  }
}

void the_limit_is_honoured(void **blocks) {
  size_t limit = 0;
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 30));
  CUDA(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  EXPECT(limit == 1 << 30);
  allocate<<<4, 1024>>>(blocks, limit / 4096);
  EXPECT(stats().live_bytes == limit);
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t(2) << 30));
  EXPECT(cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t(1) << 50) == cudaErrorInvalidValue);
  EXPECT(stats().live_bytes == limit);
  free_elsewhere(blocks, 4096);
  EXPECT(stats().live_blocks == 0 && stats().faults.bad_frees == 0);
}

void every_way_to_allocate_is_on_the_heap(void **blocks) {
  allocate_otherwise<<<1, 1>>>(blocks);
  EXPECT(stats().live_blocks == 4 && reinterpret_cast<size_t>(blocks[0]) % 128 == 0);
  EXPECT(cudaFree(static_cast<char *>(blocks[0]) + 16) == cudaErrorInvalidValue);
  cudaGetLastError();
  free_otherwise<<<1, 1>>>(blocks);
  EXPECT(stats().live_blocks == 0 && stats().faults.bad_frees == 0);
}

void the_wrapper_finds_the_heap(int **rows) {
  number<<<1, 3>>>(rows);
  EXPECT((cuheap::drain_rows(rows, 3) == std::vector<std::vector<int>>{{}, {1, 5}, {2, 5}}));
  number<<<1, 3>>>(rows);
  const std::vector<cuheap::Block> blocks = cuheap::drain();
  EXPECT(blocks.size() == 2 && *cuheap::resolve(blocks, rows[2]) == 2);
}

void kernels_resize_their_blocks(int **rows) {
  resize<<<1, 2>>>(rows);
  EXPECT(
      (cuheap::drain_rows(rows, 2) == std::vector<std::vector<int>>{{5, 6, 7, 8}, {0, 4, 0, 6}}));
  EXPECT(stats().live_blocks == 0);
}

int main() {
  int devices = 0;
  CUDA(cudaGetDeviceCount(&devices));
  CUDA(cudaSetDevice(devices - 1));
  every_way_to_launch_makes_the_heap();
  void **const blocks = new_column();
  the_limit_is_honoured(blocks);
  every_way_to_allocate_is_on_the_heap(blocks);
  the_wrapper_finds_the_heap(reinterpret_cast<int **>(blocks));
  kernels_resize_their_blocks(reinterpret_cast<int **>(blocks));

  allocate<<<1, 1>>>(blocks, ~size_t(0));
  allocate<<<1, 1>>>(blocks, 777);
  CUDA(cudaDeviceSynchronize());
  blocks[0] = blocks;
  free_elsewhere(blocks, 1);
  CUDA(cudaDeviceSynchronize());
}
