// Rows for Arrow. Row t is null if t % 5 is 4, and else has t % 7 items.

template <class T, class Item>
__device__ void make_row(void **rows, unsigned n, unsigned item_length, Item item) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= n || t % 5 == 4) return;
  T *const row = new T[t % 7 * item_length];
  rows[t] = row;
  for (unsigned i = 0; row != nullptr && i < t % 7; ++i) item(row + i * item_length, t, i);
}

__global__ void numbers(void **rows, unsigned n) {
  make_row<int>(rows, n, 1, [](int *at, int t, int i) { *at = 10 * i - t; });
}

__global__ void bytes(void **rows, unsigned n) {
  make_row<unsigned char>(rows, n, 1, [](unsigned char *at, int t, int i) { *at = i - t; });
}

// Each item is the UTF-8 of a letter from U+00E0 on.
__global__ void text(void **rows, unsigned n) {
  make_row<unsigned char>(rows, n, 2, [](unsigned char *at, int t, int i) {
    at[0] = 0xc3;
    at[1] = 0xa0 + (t + i) % 20;
  });
}
