// Where a heap's parts lie. The host mirrors this file, and a test compares the two.
//
//   | page heads | page shapes | Control | stripes | page sets | scratch | slot tables | arena |
//          <--- 0        <--- 0 ^ control                                       <--- 0 ^ arena
//
// What there is one of for each page counts downwards, so two pointers find everything. No record
// lies inside or after the arena, where a kernel that overruns a block could reach it.
//
// records/ says what the bits mean. It uses platform/, and follows no protocol.
#pragma once

#include "../platform/poison.cuh"

namespace cuheap {
namespace detail {

constexpr u32 granule_shift = 4; // Blocks start on 16-byte granules.
constexpr u32 granule_bytes = 1u << granule_shift;
constexpr u32 sector_bytes = 32; // The unit of the caches.
constexpr u32 class_count = 55;
constexpr u32 max_stripes = 32;
constexpr u32 pages_per_stripe = 128; // At least, unless there is only one.
constexpr u32 counter_parts = 4;      // Of a counter for which the whole chip would queue.
constexpr u32 max_page_bits = 23;     // A heap has fewer than 2^23 pages,
constexpr u32 max_align_shift = 38;   // and so fewer than 2^39 bytes.
constexpr u32 no_page = ~0u;

// A head has a state, a span's size, two words, and then sizes.
constexpr u32 head_words = 16, head_sizes = 32;

// The bits of a layout's `modes`.
constexpr u32 checked_mode = 1; // Blocks have labels and guards. See label.cuh.
constexpr u32 quiet_mode = 2;   // The host is asking, and a null is no fault of a kernel's.
constexpr u32 elastic_mode = 4; // It grows while kernels run. See slabs/growth.cuh.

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

struct PageTotals {
  u32 present;  // The pages that have memory.
  u32 reached;  // A hint: no page from here on has been used since the heap was reset.
  u32 numbered; // `reached`, as it was when the host last had the blocks numbered.
};

// See entry/survey.cuh.
struct Survey {
  u32 lock;
  u32 number;
  u32 cycles;       // How long the last one kept the gate closed.
  u32 lowest_free;  // Inverted, so that a maximum finds it.
  u64 room_classes; // The classes that had a free slot.
  u32 longest[max_page_bits + 1];
  u32 ceiling; // The absent pages below this one count as free, since the host may provide them.
};

struct Finding;
struct Mailbox;

// What only a checked heap uses. See entry/check.cuh.
struct Checks {
  u64 *cells;        // Each is zero, `closed_cell`, or a freed block that is held back.
  Finding *findings; // In mapped host memory, which outlasts a crash.
  u64 launch;        // The host's number for the latest kernel, above that of its launch.
  u32 cell_mask;
  u32 stops; // At a bad free.
  u32 found; // Only the first `max_findings` are kept.
  u32 is_closed;
};

struct Control {
  Alone<Mailbox *> mailbox;
  Alone<Checks> checks;
  Alone<FaultLog> faults;
  Alone<u64> page_counts[counter_parts]; // See pages/pool.cuh.
  Alone<u64> rover;                      // See pages/placement.cuh.
  Alone<PageTotals> totals;
  Alone<Survey> survey;
  Alone<u32> next_cell;                           // Of a checked heap. It counts on for ever.
  alignas(128) u64 verdicts[max_align_shift + 1]; // See verdict.cuh.
};

// One copy of everything that each request updates. SMs spread over the stripes.
struct alignas(128) Stripe {
  u64 cursors[class_count];                // See slabs/cursor.cuh.
  alignas(128) u32 surplus[class_count];   // See slabs/room.cuh.
  alignas(128) u32 hole_hint[class_count]; // The summary word of the class's page set to try.
  alignas(128) u32 gate;                   // See pages/gate.cuh.
  u64 failed_requests;
  u64 failed_bytes;
};

// What defines a heap. It is constant for the heap's life, and small enough to be passed in
// registers.
struct BareLayout {
  Control *control;
  u8 *arena; // Aligned to a page.
  u32 pages;
  u8 modes;
  u8 page_shift;   // 12 to 16: small heaps have small pages, so that every class can have some.
  u16 stripe_mask; // The stripe count, a power of two, less one.
};

// The same, with all that follows from it. The fast paths read this from constant memory, where it
// costs neither instructions nor registers. An outlined function takes the former, and works it
// out.
struct Layout {
  // The numbers come first: a kernel built for layout 1 takes these bytes for pointers, and faults.
  u32 pages, page_shift, stripe_mask;
  u32 page_bytes;
  u32 plain_bytes; // A request up to this size needs no guards, and fits a slab of one page.
  u32 head_slots, table_sizes; // See `Slab`.
  u32 head_bytes, table_bytes;
  u32 summary_words, set_stride; // Both are multiples of four. See pages/page_set.cuh.
  u32 modes;
  u64 arena_bytes;
  Control *control;
  u8 *arena;
  u8 *heads; // The end of the first page's head, plus `head_words`.
  u64 *sets;

