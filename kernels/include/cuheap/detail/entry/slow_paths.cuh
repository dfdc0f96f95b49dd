// The functions that `allocate` and `release` call. See platform/linkage.cuh.
#pragma once

#include "../slabs/cursor.cuh"
#include "../slabs/holes.cuh"
#include "request.cuh"

namespace cuheap {
namespace detail {

// Those that take `lanes` are called together by them. All parameters fit the twelve registers that
// a call has for them.

// A lane's part in a round.
struct Round {
  Tickets tickets; // As its group's draw found them.
  Group group;
  Request request;
};

// Each group whose draw has made it a cursor's owner refills that cursor, and the other lanes help.
// Those of its lanes that got no ticket come back as a group of their own, with new tickets if
// there were pages.
CUHEAP_WRAPPED_PATH Round cuheap_refill(PassedLayout passed, u32 lanes, u32 stripe, Round round);

// Mends a class's set after a group of `count` has used a slab up. It puts back what was
// reserved in excess, and drops the slab. With `no_page` the search had found no slab, and this
// leaves a better hint, or says that the set is empty.
CUHEAP_WRAPPED_PATH Reservation cuheap_mend_set(PassedLayout passed, u32 stripe, u32 size_class,
                                                Reservation reserved, u32 count);

// One step for each request that is at a later stage, or may fail.
CUHEAP_WRAPPED_PATH Progress cuheap_search(PassedLayout passed, u32 lanes, Progress progress);

// Those three, as `allocate` calls them. See `CUHEAP_WRAPPED_PATH`.
//
// A whole program has a kernel's functions right after it, sorted by the length and then the
// letters of their names. A launch fetches the code near its start, so a first refill is up to 20
// us faster if this one comes first.
template <class Source>
CUHEAP_STEP Round make_grant(Source source, u32 lanes, u32 stripe, Round round) {
  return cuheap_refill(layout_of(source), lanes, stripe, round);
}
template <class Source>
CUHEAP_STEP Reservation mend_class_set(Source source, u32 stripe, u32 size_class,
                                       Reservation reserved, u32 count) {
  return cuheap_mend_set(layout_of(source), stripe, size_class, reserved, count);
}
template <class Source>
CUHEAP_STEP Progress search_further(Source source, u32 lanes, Progress progress) {
  return cuheap_search(layout_of(source), lanes, progress);
}

// For a `free` that is out of the ordinary. Each lane may have an `address` that is no slot's
// start, or the slots in `dead`, counted from that address, may not have been live. Bad frees are
// counted unless `dead` is zero. The lane may also have left a slab at `page` that is watched,
// or empty.
CUHEAP_SLOW_PATH void cuheap_finish_release(PassedLayout passed, u32 lanes, const void *address,
                                            u32 dead, bool is_slot, u32 page);

// Returns the last pages of a span that has shrunk.
CUHEAP_SLOW_PATH void cuheap_return_spare_pages(PassedLayout passed, u32 first, u32 pages);

// The rest are for a checked heap. This labels and paints a new raw block, and gives the block in
// it.
CUHEAP_SLOW_PATH void *cuheap_dress_block(PassedLayout passed, void *start, u32 lead_shift);

// A block that is being freed. It is all zeros if there is none.
struct Marked {
  const u8 *raw;
  Block block;
};

// The three steps of a `free` are calls of their own, since one would save far more registers.
//
// The first marks the block that starts at `address` as freed, if it is live. If it has
// damage, the block's start is null.
CUHEAP_SLOW_PATH Marked cuheap_mark_freed(PassedLayout passed, const void *address);
// The second paints it and holds it back. It gives the raw block that this evicts, or null.
CUHEAP_SLOW_PATH const u8 *cuheap_hold_block(PassedLayout passed, const u8 *raw, Block block);
// The third looks at that one's paint. It is false for all lanes of a call if one has damage.
CUHEAP_SLOW_PATH bool cuheap_kept_paint(PassedLayout passed, const u8 *start);

// Reports that no live block starts at `address`.
CUHEAP_SLOW_PATH void cuheap_report_free(PassedLayout passed, const void *address);

// Finds the first byte that has been overwritten in a raw block, if any, and reports it. It mends
// the block, so that it is reported once, and gives it. One that `is_being_freed` has been marked,
// but still has the paint of a live one.
CUHEAP_SLOW_PATH Marked cuheap_report_damage(PassedLayout passed, const u8 *start,
                                             bool is_being_freed);

// Each lane passes a raw block that has been held back, or null.
template <class Source>
CUHEAP_INLINE void check_held_blocks(const Source &source, const u8 *start) {
  if (!cuheap_kept_paint(layout_of(copy_of(source)), start))
    cuheap_report_damage(layout_of(copy_of(source)), start, false);
}

// Checks a live block, and paints the guard for the size that it is about to get.
CUHEAP_SLOW_PATH void cuheap_move_guard(PassedLayout passed, u8 *start, u64 size);

} // namespace detail
} // namespace cuheap
