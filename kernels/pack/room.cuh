// Counts how many more blocks of one size are sure to fit. The cursors have been flushed.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

struct RoomQuery {
  u64 size;
  u64 *count;
};

// The runs of `unit` pages that requests are sure to cut from a run. Their tickets may fall
// anywhere, so that some of its first pages stay unused.
CUHEAP_DEVICE u32 sure_cuts(u32 pages, u32 unit) {
  return pages < unit ? 0 : larger((pages - (unit - 1)) / unit, 1u);
}

// Called by one whole thread block. It leaves the rover at the lowest run that fits.
CUHEAP_DEVICE void count_room(Layout heap, const RoomQuery &job) {
  const u64 size = is_checked(heap) ? raw_size(job.size, least_lead_shift) : job.size;
  if (size > arena_bytes(heap)) {
    *job.count = 0;
    return;
  }
  const u32 align_shift = is_checked(heap) ? raw_align_shift(granule_shift) : granule_shift;
  const u32 size_class = class_for_request(heap, size, align_shift);
  const PoolView view = view_pool(heap, all_lanes, read_pool_counts(heap), false);
  // A run gives narrow slabs or spans of `unit` pages, with `each` blocks. While pages are
  // plentiful, it may give wide slabs instead.
  const bool has_slabs = size_class != no_class && slab_width(heap, size_class, false, false) != 0;
  const u32 unit = has_slabs ? 1 : span_pages(heap, size);
  const u32 each = has_slabs ? slab_capacity(heap, size_class, 1) : 1;
  const u32 width = size_class != no_class && allows_wide_slabs(heap, view.free)
                        ? slab_width(heap, size_class, true, false)
                        : 0;

  // Beyond the `sure` blocks, wide slabs are `likely` to add some, and can add so many at `most`.
  u64 sure = 0, likely = 0, most = 0, lowest = ~0ull;
  for (u32 page = threadIdx.x; page < reached_pages(heap); page += pack_threads) {
    const PageState state = {*page_state(heap, page)};
    if (state.starts_slab() && state.size_class() >= size_class &&
        is_aligned(heap, state.size_class(), align_shift))
      sure += state.room();
  }
  const u32 share = (set_words(heap) / 4 + pack_threads - 1) / pack_threads * 256;
  const u32 from = smaller(threadIdx.x * share, heap.pages);
  scan_runs(heap, {from, smaller(from + share, heap.pages), unit, ~0u, true}, [&](Run run) {
    const u64 narrow = u64(sure_cuts(run.pages, unit)) * each;
    sure += narrow;
    lowest = smaller(lowest, u64(run.first) << 32 | run.pages);
    if (width <= 1) return false;
    const u64 capacity = slab_capacity(heap, size_class, width);
    const u32 slabs = sure_cuts(run.pages, width), rest = unit == 1 ? run.pages - slabs * width : 0;
    likely += larger(slabs * capacity + rest * each, narrow) - narrow;
    most += larger(run.pages / width * capacity + run.pages % width / unit * each, narrow) - narrow;
    return false;
  });
  sure = sum_thread_block(sure);
  likely = sum_thread_block(likely);
  most = sum_thread_block(most);
  lowest = reduce_thread_block(lowest, Least());
  if (threadIdx.x != 0) return;

  if (lowest != ~0ull) {
    heap.control->rover.value = u64(count_pages(heap).returned()) << 32 | lowest >> 32;
    // If no request looks for gaps first, that run is cut from its start.
    const bool is_dense =
        view.used + 64 >= view.reached || view.used - view.used / 16 <= lowest >> 32;
    if (is_dense && width <= 1) sure += (u32(lowest) / unit - sure_cuts(u32(lowest), unit)) * each;
  }
  // Requests that lose races for pages settle for narrow slabs. So the count rests on wide ones
  // only as far as it must, to come within a tenth of the most that could fit.
  const u64 needed = larger(sure + most - (sure + most) / 10, sure) - sure;
  const u32 plenty = view.free - smaller(view.free, least_free_for_wide_slabs(heap));
  *job.count = sure + smaller(likely * plenty / larger(view.free, 1u) * 9 / 10, needed);
}

} // namespace detail
} // namespace cuheap
