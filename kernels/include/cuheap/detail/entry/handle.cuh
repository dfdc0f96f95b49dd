// How a kernel shows which layout it was compiled for.
#pragma once

#include "../layout_version.h"
#include "../records/layout.cuh"

namespace cuheap {
namespace detail {

// What the host passes for a heap is its `Layout`. Programs that load the library rely on the size.
static_assert(sizeof(Layout) == 88, "a handle keeps its size");

#define CUHEAP_STAMP(version) CUHEAP_STAMP_TEXT(version)
#define CUHEAP_STAMP_TEXT(version) "{ .reg .b32 cuheap_layout_" #version "; }"

// Leaves the layout's version in the PTX, where the loader compares it with its own.
CUHEAP_INLINE Layout stamped(const Layout &layout) {
#ifndef CUHEAP_SIMULATOR
  asm volatile(CUHEAP_STAMP(CUHEAP_LAYOUT_VERSION));
#endif
  return layout;
}

#undef CUHEAP_STAMP
#undef CUHEAP_STAMP_TEXT

} // namespace detail
} // namespace cuheap
