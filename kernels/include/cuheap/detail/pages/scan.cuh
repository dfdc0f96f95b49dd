// Reads the pool's bitmap as runs of free pages.
#pragma once

#include "page_set.cuh"

namespace cuheap {
namespace detail {

// Which runs of free pages to look at.
struct Scan {
  u32 from, before; // A run must start between these pages.
  u32 least;        // A shorter one is left out.
  u32 enough;       // A longer one is reported soon after it has this many, and only once.
  bool whole;       // Leave out a run that began before `from`, instead of cutting it.
};

// The bits that are the last of `length` set bits in a row.
CUHEAP_INLINE u64 last_of_runs(u64 bits, u32 length) {
  if (length > 64) return 0;
#pragma unroll 1
  for (u32 known = 1; known < length && bits != 0; known *= 2)
    bits &= bits << smaller(known, length - known);
  return bits;
}

// Calls `visit(run)` in address order, until it returns true. With `also`, the pages of that set
// count as free too. They must be in the pool's summary.
template <class Visit>
CUHEAP_INLINE void scan_runs(const Layout &heap, Scan scan, Visit visit, u32 also = pool_set) {
  keep_on_stack(scan);
  const PageSet pool(heap, pool_set);
  const u32 cut = scan.whole ? 0 : scan.from;
  const auto is_wanted = [&](u32 first) {
    return larger(first, cut) - scan.from < scan.before - scan.from;
  };
  const auto stops_at = [&](u32 first, u32 end) {
    first = larger(first, cut);
    return is_wanted(first) && first + scan.least <= end && visit(Run{first, end - first});
  };
  // Each turn reads 256 pages. The run that reaches them began at `start`, which is `page` if there
  // is none, and `no_page` if it has been reported.
  u32 page = (larger(scan.from, 1u) - 1) / 256 * 256, start = page;
  keep_on_stack(start);
  while (page < scan.before || is_wanted(start)) {
    u64 words[4] = {};
    if (page / 64 < set_words(heap)) {
      load_four(pool.word(page / 64), words);
#pragma unroll
      for (u32 i = 0; i < 4 && also != pool_set; ++i)
        words[i] |= load(PageSet(heap, also).word(page / 64 + i));
    }
    if ((words[0] | words[1] | words[2] | words[3]) == 0 && start >= page) {
      const u32 next = pool.next_word(page / 64 + 4, (scan.before + 63) / 64);
      if (next == no_word) return;
      start = page = next / 4 * 256;
      continue;
    }
    const u32 end = page + 256;
    if ((words[0] & words[1] & words[2] & words[3]) == ~0ull) page = end;
#pragma unroll 1
    for (; page < end; page += 64) {
      const u64 used = ~words[0];
      words[0] = words[1], words[1] = words[2], words[2] = words[3];
      if (used == 0) continue;
      // The pages in use that come right after a run that is long enough.
      u64 ends = last_of_runs(~used, scan.least) << 1 & used;
      keep_on_stack(ends);
      if (page + lowest_bit(used) - start >= scan.least) ends |= used & (0 - used);
#pragma unroll 1
      for (; ends != 0; ends &= ends - 1) {
        const u64 before = used & (ends - 1) & ~ends;
        if (stops_at(before != 0 ? page + highest_bit(before) + 1 : start, page + lowest_bit(ends)))
          return;
      }
      start = page + highest_bit(used) + 1;
    }
    if (page - smaller(larger(start, cut), page) >= scan.enough) {
      if (stops_at(start, page)) return;
      start = no_page;
    }
  }
}

} // namespace detail
} // namespace cuheap
