// Kernels that do nothing but allocate or free, so that all their registers are the allocator's.

extern "C" __global__ void takes(void **blocks, const unsigned *sizes) {
  blocks[threadIdx.x] = malloc(sizes[threadIdx.x]);
}

extern "C" __global__ void frees(void **blocks) { free(blocks[threadIdx.x]); }
