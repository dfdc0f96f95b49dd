// A file of plain C in a program that uses the drop-in.
#include <cuda_runtime_api.h>

cudaError_t free_from_c(void *block) { return cudaFree(block); }
