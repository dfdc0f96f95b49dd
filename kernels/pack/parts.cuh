// Visits the blocks of a heap in address order, in parts that spread evenly over a grid.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

// What one warp walks at once: a span, or some words of a slab.
struct Part {
  u32 page;
  PageState state;
  u32 index;
};

constexpr u32 part_words = 8;

CUHEAP_DEVICE u32 part_count(Layout heap, PageState state) {
  return state.starts_span() ? 1 : (slab_words(heap, state) + part_words - 1) / part_words;
}

// Inlined for each word of a part, it would slow the walk of every heap.
CUHEAP_OUTLINED Block checked_block_within(Block raw) { return labelled_block(raw); }

// A block of a part. It starts `offset` bytes into the part's first page. Those of slabs need only
// 32 bits, which halves the work.
template <class Size> struct Found {
  bool is_live;
  Size offset, size;

  CUHEAP_DEVICE Block in(Layout heap, Part part) const {
    return is_live ? Block{page_start(heap, part.page) + offset, size} : Block{nullptr, 0};
  }

  // Called by a whole warp. For a raw block, the one that `malloc` returned.
  CUHEAP_DEVICE Found within(Layout heap, Part part) const {
    if (!is_checked(heap)) return *this;
    const u32 lanes = kept_apart(ballot(all_lanes, true));
    const Block block = checked_block_within(in(heap, part));
    sync_lanes(lanes);
    return {block.start != nullptr,
            Size(arena_offset(heap, block.start) - u64(part.page) * page_bytes(heap)),
            Size(block.size)};
  }
};

// Has all lanes of a warp call `visit(found)` together, for the raw blocks of a part, in address
// order.
template <class Visit> CUHEAP_DEVICE void for_each_raw_block(Layout heap, Part part, Visit visit) {
  if (part.state.starts_span())
    return visit(Found<u64>{lane_id() == 0, 0, *span_size(heap, part.page)});
  const u32 bytes = slot_bytes(part.state.size_class()), last = slab_slots(heap, part.state) - 1;
  const u32 word = part.index * part_words + lane_id(),
            slot = part.index * part_words * 32 + lane_id();
  const Slab slab = slab_of(heap, part.page, part.state);
  const u32 mine = lane_id() < part_words && word * 32 <= last ? load_live_bits(slab, word) : 0;
  // The loads do not wait for the bits.
  u32 sizes[part_words];
#pragma unroll
  for (u32 i = 0; i < part_words; ++i) sizes[i] = slab.recorded_size(smaller(slot + i * 32, last));
#pragma unroll
  for (u32 i = 0; i < part_words; ++i) {
    const u32 live = shuffle(all_lanes, mine, i);
    if (live != 0) visit(Found<u32>{(live & own_lane()) != 0, (slot + i * 32) * bytes, sizes[i]});
  }
}

// Spreads the parts of the first `pages` over the grid. In each round a thread has one page, and
// says whether it `is_wanted(page, state)`. Some whole warp then calls `visit(part, thread)` for
// each part of those, and last the thread calls `finish(page)`.
template <class IsWanted, class Visit, class Finish>
CUHEAP_DEVICE void for_each_part(Layout heap, u32 pages, IsWanted is_wanted, Visit visit,
                                 Finish finish) {
  __shared__ u32 states[pack_threads];
#pragma unroll 1
  for (u32 base = blockIdx.x; base < pages; base += gridDim.x * pack_threads) {
    // Neighbouring pages go to different thread blocks, since those in use lie close together.
    const u32 page = base + threadIdx.x * gridDim.x;
    const PageState own = page < pages ? page_use(heap, page) : PageState{0};
    states[threadIdx.x] = page < pages && is_wanted(page, own) ? u32(own.bits) : 0;
    sync_thread_block();
    // The warps take the parts in turn.
    u32 turn = threadIdx.x / warp_lanes;
#pragma unroll 1
    for (u32 first = 0; first < pack_threads && base + first * gridDim.x < pages;
         first += warp_lanes) {
      const u32 state = states[first + lane_id()],
                parts = state != 0 ? part_count(heap, {state}) : 0;
      const u32 counted = scan_warp(parts, Add()),
                all = shuffle(all_lanes, counted, warp_lanes - 1);
#pragma unroll 1
      for (; turn < all; turn += pack_warps) {
        const u32 lane = count_bits(ballot(all_lanes, counted <= turn));
        visit(Part{base + (first + lane) * gridDim.x,
                   {shuffle(all_lanes, state, lane)},
                   turn - shuffle(all_lanes, counted - parts, lane)},
              first + lane);
      }
      turn -= all;
    }
    sync_thread_block();
    if (page < pages) finish(page);
  }
}

// Has some whole warp call `visit(part, found)` for every raw block of the heap.
template <class Visit> CUHEAP_DEVICE void for_each_raw_block(Layout heap, Visit visit) {
  for_each_part(
      heap, recorded_pages(heap),
      [&](u32 page, PageState state) { return is_opened(heap, page, state); },
      [&](Part part, u32) { for_each_raw_block(heap, part, [&](auto raw) { visit(part, raw); }); },
      [](u32) {});
}

} // namespace detail
} // namespace cuheap
