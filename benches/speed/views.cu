// Drains through the C library and the views of `cuheap/host.hpp`. `views.rs` compiles this file
// against an installed prefix, and loads the result.
#include <chrono>
#include <cuheap/host.hpp>
#include <cuheap/standalone.cuh>
#include <string>

namespace {

__host__ __device__ unsigned word_of(const void *block, size_t index, unsigned coat) {
  return unsigned(reinterpret_cast<uintptr_t>(block) >> 4) * 0x9e3779b1u + unsigned(index) + coat;
}

__global__ void fill(cuheap::Heap heap, unsigned **rows, unsigned count, unsigned words,
                     unsigned coat) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  unsigned *const block = rows[row] = static_cast<unsigned *>(heap.malloc(words * 4ull));
  for (unsigned i = 0; block != nullptr && i < words; ++i) block[i] = word_of(block, i, coat);
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void check(cuheap_status status) {
  if (status != CUHEAP_OK) throw cuheap::Error(status);
}

struct Job {
  cuheap_heap *heap;
  unsigned **rows;
  unsigned count, words;

  // Microseconds until the result is here and the device has freed the blocks.
  template <class Drain> double round(unsigned coat, Drain drain) const {
    cuheap::Heap handle;
    check(cuheap_get_handle(heap, CUHEAP_LAYOUT_VERSION, &handle, sizeof handle));
    fill<<<(count + 255) / 256, 256>>>(handle, rows, count, words, coat);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    const auto result = drain();
    check(cudaDeviceSynchronize());
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

    bool is_good = result.size() == count;
    for (size_t row = 0; is_good && row < count; ++row) {
      const unsigned *const first = reinterpret_cast<const unsigned *>(result[row].begin());
      is_good = reinterpret_cast<const unsigned *>(result[row].end()) == first + words;
      for (size_t i = 0; is_good && i < words; ++i)
        is_good = first[i] == word_of(result.address(row), i, coat);
    }
    if (!is_good) throw std::runtime_error("a view is missing or damaged");
    return time.count();
  }
};

} // namespace

// Gives each round's time for all blocks, and then that for rows. Returns null, or what went wrong.
extern "C" const char *time_views(uint64_t heap_bytes, unsigned **rows, unsigned count,
                                  unsigned words, double (*times)[2], unsigned rounds) {
  static std::string complaint;
  Job job = {nullptr, rows, count, words};
  complaint.clear();
  try {
    check(cuheap_create(0, heap_bytes, heap_bytes, &job.heap));
    for (unsigned i = 0; i < rounds; ++i) {
      times[i][0] = job.round(2 * i, [&] { return cuheap::drain_flat(job.heap); });
      times[i][1] =
          job.round(2 * i + 1, [&] { return cuheap::drain_rows_flat(job.heap, rows, count); });
    }
  } catch (const std::exception &error) {
    complaint = error.what();
  }
  cuheap_destroy(job.heap);
  return complaint.empty() ? nullptr : complaint.c_str();
}
