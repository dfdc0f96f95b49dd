// CUDA's common integer intrinsics, and those that reinterpret bits.
#pragma once

#include <cstring>
#include <type_traits>

template <class A, class B, class T = std::common_type_t<A, B>,
          class = std::enable_if_t<std::is_arithmetic_v<T>>>
constexpr T min(A a, B b) {
  return T(b) < T(a) ? T(b) : T(a);
}

template <class A, class B, class T = std::common_type_t<A, B>,
          class = std::enable_if_t<std::is_arithmetic_v<T>>>
constexpr T max(A a, B b) {
  return T(a) < T(b) ? T(b) : T(a);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }

inline unsigned __brev(unsigned bits) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (bits >> i & 1) << (31 - i);
  return reversed;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
  return (1ull * high << 32 | low) >> bits % 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned bits) {
  return (static_cast<unsigned long long>(high) << 32 | low) << (bits < 32 ? bits : 32) >> 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned bits) {
  return (1ull * high << 32 | low) << bits % 32 >> 32;
}

inline int __mulhi(int a, int b) { return 1ll * a * b >> 32; }
inline long long __mul64hi(long long a, long long b) {
  return static_cast<__int128_t>(a) * b >> 64;
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) {
  return unsigned(int(unsigned(a) << 8) >> 8) * unsigned(int(unsigned(b) << 8) >> 8);
}

inline unsigned long long __brevll(unsigned long long bits) {
  return 1ull * __brev(unsigned(bits)) << 32 | __brev(unsigned(bits >> 32));
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= ((1ull * high << 32 | low) >> 8 * (picks >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

#define CUHEAP_SIM_REINTERPRET(name, From, To)                                                     \
  inline To name(From from) {                                                                      \
    To to;                                                                                         \
    std::memcpy(&to, &from, sizeof(to));                                                           \
    return to;                                                                                     \
  }

CUHEAP_SIM_REINTERPRET(__float_as_int, float, int)
CUHEAP_SIM_REINTERPRET(__float_as_uint, float, unsigned)
CUHEAP_SIM_REINTERPRET(__int_as_float, int, float)
CUHEAP_SIM_REINTERPRET(__uint_as_float, unsigned, float)
CUHEAP_SIM_REINTERPRET(__double_as_longlong, double, long long)
CUHEAP_SIM_REINTERPRET(__longlong_as_double, long long, double)

#undef CUHEAP_SIM_REINTERPRET
