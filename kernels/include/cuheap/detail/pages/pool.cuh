// The pool of free pages: taking them and giving them back, inside the gate.
//
// Clearing a page's bit in the pool's set makes the page the caller's alone.
#pragma once

#include "page_set.cuh"

namespace cuheap {
namespace detail {

// It only steers, and no null rests on it. Its parts are added up.
struct PageCount {
  u64 sum;

  CUHEAP_DEVICE u32 free() const { return larger(int(sum), 0); }
  // All the pages that were ever given back, modulo 2^32.
  CUHEAP_DEVICE u32 returned() const { return u32((sum + (1u << 31)) >> 32); }
};

CUHEAP_INLINE u64 *page_count_part(const Layout &heap) {
  return &heap.control->page_counts[place_hint() % counter_parts].value;
}

CUHEAP_INLINE PageCount count_pages(const Layout &heap) {
  u64 sum = 0;
#pragma unroll
  for (u32 part = 0; part < counter_parts; ++part)
    sum += load(&heap.control->page_counts[part].value);
  return {sum};
}

// Puts pages back in the pool without counting them.
CUHEAP_INLINE void put_back(const Layout &heap, Run run) {
  // Release (pages, words): their next owner must see their cleared records, and come after all
  // stores to their blocks and all frees of them.
  fence();
  PageSet(heap, pool_set).insert(run);
}

// Returns pages whose records already say that they are free.
CUHEAP_INLINE void return_pages(const Layout &heap, Run run) {
  post_add(page_count_part(heap), u64(run.pages) << 32 | run.pages);
  put_back(heap, run);
}

// Pages that were taken from the pool. Unless there are none, the caller must `finish_claim`.
struct Claim {
  u32 first, pages;
  u32 emptied; // A word of the pool that this has left empty, or `no_word`.
};

// Takes the first run in `wanted` that is still free, cut down to a multiple of `unit` pages.
CUHEAP_INLINE Claim claim_run(const Layout &heap, Run wanted, u32 unit) {
  const PageSet pool(heap, pool_set);
  const u32 end = wanted.first + wanted.pages;
  u32 first = wanted.first, page = first, emptied = no_word; // All from `first` to `page` is held.
  u64 lost = 0;                                              // In the word before `page`.
#pragma unroll 1
  for (bool goes_on = page < end; some_lane(goes_on);) {
    if (!goes_on) continue;
    const u32 index = page / 64;
    const u64 bits = bits_from(page, end);
    // Acquire (pages): their cleared records, and the last stores to their old blocks.
    const u64 old = fetch_and<Order::acquire>(pool.word(index), ~bits), got = old & bits;
    // Nobody else can put a page in a word that is all the caller's.
    if (got == ~0ull) post_and(pool.summary(index / 64), ~bit_for(index));
    if (got == old && got != ~0ull) emptied = index;
    const bool starts = page == first;
    page = smaller(index * 64 + 64, end);
    if (starts) first = got != 0 ? index * 64 + lowest_bit(got) : page;
    lost = bits & ~old & (starts ? ~(got - 1) | got : ~0ull);
    goes_on = lost == 0 && page < end && end - first >= unit;
  }
  const u32 held = (lost != 0 ? (page - 1) / 64 * 64 + lowest_bit(lost) : page) - first;
  const u32 pages = held == wanted.pages ? held : held < unit ? 0 : divide_small(held, unit) * unit;
  if (first + pages != page) {
    // Release (pages): what was acquired with those that go back.
    fence();
    for_each_word(first + pages, page, [&](u32 index, u64 spare) {
      if (index == (page - 1) / 64) spare &= ~lost;
      if (spare != 0) pool.insert(index, spare);
    });
  }
  return {first, pages, emptied};
}

// The part of a claim that nobody need wait for. `reached` is that total as it was earlier.
CUHEAP_INLINE void finish_claim(const Layout &heap, Claim claim, u32 reached) {
  const u32 end = claim.first + claim.pages;
  post_add(page_count_part(heap), 0 - u64(claim.pages));
  if (reached < end)
    post_max(&heap.control->totals.value.reached, smaller(((end - 1) | 63) + 1, heap.pages));
  if (claim.emptied != no_word) PageSet(heap, pool_set).tidy(claim.emptied);
}

} // namespace detail
} // namespace cuheap
