// Atomic operations and fences on global memory. Their scope is always the whole device.
#pragma once

#include "bits.cuh"

namespace cuheap {
namespace detail {

enum class Order { relaxed, acquire };

#ifdef CUHEAP_SIMULATOR

#define CUHEAP_ATOMIC(name, T, reg, instruction, result)                                           \
  template <Order = Order::relaxed> CUHEAP_DEVICE T fetch_##name(T *at, T operand) {               \
    return sim::update(at, [=](T old) -> T { return result; });                                    \
  }                                                                                                \
  CUHEAP_DEVICE void post_##name(T *at, T operand) { fetch_##name(at, operand); }

#define CUHEAP_ACCESS(T, reg, bits)                                                                \
  template <Order = Order::relaxed>                                                                \
  CUHEAP_DEVICE T compare_exchange(T *at, T expected, T desired) {                                 \
    return atomicCAS(at, expected, desired);                                                       \
  }                                                                                                \
  template <Order = Order::relaxed> CUHEAP_DEVICE T exchange(T *at, T value) {                     \
    return atomicExch(at, value);                                                                  \
  }                                                                                                \
  template <Order = Order::relaxed> CUHEAP_DEVICE T load(const T *at) { return sim::read(at); }    \
  CUHEAP_DEVICE void store(T *at, T value) { atomicExch(at, value); }

CUHEAP_INLINE void fence() {}

CUHEAP_INLINE void load_pair(const u64 *at, u64 &first, u64 &second) {
  first = sim::read(at), second = sim::read(at + 1);
}

CUHEAP_INLINE void load_four(const u64 *at, u64 (&words)[4]) {
  for (u32 i = 0; i < 4; ++i) words[i] = sim::read(at + i);
}

CUHEAP_INLINE void clear_pair(u64 *at) { atomicExch(at, 0ull), atomicExch(at + 1, 0ull); }

#else

#define CUHEAP_ORDERED(order, opcode, rest, ...)                                                   \
  if (order == Order::relaxed) asm volatile(opcode ".relaxed.gpu.global." rest __VA_ARGS__);       \
  if (order == Order::acquire) asm volatile(opcode ".acquire.gpu.global." rest __VA_ARGS__);

// `fetch_NAME` returns the old value. `post_NAME` is relaxed, and does not wait for an answer.
#define CUHEAP_ATOMIC(name, T, reg, instruction, result)                                           \
  template <Order order = Order::relaxed> CUHEAP_DEVICE T fetch_##name(T *at, T operand) {         \
    T old;                                                                                         \
    CUHEAP_ORDERED(order, "atom", instruction " %0, [%1], %2;", : "=" reg(old) : "l"(at),          \
                   reg(operand) : "memory")                                                        \
    return old;                                                                                    \
  }                                                                                                \
  CUHEAP_DEVICE void post_##name(T *at, T operand) {                                               \
    asm volatile("red.relaxed.gpu.global." instruction " [%0], %1;" ::"l"(at), reg(operand)        \
                 : "memory");                                                                      \
  }

#define CUHEAP_ACCESS(T, reg, bits)                                                                \
  template <Order order = Order::relaxed>                                                          \
  CUHEAP_DEVICE T compare_exchange(T *at, T expected, T desired) {                                 \
    T old;                                                                                         \
    CUHEAP_ORDERED(order, "atom", "cas." bits " %0, [%1], %2, %3;", : "=" reg(old) : "l"(at),      \
                   reg(expected), reg(desired) : "memory")                                         \
    return old;                                                                                    \
  }                                                                                                \
  template <Order order = Order::relaxed> CUHEAP_DEVICE T exchange(T *at, T value) {               \
    T old;                                                                                         \
    CUHEAP_ORDERED(order, "atom", "exch." bits " %0, [%1], %2;", : "=" reg(old) : "l"(at),         \
                   reg(value) : "memory")                                                          \
    return old;                                                                                    \
  }                                                                                                \
  template <Order order = Order::relaxed> CUHEAP_DEVICE T load(const T *at) {                      \
    T value;                                                                                       \
    CUHEAP_ORDERED(order, "ld", bits " %0, [%1];", : "=" reg(value) : "l"(at) : "memory")          \
    return value;                                                                                  \
  }                                                                                                \
  CUHEAP_DEVICE void store(T *at, T value) {                                                       \
    asm volatile("st.relaxed.gpu.global." bits " [%0], %1;" ::"l"(at), reg(value) : "memory");     \
  }

