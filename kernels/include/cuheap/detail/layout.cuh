// The heap's memory layout. `core/layout.rs` mirrors it, and a test compares the two.
//
//   | Control | stripes | page sets | page records | scratch | sizes | arena of pages |
//   '---------------------------- records ---------------------------'
//
// A page's record is its state, alone in a 32-byte sector, and then a live bit for each slot.
// States side by side would share cache lines, and the frees of the whole chip would queue for a
// few.
//
// No record lies inside or after the arena, so a kernel that overruns a block cannot reach one.
// A change here, or to the parameters of a slow path, needs a new version in `stamp_layout` and in
// the mirror.
#pragma once

#include "poison.cuh"

namespace cuheap {
namespace detail {

constexpr u32 granule_shift = 4; // Blocks start on 16-byte granules.
constexpr u32 granule_bytes = 1u << granule_shift;
constexpr u32 class_count = 44;
constexpr u32 max_stripes = 256;
constexpr u32 pool_parts = 8;
constexpr u32 no_page = ~0u;
constexpr u32 state_words = 8; // In a page's record, before the live bits.

struct Control;
struct Stripe;

// Where a heap's parts are. It is constant for the heap's life, and is passed by value.
struct Layout {
  Control *control;
  Stripe *stripes;
  u64 *sets; // One page set for each class, then the pool's, then that of the pages with memory.
  u32 *page_records;
  u8 *sizes; // One byte for each granule. See registry.cuh.
  u8 *arena; // Aligned to a page.
  u32 *host_flag;
  u32 pages;
  u32 page_shift;  // 12 to 16: small heaps have small pages, so that every class can have some.
  u32 stripe_mask; // The stripe count, a power of two, less one.
  u32 set_words;
  u32 set_middle; // Where a set's middle level starts, in words.
  u32 set_leaves;
  u32 record_words; // The length of a page's record.
  u32 granules;     // In a page.
};

// A value on a cache line of its own, so that traffic to it delays no other.
template <class T> struct alignas(128) Alone {
  T value;
};

// What went wrong on the device since the last drain or reset.
struct FaultLog {
  u32 any_failure; // Set once the host's flag is.
  u32 first_failure_taken;
  u64 first_failed_size;
  u64 failed_bytes_overflowed;
  u64 bad_frees;
  u64 first_bad_free;
};

// The records of one size class.
struct alignas(128) ClassRecord {
  // The places that may hold a free slot of this class: active cursors in the high half, and listed
  // slabs in the low. Each is counted before it holds one and
  // uncounted after, so zero proves that there is none.
  u64 holders;
  alignas(32) u64 active_stripes[max_stripes / 64];
};

// The pages that have memory: in all, and in each part of the pool word.
struct Presence {
  u32 pages;
  u32 parts[pool_parts];
};

struct Control {
  Alone<Layout> layout;        // See `resident`.
  Alone<u64> pool[pool_parts]; // See pool.cuh.
  Alone<u64> rover;            // Where the next search for pages starts.
  Alone<u64> missing_run;      // A run length that the pool, at one version, was shown to lack.
  Alone<u64> held_classes;     // A hint: the classes that have holders.
  Alone<u32> active_cursors;   // See cursor.cuh.
  Alone<Presence> present;
  Alone<FaultLog> faults;
  ClassRecord classes[class_count];
};

// One copy of everything that each request updates. Warps spread over the stripes by place.
struct alignas(128) Stripe {
  u64 cursors[class_count]; // See cursor.cuh.
  u64 failed_requests;
  u64 failed_bytes;
};

// The layout at an address that outlined functions can take. A kernel parameter would have to be
// copied to every thread's stack for that. bind.cu keeps its layout in constant memory already.
CUHEAP_DEVICE const Layout &resident(const Layout &heap) {
#ifdef CUHEAP_LAYOUT_IS_RESIDENT
  return heap;
#else
  return heap.control->layout.value;
#endif
}

// A page's state is one word, so that an atomic on the count also sees the class:
//
//   31   26  25       24     13  12    0
//   | kind | listed | resume   | room  |
//
// A slab's room is its slots that are neither live nor promised to a cursor or a lane.
//   room = capacity - live - promised
//   room > 0  <=>  the slab is listed, or the lane that made the first room is listing it
//   listed     =>  the slab is a holder, and is in its class's page set but for a moment
// `resume` is a hint: the slot at which the next search for holes should start.
// A span's later pages have the distance back to its first in place of the last two.
constexpr u32 kind_shift = 26;
constexpr u32 resume_shift = 13;
constexpr u32 state_listed = 1u << 25;
constexpr u32 state_number = state_listed - 1;
constexpr u32 state_free = 0;
constexpr u32 state_span_head = 1u << kind_shift;
constexpr u32 state_span_tail = 2u << kind_shift;
constexpr u32 first_slab_kind = 3;

CUHEAP_DEVICE u32 slab_state(u32 size_class) {
  return (first_slab_kind + size_class) << kind_shift;
}
CUHEAP_DEVICE u32 class_of_state(u32 state) { return (state >> kind_shift) - first_slab_kind; }
CUHEAP_DEVICE bool is_slab(u32 state) { return class_of_state(state) < class_count; }
CUHEAP_DEVICE bool is_span_tail(u32 state) { return (state & ~state_number) == state_span_tail; }
CUHEAP_DEVICE u32 room_of(u32 state) { return state & ((1u << resume_shift) - 1); }
CUHEAP_DEVICE u32 resume_of(u32 state) { return (state & state_number) >> resume_shift; }

CUHEAP_DEVICE u32 page_bytes(const Layout &heap) { return 1u << heap.page_shift; }
CUHEAP_DEVICE u64 arena_bytes(const Layout &heap) { return u64(heap.pages) << heap.page_shift; }

CUHEAP_DEVICE u8 *page_start(const Layout &heap, u32 page) {
  return heap.arena + (u64(page) << heap.page_shift);
}

// At least `arena_bytes` for any address outside the arena, null included.
CUHEAP_DEVICE u64 arena_offset(const Layout &heap, const void *address) {
  return reinterpret_cast<u64>(address) - reinterpret_cast<u64>(heap.arena);
}

CUHEAP_DEVICE u32 *page_state(const Layout &heap, u32 page) {
  return heap.page_records + page * heap.record_words;
}

// The word that holds a slot's live bit.
CUHEAP_DEVICE u32 *live_word(const Layout &heap, u32 page, u32 slot) {
  return heap.page_records + (page * heap.record_words + state_words + slot / 32);
}

// Equal for slots that share that word.
CUHEAP_DEVICE u32 word_key(u32 page, u32 slot) { return page << 7 | slot / 32; }

} // namespace detail
} // namespace cuheap
