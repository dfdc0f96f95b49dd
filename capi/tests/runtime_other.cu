// A second translation unit, whose kernel frees the first one's blocks. Its host code has its own
// `new`.
#include <cstdlib>

#ifndef __CUDA_ARCH__
void *operator new(size_t size) { return malloc(size); }
void operator delete(void *block) noexcept { free(block); }
void operator delete(void *block, size_t) noexcept { free(block); }
#endif

__global__ void release(void **blocks) { free(blocks[blockIdx.x]); }

void free_elsewhere(void **blocks, int count) { release<<<count, 1>>>(blocks); }
