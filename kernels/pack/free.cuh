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

// A warp enters the gate only if one of its cursors has tickets.
CUHEAP_DEVICE void flush_each_cursor(Layout heap) {
  for (u64 i = grid_thread(); i < pad(cursor_count(heap), warp_lanes - 1); i += grid_threads()) {
    const u32 stripe = static_cast<u32>(i) / class_count,
              size_class = static_cast<u32>(i) % class_count;
    const bool holds =
        i < cursor_count(heap) && Tickets{load(cursor_of(heap, stripe, size_class))}.left() > 0;
    if (!any_lane(all_lanes, holds)) continue;
    const u32 gate = home_stripe(heap);
    enter_gate(heap, all_lanes, gate);
    if (holds) flush_cursor(heap, stripe, size_class);
    leave_gate(heap, all_lanes, gate);
  }
}

CUHEAP_OUTLINED void release_around(BareLayout bare, const void *address) {
  const Layout heap = bare;
  release(heap, block_around(heap, Place(heap, address)).start, BadFree::ignore);
}

// Called by a whole warp. Frees the blocks that the lanes' pointers lie in. A block that two rows
// share is freed by one of them, and is no bad free of the other's.
CUHEAP_DEVICE void release_rows(Layout heap, u64 pointer) {
  const void *const source = reinterpret_cast<void *>(pointer);
  // Nearly every row is the start of a slot.
  const Place place(heap, source);
  const bool is_start = place.shape.is_slab() && place.byte == 0;
  release(heap, is_start ? source : nullptr, BadFree::ignore);
  if (source != nullptr && !is_start) release_around(heap, source);
}

constexpr u32 max_columns = 8;

struct FreedColumn {
  Strided pointers;
  u64 rows;
  const u32 *seals; // As in `Job`.
  Outcome *outcome; // Null if the host has judged it.
};

struct Freeing {
  FreedColumn columns[max_columns];
  u32 count;
  u32 keep_faults;
};

// Frees the rows of all the columns, or of none. The first thread blocks flush the cursors, and the
// last take the first rows, so that with few rows none does both.
CUHEAP_DEVICE void free_rows(Layout heap, const Freeing &job) {
  bool is_packed = true;
  for (u32 i = 0; i < job.count; ++i)
    is_packed &= job.columns[i].outcome == nullptr || job.columns[i].outcome->status == packed;
  if (!is_packed) {
    Outcome *const outcome = grid_thread() < job.count ? job.columns[threadIdx.x].outcome : nullptr;
    if (outcome != nullptr && outcome->status == packed) outcome->status = other_column;
    return;
  }
  if (!job.keep_faults) clear_faults(heap);
  // Slabs that only a cursor keeps would otherwise cut up the runs that the next job's spans need.
  flush_each_cursor(heap);
  for (u32 i = 0; i < job.count; ++i) {
    const FreedColumn &column = job.columns[i];
    const auto pointer_of = [&](u64 row) {
      return row < column.rows ? column.pointers.get<u64>(row) : 0;
    };
    u64 row = u64(gridDim.x - 1 - blockIdx.x) * pack_threads + threadIdx.x;
    // Each load is under way during the free before it.
    for (u64 next = pointer_of(row); row < pad(column.rows, warp_lanes - 1);
         row += grid_threads()) {
      const u64 pointer = next;
      next = pointer_of(row + grid_threads());
      sync_lanes(all_lanes);
      // Sources that were overwritten since their delivery could name blocks that nobody has a copy
      // of. Leaving the delivered ones live loses nothing.
      if (column.seals == nullptr || seal_of(pointer) == column.seals[row / warp_lanes])
        release_rows(heap, pointer);
    }
  }
}

// Frees every block. It also formats records that are all zeros, but for the present pages.
CUHEAP_DEVICE void wipe(Layout heap) {
  const auto clear_all_but_words = [&](u32 page, PageState state) {
    if (state.bits == 0) return true;
    *page_state(heap, page) = 0;
    for (u32 i = 0; i < smaller(state.width(), heap.pages - page); ++i)
      *page_shape(heap, page + i) = 0;
    return !is_opened(heap, page, state);
  };
  for_each_page(heap, recorded_pages(heap), clear_all_but_words, [&](u32 page, PageState state) {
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
        surplus_when_none_listed(size_class) |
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
