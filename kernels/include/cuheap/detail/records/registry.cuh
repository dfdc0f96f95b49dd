// The registry: from any address, the live block that it lies in, and that block's exact size.
//
// A slab has a word for each 32 slots, with a live bit for each in its low half and an issued bit
// in its high half. Their sizes follow, and mean nothing unless the slot is live.
//
//   issued  live
//     0      0    promised to a cursor, or to a lane that has drawn its ticket
//     1      1    a live block
//     1      0    a hole, which any request may take
//
// The words of a page that starts no slab are zero, except in the slot tables of an elastic heap.
#pragma once

#include "page_state.cuh"

namespace cuheap {
namespace detail {

// From this slot size on, a size takes four bytes.
constexpr u32 long_slot_bytes = 64 << 10;

// The slab that starts at `page`. Its records are in that page's head if they fit, and else in its
// slot table.
class Slab {
public:
  CUHEAP_DEVICE Slab(const Layout &heap, u32 page, u32 slot_bytes, u32 capacity)
      : slot_bytes_(slot_bytes) {
    const bool in_head = capacity <= heap.head_slots;
    words_ = offset_by(in_head ? heap.heads : heap.arena, ~page,
                       in_head ? heap.head_bytes : heap.table_bytes);
    sizes_at_ = in_head ? head_sizes - head_words : heap.table_sizes;
  }

  CUHEAP_DEVICE u64 *word(u32 index) const { return reinterpret_cast<u64 *>(words_) + index; }

  // Called by each lane of a `team`, which shares out the words in pairs.
  template <class Team> CUHEAP_DEVICE void clear_words(u32 capacity, Team team) const {
    const int batch = is_lone(team) ? 4 : 1, step = batch * team.count();
    u64 *pair = word(2 * team.rank());
#pragma unroll 1
    for (int slots = capacity - 64 * team.rank(); slots > 0; slots -= 64 * step, pair += 2 * step) {
#pragma unroll
      for (int k = 0; k < batch; ++k)
        if (slots > 64 * k) clear_pair(pair + 2 * k);
    }
  }

  CUHEAP_DEVICE void record_size(u32 slot, u32 size) const {
    u8 *const at = size_record(slot);
    if (size_bytes() == 1) store_global(at, static_cast<u8>(size));
    if (size_bytes() == 2) store_global(reinterpret_cast<u16 *>(at), static_cast<u16>(size));
    if (size_bytes() == 4) store_global(reinterpret_cast<u32 *>(at), size);
  }

  CUHEAP_DEVICE u32 recorded_size(u32 slot) const {
    const u8 *const at = size_record(slot);
    // Loads into one register would each wait for the last, whether it is made or not.
    return (size_bytes() == 1 ? load_global(at) : 0) |
           (size_bytes() == 2 ? load_global(reinterpret_cast<const u16 *>(at)) : 0) |
           (size_bytes() == 4 ? load_global(reinterpret_cast<const u32 *>(at)) : 0);
  }

private:
  CUHEAP_DEVICE u32 size_bytes() const {
    return slot_bytes_ == granule_bytes ? 1 : slot_bytes_ < long_slot_bytes ? 2 : 4;
  }
  CUHEAP_DEVICE u8 *size_record(u32 slot) const {
    return offset_by(words_, sizes_at_ + slot * size_bytes(), 1);
  }

