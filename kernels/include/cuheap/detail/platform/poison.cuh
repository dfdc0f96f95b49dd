// Tells AddressSanitizer, on the simulator, which bytes of the arena belong to live blocks. To the
// sanitizer the arena is one allocation. Anywhere else these functions do nothing.
#pragma once

#include "warp.cuh"

#if defined(CUHEAP_SIMULATOR) && defined(__has_feature)
#if __has_feature(address_sanitizer)
#define CUHEAP_POISONS
#endif
#elif defined(CUHEAP_SIMULATOR) && defined(__SANITIZE_ADDRESS__)
#define CUHEAP_POISONS
#endif

#ifdef CUHEAP_POISONS
#include <sanitizer/asan_interface.h>
#endif

namespace cuheap {
namespace detail {

#ifdef CUHEAP_POISONS

inline void poison(const void *start, u64 bytes) { __asan_poison_memory_region(start, bytes); }
inline void unpoison(const void *start, u64 bytes) { __asan_unpoison_memory_region(start, bytes); }

inline __attribute__((no_sanitize("address"))) uint4 load_unchecked(const uint4 *at) {
  return {at->x, at->y, at->z, at->w};
}

// A granule that starts inside a live block. It may end past the block, though not past its slot,
// so only its first byte is checked.
inline uint4 load_granule(const uint4 *at) {
  [[maybe_unused]] const u8 first = *reinterpret_cast<const volatile u8 *>(at);
  return load_unchecked(at);
}

// The same for a block that the running kernel may have freed.
inline uint4 load_freed_granule(const uint4 *at) { return load_unchecked(at); }

#else

CUHEAP_INLINE void poison(const void *, u64) {}
CUHEAP_INLINE void unpoison(const void *, u64) {}
CUHEAP_INLINE uint4 load_unchecked(const uint4 *at) { return load_global(at); }
CUHEAP_INLINE uint4 load_granule(const uint4 *at) { return load_constant(at); }
CUHEAP_INLINE uint4 load_freed_granule(const uint4 *at) { return load_constant(at); }

#endif

} // namespace detail
} // namespace cuheap
