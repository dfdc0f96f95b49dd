// The drop-in's heap sizes itself, and gives way to the program. The argument names a case.
#include "check.h"
#include <string.h>

constexpr size_t mib = 1 << 20, gib = 1 << 30;

__device__ unsigned nulls;
__device__ void *blocks[1 << 20];

__global__ void take(unsigned count, size_t size) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  char *const block = static_cast<char *>(blocks[i] = malloc(size));
  if (block == nullptr) atomicAdd(&nulls, 1);
  if (block != nullptr) block[0] = block[size - 1] = 7;
}

// Keeps one block in `spared`, or none if that is zero.
__global__ void give(unsigned count, unsigned spared) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count && (spared == 0 || i % spared != 0)) free(blocks[i]);
}

__global__ void take_for_ever() {
  for (;;) blocks[threadIdx.x] = malloc(64), __nanosleep(10000);
}

__global__ void wait_for_host(const volatile int *flag) {
  while (*flag == 0) __nanosleep(1000);
}

__global__ void outgrow() {
  for (;;) *static_cast<volatile char *>(blocks[0] = new char[16 * mib]) = 7;
}

unsigned nulls_of(unsigned count, size_t size) {
  unsigned found = 0;
  CUDA(cudaMemcpyToSymbol(nulls, &found, sizeof found));
  take<<<count / 256 + 1, 256>>>(count, size);
  CUDA(cudaMemcpyFromSymbol(&found, nulls, sizeof found));
  return found;
}

cuheap_stats stats() {
  cuheap_stats found;
  EXPECT(cuheap_get_stats(cuheap_drop_in_heap(), &found) == CUHEAP_OK);
  return found;
}

size_t free_bytes() {
  size_t bytes = 0, total = 0;
  CUDA(cudaMemGetInfo(&bytes, &total));
  return bytes;
}

void with_no_setting_it_has_room() {
  EXPECT(nulls_of(1 << 16, 4096) == 0 && stats().live_bytes == 256 * mib);
}

void with_no_setting_it_grows() {
  EXPECT(stats().capacity <= 4 * mib && stats().max_capacity > free_bytes() / 3);
  with_no_setting_it_has_room();
}

void survivors_cause_no_null() {
  const size_t limit = 128 * mib;
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, limit));
  for (unsigned size = 64; size <= 256; size += 16) {
    const unsigned count = limit / 3 / size;
    EXPECT(nulls_of(count, size) == 0);
    give<<<count / 256 + 1, 256>>>(count, 128);
  }
}

// It needs the device to itself.
void it_shares_the_device_with_the_program() {
  const size_t all = free_bytes();
  void *buffer = nullptr;
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, all));
  const unsigned count = all / 2 / mib;
  EXPECT(nulls_of(count, mib) == 0);
  give<<<count / 256 + 1, 256>>>(count, 0);
  CUDA(cudaMalloc(&buffer, all - gib));
  CUDA(cudaGetLastError());
  const unsigned refused = nulls_of(4096, mib);
  EXPECT(refused > 3000 && refused < 3500 && stats().faults.failed_requests == refused);
  CUDA(cudaFree(buffer));
  EXPECT(nulls_of(4096, mib) == 0);
}

void a_queued_free_waits_for_no_other_stream() {
  cudaStream_t busy, own;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  int *flag = nullptr;
  void *two[2];
  CUDA(cudaStreamCreateWithFlags(&busy, cudaStreamNonBlocking));
  CUDA(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
  CUDA(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
  EXPECT(nulls_of(2, 100) == 0);
  CUDA(cudaMemcpyFromSymbol(two, blocks, sizeof two));
  *flag = 0;
  wait_for_host<<<1, 1, 0, busy>>>(flag);
  CUDA(cudaFreeAsync(two[0], own));
  CUDA(cudaStreamSynchronize(own));
  *static_cast<volatile int *>(flag) = 1;

  CUDA(cudaStreamBeginCapture(own, cudaStreamCaptureModeGlobal));
  CUDA(cudaFreeAsync(two[1], own));
  CUDA(cudaStreamEndCapture(own, &graph));
  EXPECT(stats().live_blocks == 1);
  CUDA(cudaGraphInstantiateWithFlags(&replay, graph, 0));
  CUDA(cudaGraphLaunch(replay, own));
  EXPECT(stats().live_blocks == 0 && stats().faults.bad_frees == 0);
}

// As a library that was built without the header reaches it.
extern "C" cudaError_t begin_unseen(cudaStream_t,
                                    cudaStreamCaptureMode) __asm__("cudaStreamBeginCapture");

void the_first_launch_may_be_in_a_librarys_capture() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CUDA(cudaStreamCreate(&stream));
  CUDA(begin_unseen(stream, cudaStreamCaptureModeGlobal));
  take<<<4, 256, 0, stream>>>(1024, mib / 8);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiateWithFlags(&replay, graph, 0));
  CUDA(cudaGraphLaunch(replay, stream));
  EXPECT(stats().live_bytes == 128 * mib);
}

void a_reset_may_come_while_it_grows() {
  take<<<1024, 256>>>(1 << 18, 4096);
  CUDA(cudaDeviceReset());
  with_no_setting_it_grows();
}

int main(int count, char **arguments) {
  const auto is = [&](const char *name) { return count == 2 && strcmp(arguments[1], name) == 0; };
  if (is("grows")) return with_no_setting_it_grows(), 0;
  if (is("room")) return with_no_setting_it_has_room(), puts("no null"), 0;
  if (is("survivors")) return survivors_cause_no_null(), 0;
  if (is("shares")) return it_shares_the_device_with_the_program(), 0;
  if (is("queued-free")) return a_queued_free_waits_for_no_other_stream(), 0;
  if (is("capture")) return the_first_launch_may_be_in_a_librarys_capture(), 0;
  if (is("reset")) return a_reset_may_come_while_it_grows(), 0;
  if (is("exit")) return take<<<1024, 256>>>(1 << 18, 4096), take_for_ever<<<1, 32>>>(), 0;
  if (is("outgrow")) return outgrow<<<1, 1>>>(), cudaDeviceSynchronize() == cudaSuccess;
  return 2;
}
