// Threads allocate and paint blocks, swap them through shared cells, and check and free what they
// get back. So most blocks are freed on another SM, often by another launch.
#include "stress_ways.cuh"

// `examples/stress` mirrors these two.
struct Plan {
  u64 seed;
  u64 anchor; // Some address on the heap.
  u32 cells;
  u32 steps;
  u32 low, high; // Sizes lie between these, and small ones are likelier by up to `skew` halvings.
  u32 skew;
  u32 max_align;  // A power of two. One request in eight is aligned up to it.
  u32 free_first; // Free the cell's block and then replace it, rather than the other way round.
  u32 salt;       // Differs between the launches of a round.
};

struct Tally {
  u64 operations, damaged, nulls;
};

constexpr u32 size_bits = 27;

// A cell is zero, or holds a block's distance from the anchor, a set bit, and its size.
__device__ u64 encode(const Plan &plan, Block block) {
  const u64 granules = (reinterpret_cast<u64>(block.at) - plan.anchor) >> 4;
  return block.at ? (granules << 1 | 1) << size_bits | block.size : 0;
}

__device__ Block decode(const Plan &plan, u64 cell) {
  const long long granules = static_cast<long long>(cell) >> (size_bits + 1);
  return {cell ? reinterpret_cast<u8 *>(plan.anchor + granules * 16) : nullptr,
          cell & ((1ull << size_bits) - 1)};
}

__device__ u64 key_of(const Plan &plan, Block block) {
  return plan.seed + reinterpret_cast<u64>(block.at) * 31 + block.size;
}

// Calls `work(block, rank, team)` for each lane's block. The whole warp calls it.
template <class Work> __device__ void for_each_block(Block own, Work work) {
  if (own.at && own.size <= lone_bytes) work(own, 0, 1);
  __syncwarp();
  for (u32 left = __ballot_sync(~0u, own.at && own.size > lone_bytes); left; left &= left - 1) {
    const u64 at = __shfl_sync(~0u, reinterpret_cast<u64>(own.at), __ffs(left) - 1);
    work({reinterpret_cast<u8 *>(at), __shfl_sync(~0u, own.size, __ffs(left) - 1)},
         threadIdx.x % 32, 32);
  }
  __syncwarp();
}

template <class Way>
__device__ Block make(const Way &way, const Plan &plan, bool wanted, u64 random, Tally &tally) {
  const u64 size = plan.low + ((random >> 32) * (plan.high - plan.low + 1) >> 32 >>
                               (random >> 8) % (plan.skew + 1));
  const u64 align = random % 8 == 0 ? plan.max_align >> (random >> 4) % 8 : 0;
  Block block = {nullptr, size};
  if (wanted) {
    // On a full heap of one size, only the same request is sure to fit again.
    block = way.allocate(size, align, plan.free_first ? 0 : random >> 16, tally.damaged);
    tally.operations += 1;
    tally.nulls += block.at == nullptr;
    tally.damaged += (reinterpret_cast<u64>(block.at) & (align > 16 ? align - 1 : 15)) != 0;
  }
  for_each_block(block, [&](Block b, u32 rank, u32 team) {
    paint(b.at, b.size, key_of(plan, b), rank, team);
  });
  return block;
}

template <class Way>
__device__ void destroy(const Way &way, const Plan &plan, Block block, Tally &tally) {
  for_each_block(block, [&](Block b, u32 rank, u32 team) {
    tally.damaged += !is_painted(b.at, b.size, key_of(plan, b), rank, team);
  });
  if (block.at == nullptr) return;
  // Stores that are still on their way as the block is freed must not reach its next owner.
  paint(block.at, min(block.size, 128ull), ~key_of(plan, block));
  way.release(block.at);
  tally.operations += 1;
}

__device__ Block swap(const Plan &plan, u64 *cell, bool wanted, Block block) {
  __threadfence();
  const u64 old = wanted ? atomicExch(cell, encode(plan, block)) : 0;
  __threadfence();
  return decode(plan, old);
}

__device__ void report(const Tally &own, Tally *tally) {
  if (own.operations) atomicAdd(&tally->operations, own.operations);
  if (own.damaged) atomicAdd(&tally->damaged, own.damaged);
  if (own.nulls) atomicAdd(&tally->nulls, own.nulls);
}

extern "C" __global__ void find_anchor(void **anchor) { free(*anchor = malloc(0)); }

template <class Way>
__device__ void rage(const Way &way, const Plan &plan, u64 *cells, u32 threads, Tally *tally) {
  Tally own = {};
  u64 random = mix(plan.seed + plan.salt) + thread_index();
  for (u32 step = 0; step < plan.steps; ++step) {
    random = mix(random + 1);
    u64 *const cell = cells + (mix(random) >> 32) % plan.cells;
    // One lane in sixteen sits each step out, so the groups keep changing.
    bool wanted = thread_index() < threads && (random >> 24) % 16 != 0;
    if (plan.free_first) {
      const Block old = swap(plan, cell, wanted, {});
      destroy(way, plan, old, own);
      wanted = old.at != nullptr;
    }
    destroy(way, plan, swap(plan, cell, wanted, make(way, plan, wanted, random, own)), own);
  }
  report(own, tally);
}

extern "C" __global__ void storm(Plan plan, u64 *cells, u32 threads, Tally *tally) {
  rage(Plain(), plan, cells, threads, tally);
}

extern "C" __global__ void header_storm(Plan plan, u64 *cells, u32 threads, Tally *tally,
                                        cuheap::Heap heap) {
  rage(Header{heap}, plan, cells, threads, tally);
}

// Gives each cell a block, as far as there is room.
extern "C" __global__ void fill_cells(Plan plan, u64 *cells, Tally *tally) {
  Tally own = {};
  const u32 t = thread_index();
  const Block block = make(Plain(), plan, t < plan.cells, mix(plan.seed + t), own);
  if (t < plan.cells) cells[t] = encode(plan, block);
  report(own, tally);
}

// Empties the cells: into a column of pointers if there is one, else by checking and freeing.
extern "C" __global__ void empty_cells(Plan plan, u64 *cells, void **column, Tally *tally) {
  Tally own = {};
  const u32 t = thread_index();
  const Block block = swap(plan, cells + t, t < plan.cells, {});
  if (column == nullptr) destroy(Plain(), plan, block, own);
  if (column != nullptr && t < plan.cells) column[t] = block.at;
  report(own, tally);
}
