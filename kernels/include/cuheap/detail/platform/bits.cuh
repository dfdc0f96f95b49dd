// Integer types, and arithmetic on bits.
//
// platform/ is the lowest layer, and the only one that names a GPU intrinsic.
#pragma once

#include "linkage.cuh"

namespace cuheap {
namespace detail {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef CUHEAP_SIMULATOR

CUHEAP_INLINE float reciprocal(float x) { return 1 / x; }
CUHEAP_INLINE u32 whole_part(float x) { return x < 0x1p32f ? u32(x) : ~0u; }
CUHEAP_INLINE u32 low_half(u64 bits) { return u32(bits); }
CUHEAP_INLINE u32 highest_bit(u32 bits) { return 31 - __builtin_clz(bits); }

#else

// Within one unit in the last place.
CUHEAP_INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Of a number that is not negative. One that is too large gives all ones.
CUHEAP_INLINE u32 whole_part(float x) { return __float2uint_rz(x); }

// After a plain cast, the compiler would test its bits in both halves.
CUHEAP_INLINE u32 low_half(u64 bits) {
  u32 half;
  asm("cvt.u32.u64 %0, %1;" : "=r"(half) : "l"(bits));
  return half;
}

// `bits` must not be zero.
CUHEAP_INLINE u32 highest_bit(u32 bits) {
  asm("bfind.u32 %0, %0;" : "+r"(bits));
  return bits;
}

#endif

CUHEAP_INLINE u32 float_bits(float x) { return __float_as_uint(x); }

CUHEAP_INLINE float float_of(u32 bits) { return __uint_as_float(bits); }

CUHEAP_INLINE u32 count_bits(u32 bits) { return __popc(bits); }
CUHEAP_INLINE u32 count_bits(u64 bits) { return __popcll(bits); }

// `bits` must not be zero.
CUHEAP_INLINE u32 highest_bit(u64 bits) { return 63 - __clzll(bits); }
CUHEAP_INLINE u32 lowest_bit(u32 bits) { return __ffs(bits) - 1; }
CUHEAP_INLINE u32 lowest_bit(u64 bits) { return __ffsll(bits) - 1; }

// The first set bit from position `from` on, or else the lowest. `bits` must not be zero.
template <class T> CUHEAP_INLINE u32 next_bit_around(T bits, u32 from) {
  const T above = bits & ~T(0) << from % (sizeof(T) * 8);
  return lowest_bit(above != 0 ? above : bits);
}

// The lowest `count` bits, for a count from 1 to the width of T.
template <class T> CUHEAP_INLINE T low_bits(u32 count) { return ~T(0) >> (sizeof(T) * 8 - count); }

// The same for any count, of which more than 32 give all.
CUHEAP_INLINE u32 bits_below(u32 count) { return __funnelshift_lc(~0u, 0, count); }

// One of the set bits, each as likely as any other, by eight bits of `random`. With none, it is 63.
CUHEAP_INLINE u32 random_bit(u64 bits, u32 random) {
  u32 rank = count_bits(bits) * (random & 255) >> 8, position = 0, part = u32(bits);
  if (rank >= count_bits(part)) rank -= count_bits(part), part = u32(bits >> 32), position = 32;
#pragma unroll
  for (u32 step = 16; step != 0; step /= 2) {
    const u32 below = count_bits(part & low_bits<u32>(step));
    if (rank >= below) rank -= below, part >>= step, position += step;
  }
  return position;
}

// The low half of high:low, shifted right by `bits` modulo 32.
CUHEAP_INLINE u32 funnel_right(u32 low, u32 high, u32 bits) {
  return __funnelshift_r(low, high, bits);
}

// Exact for dividends below 2^20, in a fifth of the instructions of an integer division. The half
// keeps the quotient further from a whole number than the float's error reaches. Dividing by zero
// gives all ones.
CUHEAP_INLINE u32 divide_small(u32 dividend, u32 divisor) {
  return whole_part((static_cast<float>(dividend) + 0.5f) *
                    reciprocal(static_cast<float>(divisor)));
}

// `base` plus a product that may be negative. Left to itself, the compiler takes four instructions.
CUHEAP_INLINE u8 *offset_by(u8 *base, int count, int bytes) {
#ifdef CUHEAP_SIMULATOR
  return base + static_cast<long long>(count) * bytes;
#else
  // `ptxas` makes one instruction of these two, but three of a `mad.wide`.
  asm("{ .reg .s64 product; mul.wide.s32 product, %1, %2; add.s64 %0, %0, product; }"
      : "+l"(base)
      : "r"(count), "r"(bytes));
  return base;
#endif
}

template <class T> CUHEAP_INLINE T smaller(T a, T b) { return a < b ? a : b; }
template <class T> CUHEAP_INLINE T larger(T a, T b) { return a < b ? b : a; }

// Of four-byte word number `place` in a row, the bits that belong to the row's first `bytes`.
CUHEAP_INLINE u32 bytes_below(u32 bytes, int place) {
  return bits_below(larger(int(bytes * 8) - place * 32, 0));
}

} // namespace detail
} // namespace cuheap
