// The kernels of the C and C++ clients.
__device__ int *rows[4];

// Row 3 stays null.
extern "C" __global__ void fill(int first, unsigned long long extra) {
  const int t = threadIdx.x;
  rows[t] = static_cast<int *>(malloc((t + 1) * sizeof(int) + extra));
  for (int i = 0; rows[t] != nullptr && i <= t; ++i) rows[t][i] = first + t + 10 * i;
}

// Each thread leaves `count` blocks.
extern "C" __global__ void litter(int count) {
  for (int i = 0; i < count; ++i) rows[3] = static_cast<int *>(malloc(0));
}

// Room for what the host's calls on a stream need.
__device__ __align__(16) unsigned long long space[128];

// For a test that cannot call the runtime. One of the two is pinned or on the heap.
extern "C" __global__ void copy_words(unsigned long long *to, const unsigned long long *from,
                                      int count) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
}

extern "C" __global__ void overrun() { rows[threadIdx.x][threadIdx.x + 1] = 0; }
