// Makes the records of an empty heap say that an image's blocks are live. The host has checked that
// they fit their holders, and that those lie apart in pages that have memory.
#pragma once

#include "list.cuh"

namespace cuheap {
namespace detail {

// A slab or a span.
struct Adopted {
  u32 first, pages;
  u32 slot_bytes; // Zero for a span.
  u32 blocks;
  u64 size; // Of a span's raw block.
};

struct Adoption {
  const Adopted *holders;
  u64 holder_count;
  const u64 *sources; // The blocks, as in `Job`.
  const u64 *offsets;
  u64 rows;
};

// Called by a whole warp. All the slab's slots are holes, but its room leaves out the blocks.
CUHEAP_DEVICE void adopt_slab(Layout heap, Adopted it, u32 stripe) {
  const u32 size_class = class_for(it.slot_bytes), bytes = slot_bytes(size_class);
  const u32 capacity = slab_capacity(heap, size_class, it.pages);
  const Slab slab(heap, it.first, bytes, capacity);
  for (u32 slot = lane_id() * 32; slot < capacity; slot += warp_lanes * 32)
    *slab.word(slot / 32) = as_issued(slot_bits(slot, smaller(capacity - slot, 32u)));
  if (lane_id() < it.pages)
    *page_shape(heap, it.first + lane_id()) = PageShape::of(bytes, capacity, lane_id()).bits;
  if (lane_id() != 0) return;
  const PageState state = {PageState::slab(size_class, it.pages, stripe) +
                           PageState::room_for(capacity - it.blocks)};
  *page_state(heap, it.first) = state.bits;
  post_or(PageSet(heap, unwatched_set).word(it.first / 64), bit_for(it.first));
  list_slab(heap, it.first, state, capacity, state.room());
}

CUHEAP_DEVICE void adopt_holders(Layout heap, const Adoption &job) {
  const u32 stripes = busy_stripe_mask(heap, heap.control->totals.value.present);
  for (u64 i = grid_thread() / warp_lanes; i < job.holder_count; i += grid_threads() / warp_lanes) {
    const Adopted it = job.holders[i];
    if (it.slot_bytes != 0) adopt_slab(heap, it, u32(i) & stripes);
    if (lane_id() != 0) continue;
    if (it.slot_bytes == 0) open_span(heap, {it.first, it.pages}, it.size);
    for_each_word(it.first, it.first + it.pages, [&](u32 index, u64 bits) {
      post_and(PageSet(heap, pool_set).word(index), ~bits);
    });
    finish_claim(heap, Lone(), {it.first, it.pages}, 0);
  }
}

CUHEAP_DEVICE void adopt_blocks(Layout heap, const Adoption &job) {
  for (u64 row = grid_thread(); row < pad(job.rows, warp_lanes - 1); row += grid_threads()) {
    Block block = {nullptr, 0};
    if (row < job.rows) {
      block = {reinterpret_cast<u8 *>(job.sources[row]),
               job.offsets[row + 1] - pad(job.offsets[row], granule_bytes - 1)};
      const Place place(heap, block.start);
      u8 *const raw =
          place.shape.is_slab() ? block.start - place.byte : block_around(heap, place).start;
      const u32 lead_shift = highest_bit(u64(block.start - raw) | 1);
      if (place.shape.is_slab()) {
        post_or(place.slab(heap).word(place.slot / 32), u64(slot_bits(place.slot, 1)));
        place.slab(heap).record_size(
            place.slot, u32(is_checked(heap) ? raw_size(block.size, lead_shift) : block.size));
      }
      unpoison(raw, is_checked(heap) ? guard_end(block) - raw : block.size);
      if (is_checked(heap)) Label::of_this_thread(heap, lead_shift).write(raw);
    }
    if (is_checked(heap)) paint_blocks(all_lanes, block, fresh_paint);
  }
}

struct Rebase {
  Strided column;
  u64 rows;
  const u8 *old_arena;
};

// A pointer just past the arena's last block belongs to it too.
CUHEAP_DEVICE void rebase_column(Layout heap, const Rebase &job) {
  for (u64 row = grid_thread(); row < job.rows; row += grid_threads()) {
    const u64 offset = job.column.get<u64>(row) - reinterpret_cast<u64>(job.old_arena);
    if (offset <= arena_bytes(heap))
      job.column.set(row, reinterpret_cast<u64>(heap.arena) + offset);
  }
}

// `core/image/checksum.rs` has the same sum for the host.
struct Summed {
  const u64 *words;
  u64 count;
  u64 first_index;
  u64 *sum;
};

CUHEAP_DEVICE void add_checksum(const Summed &job) {
  u64 sum = 0;
  for (u64 i = grid_thread(); i < job.count; i += grid_threads()) {
    const u64 mixed =
        (job.words[i] ^ (job.first_index + i + 1) * 0x9e3779b97f4a7c15ull) * 0xbf58476d1ce4e5b9ull;
    sum += (mixed ^ mixed >> 32) * 0x94d049bb133111ebull;
  }
  sum = sum_thread_block(sum);
  if (threadIdx.x == 0) post_add(job.sum, sum);
}

} // namespace detail
} // namespace cuheap
