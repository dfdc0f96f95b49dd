// The library's own kernels. The simulator has them in one module, which stands for each file's.
#include "../kernels/allocate.cu"
#include "../kernels/check.cu"
#include "../kernels/fill.cu"
#include "../kernels/pack.cu"
