// The pool of free pages: taking them and giving them back, inside the gate.
//
// Clearing a page's bit in the pool's set makes the page the caller's alone.
//
// A launch ends with pages coming back, so whoever returns them waits for nothing. It only has to
// count them inside the gate. A survey waits for the rest: see recount.cuh.
#pragma once

#include "gate.cuh"
#include "page_set.cuh"

namespace cuheap {
namespace detail {

// It is exact while the gate is closed and empty. Its parts are added up.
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

CUHEAP_INLINE void count_returned(const Layout &heap, u32 pages) {
  post_add(page_count_part(heap), u64(pages) << 32 | pages);
}

// Inside the gate. Returns pages whose records already say that they are free.
CUHEAP_INLINE void return_pages(const Layout &heap, Run run) {
  count_returned(heap, run.pages);
  // Release (pages, words): their next owner must see their cleared records, and come after all
  // stores to their blocks and all frees of them.
  fence();
  PageSet(heap, pool_set).post(run);
}

// The same for `lanes` that are leaving the gate, whose fence serves for both. A run may be empty.
// A crowd would queue for the count, so lanes with runs of one length add to it as one.
template <class Lanes>
CUHEAP_INLINE void leave_gate_with_pages(const Layout &heap, Lanes lanes, u32 stripe, Run run) {
  const PageSet pool(heap, pool_set);
  const auto alike = group_within(lanes, run.pages);
  if (run.pages != 0 && alike.leads()) count_returned(heap, run.pages * alike.count());
  const u64 summary = run.pages != 0 ? load(pool.summary(run.first / 4096)) : 0;
  leave_gate(heap, lanes, stripe);
  // A crowd would queue to set one bit of the summary. If it was set, it stays so: only a survey
  // could take it back, and that waits for these pages.
  pool.post(run, summary >> needed_only_now(run.first / 64 % 64) & 1);
}

// Clears `bits` in a word of the pool, and gives the word as it was.
CUHEAP_INLINE u64 take_from_word(const Layout &heap, u32 index, u64 bits) {
  const PageSet pool(heap, pool_set);
  // Acquire (pages): their cleared records, and the last stores to their old blocks.
  const u64 old = fetch_and<Order::acquire>(pool.word(index), ~bits);
  // Nobody else can put a page in a word that is all the caller's. Any other word that is left
  // empty stays in the summary until a survey.
  if ((old & bits) == ~0ull) post_and(pool.summary(index / 64), ~bit_for(index));
  return old;
}

// Takes all the pages of a run, or none. The caller must `finish_claim` if it gets them.
CUHEAP_INLINE Run claim_run(const Layout &heap, Run wanted) {
  const PageSet pool(heap, pool_set);
  const u32 end = wanted.first + wanted.pages;
  u32 page = wanted.first;
  u64 lost = 0; // In the word before `page`.
#pragma unroll 1
  for (bool goes_on = page < end; some_lane(goes_on);) {
    if (!goes_on) continue;
    const u32 index = page / 64;
    const u64 bits = bits_from(page, end), old = take_from_word(heap, index, bits);
    page = smaller(index * 64 + 64, end);
    lost = bits & ~old;
    goes_on = lost == 0 && page < end;
  }
  if (lost == 0) return wanted;
  // Release (pages): what was acquired with those that go back.
  fence();
  for_each_word(wanted.first, page, [&](u32 index, u64 spare) {
    if (index == (page - 1) / 64) spare &= ~lost;
    if (spare != 0) pool.post(index, spare);
  });
  return {wanted.first, 0};
}

// A lane's view of what its team has taken from the pool.
struct Haul {
  Run claim;
  u32 index; // The lane's word.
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
  const u32 losers = ballot(lanes, lost != 0) & team.peers, from = losers != 0 ? losers : lanes;
  const u32 before = shuffle(lanes, index * 64 + lowest_bit(lost | 1ull << 63), lowest_bit(from));
  const u32 after = shuffle(lanes, index * 64 + highest_bit(lost | 1) + 1, highest_bit(from));
  if (losers != 0 && before - first >= end - after) {
    end = before;
  } else if (losers != 0) {
    first = after;
  }
  const u32 pages = divide_small(end - first, unit) * unit;
  return {{first, pages}, index, bits & old & ~bits_between(index, first, first + pages)};
}

// Comes after a fence.
CUHEAP_INLINE void put_spare_back(const Layout &heap, Haul haul) {
  if (haul.spare != 0) PageSet(heap, pool_set).post(haul.index, haul.spare);
}

// Called together by `lanes`. The part of a claim that nobody need wait for. `reached` is that
// total as it was earlier.
template <class Lanes>
CUHEAP_INLINE void finish_claim(const Layout &heap, Lanes lanes, Run claim, u32 reached) {
  const auto alike = group_within(lanes, claim.pages);
  const u32 end = claim.first + claim.pages, last_end = shuffle(lanes, end, alike.last());
  if (alike.leads()) post_add(page_count_part(heap), 0 - u64(claim.pages * alike.count()));
  // The last lane's claim is mostly the highest.
  if (reached < end && (end > last_end || alike.rank() == alike.count() - 1))
    post_max(&heap.control->totals.value.reached, smaller(((end - 1) | 63) + 1, heap.pages));
}

} // namespace detail
} // namespace cuheap
