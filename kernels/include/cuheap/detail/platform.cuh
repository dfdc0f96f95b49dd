// Integer types, atomics and warp operations: the only header that names a GPU intrinsic.
//
// The headers in this folder include each other in one order:
//   platform, poison, layout, size_class, registry, faults, page_set, pool, slab, holes, cursor,
//   request, claim, span, allocate, release, resize, allocate_slowly, release_slowly, alone
#pragma once

#define CUHEAP_DEVICE __device__ __forceinline__
// For rare work. Inlined, they would multiply the code and raise every caller's register count.
#define CUHEAP_OUTLINED static __device__ __noinline__ __attribute__((unused))
// Where a fast path ends. Users' code only declares these, and the loader links in slow.cu, which
// fits 32 registers. Compiled with the user's kernel they would take 140, and the kernel with them.
#ifdef CUHEAP_OWN_SLOW_PATHS
#define CUHEAP_SLOW_PATH CUHEAP_OUTLINED
#else
#define CUHEAP_SLOW_PATH extern "C" __device__ __noinline__
#endif

namespace cuheap {
namespace detail {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 warp_lanes = 32;
constexpr u32 all_lanes = ~0u;

// Memory order of an atomic operation. The scope is always the whole device.
enum class Order { relaxed, acquire, release, acq_rel };

#ifdef CUHEAP_SIMULATOR

#define CUHEAP_ATOMIC(name, T, reg, instruction, result)                                           \
  template <Order> CUHEAP_DEVICE T name(T *at, T operand) {                                        \
    return sim::update(at, [=](T old) -> T { return result; });                                    \
  }

#define CUHEAP_ACCESS(T, reg, bits)                                                                \
  template <Order> CUHEAP_DEVICE T compare_exchange(T *at, T expected, T desired) {                \
    return atomicCAS(at, expected, desired);                                                       \
  }                                                                                                \
  template <Order = Order::relaxed> CUHEAP_DEVICE T load(const T *at) { return sim::read(at); }    \
  template <Order = Order::relaxed> CUHEAP_DEVICE void store(T *at, T value) {                     \
    atomicExch(at, value);                                                                         \
  }

CUHEAP_DEVICE void fence() {}
CUHEAP_DEVICE u32 lane_id() { return sim::lane->index; }
CUHEAP_DEVICE u32 lanes_below() { return (1u << lane_id()) - 1; }
CUHEAP_DEVICE u32 own_lane() { return 1u << lane_id(); }
CUHEAP_DEVICE u32 place_hint() { return sim::lane->place; }
CUHEAP_DEVICE u32 clock_hint() { return static_cast<u32>(clock64()); }
CUHEAP_DEVICE float reciprocal(float x) { return 1 / x; }
CUHEAP_DEVICE u32 highest_bit(u32 bits) { return 31 - __builtin_clz(bits); }
CUHEAP_DEVICE void stamp_layout() {}

#else

#define CUHEAP_ORDERED(order, opcode, rest, ...)                                                   \
  if (order == Order::relaxed) asm volatile(opcode ".relaxed.gpu.global." rest __VA_ARGS__);       \
  if (order == Order::acquire) asm volatile(opcode ".acquire.gpu.global." rest __VA_ARGS__);       \
  if (order == Order::release) asm volatile(opcode ".release.gpu.global." rest __VA_ARGS__);       \
  if (order == Order::acq_rel) asm volatile(opcode ".acq_rel.gpu.global." rest __VA_ARGS__);

#define CUHEAP_ATOMIC(name, T, reg, instruction, result)                                           \
  template <Order order> CUHEAP_DEVICE T name(T *at, T operand) {                                  \
    T old;                                                                                         \
    CUHEAP_ORDERED(order, "atom", instruction " %0, [%1], %2;", : "=" reg(old) : "l"(at),          \
                   reg(operand) : "memory")                                                        \
    return old;                                                                                    \
  }

#define CUHEAP_ACCESS(T, reg, bits)                                                                \
  template <Order order> CUHEAP_DEVICE T compare_exchange(T *at, T expected, T desired) {          \
    T old;                                                                                         \
    CUHEAP_ORDERED(order, "atom", "cas." bits " %0, [%1], %2, %3;", : "=" reg(old) : "l"(at),      \
                   reg(expected), reg(desired) : "memory")                                         \
    return old;                                                                                    \
  }                                                                                                \
  template <Order order = Order::relaxed> CUHEAP_DEVICE T load(const T *at) {                      \
    T value;                                                                                       \
    CUHEAP_ORDERED(order, "ld", bits " %0, [%1];", : "=" reg(value) : "l"(at) : "memory")          \
    return value;                                                                                  \
  }                                                                                                \
  template <Order order = Order::relaxed> CUHEAP_DEVICE void store(T *at, T value) {               \
    CUHEAP_ORDERED(order, "st", bits " [%0], %1;", : : "l"(at), reg(value) : "memory")             \
  }

// Acquires for the relaxed reads before it, and releases for the relaxed writes after it.
CUHEAP_DEVICE void fence() { asm volatile("fence.acq_rel.gpu;" : : : "memory"); }

CUHEAP_DEVICE u32 lane_id() {
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

CUHEAP_DEVICE u32 lanes_below() {
  u32 lanes;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes));
  return lanes;
}

CUHEAP_DEVICE u32 own_lane() {
  u32 lane;
  asm("mov.u32 %0, %%lanemask_eq;" : "=r"(lane));
  return lane;
}

// Differs between SMs in its low seven bits, and between an SM's warps above them. It can change
// under a running thread, so nothing but speed may depend on it.
CUHEAP_DEVICE u32 place_hint() {
  u32 sm, warp;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(warp));
  return sm + (warp << 7);
}

