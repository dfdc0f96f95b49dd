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

// Clears `bits` in a word of the pool, and gives the word as it was.
CUHEAP_INLINE u64 take_from_word(const Layout &heap, u32 index, u64 bits) {
  const PageSet pool(heap, pool_set);
  // Acquire (pages): their cleared records, and the last stores to their old blocks.
  const u64 old = fetch_and<Order::acquire>(pool.word(index), ~bits);
  // Nobody else can put a page in a word that is all the caller's.
  if ((old & bits) == ~0ull) post_and(pool.summary(index / 64), ~bit_for(index));
  return old;
}

// Takes all the pages of a run, or none.
CUHEAP_INLINE Claim claim_run(const Layout &heap, Run wanted) {
  const PageSet pool(heap, pool_set);
  const u32 end = wanted.first + wanted.pages;
  u32 page = wanted.first, emptied = no_word;
  u64 lost = 0; // In the word before `page`.
#pragma unroll 1
  for (bool goes_on = page < end; some_lane(goes_on);) {
    if (!goes_on) continue;
    const u32 index = page / 64;
    const u64 bits = bits_from(page, end), old = take_from_word(heap, index, bits);
    if ((old & ~bits) == 0 && old != ~0ull) emptied = index;
    page = smaller(index * 64 + 64, end);
    lost = bits & ~old;
    goes_on = lost == 0 && page < end;
  }
  if (lost == 0) return {wanted.first, wanted.pages, emptied};
  // Release (pages): what was acquired with those that go back.
  fence();
  for_each_word(wanted.first, page, [&](u32 index, u64 spare) {
    if (index == (page - 1) / 64) spare &= ~lost;
    if (spare != 0) pool.insert(index, spare);
  });
  return {wanted.first, 0, no_word};
}

// A lane's view of what its team has taken from the pool.
struct Haul {
  Claim claim;
  u32 index; // The lane's word, if it must `settle_word`, and else `no_word`.
  u64 spare; // The pages there that it took in vain.
};

// Called together by `lanes`. Each `team` takes what it can of a run in one round trip, with a lane
// for each word. If pages in it are in use, it keeps those before the first or those after the
// last, whichever are more. They are cut down to a multiple of `unit`.
CUHEAP_BULKY Haul haul_pages(const Layout &heap, u32 lanes, Group team, Run wanted, u32 unit) {
  u32 first = wanted.first, end = first + wanted.pages;
  // A run may touch one word more than there are lanes. Its shorter end is then left out.
  const u32 head = 64 - first % 64;
  if (wanted.pages > 2 * head + (team.count() - 1) * 64) first += head;
  end = smaller(end, (first / 64 + team.count()) * 64);
  const u32 index = first / 64 + team.rank();
  const u64 bits = bits_between(index, first, end);
  const u64 old = bits != 0 ? take_from_word(heap, index, bits) : 0, lost = bits & ~old;
  const u64 taken = bits & old;
  const bool has_emptied = old == taken && old != 0 && old != ~0ull;
  const u32 losers = ballot(lanes, lost != 0) & team.peers, from = losers != 0 ? losers : lanes;
  const u32 before = shuffle(lanes, index * 64 + lowest_bit(lost | 1ull << 63), lowest_bit(from));
  const u32 after = shuffle(lanes, index * 64 + highest_bit(lost | 1) + 1, highest_bit(from));
  if (losers != 0 && before - first >= end - after) {
    end = before;
  } else if (losers != 0) {
    first = after;
  }
  const u32 pages = divide_small(end - first, unit) * unit;
  const u64 spare = taken & ~bits_between(index, first, first + pages);
  const bool needs_tidying = has_emptied && spare == 0;
  if (needs_tidying) PageSet(heap, pool_set).forget(index);
  return {{first, pages, no_word}, needs_tidying || spare != 0 ? index : no_word, spare};
}

// Comes after a fence. Puts a lane's spare pages back, or finishes tidying its word.
CUHEAP_INLINE void settle_word(const Layout &heap, Haul haul) {
  if (haul.index != no_word) PageSet(heap, pool_set).recheck(haul.index, haul.spare);
}

// The part of a claim that nobody need wait for. `reached` is that total as it was earlier. Of a
// team's lanes, only one `counts` the pages.
CUHEAP_INLINE void finish_claim(const Layout &heap, Claim claim, u32 reached, bool counts = true) {
  const u32 end = claim.first + claim.pages;
  if (counts) post_add(page_count_part(heap), 0 - u64(claim.pages));
  if (counts && reached < end)
    post_max(&heap.control->totals.value.reached, smaller(((end - 1) | 63) + 1, heap.pages));
  if (claim.emptied != no_word) PageSet(heap, pool_set).tidy(claim.emptied);
}

} // namespace detail
} // namespace cuheap
