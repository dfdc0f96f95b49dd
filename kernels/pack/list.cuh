// Reads the registry: finds the block at an address, and visits the pages.
#pragma once

#include "scan.cuh"

namespace cuheap {
namespace detail {

// The live block that `address` points into, or just past the end of. An end that is a multiple of
// the granule does not count, since the next block may start there: whether it does depends on size
// classes, and the answer must not.
CUHEAP_DEVICE Block block_at(Layout heap, const void *address) {
  const Block block = block_within(heap, block_around(heap, Place(heap, address)));
  const u64 inside = reinterpret_cast<u64>(address) - reinterpret_cast<u64>(block.start);
  const bool belongs =
      inside < block.size || (inside == block.size && (inside == 0 || inside % granule_bytes != 0));
  return belongs ? block : Block{nullptr, 0};
}

CUHEAP_DEVICE bool is_in_set(Layout heap, u32 set, u32 page) {
  return (*PageSet(heap, set).word(page / 64) & bit_for(page)) != 0;
}

// A page's state without its room, for a kernel in which no other thread changes it.
CUHEAP_DEVICE PageState page_use(Layout heap, u32 page) { return {u32(*page_state(heap, page))}; }

// The slots of the slab that starts at a page, if one does. Whatever the state says, a slot table
// has room for their records.
CUHEAP_DEVICE u32 slab_slots(Layout heap, PageState state) {
  if (!state.starts_slab() || state.size_class() >= class_count) return 0;
  const u32 most = page_granules(heap) / smaller(slot_granules(state.size_class()), 2u);
  return smaller(slab_capacity(heap, state.size_class(), state.width()), most);
}

CUHEAP_DEVICE u32 slab_words(Layout heap, PageState state) {
  return (slab_slots(heap, state) + 31) / 32;
}

CUHEAP_DEVICE Slab slab_of(Layout heap, u32 page, PageState state) {
  return Slab(heap, page, slot_bytes(state.size_class() & 63), slab_slots(heap, state));
}

// Only the low half of the word is loaded.
CUHEAP_DEVICE u32 load_live_bits(const Slab &slab, u32 word) {
  return load_constant(reinterpret_cast<const u32 *>(slab.word(word)));
}

// No page from this one on is in use.
CUHEAP_DEVICE u32 reached_pages(Layout heap) {
  return smaller(heap.control->totals.value.reached, recorded_pages(heap));
}

// Whether a span starts at a page, or a slab of which a ticket has been drawn. The first ticket is
// that of the first slot. Cursors can hold many times as many slabs as have blocks.
CUHEAP_DEVICE bool is_opened(Layout heap, u32 page, PageState state) {
  return state.starts_slab() ? *slab_of(heap, page, state).word(0) != 0 : state.bits != 0;
}

// Has some whole warp call `visit(page, state)` for each of the first `pages`, unless the lane that
// has the page first says that it `is_done(page, state)` with it. Neighbouring pages go to
// different thread blocks, since the pages in use lie close together.
template <class IsDone, class Visit>
CUHEAP_DEVICE void for_each_page(Layout heap, u32 pages, IsDone is_done, Visit visit) {
  const u32 warps = static_cast<u32>(grid_threads() / warp_lanes);
  for (u32 base = threadIdx.x / warp_lanes * gridDim.x + blockIdx.x; base < pages;
       base += warps * warp_lanes) {
    const u32 page = base + lane_id() * warps;
    const u32 state = page < pages ? u32(page_use(heap, page).bits) : 0;
    const bool is_left = page < pages && !is_done(page, PageState{state});
    for (u32 left = ballot(all_lanes, is_left); left != 0; left &= left - 1)
      visit(base + lowest_bit(left) * warps,
            PageState{shuffle(all_lanes, state, lowest_bit(left))});
  }
}

template <class Visit> CUHEAP_DEVICE void for_each_used_page(Layout heap, Visit visit) {
  for_each_page(
      heap, recorded_pages(heap), [](u32, PageState state) { return state.bits == 0; }, visit);
}

} // namespace detail
} // namespace cuheap
