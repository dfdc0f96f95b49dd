// Kernels that leave a heap in a mess, for the example `inspect` to look at.

// Thread t allocates a block of one of four sizes.
__global__ void litter(void **blocks, unsigned n) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= n) return;
  const size_t size = t % 1000 == 0 ? 100000 : t % 20 == 0 ? 3000 : t % 4 == 0 ? 400 : 40;
  blocks[t] = malloc(size);
}

// Frees only every third block, and one of those twice.
__global__ void tidy(void *const *blocks, unsigned n) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t < n && t % 3 == 0) free(blocks[t]);
  if (t == 0 && n > 3) free(blocks[3]);
}
