// Five ways in which people meet the built-in heap. These kernels know nothing of cuheap.

// A block behind a `__device__` pointer.
__device__ int *numbers;

__global__ void allocate_numbers(size_t bytes) { numbers = static_cast<int *>(malloc(bytes)); }

__global__ void copy_numbers(int *out) { out[threadIdx.x] = numbers[threadIdx.x]; }

// An array that outlives several launches.
__global__ void create_array() {
  numbers = new int[100];
  for (int i = 0; i < 100; ++i) numbers[i] = 123;
}

__global__ void increment_array() { numbers[threadIdx.x] += 1; }

__global__ void delete_array() { delete[] numbers; }

// Pointer members of a struct.
struct Holder {
  int *plain;
  int *aligned;
};

__global__ void fill_holder(Holder *holder, unsigned n) {
  holder->plain = static_cast<int *>(malloc(n * sizeof(int)));
  holder->aligned = static_cast<int *>(__nv_aligned_device_malloc(n * sizeof(int), 256));
  for (unsigned i = 0; i < n; ++i) holder->plain[i] = holder->aligned[i] = i * i;
}

// An object that allocates its own member.
class Pair {
public:
  __device__ void set_up() {
    length_ = 2;
    items_ = new int[2]{1, 2};
  }

private:
  long long length_;
  int *items_;
};

__global__ void set_up_pair(Pair *pair) { pair->set_up(); }

__global__ void new_pair(Pair **pair) {
  *pair = new Pair;
  (*pair)->set_up();
}

// One record for each thread.
struct Record {
  int n, m;
  int *a;
};

__global__ void fill(Record *records) {
  const int t = threadIdx.x;
  records[t] = {t, t + 1, static_cast<int *>(malloc((t + 1) * sizeof(int)))};
  for (int i = 0; i <= t; ++i) records[t].a[i] = t + 900 + 10 * i;
}
