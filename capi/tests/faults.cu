// Usage: faults over | far | before | uaf | double | bad | leak | clean
// Each mode but the last has one fault, which CUHEAP_CHECK must report.
#include "check.h"
#include <string>

__global__ void make(int **rows) {
  int *const row = rows[threadIdx.x] = static_cast<int *>(malloc(10 * sizeof(int)));
  for (int i = 0; i < 10; ++i) row[i] = i;
}

__global__ void poke(int **rows, int index) { rows[3][index] = -1; }
__global__ void drop(int **rows, int index) { free(rows[3] + index); }

__global__ void drop_others(int **rows) {
  if (threadIdx.x != 3) free(rows[threadIdx.x]);
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  const std::string mode = arguments[1];
  int **rows;
  cudaStream_t stream;
  EXPECT(cudaMalloc(&rows, 32 * sizeof *rows) == cudaSuccess);
  EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  make<<<1, 32, 0, stream>>>(rows);
  if (mode == "over") poke<<<1, 1, 0, stream>>>(rows, 10);
  if (mode == "far") poke<<<1, 1, 0, stream>>>(rows, 14);
  if (mode == "before") poke<<<1, 1, 0, stream>>>(rows, -4);
  if (mode == "bad") drop<<<1, 1, 0, stream>>>(rows, 4);
  if (mode != "leak") drop<<<1, 1, 0, stream>>>(rows, 0);
  if (mode == "uaf") poke<<<1, 1, 0, stream>>>(rows, 1);
  if (mode == "double") drop<<<1, 1, 0, stream>>>(rows, 0);
  drop_others<<<1, 32, 0, stream>>>(rows);
  const cudaError_t error = cudaDeviceSynchronize();
  printf("%s\n", cudaGetErrorName(error == cudaSuccess ? cudaGetLastError() : error));
}