// Acquires for the relaxed reads before it, and releases for the relaxed writes after it.
CUHEAP_INLINE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// Two relaxed loads in one instruction. `at` is aligned to 16.
CUHEAP_INLINE void load_pair(const u64 *at, u64 &first, u64 &second) {
  asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
               : "=l"(first), "=l"(second)
               : "l"(at)
               : "memory");
}

// Four of them. With an address each, `ptxas` would often make the second wait for the first.
CUHEAP_INLINE void load_four(const u64 *at, u64 (&words)[4]) {
  asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%4];\n\t"
               "ld.relaxed.gpu.global.v2.b64 {%2, %3}, [%4+16];"
               : "=l"(words[0]), "=l"(words[1]), "=l"(words[2]), "=l"(words[3])
               : "l"(at)
               : "memory");
}

// Two relaxed stores of zero in one instruction.
CUHEAP_INLINE void clear_pair(u64 *at) {
  asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {0, 0};" ::"l"(at) : "memory");
}

#endif

CUHEAP_ACCESS(u32, "r", "b32")
CUHEAP_ACCESS(u64, "l", "b64")
CUHEAP_ATOMIC(add, u32, "r", "add.u32", old + operand)
CUHEAP_ATOMIC(add, u64, "l", "add.u64", old + operand)
CUHEAP_ATOMIC(or, u32, "r", "or.b32", old | operand)
CUHEAP_ATOMIC(or, u64, "l", "or.b64", old | operand)
CUHEAP_ATOMIC(and, u32, "r", "and.b32", (old & operand))
CUHEAP_ATOMIC(and, u64, "l", "and.b64", (old & operand))
CUHEAP_ATOMIC(max, u32, "r", "max.u32", larger(old, operand))
CUHEAP_ATOMIC(max, u64, "l", "max.u64", larger(old, operand))
CUHEAP_ATOMIC(signed_min, u64, "l", "min.s64", smaller<long long>(old, operand))

#undef CUHEAP_ACCESS
#undef CUHEAP_ATOMIC
#undef CUHEAP_ORDERED

// Returns once the host can see this lane's stores to mapped host memory.
CUHEAP_INLINE void reach_host() { __threadfence_system(); }

template <class T> CUHEAP_INLINE void tell_host(T *at, T value) {
  *static_cast<volatile T *>(at) = value;
  reach_host();
}

CUHEAP_INLINE u64 hear_host(const u64 *at) { return *static_cast<const volatile u64 *>(at); }

// A plain store. Saying that the memory is global saves the hardware from finding that out.
template <class T> CUHEAP_INLINE void store_global(T *at, T value) {
#if defined(__CUDA_ARCH__) && !defined(CUHEAP_SIMULATOR)
  __builtin_assume(__isGlobal(at));
#endif
  *at = value;
}

// A store that the caches should keep no longer than they must.
template <class T> CUHEAP_INLINE void store_passing(T *at, T value) {
#ifdef CUHEAP_SIMULATOR
  *at = value;
#else
  __stcs(at, value);
#endif
}

// A plain load, which the caches may serve. A fence before it makes it as fresh as a relaxed one.
template <class T> CUHEAP_INLINE T load_global(const T *at) {
#if defined(__CUDA_ARCH__) && !defined(CUHEAP_SIMULATOR)
  __builtin_assume(__isGlobal(at));
#endif
  return *at;
}

// Reads memory that the running kernel does not write.
template <class T> CUHEAP_INLINE T load_constant(const T *at) { return __ldg(at); }

} // namespace detail
} // namespace cuheap
