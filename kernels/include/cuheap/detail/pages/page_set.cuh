// A concurrent set of pages: a bitmap, under a summary that says which words are worth reading.
//
// Once every update has finished, the summary has a bit for each word that is not zero. It may have
// more, which can be taken back.
#pragma once

#include "../records/layout.cuh"

namespace cuheap {
namespace detail {

// Each size class has a set of its slabs with room, by their first pages. These come after.
constexpr u32 pool_set = class_count;       // The free pages.
constexpr u32 present_set = pool_set + 1;   // The pages that have memory.
constexpr u32 held_set = pool_set + 2;      // During a survey, the pages that cursors hold.
constexpr u32 unwatched_set = pool_set + 3; // Has the first page of each slab that is not watched.
constexpr u32 set_count = pool_set + 4;
constexpr u32 no_word = ~0u;

// It is a multiple of four, so that words can be read four at a time.
CUHEAP_INLINE u32 set_words(const Layout &heap) { return heap.set_stride - heap.summary_words; }
CUHEAP_INLINE u32 summary_words(const Layout &heap) { return heap.summary_words; }

CUHEAP_INLINE u64 bit_for(u32 index) { return 1ull << index % 64; }

// The bits of `index`'s word that lie from `index` up to `end`.
CUHEAP_INLINE u64 bits_from(u32 index, u32 end) {
  return low_bits<u64>(smaller(end - index, 64u)) << index % 64;
}

// The bits of word number `word` that lie from `first` up to `end`. There may be none.
CUHEAP_INLINE u64 bits_between(u32 word, u32 first, u32 end) {
  first = larger(first, word * 64);
  return first < end && first / 64 == word ? bits_from(first, end) : 0;
}

// Calls `visit(word, bits)` for each word of a bitmap that has some of the indices up to `end`.
template <class Visit> CUHEAP_INLINE void for_each_word(u32 index, u32 end, Visit visit) {
#pragma unroll 1
  for (; index < end; index = (index | 63) + 1) visit(index / 64, bits_from(index, end));
}

class PageSet {
public:
  CUHEAP_DEVICE PageSet(const Layout &heap, u32 set)
      : sets_(heap.sets), summary_(set * heap.set_stride), summary_words_(heap.summary_words) {}

  CUHEAP_DEVICE u64 *word(u32 index) const { return sets_ + (summary_ + summary_words_ + index); }
  CUHEAP_DEVICE u64 *summary(u32 index) const { return sets_ + (summary_ + index); }

  // Adds some pages of one word.
  CUHEAP_DEVICE void insert(u32 index, u64 bits) const {
    if (add(index, bits) == 0) mention(index);
  }

  // Takes the summary's bit for a word back, unless the word has a page by now.
  CUHEAP_DEVICE void tidy(u32 index) const {
    fetch_and(summary(index / 64), ~bit_for(index));
    // Release (summary): whoever adds to the word after the look below sets the bit after this.
    // Acquire (summary): the word behind the bit that this has erased.
    fence();
    if (add(index, 0) != 0) mention(index);
  }

  // These two add pages and wait for nothing. Nobody may `tidy` the set meanwhile. The caller may
  // know that the summary has the (first) word.
  CUHEAP_DEVICE void post(u32 index, u64 bits, bool is_mentioned = false) const {
    if (!is_mentioned) mention(index);
    post_or(word(index), bits);
  }
  CUHEAP_DEVICE void post(Run run, bool is_mentioned = false) const {
    for_each_word(run.first, run.first + run.pages, [&](u32 index, u64 bits) {
      post(index, bits, is_mentioned), is_mentioned = false;
    });
  }

  // The first word from `index` up to `end` that the summary mentions, or `no_word`.
  CUHEAP_DEVICE u32 next_word(u32 index, u32 end) const {
#pragma unroll 1
    for (; index < end; index = (index | 127) + 1) {
      u64 even, odd;
      load_pair(summary(index / 128 * 2), even, odd);
      even = index % 128 < 64 ? even & ~0ull << index % 64 : 0;
      odd = index % 128 < 64 ? odd : odd & ~0ull << index % 64;
      if ((even | odd) == 0) continue;
      index = index / 128 * 128 + (even != 0 ? lowest_bit(even) : 64 + lowest_bit(odd));
      return index < end ? index : no_word;
    }
    return no_word;
  }

private:
  CUHEAP_DEVICE u64 add(u32 index, u64 bits) const {
    // Acquire (summary): if the word's bit has been taken back, that comes first.
    return fetch_or<Order::acquire>(word(index), bits);
  }
  CUHEAP_DEVICE void mention(u32 index) const { post_or(summary(index / 64), bit_for(index)); }

  u64 *sets_;
  u32 summary_, summary_words_;
};

// Whether loading from `address` is safe.
CUHEAP_INLINE bool has_memory(const Layout &heap, const void *address) {
  const u64 offset = arena_offset(heap, address);
  const u32 page = u32(offset >> heap.page_shift);
  return offset < arena_bytes(heap) &&
         (*PageSet(heap, present_set).word(page / 64) & bit_for(page)) != 0;
}

} // namespace detail
} // namespace cuheap
