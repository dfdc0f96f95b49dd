// Finds where the paint of a checked heap's block has been overwritten, and tells the host.
#pragma once

#include "paint.cuh"
#include "slow_paths.cuh"

namespace cuheap {
namespace detail {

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

// Gives the first byte that lacks the paint, or else `otherwise`, and paints over it and all that
// follow.
CUHEAP_INLINE const u8 *mend_paint(u8 *from, u32 bytes, u32 paint, const u8 *otherwise) {
#pragma unroll 1
  for (; bytes != 0 && *from == u8(paint); --bytes) ++from;
  paint_bytes(from, from + bytes, paint);
  return bytes != 0 ? from : otherwise;
}

CUHEAP_SLOW_PATH Marked cuheap_report_damage(PassedLayout passed, const u8 *start,
                                             bool is_being_freed) {
  const Layout &heap = passed;
  const Block raw = raw_block_at(heap, start);
  if (raw.size < raw_size(0, least_lead_shift)) return {};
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
  const u8 *damage = mend_paint(tail, u32(guard_end(block) - tail), paint, nullptr);
  if (!is_sound) damage = raw.start;
  damage = mend_paint(block.start - front_guard_bytes, front_guard_bytes + inside, paint, damage);
  if (damage != nullptr) report(heap, is_freed ? use_after_free : overrun, raw, damage);
  return {raw.start, block};
}

} // namespace detail
} // namespace cuheap
