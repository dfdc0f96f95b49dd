// What a checked heap does around `allocate` and `release`.
//
// A freed block is painted and held back in a cell, so that a late write to it still shows. It is
// checked and released when a later block takes its cell. Held blocks must not cause a null, so a
// survey first empties the cells and closes them. They open again once the heap has room to spare.
#pragma once

#include "../records/faults.cuh"
#include "guards.cuh"
#include "release.cuh"

namespace cuheap {
namespace detail {

constexpr u64 closed_cell = 1;

CUHEAP_SLOW_PATH void *cuheap_dress_block(PassedLayout passed, void *start, u32 lead_shift) {
  const Layout &heap = passed;
  const u32 lanes = kept_apart(active_lanes());
  const Label label = Label::of_this_thread(heap, lead_shift);
  Block block = {nullptr, 0};
  if (start != nullptr) {
    block = label.block_in(raw_block_at(heap, start));
    unpoison(start, sector_end(block) - static_cast<u8 *>(start));
  }
  sync_lanes(lanes);
  paint_new_blocks(lanes, block);
  sync_lanes(lanes);
  if (start != nullptr) label.write(static_cast<u8 *>(start));
  sync_lanes(lanes);
  return block.start;
}

// Marks a block as freed. Of two lanes that try at once, only one succeeds.
CUHEAP_INLINE bool invert_seal(u8 *raw, Label label) {
  return compare_exchange(&reinterpret_cast<Label *>(raw)->seal, label.seal, ~label.seal) ==
         label.seal;
}

CUHEAP_SLOW_PATH Marked cuheap_mark_freed(PassedLayout passed, const void *address) {
  const Layout &heap = passed;
  // Acquire (label): plain loads must not find an older label or guard in this SM's cache.
  fence();
  const Block raw = raw_block_at(heap, address);
  if (raw.size < raw_size(0, least_lead_shift)) return {};
  const bool has_tail = has_tail_guard(raw);
  // A label that is damaged stays so, for the report.
  const Label label = Label::at(raw.start);
  const bool is_sound = label.describes(raw);
  const Block block = (is_sound ? label : Label::unknown()).block_in(raw);
  if (block.start != address || label.is_freed(raw.start)) return {};
  if (!invert_seal(raw.start, label)) return {};
  const bool is_damaged = !has_front_guard(block) || !has_tail || !is_sound;
  return {raw.start, {is_damaged ? nullptr : block.start, block.size}};
}

CUHEAP_SLOW_PATH void cuheap_report_free(PassedLayout passed, const void *address) {
  const Layout &heap = passed;
  Block raw = raw_block_at(heap, address);
  count_bad_free(heap, address);
  // A block that has been released leaves its label, until its memory is used again.
  const u64 usual = reinterpret_cast<u64>(address) - (1u << least_lead_shift);
  if (raw.start == nullptr && usual % granule_bytes == 0 &&
      has_memory(heap, reinterpret_cast<u8 *>(usual)))
    raw.start = reinterpret_cast<u8 *>(usual);
  const Label label = raw.start != nullptr ? Label::at(raw.start) : Label::unknown();
  if (raw.start == nullptr || !label.is_sealed(raw.start)) raw = {nullptr, 0};
  const bool is_start = raw.start != nullptr && label.block_in(raw).start == address;
  report(heap, is_start ? double_free : invalid_free, raw, address);
}

CUHEAP_INLINE u64 swap_cell(u64 *cell, u64 value) {
  // Acquire (held): the paint of the block that was there, or that the verdicts are stale.
  return exchange<Order::acquire>(cell, value);
}

CUHEAP_SLOW_PATH const u8 *cuheap_hold_block(PassedLayout passed, const u8 *raw, Block block) {
  const Layout &heap = passed;
  const u32 lanes = kept_apart(active_lanes());
  sync_lanes(lanes);
  paint_blocks(lanes, block, freed_paint);
  const Checks &checks = heap.control->checks.value;
  const bool holds = raw != nullptr && load(&checks.is_closed) == 0;
  // The cells are taken in turn, so blocks leave them in the order in which they were freed.
  const Group holders(lanes, holds);
  u32 turn =
      holds && holders.leads() ? fetch_add(&heap.control->next_cell.value, holders.count()) : 0;
  sync_lanes(lanes);
  // Release (held): whoever takes the block from its cell checks this paint.
  fence();
  turn = shuffle(lanes, turn, holders.leader()) + holders.rank();
  u64 evicted = reinterpret_cast<u64>(raw);
  if (holds) {
    u64 *const cell = checks.cells + (turn & checks.cell_mask);
    evicted = swap_cell(cell, evicted);
    // The cells are being closed. Another lane may have taken the block out meanwhile.
    if (evicted == closed_cell) evicted = swap_cell(cell, closed_cell) & ~closed_cell;
  }
  sync_lanes(lanes);
  return reinterpret_cast<u8 *>(evicted);
}

CUHEAP_SLOW_PATH bool cuheap_kept_paint(PassedLayout passed, const u8 *start) {
  const Layout &heap = passed;
  const u32 lanes = kept_apart(active_lanes());
  const Label label = start != nullptr ? Label::at(start) : Label::unknown();
  const Block raw = raw_block_at(heap, start);
  const bool is_sound = start != nullptr && label.describes(raw) && label.is_freed(start);
  if (any_lane(lanes, start != nullptr && !is_sound)) return false;
  return all_have_paint(lanes, is_sound ? label.block_in(raw) : Block{nullptr, 0}, freed_paint);
}

CUHEAP_SLOW_PATH void cuheap_move_guard(PassedLayout passed, u8 *start, u64 size) {
  const Layout &heap = passed;
  const Block raw = raw_block_at(heap, start);
  if (!is_intact(raw)) cuheap_report_damage(passed, start, false);
  const Block old = block_within(heap, raw), resized = {start, size};
  poison(start, guard_end(old) - start);
  unpoison(start, guard_end(resized) - start);
  paint_bytes(start + size, guard_end(resized), fresh_paint);
}

CUHEAP_STEP void release_held(const Layout &heap, const void *start) {
  release(LayoutInMemory{heap}, start, shape_at(heap, start), Freer::checker);
}

// Called together by `lanes`, outside the gate. Checks and releases what is held in every `step`-th
// cell from `first` on, and leaves `value` there.
CUHEAP_OUTLINED void empty_cells(PassedLayout passed, u32 lanes, u32 first, u32 step, u32 value) {
  const Layout &heap = passed;
#pragma unroll 1
  for (u32 i = first; any_lane(lanes, i <= heap.control->checks.value.cell_mask); i += step) {
    const Checks &checks = heap.control->checks.value;
    const u64 held = i <= checks.cell_mask ? swap_cell(checks.cells + i, value) & ~closed_cell : 0;
    if (!any_lane(lanes, held != 0)) continue;
    check_held_blocks(LayoutInMemory{heap}, reinterpret_cast<u8 *>(held));
    sync_lanes(lanes);
    release_held(heap, reinterpret_cast<void *>(held));
  }
  sync_lanes(lanes);
}

// For the `team` that holds the survey's lock. It lies on the deepest chain of calls, so even -G
// inlines it.
CUHEAP_DEVICE void close_cells(const Layout &heap, Group team) {
  u32 *const is_closed = &heap.control->checks.value.is_closed;
  if (any_lane(team.peers, load(is_closed) != 0)) return;
  empty_cells(heap, team.peers, team.rank(), team.count(), closed_cell);
  store(is_closed, 1u);
}

// Opens every `step`-th cell from `first` on.
CUHEAP_INLINE void open_cells(const Layout &heap, u32 first, u32 step) {
  Checks &checks = heap.control->checks.value;
  make_verdicts_stale(heap);
  // Release (held): a lane whose block is held must not be refused by a verdict from before.
  fence();
#pragma unroll 1
  for (u32 i = first; i <= checks.cell_mask; i += step) post_and(checks.cells + i, ~closed_cell);
  store(&checks.is_closed, 0u);
}

} // namespace detail
} // namespace cuheap
