// Paints the blocks of a checked heap, and tells whether they still have their paint.
#pragma once

#include "../records/label.cuh"

namespace cuheap {
namespace detail {

// Where the guard after a block ends: with the granule in which its raw block does.
CUHEAP_INLINE u8 *guard_end(Block block) {
  return block.start + ((block.size + tail_bytes + granule_bytes - 1) & ~u64(granule_bytes - 1));
}

// The end of that granule's sector. A new block's slot reaches so far.
CUHEAP_INLINE u8 *sector_end(Block block) {
  return block.start + ((block.size + tail_bytes + sector_bytes - 1) & ~u64(sector_bytes - 1));
}

// Where the paint starts again near the end of a block that is too long to be painted whole.
CUHEAP_INLINE u8 *far_paint(Block block) {
  return block.start + larger<u64>(block.size & ~u64(granule_bytes - 1), painted_bytes);
}

// Granules that follow each other, in a form that two shuffles pass on.
struct Stretch {
  u64 bits;

  // From some bytes `before` a block up to `end`, or as far as it is painted. Null has none.
  static CUHEAP_DEVICE Stretch around(Block block, u32 before, const u8 *end) {
    const u64 bytes = before + smaller<u64>(end - block.start, painted_bytes);
    const u64 first = reinterpret_cast<u64>(block.start) - before;
    return {block.start != nullptr ? first / granule_bytes << 16 | bytes / granule_bytes : 0};
  }

  CUHEAP_DEVICE uint4 *first() const {
    return reinterpret_cast<uint4 *>((bits >> 16) * granule_bytes);
  }
  CUHEAP_DEVICE u32 count() const { return u16(bits); }
};

// Called together by `lanes`, which work on `batch` of their stretches at a time, so that they
// touch whole lines. Each calls `visit(granule, exists)` for a whole batch at once, and may repeat
// one.
template <u32 batch, class Visit>
CUHEAP_INLINE void share_stretches(u32 lanes, Stretch own, Visit visit) {
  const Group team(lanes);
#pragma unroll 1
  for (u32 owners = ballot(lanes, own.count() != 0); owners != 0;) {
    Stretch some[batch];
    u32 most = 0;
#pragma unroll
    for (u32 k = 0; k < batch; ++k) {
      const u32 owner = highest_bit(k == 0 || owners != 0 ? owners : lanes);
      some[k] = {shuffle(lanes, own.bits, owner)};
      owners &= ~(1u << owner), most = larger(most, some[k].count());
    }
#pragma unroll 1
    for (u32 i = team.rank(); i - team.rank() < most; i += team.count()) {
#pragma unroll
      for (u32 k = 0; k < batch; ++k) visit(some[k].first() + i, i < some[k].count());
    }
  }
}

// Paints from `before` each block up to its `end`, but for the middle of a long one.
CUHEAP_INLINE void paint_around(u32 lanes, Block block, u32 before, const u8 *end, u32 paint) {
  const uint4 granule = make_uint4(paint, paint, paint, paint);
  share_stretches<1>(lanes, Stretch::around(block, before, end), [&](uint4 *at, bool exists) {
    if (exists) store_global(at, granule);
  });
#pragma unroll 1
  for (u8 *at = far_paint(block); at < end; at += granule_bytes)
    store_global(reinterpret_cast<uint4 *>(at), granule);
}

// Called together by `lanes`. Paints each one's block, unless it is null, and its guards.
CUHEAP_INLINE void paint_blocks(u32 lanes, Block block, u32 paint) {
  paint_around(lanes, block, front_guard_bytes, guard_end(block), paint);
}

// The same for blocks that have no label yet. It writes whole sectors, since the cache would have
// to fetch the rest of one.
CUHEAP_INLINE void paint_new_blocks(u32 lanes, Block block) {
  paint_around(lanes, block, sector_bytes, sector_end(block), fresh_paint);
}

CUHEAP_INLINE void paint_bytes(u8 *from, const u8 *end, u32 paint) {
#pragma unroll 1
  for (; from < end; ++from) store_global(from, u8(paint));
}

// Not zero if a granule lacks the paint anywhere from byte `from` on.
CUHEAP_INLINE u32 damage_in(uint4 granule, u32 paint, u32 from = 0) {
  const auto in_word = [&](u32 word, int place) {
    return from == 0 ? word ^ paint : (word ^ paint) & ~bytes_below(from, place);
  };
  return in_word(granule.x, 0) | in_word(granule.y, 1) | in_word(granule.z, 2) |
         in_word(granule.w, 3);
}

// Called together by `lanes`. Whether all their blocks are as `paint_blocks` left them.
CUHEAP_INLINE bool all_have_paint(u32 lanes, Block block, u32 paint) {
  u32 damage = 0;
#pragma unroll 1
  for (u8 *at = far_paint(block); at < guard_end(block); at += granule_bytes)
    damage |= damage_in(load_global(reinterpret_cast<uint4 *>(at)), paint);
  const Stretch own = Stretch::around(block, front_guard_bytes, guard_end(block));
  share_stretches<2>(lanes, own, [&](uint4 *at, bool exists) {
    damage |= damage_in(exists ? load_global(at) : make_uint4(paint, paint, paint, paint), paint);
  });
  return !any_lane(lanes, damage != 0);
}

// Whether the guard at the end of a raw block has its paint. The loads are under way at once.
CUHEAP_INLINE bool has_tail_guard(Block raw) {
  static_assert(tail_bytes == 2 * granule_bytes, "three loads cover the guard");
  const uint4 *const end = reinterpret_cast<uint4 *>(raw.start) + raw.size / granule_bytes;
  const u32 used = raw.size % granule_bytes;
  return (damage_in(load_global(end - 2), fresh_paint, used) |
          damage_in(load_global(end - 1), fresh_paint) |
          damage_in(load_global(end - (used == 0)), fresh_paint)) == 0;
}

CUHEAP_INLINE bool has_front_guard(Block block) {
  static_assert(front_guard_bytes == granule_bytes, "one load covers the guard");
  return damage_in(load_global(reinterpret_cast<uint4 *>(block.start) - 1), fresh_paint) == 0;
}

// Whether a raw block that has not been freed still has its label and its guards.
CUHEAP_INLINE bool is_intact(Block raw) {
  const Label label = Label::at(raw.start);
  return label.describes(raw) && has_front_guard(label.block_in(raw)) && has_tail_guard(raw);
}

} // namespace detail
} // namespace cuheap
