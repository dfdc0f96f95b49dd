// The slow paths for kernels that inline the header. The loader links them in.
// nvcc: -arch=sm_70 -rdc=true
#include <cuheap/detail/release_slowly.cuh>