CUHEAP_DEVICE u32 clock_hint() {
  u32 cycles;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles));
  return cycles;
}

// Within one unit in the last place.
CUHEAP_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// `bits` must not be zero.
CUHEAP_DEVICE u32 highest_bit(u32 bits) {
  asm("bfind.u32 %0, %0;" : "+r"(bits));
  return bits;
}

// Leaves the version of layout.cuh in the PTX, where the loader compares it with the host's.
CUHEAP_DEVICE void stamp_layout() { asm volatile("{ .reg .b32 cuheap_layout_1; }"); }

#endif

CUHEAP_ACCESS(u32, "r", "b32")
CUHEAP_ACCESS(u64, "l", "b64")
CUHEAP_ATOMIC(fetch_add, u32, "r", "add.u32", old + operand)
CUHEAP_ATOMIC(fetch_add, u64, "l", "add.u64", old + operand)
CUHEAP_ATOMIC(fetch_or, u32, "r", "or.b32", old | operand)
CUHEAP_ATOMIC(fetch_or, u64, "l", "or.b64", old | operand)
CUHEAP_ATOMIC(fetch_and, u32, "r", "and.b32", (old & operand))
CUHEAP_ATOMIC(fetch_and, u64, "l", "and.b64", (old & operand))
CUHEAP_ATOMIC(fetch_max, u64, "l", "max.u64", old > operand ? old : operand)

#undef CUHEAP_ACCESS
#undef CUHEAP_ATOMIC
#undef CUHEAP_ORDERED

// Stores to mapped host memory, and returns once the host can see the value.
CUHEAP_DEVICE void tell_host(u32 *at, u32 value) {
  *static_cast<volatile u32 *>(at) = value;
  __threadfence_system();
}

// Reads memory that the running kernel does not write.
template <class T> CUHEAP_DEVICE T load_constant(const T *at) { return __ldg(at); }

// Lets other lanes and warps run. Every wait loop calls it.
CUHEAP_DEVICE void pause(u32 nanoseconds = 64) { __nanosleep(nanoseconds); }

// The lanes that make a call together. Two calls by one warp can later run as one, each with its
// own mask. `ptxas` takes a bare `activemask` to be the same in all running lanes, and its votes
// and matches would then mix the two calls. Adding the lane's own bit hides that origin.
CUHEAP_DEVICE u32 active_lanes() { return __activemask() | own_lane(); }

