// Paints the blocks of a checked heap, and tells the host where the paint has been overwritten.
#pragma once

#include "../records/label.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

CUHEAP_INLINE Block raw_block_at(const Layout &heap, const void *address) {
  return block_around(heap, Place(heap, address));
}

// `raw` is the block that it concerns, which has a sealed label, or null.
CUHEAP_INLINE void report(const Layout &heap, Misuse misuse, Block raw, const void *address) {
  Checks &checks = heap.control->checks.value;
  // The count stops short of wrapping.
  const u32 index = load(&checks.found) < 1u << 31 ? fetch_add(&checks.found, 1u) : max_findings;
  if (index < max_findings) {
    Finding &finding = checks.findings[index];
    finding.raw = raw;
    finding.address = address;
    finding.culprit = Label::of_this_thread(heap, 0);
    if (raw.start != nullptr) finding.owner = Label::at(raw.start);
    reach_host();
    tell_host(&finding.misuse, u32(misuse));
  }
  if (misuse < double_free || checks.stops == 0) return;
  // Those who have a place in the list must get the time to fill it.
  if (index >= max_findings) pause(1'000'000);
  stop_kernel();
}

// Where the guard after a block ends: with the granule in which its raw block does.
CUHEAP_INLINE u8 *guard_end(Block block) {
  return block.start + ((block.size + tail_bytes + granule_bytes - 1) & ~u64(granule_bytes - 1));
}

// Called together by `lanes`, which paint each one's block and guards in turn, in whole lines.
CUHEAP_INLINE void paint_blocks(u32 lanes, Block block, u32 paint) {
  const Group team(lanes);
  const uint4 granule = make_uint4(paint, paint, paint, paint);
  uint4 *const first = reinterpret_cast<uint4 *>(block.start) - (block.start != nullptr);
  uint4 *const end = reinterpret_cast<uint4 *>(block.start != nullptr ? guard_end(block) : nullptr);
  const u32 granules = u32(smaller<u64>(end - first, painted_bytes / granule_bytes + 1));
#pragma unroll 1
  for (u32 owners = ballot(lanes, granules != 0); owners != 0; owners &= owners - 1) {
    const u32 owner = lowest_bit(owners), count = shuffle(lanes, granules, owner);
    uint4 *const to =
        reinterpret_cast<uint4 *>(shuffle(lanes, reinterpret_cast<u64>(first), owner));
#pragma unroll 1
    for (u32 i = team.rank(); i < count; i += team.count()) store_global(to + i, granule);
  }
  if (first + granules == end) return;
#pragma unroll 1
  for (uint4 *at = first + 1 + block.size / granule_bytes; at < end; ++at)
    store_global(at, granule);
}

CUHEAP_INLINE void paint_bytes(u8 *from, const u8 *end, u32 paint) {
#pragma unroll 1
  for (; from < end; ++from) store_global(from, u8(paint));
}

// Whether the bytes from `from` up to the start of a later granule all have the paint.
CUHEAP_INLINE bool has_paint(const u8 *from, u32 bytes, u32 paint) {
  const u32 skip = reinterpret_cast<u64>(from) % granule_bytes;
  const uint4 *const granules = reinterpret_cast<const uint4 *>(from - skip);
  const auto from_byte = [&](u32 word, u32 place) {
    return skip >= place + 4 ? 0 : (word ^ paint) >> (larger(skip, place) - place) * 8;
  };
  const uint4 first = load_global(granules);
  u32 wrong = from_byte(first.x, 0) | from_byte(first.y, 4) | from_byte(first.z, 8) |
              from_byte(first.w, 12);
#pragma unroll 1
  for (u32 i = (bytes + skip) / granule_bytes - 1; i != 0; --i) {
    const uint4 next = load_global(granules + i);
    wrong |= (next.x ^ paint) | (next.y ^ paint) | (next.z ^ paint) | (next.w ^ paint);
  }
  return wrong == 0;
}

// Gives the first byte that lacks the paint, or null, and paints over it and all that follow.
CUHEAP_INLINE const u8 *mend_paint(u8 *from, u32 bytes, u32 paint) {
  if (has_paint(from, bytes, paint)) return nullptr;
#pragma unroll 1
  for (; bytes > 1 && *from == u8(paint); --bytes) ++from;
  paint_bytes(from, from + bytes, paint);
  return from;
}

CUHEAP_SLOW_PATH void cuheap_check_block(PassedLayout passed, const u8 *start,
                                         bool is_being_freed) {
  const Layout &heap = passed;
  const Block raw = raw_block_at(heap, start);
  if (raw.size < raw_size(0, least_lead_shift)) return;
  Label label = Label::at(raw.start);
  const bool is_sound = label.describes(raw);
  if (!is_sound) (label = Label::unknown()).write(raw.start, is_being_freed);
  const Block block = label.block_in(raw);
  const bool is_freed = is_sound && !is_being_freed && label.is_freed(raw.start);
  const u32 paint = is_freed ? freed_paint : fresh_paint;
  // The front guard with the whole granules that are painted of a freed block, and then the rest.
  const u32 inside =
      is_freed ? u32(smaller<u64>(block.size, painted_bytes)) & (0 - granule_bytes) : 0;
  u8 *const tail = block.start + (is_freed && block.size <= painted_bytes ? inside : block.size);
  const u32 tail_length = u32(guard_end(block) - tail);
  const u8 *damage = mend_paint(block.start - front_guard_bytes, front_guard_bytes + inside, paint);
  const u8 *const behind = mend_paint(tail, tail_length, paint);
  if (damage == nullptr) damage = is_sound ? behind : raw.start;
  if (damage != nullptr) report(heap, is_freed ? use_after_free : overrun, raw, damage);
}

} // namespace detail
} // namespace cuheap
