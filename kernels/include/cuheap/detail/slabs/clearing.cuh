// Clears the words of the slabs that retire, and of an elastic heap's new ones.
//
// When blocks are freed in no order, the last few warps of a launch retire all the slabs. If each
// lane cleared its own, the launch would wait for thousands of stores of 16 bytes.
#pragma once

#include "../records/registry.cuh"

namespace cuheap {
namespace detail {

// It takes this many lanes, each with a slab of more slots than this, to gain by working together.
constexpr u32 least_clearers = 12, few_slots = 256;

// Called together by `lanes`, each with a slab. The lanes of a row clear one at a time, and so
// write whole lines.
CUHEAP_BULKY void clear_slabs(const Layout &heap, u32 lanes, u32 page, u32 capacity) {
  const u32 first = start_of_row();
  const Group row(lanes & low_bits<u32>(row_lanes) << first);
#pragma unroll 1
  for (u32 turn = 0; turn < row_lanes; ++turn) {
    const bool is_there = lanes >> (first + turn) & 1;
    const u32 from = is_there ? first + turn : row.last();
    const u32 its_page = shuffle(lanes, page, from), slots = shuffle(lanes, capacity, from);
    Slab(heap, its_page, 0, slots).clear_words(is_there ? slots : 0, row);
  }
  sync_lanes(lanes);
}

CUHEAP_INLINE void clear_slab(const Layout &heap, u32 page, u32 capacity, Lone lane) {
  Slab(heap, page, 0, capacity).clear_words(capacity, lane);
}

// A lane beside which many others may be retiring slabs.
struct InCrowd {};

CUHEAP_INLINE void clear_slab(const Layout &heap, u32 page, u32 capacity, InCrowd) {
  const u32 lanes = capacity > few_slots ? active_lanes() : 0;
  if (count_bits(lanes) >= least_clearers)
    return clear_slabs(heap, kept_apart(lanes), page, capacity);
  clear_slab(heap, page, capacity, Lone());
}

} // namespace detail
} // namespace cuheap
