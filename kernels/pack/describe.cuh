// Tells the host every live block, and what each page holds, so that it need decode no record.
#pragma once

#include "number.cuh"

namespace cuheap {
namespace detail {

// A slab or a span that has a live block.
struct Holder {
  u32 pages;
  u32 slot_bytes; // Zero for a span.
};

// The blocks have been counted and numbered.
struct Description {
  const PageEnd *page_ends;
  Block *blocks; // In address order.
  u16 *kernels;  // On a checked heap, the one that made each block.
  u64 block_capacity;
  Holder *holders; // For each page, that which starts there. They start out zeroed.
};

CUHEAP_DEVICE void describe(Layout heap, const Description &to) {
  for_each_numbered_part(heap, to.page_ends, [&](Part part, PageEnd before) {
    const u32 page = part.page;
    const PageState state = part.state;
    const u32 pages =
        state.starts_slab() ? state.width() : span_pages(heap, *span_size(heap, page));
    if (lane_id() == 0)
      to.holders[page] = {pages, state.starts_slab() ? slot_bytes(state.size_class()) : 0};
    if (to.block_capacity == 0) return;
    for_each_raw_block(heap, part, [&](auto found) {
      const Block raw = found.in(heap, part), block = block_within(heap, raw);
      const u32 live = ballot(all_lanes, block.start != nullptr);
      const u64 row = before.blocks + count_bits(live & lanes_below());
      before.blocks += count_bits(live);
      if (block.start == nullptr || row >= to.block_capacity) return;
      to.blocks[row] = block;
      if (is_checked(heap)) to.kernels[row] = u16(Label::at(raw.start).kernel());
    });
  });
}

} // namespace detail
} // namespace cuheap
