// A block of a checked heap. The registry knows only the raw block around it:
//
//   | label | ... | guard | block | guard |
//   <------- lead ------->        <-tail->
//
// The lead is the block's alignment, or 32 bytes if that is more. Both guards are painted, and so
// are the first 64 KiB of a block that is new or freed.
#pragma once

#include "registry.cuh"

namespace cuheap {
namespace detail {

constexpr u32 least_lead_shift = 5, front_guard_bytes = 16, tail_bytes = 32;
static_assert(1u << least_lead_shift == sector_bytes, "new blocks are painted in whole sectors");
constexpr u32 painted_bytes = 64 << 10;
// As a pointer, either crashes the kernel that follows it.
constexpr u32 fresh_paint = 0xabababab, freed_paint = 0xdddddddd;

// No heap can serve a request from this size on, so it gets no guards, and cannot overflow.
constexpr u64 hopeless_bytes = 1ull << 62;

CUHEAP_INLINE u32 lead_shift_for(u32 align_shift) {
  return align_shift <= max_align_shift ? larger(align_shift, least_lead_shift) : least_lead_shift;
}

// A raw block starts on a sector, so that it can be painted in whole ones.
CUHEAP_INLINE u32 raw_align_shift(u32 align_shift) { return larger(align_shift, least_lead_shift); }

CUHEAP_INLINE u64 raw_size(u64 size, u32 lead_shift) {
  return size < hopeless_bytes ? size + (1ull << lead_shift) + tail_bytes : size;
}

CUHEAP_INLINE u64 size_within(u64 raw_bytes, u32 lead_shift) {
  return raw_bytes < hopeless_bytes ? raw_bytes - (1ull << lead_shift) - tail_bytes : raw_bytes;
}

// Who made a block. A kernel can overwrite it, which the seal then shows.
struct alignas(16) Label {
  u32 launch, thread_block;
  u32 bits; // | kernel: 16 | lead shift: 6 | thread: 10 |. Kernel 0 is an unknown one.
  u32 seal; // A hash of the rest and of its address. It is inverted once the block is freed.

  static CUHEAP_DEVICE Label unknown() { return {0, 0, least_lead_shift << 10, 0}; }

  static CUHEAP_DEVICE Label of_this_thread(const Layout &heap, u32 lead_shift) {
    const u64 launch = load(&heap.control->checks.value.launch);
    return {u32(launch), thread_block_number(),
            u32(launch >> 32) << 16 | lead_shift << 10 | thread_number(), 0};
  }

  static CUHEAP_DEVICE Label at(const u8 *raw) {
    const uint4 words = load_unchecked(reinterpret_cast<const uint4 *>(raw));
    return {words.x, words.y, words.z, words.w};
  }

  CUHEAP_DEVICE u32 kernel() const { return bits >> 16; }
  CUHEAP_DEVICE u32 lead_shift() const { return bits >> 10 & 63; }

  CUHEAP_DEVICE u32 seal_at(const u8 *raw) const {
    constexpr u32 odd = 0x9e3779b1;
    u32 hash = (u32(reinterpret_cast<u64>(raw) >> granule_shift) ^ launch) * odd;
    hash = (hash ^ hash >> 15 ^ thread_block) * odd;
    hash = (hash ^ hash >> 15 ^ bits) * odd;
    return hash ^ hash >> 15;
  }
  CUHEAP_DEVICE bool is_freed(const u8 *raw) const { return seal == ~seal_at(raw); }
  CUHEAP_DEVICE bool is_sealed(const u8 *raw) const {
    return seal == seal_at(raw) || is_freed(raw);
  }
  CUHEAP_DEVICE bool describes(Block raw) const {
    return is_sealed(raw.start) && lead_shift() >= least_lead_shift &&
           raw_size(0, lead_shift()) <= raw.size;
  }

  CUHEAP_DEVICE Block block_in(Block raw) const {
    return {raw.start + (1ull << lead_shift()), size_within(raw.size, lead_shift())};
  }

  CUHEAP_DEVICE void write(u8 *raw, bool is_freed = false) const {
    store_global(reinterpret_cast<uint4 *>(raw),
                 make_uint4(launch, thread_block, bits, is_freed ? ~seal_at(raw) : seal_at(raw)));
  }
};

CUHEAP_INLINE Block raw_block_at(const Layout &heap, const void *address) {
  return block_around(heap, Place(heap, address));
}

// The live block that `malloc` returned for a raw block. If the label is damaged, the block counts
// as live, so that it is not lost.
CUHEAP_INLINE Block labelled_block(Block raw) {
  if (raw.start == nullptr || raw.size < raw_size(0, least_lead_shift)) return {nullptr, 0};
  const Label label = Label::at(raw.start);
  if (!label.describes(raw)) return Label::unknown().block_in(raw);
  return label.is_freed(raw.start) ? Block{nullptr, 0} : label.block_in(raw);
}

// The same on any heap.
CUHEAP_INLINE Block block_within(const Layout &heap, Block raw) {
  return is_checked(heap) ? labelled_block(raw) : raw;
}

// `core/heap/checks.rs` has the words for each.
enum Misuse : u32 { overrun = 1, use_after_free, double_free, invalid_free };

constexpr u32 max_findings = 16;

struct Finding {
  Label owner;         // Of the block.
  Label culprit;       // The thread that made a bad free.
  Block raw;           // Null if there is none. Its size is zero if it has been released.
  const void *address; // The first byte that was overwritten, or what was passed to `free`.
  u32 misuse;          // It is written last.
  u32 unused;
};

} // namespace detail
} // namespace cuheap
