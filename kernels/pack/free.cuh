// Frees what was packed: a column's rows one by one, or everything by wiping the records.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

CUHEAP_DEVICE void clear_faults(Layout heap) {
  if (grid_thread() <= heap.stripe_mask) {
    stripe_at(heap, threadIdx.x)->failed_requests = 0;
    stripe_at(heap, threadIdx.x)->failed_bytes = 0;
  }
  if (grid_thread() != 0) return;
  FaultLog &log = heap.control->faults.value;
  if (log.any_failure != 0) tell_host(&heap.control->mailbox.value->ran_out, 0u);
  log = FaultLog();
}

CUHEAP_DEVICE u32 cursor_count(Layout heap) { return (heap.stripe_mask + 1u) * class_count; }

// Calls `visit(stripe, size_class)` once for each cursor.
template <class Visit> CUHEAP_DEVICE void for_each_cursor(Layout heap, Visit visit) {
  for (u64 i = grid_thread(); i < cursor_count(heap); i += grid_threads())
    visit(static_cast<u32>(i) / class_count, static_cast<u32>(i) % class_count);
}

// Called by a whole warp.
CUHEAP_DEVICE void flush_numbered_cursor(Layout heap, u32 number) {
  const u32 gate = home_stripe(heap), stripe = number / class_count;
  const u32 size_class = number % class_count;
  if (!any_lane(all_lanes, Tickets{load(cursor_of(heap, stripe, size_class))}.left() > 0)) return;
  enter_gate(heap, all_lanes, gate);
  flush_cursor(heap, Group(all_lanes), stripe, size_class);
  leave_gate(heap, all_lanes, gate);
}

CUHEAP_DEVICE void flush_each_cursor(Layout heap) {
#pragma unroll 1
  for (u32 i = grid_thread() / warp_lanes; i < cursor_count(heap); i += gridDim.x * pack_warps)
    flush_numbered_cursor(heap, i);
}

// Called by a whole warp. Frees the blocks that the lanes' pointers lie in. A block that two rows
// share is freed by one of them, and is no bad free of the other's.
CUHEAP_DEVICE void release_rows(Layout heap, u64 pointer) {
  const void *start = reinterpret_cast<void *>(pointer);
  Place place(heap, start);
  // Nearly every row is the start of a slot.
  if (start != nullptr && !place.starts_slot()) {
    start = block_around(heap, place).start;
    place = Place(heap, start);
  }
  sync_lanes(all_lanes);
  release(heap, start, place.shape, Freer::packer);
}

constexpr u32 max_columns = 8;

struct FreedColumn {
  Strided pointers;
  u64 rows;
  const u32 *seals; // As in `Job`.
  Outcome *outcome; // Null if the host has judged it.
};

struct Freeing {
  u32 count;
  u32 keep_faults;
  FreedColumn columns[max_columns];
};

// Called by a whole thread block. If some column is not packed, the others' outcomes say so.
CUHEAP_DEVICE bool are_packed(const Freeing &job) {
  // Frees empty the SM's cache, so one thread looks at each outcome for all.
  Outcome *const outcome = threadIdx.x < job.count ? job.columns[threadIdx.x].outcome : nullptr;
  const Status status = outcome != nullptr ? load_global(&outcome->status) : packed;
  if (!any_thread(status != packed)) return true;
  if (blockIdx.x == 0 && outcome != nullptr && status == packed) outcome->status = other_column;
  return false;
}

// Frees the rows of all the columns, or of none. Unlike other steps it needs one exact grid, since
// loops would make it save registers: a warp for each cursor, and then a thread for each row of
// each column, all rounded up to thread blocks.
CUHEAP_DEVICE void free_rows(Layout heap, const Freeing &job) {
  if (blockIdx.x < (cursor_count(heap) + pack_warps - 1) / pack_warps) {
    if (!are_packed(job)) return;
    if (!job.keep_faults) clear_faults(heap);
    // Slabs that only a cursor keeps would otherwise cut up the runs that the next job's spans
    // need.
    const u32 number = u32(grid_thread() / warp_lanes);
    if (number < cursor_count(heap)) flush_numbered_cursor(heap, number);
    return;
  }
  // The copy has left the last rows in the cache, so they go first.
  u64 first = u64(gridDim.x - 1 - blockIdx.x) * pack_threads;
  FreedColumn column = job.columns[0];
#pragma unroll 1
  for (u32 next = 1; first >= column.rows; column = job.columns[next++])
    first -= pad(column.rows, pack_threads - 1);
  const u64 row = first + threadIdx.x;
  const u64 pointer = row < column.rows ? column.pointers.get<u64>(row) : 0;
  if (!are_packed(job)) return;
  // Sources that were overwritten since their delivery could name blocks that nobody has a copy of.
  // Leaving the delivered ones live loses nothing.
  if (column.seals == nullptr ||
      seal_of(pointer) == column.seals[smaller(row, column.rows - 1) / warp_lanes])
    release_rows(heap, pointer);
}

// Frees every block, none of which lies beyond the first `pages`. It also formats records that are
// all zeros, but for the present pages.
CUHEAP_DEVICE void wipe(Layout heap, u32 pages) {
  const auto clear_all_but_words = [&](u32 page, PageState state) {
    if (state.bits == 0) return true;
    *page_state(heap, page) = 0;
    for (u32 i = 0; i < smaller(state.width(), heap.pages - page); ++i)
      *page_shape(heap, page + i) = 0;
    return !is_opened(heap, page, state);
  };
  for_each_page(heap, pages, clear_all_but_words, [&](u32 page, PageState state) {
    const Slab slab = slab_of(heap, page, state);
    for (u32 word = lane_id(); word < slab_words(heap, state); word += warp_lanes)
      *slab.word(word) = 0;
  });
  // The sets follow each other, each with its summary first.
  u64 *const sets = PageSet(heap, 0).summary(0);
  const u32 each = summary_words(heap) + set_words(heap);
  for (u64 i = grid_thread(); i < pool_set * each; i += grid_threads()) sets[i] = 0;
  for (u64 i = grid_thread(); i < each; i += grid_threads()) {
    sets[pool_set * each + i] = sets[present_set * each + i];
    sets[held_set * each + i] = sets[unwatched_set * each + i] = 0;
  }
  for_each_cursor(heap, [&](u32 stripe, u32 size_class) {
    *cursor_of(heap, stripe, size_class) = Tickets::none;
    *surplus_of(heap, stripe, size_class) =
        surplus_tolerating(tolerated_pages(size_class)) |
        idle_flag(heap, stripe, heap.control->totals.value.present);
    stripe_at(heap, stripe)->hole_hint[size_class] = 0;
  });

  Control &control = *heap.control;
  if (is_checked(heap)) {
    Checks &checks = control.checks.value;
    for (u64 i = grid_thread(); i <= checks.cell_mask; i += grid_threads()) checks.cells[i] = 0;
    if (grid_thread() == 0) checks.is_closed = 0;
  }
  if (grid_thread() <= max_align_shift) control.verdicts[grid_thread()] = Verdict::unknown;
  if (grid_thread() <= heap.stripe_mask) *gate_part(heap, threadIdx.x) = 0;
  if (grid_thread() < counter_parts) {
    control.page_counts[grid_thread()].value =
        grid_thread() == 0 ? control.totals.value.present : 0;
  }
  if (grid_thread() != 0) return;
  poison(heap.arena, arena_bytes(heap));
  control.rover.value = 0;
  control.totals.value.reached = 0;
  control.survey.value = Survey();
}

} // namespace detail
} // namespace cuheap
