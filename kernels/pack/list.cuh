// Walks the registry: counts, lists and totals the live blocks, in address order.
#pragma once

#include "scan.cuh"

namespace cuheap {
namespace detail {

CUHEAP_DEVICE u32 live_words(const Layout &heap, u32 state) {
  return is_slab(state) ? (slab_capacity(heap, class_of_state(state)) + 31) / 32 : 0;
}

// Has some whole warp call `visit(page, state)` for each page that is not free. Neighbouring pages
// go to different warps, since the pages in use lie close together.
template <class Visit> CUHEAP_DEVICE void for_each_used_page(const Layout &heap, Visit visit) {
  const u32 warps = static_cast<u32>(grid_threads() / warp_lanes);
  for (u32 base = static_cast<u32>(grid_thread() / warp_lanes); base < heap.pages;
       base += warps * warp_lanes) {
    const u32 page = base + lane_id() * warps;
    const u32 state = page < heap.pages ? *page_state(heap, page) : state_free;
    for (u32 used = ballot(all_lanes, state != state_free); used != 0; used &= used - 1)
      visit(base + lowest_bit(used) * warps, shuffle(all_lanes, state, lowest_bit(used)));
  }
}

// Called by a whole warp, whose lanes have consecutive pages. Returns the live slots of the lane's.
// Eight lanes read each page's bits together, since a lane for each page would make an SM's cache
// take every load in 32 parts.
CUHEAP_DEVICE u32 count_live_slots(const Layout &heap, u32 page, u32 state) {
  constexpr u32 team = 8, most_quads = 32;
  // The bits past a slab's capacity are clear, so whole groups of four words can be read.
  const u32 own_quads = (live_words(heap, state) + 3) / 4, member = lane_id() % team;
  if (!any_lane(all_lanes, own_quads != 0)) return 0;
  u32 own = 0;
#pragma unroll 4
  for (u32 turn = 0; turn < team; ++turn) {
    const u32 quads = shuffle(all_lanes, own_quads, lane_id() - member + turn);
    const uint4 *const live =
        reinterpret_cast<const uint4 *>(live_word(heap, page - member + turn, 0));
    u32 slots = 0;
#pragma unroll
    for (u32 base = 0; base < most_quads; base += team) {
      const uint4 bits =
          base + member < quads ? load_constant(live + base + member) : make_uint4(0, 0, 0, 0);
      slots += count_bits(bits.x) + count_bits(bits.y) + count_bits(bits.z) + count_bits(bits.w);
    }
#pragma unroll
    for (u32 step = 1; step < team; step *= 2) slots += shuffle(all_lanes, slots, lane_id() ^ step);
    if (member == turn) own = slots;
  }
  return own;
}

// Counts the blocks that start in each page.
CUHEAP_DEVICE void count_blocks(const Layout &heap, const Job &job) {
  const Chunk chunk(heap.pages);
  u64 sum = 0;
  for (u32 page = static_cast<u32>(chunk.begin) + threadIdx.x; page < chunk.end;
       page += pack_threads) {
    const u32 state = page < heap.pages ? *page_state(heap, page) : state_free;
    const u32 blocks = count_live_slots(heap, page, state) + (state == state_span_head);
    if (page < heap.pages) job.page_ends[page] = blocks;
    sum += blocks;
  }
  sum = scan_thread_block(sum, Add()).total;
  if (threadIdx.x == 0) job.partials[blockIdx.x].sum = sum;
}

CUHEAP_DEVICE void number_blocks(const Layout &heap, const Job &job) {
  scan_sizes(job.page_ends, heap.pages, job.partials, 0);
  if (blockIdx.x != gridDim.x - 1) return;
  const u64 blocks = sum_partials(job.partials, gridDim.x);
  if (threadIdx.x == 0) job.outcome->rows = blocks;
}

// Has the lanes of a warp call `visit(slot, number)` for the live slots of one slab, which are
// numbered from zero in address order.
template <class Visit>
CUHEAP_DEVICE void for_each_live_slot(const Layout &heap, u32 page, u32 state, Visit visit) {
  const u32 words = live_words(heap, state);
  u32 before = 0;
  for (u32 base = 0; base < words; base += warp_lanes) {
    const u32 word = base + lane_id();
    const u32 mine = word < words ? *live_word(heap, page, word * 32) : 0;
    if (!any_lane(all_lanes, mine != 0)) continue;
#pragma unroll 8
    for (u32 i = 0; i < smaller(words - base, warp_lanes); ++i) {
      const u32 bits = shuffle(all_lanes, mine, i);
      if (bits >> lane_id() & 1)
        visit((base + i) * 32 + lane_id(), before + count_bits(bits & lanes_below()));
      before += count_bits(bits);
    }
  }
}

CUHEAP_DEVICE void list_blocks(const Layout &heap, const Job &job) {
  if (job.outcome->rows > job.row_capacity) return;
  for_each_used_page(heap, [&](u32 page, u32 state) {
    u64 *const sources = job.sources + (page == 0 ? 0 : job.page_ends[page - 1]);
    const u64 start = reinterpret_cast<u64>(page_start(heap, page));
    if (state == state_span_head && lane_id() == 0) *sources = start;
    for_each_live_slot(heap, page, state, [&](u32 slot, u32 number) {
      sources[number] = start + slot * slot_bytes(class_of_state(state));
    });
  });
}

// Has some thread of the grid call `visit(size)` for each live block.
template <class Visit> CUHEAP_DEVICE void for_each_size(const Layout &heap, Visit visit) {
  for_each_used_page(heap, [&](u32 page, u32 state) {
    if (state == state_span_head && lane_id() == 0) visit(*span_size(heap, page));
    for_each_live_slot(heap, page, state, [&](u32 slot, u32) {
      visit(recorded_slot_size(heap, page, class_of_state(state), slot));
    });
  });
}

} // namespace detail
} // namespace cuheap
