// Walks the registry: finds the block at an address, or visits all in address order.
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

  // For a raw block, the one that `malloc` returned.
  CUHEAP_DEVICE Found within(Layout heap, Part part) const {
    if (!is_checked(heap)) return *this;
    const Block block = checked_block_within(in(heap, part));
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