CUHEAP_DEVICE u32 ballot(u32 lanes, bool vote) { return __ballot_sync(lanes, vote); }
CUHEAP_DEVICE bool any_lane(u32 lanes, bool vote) { return __any_sync(lanes, vote); }
CUHEAP_DEVICE u32 lanes_matching(u32 lanes, u32 key) { return __match_any_sync(lanes, key); }
template <class T> CUHEAP_DEVICE T shuffle(u32 lanes, T value, u32 from) {
  return __shfl_sync(lanes, value, from);
}

// A fence that does not first wait for the `result` of an atomic. `ptxas` would start on that
// before the fence, but it cannot move a shuffle.
CUHEAP_DEVICE u64 fence_past(u64 result) {
  fence();
  return shuffle(active_lanes(), result, lane_id());
}

// Unlike shuffles and votes, these two also order the memory accesses of those who meet.
CUHEAP_DEVICE void sync_lanes(u32 lanes) { __syncwarp(lanes); }
CUHEAP_DEVICE void sync_thread_block() { __syncthreads(); }

CUHEAP_DEVICE u32 count_bits(u32 bits) { return __popc(bits); }
CUHEAP_DEVICE u32 count_bits(u64 bits) { return __popcll(bits); }

// `bits` must not be zero.
CUHEAP_DEVICE u32 lowest_bit(u32 bits) { return __ffs(bits) - 1; }
CUHEAP_DEVICE u32 lowest_bit(u64 bits) { return __ffsll(bits) - 1; }

// The low half of high:low, shifted right by `bits` modulo 32.
CUHEAP_DEVICE u32 funnel_right(u32 low, u32 high, u32 bits) {
  return __funnelshift_r(low, high, bits);
}

// Exact for dividends below 2^18, in a fifth of the instructions of an integer division. The half
// keeps the quotient further from a whole number than the float's error reaches.
CUHEAP_DEVICE u32 divide_small(u32 dividend, u32 divisor) {
  return static_cast<u32>((static_cast<float>(dividend) + 0.5f) *
                          reciprocal(static_cast<float>(divisor)));
}

template <class T> CUHEAP_DEVICE T smaller(T a, T b) { return a < b ? a : b; }
template <class T> CUHEAP_DEVICE T larger(T a, T b) { return a < b ? b : a; }

// The lowest `count` bits, for a count from 1 to the width of T.
template <class T> CUHEAP_DEVICE T low_bits(u32 count) { return ~T(0) >> (sizeof(T) * 8 - count); }

// A number below `bound` (at most 2^16) that varies with the lane and the moment.
CUHEAP_DEVICE u32 random_below(u32 bound) {
  u32 mixed = (clock_hint() + (place_hint() << 17) + (lane_id() << 12)) * 0x9e3779b1u;
  mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
  return (mixed >> 16) * bound >> 16;
}

// The position of the set bit that has `skip` set bits below it. There must be one.
template <class T> CUHEAP_DEVICE u32 nth_bit(T bits, u32 skip) {
  u32 position = 0;
  for (u32 width = sizeof(T) * 4; width != 0; width /= 2) {
    const u32 below = count_bits(static_cast<u32>(bits >> position) & low_bits<u32>(width));
    if (skip >= below) {
      skip -= below;
      position += width;
    }
  }
  return position;
}

// The position of one of the set bits, each as likely as another. `bits` must not be zero.
template <class T> CUHEAP_DEVICE u32 random_bit(T bits) {
  return nth_bit(bits, (bits & (bits - 1)) == 0 ? 0 : random_below(count_bits(bits)));
}

// The lanes of a warp that have the same key. The lowest is their leader, and acts for them all.
//
// Every warp operation within one `malloc` or `free` names all the lanes that made the call, and
// none of them leaves a loop before the others. A mask that differs between lanes makes the
// hardware run them one after another.
struct Group {
  u32 peers;

  CUHEAP_DEVICE Group(u32 lanes, u32 key) : peers(lanes_matching(lanes, key)) {}
  CUHEAP_DEVICE u32 count() const { return count_bits(peers); }
  CUHEAP_DEVICE u32 rank() const { return count_bits(peers & lanes_below()); }
  CUHEAP_DEVICE u32 leader() const { return lowest_bit(peers); }
  CUHEAP_DEVICE bool leads() const { return (peers & lanes_below()) == 0; }
};

} // namespace detail
} // namespace cuheap