  u8 *words_;
  u32 sizes_at_, slot_bytes_;
};

CUHEAP_INLINE u32 live_bits(u64 word) { return u32(word); }
CUHEAP_INLINE u32 hole_bits(u64 word) { return u32(word >> 32) & ~u32(word); }
CUHEAP_INLINE u64 as_issued(u32 slots) { return u64(slots) << 32; }

// The bits for `count` slots from `slot` on, as far as they lie in its word.
CUHEAP_INLINE u32 slot_bits(u32 slot, u32 count) { return bits_below(count) << slot % 32; }

CUHEAP_INLINE u8 *slot_start(const Layout &heap, u32 page, u32 slot_bytes, u32 slot) {
  return offset_by(page_start(heap, page), slot, slot_bytes);
}

// A span's size follows the state of its first page.
CUHEAP_INLINE u64 *span_size(const Layout &heap, u32 page) { return page_state(heap, page) + 1; }

// Every 64th page of the arena, if it lies inside a span, notes where that starts.
constexpr u32 span_note_step = 64;
CUHEAP_INLINE u32 *span_note(const Layout &heap, u32 page) {
  return reinterpret_cast<u32 *>(page_head(heap, page) + head_sizes);
}

// `size` is at most `arena_bytes`. Even an empty block takes a page, so that its address is unique.
CUHEAP_INLINE u32 span_pages(const Layout &heap, u64 size) {
  return larger(static_cast<u32>((size + page_bytes(heap) - 1) >> heap.page_shift), 1u);
}

// The first page of the span that `page` lies in, or `no_page`.
CUHEAP_INLINE u32 span_around(const Layout &heap, u32 page) {
  if (page >= recorded_pages(heap)) return no_page;
  u32 first = page;
#pragma unroll 1
  for (bool noted = false; !load_state(heap, first).starts_span();) {
    if (noted) return no_page;
    noted = first % span_note_step == 0;
    first = noted ? smaller(*span_note(heap, first), first) : first - 1;
  }
  return page - first < span_pages(heap, *span_size(heap, first)) ? first : no_page;
}

// That of the page in which an address lies, or zero outside the arena.
CUHEAP_INLINE PageShape shape_at(const Layout &heap, const void *address) {
  const u64 offset = arena_offset(heap, address);
  const u32 page = u32(offset >> heap.page_shift);
  return {offset < arena_bytes(heap) ? load_global(page_shape(heap, page)) : 0};
}

// Where an address lies. This is the one place that takes an address apart.
struct Place {
  PageShape shape; // That of the address's own page.
  u32 page;        // The first page of its slab. With no slab, its own page, or `no_page` outside.
  u32 slot; // It equals the slab's capacity in the unused end, and means nothing with no slab.
  u32 byte; // How far it lies into that slot, or with no slab into its page.

  CUHEAP_DEVICE Place(const Layout &heap, const void *address)
      : Place(heap, address, shape_at(heap, address)) {}

  CUHEAP_DEVICE Place(const Layout &heap, const void *address, PageShape found) : shape(found) {
    const u64 offset = arena_offset(heap, address);
    page = offset < arena_bytes(heap) ? u32(offset >> heap.page_shift) : no_page;
    page -= shape.behind();
    byte = u32(offset) - (page << heap.page_shift);
    slot = divide_small(byte, shape.slot_bytes());
    byte -= slot * shape.slot_bytes();
  }

  CUHEAP_DEVICE Slab slab(const Layout &heap) const {
    return Slab(heap, page, shape.slot_bytes(), shape.capacity());
  }
  CUHEAP_DEVICE bool starts_slot() const { return shape.is_slab() && byte == 0; }
  CUHEAP_DEVICE bool starts_span(const Layout &heap) const {
    return byte == 0 && page < recorded_pages(heap) && load_state(heap, page).starts_span();
  }
};

struct Block {
  u8 *start; // Null when there is no such block.
  u64 size;
};

// The live block whose slot or span holds a place. Others may be allocating and freeing meanwhile,
// but not that block.
CUHEAP_INLINE Block block_around(const Layout &heap, const Place &place) {
  if (place.shape.is_slab()) {
    const Slab slab = place.slab(heap);
    const u64 word = load(slab.word(place.slot / 32));
    const u32 size = slab.recorded_size(place.slot);
    if ((live_bits(word) >> place.slot % 32 & 1) == 0) return {nullptr, 0};
    return {slot_start(heap, place.page, place.shape.slot_bytes(), place.slot), size};
  }
  const u32 first = span_around(heap, place.page);
  if (first == no_page) return {nullptr, 0};
  return {page_start(heap, first), *span_size(heap, first)};
}

} // namespace detail
} // namespace cuheap
