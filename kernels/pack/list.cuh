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
  return Slab(heap, page, slot_granules(state.size_class() & 63), slab_slots(heap, state));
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

// What one warp walks of the slab or span that starts at `page`: all of it, or if it `is_shared`
// its own share of the words, as do the other warps of its thread block.
struct Part {
  u32 page;
  PageState state;
  bool is_shared;
};

// One warp would take long over a slab with more words, and the others would have too few pages.
constexpr u32 most_words_alone = 16;

// Has some whole warp call `visit(part)` for each part of the first `pages` that are opened, and
// one lane `skip(page)` for the other pages.
template <class Visit, class Skip>
CUHEAP_DEVICE void for_each_part(Layout heap, u32 pages, Visit visit, Skip skip) {
  const auto is_shared = [&](PageState state) {
    return slab_words(heap, state) > most_words_alone;
  };
  for (u32 base = blockIdx.x; base < pages; base += gridDim.x * warp_lanes) {
    const u32 page = base + lane_id() * gridDim.x;
    const u32 state = page < pages ? u32(page_use(heap, page).bits) : 0;
    const bool is_wanted = is_shared({state}) && is_opened(heap, page, {state});
    for (u32 left = ballot(all_lanes, is_wanted); left != 0; left &= left - 1)
      visit(Part{base + lowest_bit(left) * gridDim.x,
                 {shuffle(all_lanes, state, lowest_bit(left))},
                 true});
  }
  const auto is_done = [&](u32 page, PageState state) {
    if (is_opened(heap, page, state)) return is_shared(state);
    return skip(page), true;
  };
  for_each_page(heap, pages, is_done,
                [&](u32 page, PageState state) { visit(Part{page, state, false}); });
}

// Has all lanes of a warp call `visit(block)` together, for the raw blocks of a part. They come in
// address order, and a lane that has none gets null.
template <class Visit> CUHEAP_DEVICE void for_each_raw_block(Layout heap, Part part, Visit visit) {
  const u32 page = part.page;
  const PageState state = part.state;
  constexpr u32 batch = 8; // The sizes that a lane loads at once.
  if (state.starts_span())
    visit(lane_id() == 0 ? Block{page_start(heap, page), *span_size(heap, page)}
                         : Block{nullptr, 0});
  const u32 granules = slot_granules(state.size_class() & 63), words = slab_words(heap, state);
  const u32 share = part.is_shared ? (words + pack_warps - 1) / pack_warps : words;
  const u32 begin = part.is_shared ? threadIdx.x / warp_lanes * share : 0,
            end = smaller(begin + share, words);
  const Slab slab = slab_of(heap, page, state);
  const auto word_at = [&](u32 word) { return word < end ? load_live_bits(slab, word) : 0; };
  u32 next = word_at(begin + lane_id());
  for (u32 base = begin; base < end; base += warp_lanes) {
    const u32 mine = next;
    next = word_at(base + warp_lanes + lane_id());
    const u32 in_use = ballot(all_lanes, mine != 0);
#pragma unroll 1
    for (u32 first = 0; first < warp_lanes && in_use >> first != 0; first += batch) {
      constexpr u32 dead = ~0u;
      const u32 slot = (base + first) * 32 + lane_id();
      u32 sizes[batch];
#pragma unroll
      for (u32 i = 0; i < batch; ++i) {
        const bool is_live = shuffle(all_lanes, mine, first + i) >> lane_id() & 1;
        sizes[i] = is_live ? slab.recorded_size(slot + i * 32) : dead;
      }
#pragma unroll
      for (u32 i = 0; i < batch; ++i) {
        if ((in_use >> (first + i) & 1) == 0) continue;
        visit(sizes[i] != dead ? Block{slot_start(heap, page, granules, slot + i * 32), sizes[i]}
                               : Block{nullptr, 0});
      }
    }
  }
}

// The same for the live blocks, as `malloc` returned them.
template <class Visit> CUHEAP_DEVICE void for_each_block_of(Layout heap, Part part, Visit visit) {
  for_each_raw_block(heap, part, [&](Block raw) { visit(block_within(heap, raw)); });
}

} // namespace detail
} // namespace cuheap
