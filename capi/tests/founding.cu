// Five ordinary programs that copy what a kernel allocated. The argument, 1 to 5, picks one. They
// know nothing of cuheap, and on the built-in heap each fails at its first such copy.
#include "check.h"

template <class T> T *pointer_in(T *const &symbol) {
  T *pointer = nullptr;
  CUDA(cudaMemcpyFromSymbol(&pointer, symbol, sizeof pointer));
  return pointer;
}

__device__ int *numbers;
__device__ int total;

__global__ void make_numbers() { numbers = static_cast<int *>(malloc(10 * sizeof(int))); }
__global__ void add_numbers() { atomicAdd(&total, numbers[threadIdx.x]); }

void write_into_a_block() {
  make_numbers<<<1, 1>>>();
  const int values[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  CUDA(cudaMemcpy(pointer_in(numbers), values, sizeof values, cudaMemcpyHostToDevice));
  add_numbers<<<1, 10>>>();
  int sum = 0;
  CUDA(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
  EXPECT(sum == 55);
  CUDA(cudaFree(pointer_in(numbers)));
}

__global__ void new_numbers() {
  numbers = new int[100];
  for (int i = 0; i < 100; ++i) numbers[i] = 123;
}
__global__ void increment() { numbers[threadIdx.x] += 1; }
__global__ void delete_numbers() { delete[] numbers; }

void read_between_launches() {
  new_numbers<<<1, 1>>>();
  for (int expected = 123; expected < 126; ++expected) {
    int values[100];
    CUDA(cudaMemcpy(values, pointer_in(numbers), sizeof values, cudaMemcpyDeviceToHost));
    for (const int value : values) EXPECT(value == expected);
    increment<<<1, 100>>>();
  }
  delete_numbers<<<1, 1>>>();
}

struct Pair {
  char *plain, *aligned;
};

__global__ void make_pair(Pair *pair) {
  *pair = {static_cast<char *>(malloc(4)), static_cast<char *>(__nv_aligned_device_malloc(4, 256))};
  memcpy(pair->plain, "abc", 4);
  memcpy(pair->aligned, "abc", 4);
}

void fill_and_copy_members() {
  Pair *on_device, pair;
  CUDA(cudaMalloc(&on_device, sizeof pair));
  make_pair<<<1, 1>>>(on_device);
  CUDA(cudaMemcpy(&pair, on_device, sizeof pair, cudaMemcpyDeviceToHost));
  EXPECT(reinterpret_cast<size_t>(pair.aligned) % 256 == 0);
  char *const blocks[] = {pair.plain, pair.aligned};
  for (char *const block : blocks) {
    char text[4];
    CUDA(cudaMemcpy(block + 1, "y", 1, cudaMemcpyHostToDevice));
    CUDA(cudaMemset(block + 2, 'z', 1));
    CUDA(cudaMemcpy(on_device, block, 4, cudaMemcpyDeviceToDevice));
    CUDA(cudaMemcpy(text, on_device, 4, cudaMemcpyDeviceToHost));
    EXPECT(memcmp(text, "ayz", 4) == 0);
    CUDA(cudaFree(block));
  }
  CUDA(cudaFree(on_device));
}

struct Object {
  int *array;
  __device__ void start() { array = new int[2]{1, 2}; }
};

__global__ void start(Object *object) { object->start(); }

void follow_a_member() {
  Object *on_device, object;
  int values[2];
  CUDA(cudaMalloc(&on_device, sizeof object));
  start<<<1, 1>>>(on_device);
  CUDA(cudaMemcpy(&object, on_device, sizeof object, cudaMemcpyDeviceToHost));
  CUDA(cudaMemcpy(values, object.array, sizeof values, cudaMemcpyDeviceToHost));
  EXPECT(values[0] == 1 && values[1] == 2);
  CUDA(cudaFree(object.array));
}

struct Record {
  int n, m;
  int *a;
};

__global__ void fill(Record *records) {
  const int t = threadIdx.x, m = t + 1;
  records[t] = {t, m, static_cast<int *>(malloc(m * sizeof(int)))};
  for (int i = 0; i < m; ++i) records[t].a[i] = t + 900 + 10 * i;
}

void copy_ragged_rows() {
  constexpr int threads = 1024;
  Record *on_device, records[threads];
  CUDA(cudaMalloc(&on_device, sizeof records));
  fill<<<1, threads>>>(on_device);
  CUDA(cudaMemcpy(records, on_device, sizeof records, cudaMemcpyDeviceToHost));
  for (int t = 0; t < threads; ++t) {
    int row[threads];
    CUDA(cudaMemcpy(row, records[t].a, (t + 1) * sizeof(int), cudaMemcpyDeviceToHost));
    for (int i = 0; i <= t; ++i) EXPECT(row[i] == t + 900 + 10 * i);
    CUDA(cudaFree(records[t].a));
  }
}

int main(int count, char **arguments) {
  void (*const cases[])() = {write_into_a_block, read_between_launches, fill_and_copy_members,
                             follow_a_member, copy_ragged_rows};
  EXPECT(count == 2 && atoi(arguments[1]) >= 1 && atoi(arguments[1]) <= 5);
  cases[atoi(arguments[1]) - 1]();
  CUDA(cudaDeviceSynchronize());
}
