// The pool of free pages, from which slabs and spans take runs.
//
// Clearing a page's bit in the pool's set makes the page the caller's alone.
// Each search draws its starting page from the rover, so searches that run at once do not collide.
// The pool word counts the free pages:
//
//   63      25  24       23    0
//   | version | frozen | count |
//
// A page is counted before it enters the pool's set and uncounted after it has left, so a count of
// zero proves that there is none. Every change of the count changes the version.
//
// The word is the sum of several parts, since frees would queue for one. A sum is the word as it
// was at some moment only if a second one, after a fence, is equal.
#pragma once

#include "page_set.cuh"

namespace cuheap {
namespace detail {

constexpr u64 pool_frozen = 1ull << 24;
constexpr u64 pool_version_step = pool_frozen << 1;

CUHEAP_DEVICE u32 free_pages(u64 pool) { return static_cast<u32>(pool & (pool_frozen - 1)); }
CUHEAP_DEVICE u64 pool_version(u64 pool) { return pool & ~(pool_version_step - 1); }

CUHEAP_DEVICE u64 *pool_part(const Layout &heap, u32 page) {
  return &heap.control->pool[page / 64 % pool_parts].value;
}

CUHEAP_DEVICE u64 read_pool(const Layout &heap) {
  u64 sum = 0;
#pragma unroll
  for (u32 part = 0; part < pool_parts; ++part) sum += load(&heap.control->pool[part].value);
  return sum;
}

struct Run {
  u32 first;
  u32 pages; // Zero when there is no run.
};

// The rover is a lap number above a page number. All who saw one lap start the same next one.
CUHEAP_DEVICE void start_next_lap(const Layout &heap, u64 rover) {
  const u64 next = (rover | ~0u) + 1;
  if (next == 0) {
    store(&heap.control->rover.value, next);
  } else {
    fetch_max<Order::relaxed>(&heap.control->rover.value, next);
  }
}

// The bits of `page`'s word that lie from `page` up to `end`.
CUHEAP_DEVICE u64 run_bits(u32 page, u32 end) {
  return low_bits<u64>(smaller(end - page, 64u)) << page % 64;
}

// Passes on everything that the caller did or saw.
CUHEAP_DEVICE void insert_run(const Layout &heap, u32 page, u32 end) {
  fence();
  for (; page < end; page = (page | 63) + 1)
    PageSet(heap, pool_set).insert(page / 64, run_bits(page, end));
}

// Counts a run's pages as free, for a `sign` of 1, or uncounts them, for -1.
CUHEAP_DEVICE void count_run(const Layout &heap, Run run, int sign) {
  const u32 end = run.first + run.pages;
#pragma unroll 1
  for (u32 page = run.first; page < end; page = (page | 63) + 1) {
    const int pages = static_cast<int>(smaller((page | 63) + 1, end) - page);
    fetch_add<Order::relaxed>(pool_part(heap, page), pool_version_step + sign * pages);
  }
}

// Keeps the rover near the pages in use, which leaves the arena's end whole for long spans. With no
// slack it would keep meeting the runs that cursors hold, and find only short ones between them.
CUHEAP_OUTLINED void recall_rover(const Layout &heap) {
  const u64 rover = load(&heap.control->rover.value);
  const u32 pages = load(&heap.control->present.value.pages);
  const u32 used = pages - smaller(free_pages(read_pool(heap)), pages);
  if (static_cast<u32>(rover) > 2 * used + pages / 4) start_next_lap(heap, rover);
}

// Returns pages whose states already say that they are free.
CUHEAP_DEVICE void return_pages(const Layout &heap, Run run) {
  count_run(heap, run, 1);
  insert_run(heap, run.first, run.first + run.pages);
}

// Gives every page of a run the same state. A whole SM may be waiting, so the stores go in batches.
CUHEAP_DEVICE void set_states(const Layout &heap, Run run, u32 state) {
  constexpr u32 batch = 8;
  u32 *const first = page_state(heap, run.first);
  const u32 stride = heap.record_words;
#pragma unroll 1
  for (u32 done = 0; done < run.pages; done += batch) {
#pragma unroll
    for (u32 i = done; i < done + batch; ++i)
      if (i < run.pages) store(first + i * stride, state);
  }
}

// The first run of `pages` free pages from `from` on whose address is a multiple of `align` pages,
// or `no_page`. Adds the free pages that it passes to `seen`.
CUHEAP_DEVICE u32 find_run(const Layout &heap, u32 from, u32 pages, u32 align, u32 &seen) {
  const PageSet pool(heap, pool_set);
  const u32 skew = static_cast<u32>(reinterpret_cast<u64>(heap.arena) >> heap.page_shift);
  u32 start = from; // No page from here up to the one being looked at is in use.
  for (u32 word = from / 64; word < leaf_words(heap);) {
    const u64 free = load<Order::acquire>(pool.leaf(word));
    seen += count_bits(free);
    for (u64 used = ~free & ~0ull << (larger(start, word * 64) % 64);;) {
      const u32 end = word * 64 + (used == 0 ? 64 : lowest_bit(used));
      const u32 first = start + ((0 - skew - start) & (align - 1));
      if (first + pages <= end) return first;
      if (used == 0) break;
      const u64 past_used = used + (used & (0 - used)); // Carries through the lowest used pages.
      start = word * 64 + (past_used == 0 ? 64 : lowest_bit(past_used));
      used &= past_used;
    }
    word += 1;
    if (free == 0) {
      word = pool.next_word(word);
      start = word * 64;
    }
  }
  return no_page;
}

// Takes up to `most` pages that follow each other from `first`, or none if fewer than `least` do.
// The caller must end with `finish_claim`.
CUHEAP_DEVICE u32 claim_run(const Layout &heap, u32 first, u32 least, u32 most) {
  const PageSet pool(heap, pool_set);
  const u32 end = smaller(first + most, heap.pages);
  u32 page = first;
  while (page < end) {
    const u64 wanted = run_bits(page, end);
    const u64 won = pool.remove(page / 64, wanted);
    const u64 lost = wanted & ~won;
    const u64 kept = won & ((lost & (0 - lost)) - 1);
    if (won != kept) {
      fence();
      pool.insert(page / 64, won & ~kept);
    }
    page += count_bits(kept);
    if (lost != 0) break;
  }
  if (page - first >= least) return page - first;
  if (page != first) insert_run(heap, first, page);
  return 0;
}

// The part of a claim that nobody need wait for. If the pages are for slabs, the caller has made a
// fence since it was counted as their holder. That pairs with the one in `find_stripe`.
CUHEAP_OUTLINED void finish_claim(const Layout &heap, Run run) {
  count_run(heap, run, -1);
#pragma unroll 1
  for (u32 page = run.first; page < run.first + run.pages; page = (page | 63) + 1)
    PageSet(heap, pool_set).tidy(page / 64);
}

// One search, from the rover to the arena's end. `first` is `no_page` if it reached the end.
CUHEAP_DEVICE Run search_from_rover(const Layout &heap, u32 least, u32 most, u32 align) {
  const u64 rover = fetch_add<Order::relaxed>(&heap.control->rover.value, u64(most));
  const u32 from = static_cast<u32>(rover);
  u32 seen = 0;
  const u32 first = find_run(heap, from, least, align, seen);
  if (first == no_page) {
    start_next_lap(heap, rover);
    return {no_page, 0};
  }
  if (first != from)
    fetch_max<Order::relaxed>(&heap.control->rover.value, rover - from + first + most);
  return {first, claim_run(heap, first, least, most)};
}

// From one to `most` pages in a row, or none if the pool is empty. `pool` is its word, lately read.
// The caller must end with `finish_claim`.
CUHEAP_DEVICE Run take_some_pages(const Layout &heap, u64 pool, u32 most) {
  for (;; pool = read_pool(heap)) {
    if (free_pages(pool) == 0) return {no_page, 0};
    if ((pool & pool_frozen) == 0) {
      const Run run = search_from_rover(heap, 1, most, 1);
      if (run.pages != 0) return run;
      if (run.first != no_page) continue;
    }
    pause();
  }
}

// The last word on whether a run exists. The caller has frozen the pool, so no new search starts,
// and soon a scan meets every counted page while the count stands still.
CUHEAP_OUTLINED u32 search_frozen_pool(const Layout &heap, u32 pages, u32 align) {
  for (;; pause()) {
    const u64 pool = read_pool(heap);
    fence();
    u32 seen = 0;
    const u32 first = find_run(heap, 0, pages, align, seen);
    if (first != no_page) {
      if (claim_run(heap, first, pages, pages) != 0) return first;
    } else if (seen == free_pages(pool) && read_pool(heap) == pool) {
      // Release: whoever reads this must see no older parts of the pool word.
      if (align == 1)
        store<Order::release>(&heap.control->missing_run.value, pool_version(pool) | pages);
      return no_page;
    }
  }
}

// Exactly `pages` pages in a row, or `no_page` if the pool has no such run. The caller must end
// with `finish_claim`.
CUHEAP_DEVICE u32 take_run(const Layout &heap, u32 pages, u32 align) {
  u64 *const pool_word = pool_part(heap, 0);
  for (u32 laps = 0;;) {
    const u64 missing = load<Order::acquire>(&heap.control->missing_run.value);
    const u64 pool = read_pool(heap);
    if (missing != 0 && pool_version(missing) == pool_version(pool) && free_pages(missing) <= pages)
      return no_page;
    if (free_pages(pool) < pages) {
      fence();
      if (read_pool(heap) == pool) return no_page;
    } else if (pool & pool_frozen) {
      pause(1024);
    } else if (laps < 2) {
      const Run run = search_from_rover(heap, pages, pages, align);
      if (run.pages != 0) return run.first;
      laps += run.first == no_page;
    } else if (fetch_or<Order::acquire>(pool_word, pool_frozen) & pool_frozen) {
      laps = 1;
    } else {
      const u32 first = search_frozen_pool(heap, pages, align);
      fetch_and<Order::release>(pool_word, ~pool_frozen);
      return first;
    }
  }
}

} // namespace detail
} // namespace cuheap
