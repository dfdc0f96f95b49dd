// A concurrent set of pages: a bitmap, under two levels that say which words are worth reading.
//
// The upper levels are hints, and no null rests on them. Once every update has finished they lead
// to each page in the set. A search takes back those that lead nowhere.
#pragma once

#include "faults.cuh"

namespace cuheap {
namespace detail {

constexpr u32 pool_set = class_count;
constexpr u32 present_set = pool_set + 1;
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

  // Returns those of `bits` that were in the set. The caller tidies, once nobody waits for it.
  CUHEAP_DEVICE u64 remove(u32 word, u64 bits) const {
    return fetch_and<Order::acquire>(leaf(word), ~bits) & bits;
  }

  // Takes back the hints at a leaf word, if it is empty.
  CUHEAP_DEVICE void tidy(u32 word) const {
    if (load(leaf(word)) == 0) unhint(word);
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

  // Some page that was in the set a moment ago, or `no_page` if the set seems empty.
  CUHEAP_DEVICE u32 sample() const {
    const u32 tops = (leaf_words(heap_) + 4095) / 4096;
    u32 section = tops == 1 ? 0 : random_below(tops);
    for (u32 empty = 0; empty < tops;) {
      u64 bits = load(top(section * 4096));
      if (bits == 0) {
        section = section + 1 == tops ? 0 : section + 1;
        empty += 1;
        continue;
      }
      u32 word = section * 4096 + random_bit(bits) * 64;
      bits = load(middle(word));
      if (bits != 0) {
        word += random_bit(bits);
        bits = load(leaf(word));
        if (bits != 0) return word * 64 + random_bit(bits);
      }
      unhint(word);
    }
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
