// The fewest registers that a kernel can ask for, and all the constant memory that the manual
// leaves.
#include "program.h"

#ifndef __maxnreg__
#define __maxnreg__(count) __launch_bounds__(1024)
#endif

__constant__ unsigned char sizes[65536 - 88];

__global__ void __maxnreg__(24) churn() { free(seen(malloc(1 + sizes[threadIdx.x * 60]))); }

int main() { return run(churn); }
