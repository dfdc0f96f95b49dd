// What the host has done to a checked heap between kernels.
#pragma once

#include "parts.cuh"

namespace cuheap {
namespace detail {

// Checks the paint of every block, live or held back.
CUHEAP_DEVICE void check_blocks(Layout heap) {
  for_each_raw_block(heap, [&](Part part, auto raw) {
    const Block block = raw.is_live ? raw.in(heap, part) : Block{nullptr, 0};
    const bool is_in_use = labelled_block(block).start != nullptr;
    if (is_in_use && !is_intact(block)) cuheap_report_damage(heap, block.start, false);
    sync_lanes(all_lanes);
    check_held_blocks(heap, is_in_use ? nullptr : block.start);
    sync_lanes(all_lanes);
  });
  if (blockIdx.x == 0 && threadIdx.x < warp_lanes && heap.control->checks.value.is_closed != 0) {
    sync_lanes(all_lanes);
    open_cells(heap, threadIdx.x, warp_lanes);
  }
}

// Releases the blocks that are held back.
CUHEAP_DEVICE void let_go(Layout heap) {
  empty_cells(heap, all_lanes, u32(grid_thread()), u32(grid_threads()), 0);
  if (grid_thread() != 0) return;
  heap.control->checks.value.is_closed = 0;
  make_verdicts_stale(heap);
}

} // namespace detail
} // namespace cuheap
