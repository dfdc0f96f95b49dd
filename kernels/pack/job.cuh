// What the host and the pack kernels tell each other. `core/heap/messages.rs` mirrors it.
#pragma once

#define CUHEAP_OWN_SLOW_PATHS
#include <cuheap/detail/entry/allocate_slowly.cuh>
#include <cuheap/detail/entry/front.cuh>
#include <cuheap/detail/entry/release_slowly.cuh>

#define KERNEL extern "C" __global__ void __launch_bounds__(pack_threads)
// One of which an SM must hold so many thread blocks, since it mostly waits for memory. The PTX's
// target allows 8; where fewer fit, the driver ignores the number. A kernel that has to spill
// registers for that is far slower. `core/heap/kernels.rs` sizes the grids to match.
#define DENSE_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(pack_threads, blocks)

namespace cuheap {
namespace detail {

constexpr u32 pack_threads = 256; // In each thread block of every kernel here.
constexpr u32 pack_warps = pack_threads / warp_lanes;
constexpr u64 no_row = ~0ull;

struct FaultCounts {
  u64 failed_requests;
  u64 failed_bytes; // Saturates.
  u64 first_failed_size;
  u64 bad_frees;
  u64 first_bad_free;
};

// Anything but `packed` stops the copy and the free.
enum Status : u64 {
  packed,
  out_of_memory,
  bad_row,
  too_small,
  long_row,     // Its length passes its block's end.
  other_column, // This one is fine, but another of the same drain is not.
  no_room,      // For an upload's blocks.
  bad_offsets,  // Of an upload.
};

struct Outcome {
  Status status;
  u64 rows;
  u64 bytes;
  u64 bad_row;
  u64 bad_address;
  FaultCounts faults;
};

struct Census {
  u64 live_blocks;
  u64 live_bytes;
  FaultCounts faults;
};

// What is found in a thread block's share of the rows, or of the pages. Each has an array, with a
// word for each thread block.
enum Partial : u32 {
  chunk_bytes,
  chunk_blocks,
  chunk_flaw,   // Twice the first bad row, plus one if only its length is wrong. Else `no_row`.
  chunk_ragged, // Only the first is used. It is not zero if any block needs padding.
  partial_count
};

// The live blocks up to and including a page, and their padded bytes.
struct PageEnd {
  u64 blocks, bytes;
};

// Values at even steps in device memory, such as one member of each struct in an array.
struct Strided {
  u8 *first;
  u64 stride;

  // A packed struct can leave its members at any address.
  template <class T> CUHEAP_DEVICE T get(u64 index) const {
    const u8 *const at = first + index * stride;
    if (reinterpret_cast<u64>(at) % sizeof(T) == 0) return *reinterpret_cast<const T *>(at);
    T value = 0;
    for (u32 i = 0; i < sizeof(T); ++i) value |= T(at[i]) << 8 * i;
    return value;
  }

  CUHEAP_DEVICE void set(u64 index, u64 value) const {
    u8 *const at = first + index * stride;
    if (reinterpret_cast<u64>(at) % sizeof value == 0) {
      *reinterpret_cast<u64 *>(at) = value;
      return;
    }
    for (u32 i = 0; i < sizeof value; ++i) at[i] = u8(value >> 8 * i);
  }
};

// Row `i` of the result ends at `offsets[i + 1]`, and starts at `offsets[i]` rounded up by
// `padding`.
struct Job {
  Strided column;  // The user's pointers. Unused when `all_blocks` is set.
  Strided lengths; // The rows' lengths, unless `length_bytes` is zero.
  u64 length_unit; // The bytes that a length of one stands for.
  u64 rows;
  u64 *sources; // Each row's address on the heap.
  u64 *offsets;
  u32 *validity;
  u8 *values; // Aligned to a granule.
  u64 row_capacity;
  u64 byte_capacity;
  u64 first_byte;     // A copy to the host starts here.
  PageEnd *page_ends; // Scratch.
  u64 *partials;
  Outcome *outcome;
  u64 *ragged; // Null, or where to say whether some block needs padding.
  u32 *seals;  // Null, or for each 32 rows the `seal_of` their sources when they were delivered.
  u16 all_blocks;
  u16 allow_partial;
  u16 keep_faults;  // A drain leaves the faults standing.
  u16 length_bytes; // The size of one length.
};

CUHEAP_DEVICE u64 *partials(const Job &job, Partial which) {
  return job.partials + which * gridDim.x;
}
CUHEAP_DEVICE u64 padding(const Job &job) { return job.all_blocks ? granule_bytes - 1 : 0; }
CUHEAP_DEVICE u64 pad(u64 bytes, u64 mask) { return (bytes + mask) & ~mask; }

CUHEAP_DEVICE u64 grid_thread() { return u64(blockIdx.x) * pack_threads + threadIdx.x; }
CUHEAP_DEVICE u64 grid_threads() { return u64(gridDim.x) * pack_threads; }

} // namespace detail
} // namespace cuheap
