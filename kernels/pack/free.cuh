// Frees what was packed: a column's rows one by one, or everything by wiping the records.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

CUHEAP_DEVICE void clear_faults(const Layout &heap) {
  if (grid_thread() <= heap.stripe_mask) {
    heap.stripes[grid_thread()].failed_requests = 0;
    heap.stripes[grid_thread()].failed_bytes = 0;
  }
  if (grid_thread() != 0) return;
  FaultLog &log = heap.control->faults.value;
  if (log.any_failure != 0) tell_host(heap.host_flag, 0);
  log = FaultLog();
}

// Calls `visit(size_class, stripe)` once for each cursor.
template <class Visit> CUHEAP_DEVICE void for_each_cursor(const Layout &heap, Visit visit) {
  for (u64 i = grid_thread(); i < (heap.stripe_mask + 1) * class_count; i += grid_threads())
    visit(static_cast<u32>(i) % class_count, static_cast<u32>(i) / class_count);
}

// The first thread blocks flush the cursors, and the last take the first rows, so that on a large
// grid none does both.
CUHEAP_DEVICE void free_rows(const Layout &heap, const Job &job) {
  // Slabs that only a cursor keeps would otherwise cut up the runs that the next job's spans need.
  for_each_cursor(heap,
                  [&](u32 size_class, u32 stripe) { Cursor(heap, size_class, stripe).flush(); });
  clear_faults(heap);
  const u64 rounds_end = pad(job.rows, warp_lanes - 1);
  for (u64 row = u64(gridDim.x - 1 - blockIdx.x) * pack_threads + threadIdx.x; row < rounds_end;
       row += grid_threads()) {
    const void *const source =
        row < job.rows ? reinterpret_cast<void *>(job.sources[row]) : nullptr;
    sync_lanes(all_lanes);
    // A block that two rows share is freed by one of them, and is no bad free of the other's.
    const Target target = aim(heap, all_lanes, source);
    if (any_lane(all_lanes, !target.is_slot && source != nullptr)) {
      cuheap_release_any(resident(heap), all_lanes, locate(heap, source).start, BadFree::ignore);
    } else {
      release_slots(heap, all_lanes, target, BadFree::ignore);
    }
  }
}

// Word `word` of a bitmap whose first `bits` bits are set.
CUHEAP_DEVICE u64 filled_word(u32 word, u32 bits) {
  return word * 64 < bits ? low_bits<u64>(smaller(bits - word * 64, 64u)) : 0;
}

// The pages that one part of the pool word counts, free or not.
CUHEAP_DEVICE u32 pages_in_part(const Layout &heap, u32 part) {
  const u32 rounds = heap.pages / (64 * pool_parts), rest = heap.pages % (64 * pool_parts);
  return rounds * 64 + smaller(rest - smaller(rest, part * 64), 64u);
}

// Makes the heap new. It also formats records that are all zeros.
CUHEAP_DEVICE void wipe(const Layout &heap) {
  for_each_used_page(heap, [&](u32 page, u32 state) {
    for (u32 word = lane_id(); word < live_words(heap, state); word += warp_lanes)
      *live_word(heap, page, word * 32) = 0;
    if (lane_id() == 0) *page_state(heap, page) = state_free;
  });
  for (u64 i = grid_thread(); i < pool_set * heap.set_words; i += grid_threads()) heap.sets[i] = 0;
  for (u64 i = grid_thread(); i < leaf_words(heap); i += grid_threads()) {
    const PageSet pool(heap, pool_set);
    const u32 word = static_cast<u32>(i), leaves = leaf_words(heap);
    *pool.leaf(word) = filled_word(word, heap.pages);
    if (word % 64 == 0) *pool.middle(word) = filled_word(word / 64, leaves);
    if (word % 4096 == 0) *pool.top(word) = filled_word(word / 4096, (leaves + 63) / 64);
  }
  for_each_cursor(heap, [&](u32 size_class, u32 stripe) {
    *Cursor(heap, size_class, stripe).word() = cursor_fresh;
  });
  clear_faults(heap);

  Control &control = *heap.control;
  if (grid_thread() < class_count) control.classes[grid_thread()] = ClassRecord();
  if (grid_thread() < pool_parts)
    control.pool[grid_thread()].value = pages_in_part(heap, static_cast<u32>(grid_thread()));
  if (grid_thread() != 0) return;
  poison(heap.arena, arena_bytes(heap));
  control.layout.value = heap;
  control.rover.value = 0;
  control.missing_run.value = 0;
  control.held_classes.value = 0;
  control.active_cursors.value = 0;
}

} // namespace detail
} // namespace cuheap
