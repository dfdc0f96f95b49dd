// A concurrent set of pages: a bitmap, under two levels that say which words are worth reading.
//
// The upper levels are hints that become true once every update has finished; no null rests on
// them.
#pragma once

#include "faults.cuh"

namespace cuheap {
namespace detail {

constexpr u32 pool_set = class_count;
constexpr u32 no_word = ~0u;

CUHEAP_DEVICE u64 bit_for(u32 index) { return 1ull << index % 64; }
CUHEAP_DEVICE u32 leaf_words(const Layout &heap) { return (heap.pages + 63) / 64; }

class PageSet {
public:
  CUHEAP_DEVICE PageSet(const Layout &heap, u32 set) : heap_(heap), base_(set * heap.set_words) {}

  // Each of these takes the index of a leaf word.
  CUHEAP_DEVICE u64 *leaf(u32 word) const { return heap_.sets + (base_ + heap_.set_leaves + word); }
  CUHEAP_DEVICE u64 *middle(u32 word) const {
    return heap_.sets + (base_ + heap_.set_middle + word / 64);
  }
  CUHEAP_DEVICE u64 *top(u32 word) const { return heap_.sets + (base_ + word / 4096); }

  // The caller has made a fence, which pairs with the acquire in `remove`.
  CUHEAP_DEVICE void insert(u32 word, u64 bits) const {
    if (fetch_or<Order::relaxed>(leaf(word), bits) == 0) hint(word);
  }

  // Returns those of `bits` that were in the set.
  CUHEAP_DEVICE u64 remove(u32 word, u64 bits) const {
    const u64 old = fetch_and<Order::acquire>(leaf(word), ~bits);
    tidy(word, old, bits);
    return old & bits;
  }

  // Finishes a removal of `bits` from a leaf word that held `old`. The caller has acquired since.
  CUHEAP_DEVICE void tidy(u32 word, u64 old, u64 bits) const {
    if (old != 0 && (old & ~bits) == 0) unhint(word);
  }

  // The first leaf word from `word` on that seems to hold a page, or `no_word`.
  CUHEAP_DEVICE u32 next_word(u32 word) const {
    while (word < leaf_words(heap_)) {
      const u64 bits = load(middle(word)) >> word % 64;
      if (bits != 0) return word + lowest_bit(bits);
      word = next_top((word | 63) + 1);
    }
    return no_word;
  }

  // Some page that was in the set a moment ago, or `no_page`, also when a hint misled.
  CUHEAP_DEVICE u32 sample() const {
    const u32 tops = (leaf_words(heap_) + 4095) / 4096;
    u32 word = tops == 1 ? 0 : random_below(tops) * 4096;
    u64 bits = load(top(word));
    for (u32 tried = 1; bits == 0; ++tried) {
      if (tried == tops) return no_page;
      word = word + 4096 == tops * 4096 ? 0 : word + 4096;
      bits = load(top(word));
    }
    word += random_bit(bits) * 64;
    bits = load(middle(word));
    if (bits != 0) {
      word += random_bit(bits);
      bits = load(leaf(word));
      if (bits != 0) return word * 64 + random_bit(bits);
    }
    unhint(word);
    return no_page;
  }

private:
  // The first multiple of 64 from `word` on whose middle word seems not to be empty.
  CUHEAP_DEVICE u32 next_top(u32 word) const {
    for (; word < leaf_words(heap_); word = (word | 4095) + 1) {
      const u64 bits = load(top(word)) >> word / 64 % 64;
      if (bits != 0) return word + lowest_bit(bits) * 64;
    }
    return no_word;
  }

  // Release: an `unhint` that erases a bit set here must then see the level below, and put it back.
  CUHEAP_DEVICE void hint(u32 word) const {
    if (fetch_or<Order::release>(middle(word), bit_for(word)) == 0)
      fetch_or<Order::release>(top(word), bit_for(word / 64));
  }

  CUHEAP_DEVICE void unhint(u32 word) const {
    const u64 others = fetch_and<Order::acquire>(middle(word), ~bit_for(word)) & ~bit_for(word);
    if (load(leaf(word)) != 0) {
      hint(word);
    } else if (others == 0) {
      fetch_and<Order::acquire>(top(word), ~bit_for(word / 64));
      if (load(middle(word)) != 0) fetch_or<Order::release>(top(word), bit_for(word / 64));
    }
  }

  const Layout &heap_;
  u32 base_;
};

} // namespace detail
} // namespace cuheap