  Layout() = default;
  CUHEAP_DEVICE Layout(BareLayout heap)
      : pages(heap.pages), page_shift(heap.page_shift), stripe_mask(heap.stripe_mask),
        page_bytes(1u << page_shift), plain_bytes(heap.modes & checked_mode ? 0 : page_bytes / 2),
        head_slots(page_bytes / 1024), table_sizes(page_bytes / 64),
        head_bytes(head_sizes + larger(page_bytes / 512, 16u)), table_bytes(table_sizes * 5),
        summary_words((pages + 16383) / 16384 * 4),
        set_stride(summary_words + (pages + 255) / 256 * 4), modes(heap.modes),
        arena_bytes(u64(pages) << page_shift), control(heap.control), arena(heap.arena),
        heads(reinterpret_cast<u8 *>(control) - (pages + 31) / 32 * 128 + head_words),
        sets(reinterpret_cast<u64 *>(reinterpret_cast<Stripe *>(control + 1) + stripe_mask + 1)) {}

  CUHEAP_DEVICE operator BareLayout() const {
    return {control, arena, pages, u8(modes), u8(page_shift), u16(stripe_mask)};
  }
};

// How an outlined function takes a layout. Where nothing may bound its registers (see
// entry/restraint.cuh), it reads the fields from memory whenever it needs them, and holds none.
#ifdef CUHEAP_STANDALONE
using PassedLayout = const Layout &;
#else
using PassedLayout = BareLayout;
#endif

// The fast paths take a `Source`: a `Layout`, or a small object that converts to one that already
// lies in memory. They pass on a copy. If the original had to lie in memory, every call would store
// it.
template <class Source> CUHEAP_INLINE Source copy_of(const Source &heap) { return heap; }
template <class Source> CUHEAP_INLINE const Layout &layout_of(const Source &heap) { return heap; }

// A layout that is all zeros seems checked and has no classes. So it takes `malloc` and `free` off
// their fast paths, to this. A `Source` that may have no heap overloads it.
template <class Source> CUHEAP_INLINE void require_heap(const Source &) {}

struct LayoutInMemory {
  const Layout &heap;
  CUHEAP_DEVICE operator const Layout &() const { return heap; }
};

// This takes an instruction less than a look at `modes`.
CUHEAP_INLINE bool is_checked(const Layout &heap) { return heap.plain_bytes == 0; }
CUHEAP_INLINE bool is_elastic(const Layout &heap) { return (heap.modes & elastic_mode) != 0; }
CUHEAP_INLINE u32 page_bytes(const Layout &heap) { return heap.page_bytes; }
CUHEAP_INLINE u32 page_granules(const Layout &heap) { return heap.page_bytes >> granule_shift; }
CUHEAP_INLINE u64 arena_bytes(const Layout &heap) { return heap.arena_bytes; }

// The first so many pages have a head and scratch. In an elastic heap, absent pages have neither.
CUHEAP_INLINE u32 recorded_pages(const Layout &heap) {
  return is_elastic(heap) ? smaller(load(&heap.control->totals.value.present), heap.pages)
                          : heap.pages;
}

// Whether a survey may ask the host for more pages.
CUHEAP_INLINE bool can_grow(const Layout &heap) { return recorded_pages(heap) < heap.pages; }

CUHEAP_INLINE u8 *page_start(const Layout &heap, u32 page) {
  return heap.arena + u64(page) * page_bytes(heap);
}

// At least `arena_bytes` for any address outside the arena, null included.
CUHEAP_INLINE u64 arena_offset(const Layout &heap, const void *address) {
  return reinterpret_cast<u64>(address) - reinterpret_cast<u64>(heap.arena);
}

CUHEAP_INLINE Stripe *stripe_at(const Layout &heap, u32 index) {
  return reinterpret_cast<Stripe *>(
      offset_by(reinterpret_cast<u8 *>(heap.control), index, sizeof(Stripe)) + sizeof(Control));
}

CUHEAP_INLINE u32 home_stripe(const Layout &heap) { return place_hint() & heap.stripe_mask; }

// A head starts with some page's state: see `page_state`. The rest serves its own page's span, or
// slab of few slots, whose records would be spread over too many cache lines and TLB entries in the
// slot tables.
CUHEAP_INLINE u8 *page_head(const Layout &heap, u32 page) {
  return offset_by(heap.heads, ~page, heap.head_bytes) - head_words;
}

// Two bits and one byte for each granule of a page. See registry.cuh.
CUHEAP_INLINE u8 *slot_table(const Layout &heap, u32 page) {
  return offset_by(heap.arena, ~page, heap.table_bytes);
}

// Pages that follow each other.
struct Run {
  u32 first;
  u32 pages;
};

} // namespace detail
} // namespace cuheap
