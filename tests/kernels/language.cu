// The parts of CUDA C++ that a user's kernels lean on, which the simulator has to get right too.
#include <assert.h>

namespace outer {
__device__ unsigned tickets;
__constant__ int factor;

__global__ void take_tickets(unsigned *out) {
  out[atomicAdd(&tickets, 1)] = (blockIdx.x * blockDim.x + threadIdx.x) * factor;
}
} // namespace outer

// The braces and quotes here must not end the kernel early: } "
template <int scale> __global__ void __launch_bounds__(128) scaled(int *out) {
  out[threadIdx.x] = scale * threadIdx.x + sizeof("}\"") + '}';
}
template __global__ void scaled<3>(int *);

__global__ void overloaded(int *out) { *out = 1; }
__global__ void overloaded(float *out) { *out = 2; }

extern "C" __global__ void warp_operations(unsigned *out) {
  const unsigned lane = threadIdx.x % 32;
  unsigned sum = threadIdx.x;
  for (int step = 16; step != 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  out += 5 * threadIdx.x;
  out[0] = sum;
  out[1] = __ballot_sync(~0u, lane % 3 == 0);
  out[2] = __match_any_sync(~0u, lane / 8);
  out[3] = __shfl_up_sync(~0u, lane, 1, 16);
  out[4] = __shfl_down_sync(~0u, lane, 2);
}

// One thread allocates a row, and its whole thread block fills it backwards.
extern "C" __global__ void shared_row(int **rows) {
  __shared__ int *row;
  extern __shared__ int staged[];
  if (threadIdx.x == 0) row = rows[blockIdx.x] = new int[blockDim.x];
  staged[threadIdx.x] = 1000 * blockIdx.x + threadIdx.x;
  __syncthreads();
  row[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

// With a destructor, `new[]` keeps a count in front of the array.
struct Counted {
  long long value = 7;
  __device__ ~Counted() { atomicAdd(&outer::tickets, 1); }
};

extern "C" __global__ void new_counted(Counted **rows) { rows[threadIdx.x] = new Counted[3]; }
extern "C" __global__ void delete_counted(Counted **rows) { delete[] rows[threadIdx.x]; }

// `my_malloc` is no concern of the loader's, and neither is this: call.uni malloc;
extern "C" __device__ __noinline__ int my_malloc(int x) { return x + 41; }
extern "C" __global__ void call_my_malloc(int *out) { *out = my_malloc(*out); }

extern "C" __global__ void unchecked_new(int **rows) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  rows[t] = new int[1024];
  rows[t][0] = 7;
}

extern "C" __global__ void failing_assertion(int value) { assert(value == 0); }

// For `own_kernel`: a full row, an empty one and a null one in turn, and a leak with each null.
__device__ void *leaked;

__global__ void three_kinds(void **rows, unsigned n) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= n) return;
  if (t % 3 == 0) rows[t] = new unsigned char[2]{static_cast<unsigned char>(t), 0xab};
  if (t % 3 == 1) rows[t] = malloc(0);
  if (t % 3 == 2) leaked = malloc(5);
}

__global__ void unchecked_rows(void **rows, unsigned n) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t < n) rows[t] = new long long[512]{t};
}
