// Kernels with heap bugs, for a checked heap to find.
#include <cuheap/vector.cuh>

using u8 = unsigned char;

__device__ u8 *kept;

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

namespace user {
__global__ void make(u8 **rows, unsigned size, unsigned align) {
  rows[thread_index()] = static_cast<u8 *>(__nv_aligned_device_malloc(size, align));
}
} // namespace user

extern "C" __global__ void poke(u8 **rows, unsigned row, int offset) { rows[row][offset] = 0; }

// The threads from `first` on all free the same address.
extern "C" __global__ void drop(u8 **rows, unsigned row, int offset, unsigned first) {
  if (thread_index() >= first) free(rows[row] + offset);
}

extern "C" __global__ void drop_each(u8 **rows) { free(rows[thread_index()]); }

// Each thread makes a list of `length` nodes, which point into each other's middles. All threads
// but every `step`-th store its head, and the first of those keeps it in a variable instead.
extern "C" __global__ void link(u8 **heads, unsigned length, unsigned step) {
  u8 *head = nullptr;
  for (unsigned i = 0; i < length; ++i) {
    u8 **const node = static_cast<u8 **>(malloc(24));
    node[0] = node[2] = nullptr, node[1] = head;
    head = reinterpret_cast<u8 *>(node) + 20;
  }
  heads[thread_index()] = thread_index() % step != 0 ? head : nullptr;
  if (thread_index() == 0) kept = head;
}

// Each row ends up with the bytes 0 to `size` - 1, after shrinking, growing in place and moving.
extern "C" __global__ void reshape(cuheap::Heap heap, u8 **rows, unsigned size) {
  cuheap::Vector<u8> bytes(heap, 1);
  for (unsigned i = 0; i < size + 40; ++i) bytes.push(u8(i));
  u8 *row = bytes.finish();
  row = static_cast<u8 *>(heap.realloc(row, 3 * size + 100));
  heap.resize(row, 0);
  heap.resize(row, size);
  for (unsigned i = 0; i < size; ++i) row[i] = u8(i);
  rows[thread_index()] = row;
}

// For `own_kernel`.
extern "C" __global__ void overrun_rows(u8 **rows, unsigned count) {
  if (thread_index() >= count) return;
  rows[thread_index()] = static_cast<u8 *>(malloc(10));
  rows[thread_index()][thread_index() == 2 ? 10 : 9] = 1;
}
