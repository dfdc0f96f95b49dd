// The kernel of client.c and wrapper.cpp.
__device__ int *rows[4];

// Row 3 stays null.
extern "C" __global__ void fill(int first, unsigned long long extra) {
  const int t = threadIdx.x;
  rows[t] = static_cast<int *>(malloc((t + 1) * sizeof(int) + extra));
  for (int i = 0; rows[t] != nullptr && i <= t; ++i) rows[t][i] = first + t + 10 * i;
}
