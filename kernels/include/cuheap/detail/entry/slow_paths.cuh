// The functions that `allocate` and `release` call. See platform/linkage.cuh.
#pragma once

#include "../slabs/cursor.cuh"
#include "request.cuh"

namespace cuheap {
namespace detail {

// All but the last are called together by `lanes`. Their parameters fit the twelve registers that a
// call has for them.

// A lane's part in a round.
struct Round {
  Tickets tickets; // As its group's draw found them.
  Group group;
  Request request;
};

// Each group whose draw has made it a cursor's owner refills that cursor, and the other lanes help.
// Those of its lanes that got no ticket come back as a group of their own, with new tickets if
// there were pages.
CUHEAP_SLOW_PATH Round cuheap_refill(PassedLayout passed, u32 lanes, u32 stripe, Round round);

// The stripe of each lane with a class has turned to its holes, and gives up that cursor's tickets.
CUHEAP_SLOW_PATH void cuheap_turn_to_holes(PassedLayout passed, u32 lanes, u32 stripe,
                                           u32 size_class);

// One step for each request that is at a later stage, or may fail.
CUHEAP_SLOW_PATH Progress cuheap_search(PassedLayout passed, u32 lanes, Progress progress);

// For a `free` that is out of the ordinary. Each lane may have an `address` that is no slot's
// start, or the slots in `dead`, counted from that address, may not have been live. Bad frees are
// counted unless `dead` is zero. The lane may also have made room in the watched slab at `page`.
CUHEAP_SLOW_PATH void cuheap_finish_release(PassedLayout passed, u32 lanes, const void *address,
                                            u32 dead, bool is_slot, u32 page);

// Returns the last pages of a span that has shrunk.
CUHEAP_SLOW_PATH void cuheap_return_spare_pages(PassedLayout passed, u32 first, u32 pages);

} // namespace detail
} // namespace cuheap
