// Where a lane runs, and how the lanes of a warp work together.
#pragma once

#include "atomics.cuh"

namespace cuheap {
namespace detail {

constexpr u32 warp_lanes = 32;
constexpr u32 all_lanes = ~0u;

#ifdef CUHEAP_SIMULATOR

CUHEAP_INLINE u32 lane_id() { return sim::lane->index; }
CUHEAP_INLINE u32 lanes_below() { return (1u << lane_id()) - 1; }
CUHEAP_INLINE u32 own_lane() { return 1u << lane_id(); }
CUHEAP_INLINE u32 place_hint() { return sim::lane->place; }
CUHEAP_INLINE u32 clock_hint() { return static_cast<u32>(clock64()); }
CUHEAP_INLINE u32 needed_only_now(u32 value) { return value; }
CUHEAP_INLINE u32 afresh(u32 value) { return value; }
CUHEAP_INLINE u32 nap() { return static_cast<u32>(sim::ask(sim::Op::nap)); }

#else

#define CUHEAP_REGISTER(name, qualifier, special)                                                  \
  CUHEAP_DEVICE u32 name() {                                                                       \
    u32 value;                                                                                     \
    asm qualifier("mov.u32 %0, %%" special ";" : "=r"(value));                                     \
    return value;                                                                                  \
  }

// Were it not volatile, it would be read once and keep a register through every loop.
CUHEAP_REGISTER(lane_id, volatile, "laneid")
CUHEAP_REGISTER(lanes_below, , "lanemask_lt")
CUHEAP_REGISTER(own_lane, , "lanemask_eq")
// The SM's number. It can change under a running thread, so nothing but speed may depend on it.
CUHEAP_REGISTER(place_hint, volatile, "smid")
CUHEAP_REGISTER(clock_hint, volatile, "clock")
CUHEAP_REGISTER(nanoseconds, volatile, "globaltimer_lo")

#undef CUHEAP_REGISTER

// The same value. Without this, `ptxas` would use it, and so wait for it, before an earlier fence.
CUHEAP_INLINE u32 needed_only_now(u32 value) { return value | (__activemask() == 0); }

// The same value. What follows from it is worked out again, and not kept in registers until here.
CUHEAP_INLINE u32 afresh(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Sleeps while the host works, and gives the time in nanoseconds, modulo 2^32.
CUHEAP_INLINE u32 nap() {
  __nanosleep(4000);
  return nanoseconds();
}

#endif

// A thread's number in its thread block, and that one's in the grid.
CUHEAP_INLINE u32 thread_number() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
CUHEAP_INLINE u32 thread_block_number() {
  return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

// Ends the launch, and with it the context. A debugger stops here.
CUHEAP_INLINE void stop_kernel() { __trap(); }

// Lets other lanes and warps run. Every wait loop calls it.
CUHEAP_INLINE void pause(u32 nanoseconds = 64) { __nanosleep(nanoseconds); }

// Bits that vary with the lane and the moment.
CUHEAP_INLINE u32 random_bits() {
  u32 mixed = (clock_hint() + (place_hint() << 22) + (lane_id() << 17)) * 0x9e3779b1u;
  mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
  return mixed ^ mixed >> 16;
}

CUHEAP_INLINE u32 random_below(u32 bound) { return u32(u64(random_bits()) * bound >> 32); }

// The lanes that make a call together.
CUHEAP_INLINE u32 active_lanes() { return __activemask(); }

// The same lanes, for code that has loops or calls. There, two calls by one warp can come to run as
// one, each with its own mask. `ptxas` takes a bare `activemask` to be the same in all running
// lanes, and its votes and matches would then mix the two calls. Adding the lane's own bit hides
// that origin, and costs each warp operation a check.
CUHEAP_INLINE u32 kept_apart(u32 lanes) { return lanes | own_lane(); }

// A loop's condition, which keeps the lanes that are running together in it until all are done. A
// lane that left a loop with atomics early would run all that follows by itself. Nothing but speed
// may depend on this.
CUHEAP_INLINE bool some_lane(bool goes_on) { return __any_sync(__activemask(), goes_on); }

// All lanes get the same answer in a way that `ptxas` can see, so it knows that they stay together.
CUHEAP_INLINE bool is_one_lane(u32 lanes) { return (lanes & (lanes - 1)) == 0; }
CUHEAP_INLINE bool is_first_of(u32 lanes) { return (lanes & lanes_below()) == 0; }
CUHEAP_INLINE u32 ballot(u32 lanes, bool vote) { return __ballot_sync(lanes, vote); }
CUHEAP_INLINE bool any_lane(u32 lanes, bool vote) { return __any_sync(lanes, vote); }
template <class T> CUHEAP_INLINE T shuffle(u32 lanes, T value, u32 from) {
  return __shfl_sync(lanes, value, from);
}

// No lane's value is above `most`.
template <u32 most> CUHEAP_INLINE u32 sum_over_lanes(u32 lanes, u32 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800 && !defined(CUHEAP_SIMULATOR)
  return __reduce_add_sync(lanes, value);
#else
  // Bit by bit, the votes need not wait for each other.
  u32 sum = 0;
#pragma unroll
  for (u32 bit = 1; bit <= most; bit *= 2)
    sum += count_bits(ballot(lanes, (value & bit) != 0)) * bit;
  return sum;
#endif
}

// From the lane that is `step` below, and from the one whose number differs in the bits of `flip`.
template <class T> CUHEAP_INLINE T shuffle_up(u32 lanes, T value, u32 step) {
  return __shfl_up_sync(lanes, value, step);
}
template <class T> CUHEAP_INLINE T shuffle_across(u32 lanes, T value, u32 flip) {
  return __shfl_xor_sync(lanes, value, flip);
}

// Unlike shuffles and votes, these two also order the memory accesses of those who meet. That is
// how one lane's acquire or release comes to hold for the others.
//
// A function that lanes call together must end with this or a vote, and cannot leave it to its
// caller. `ptxas` takes lanes that entered a call together to return together, and drops a meeting
// that follows. But a loop that waits long for memory lets the other lanes go on, and return first.
CUHEAP_INLINE void sync_lanes(u32 lanes) { __syncwarp(lanes); }
CUHEAP_INLINE void sync_thread_block() { __syncthreads(); }
CUHEAP_INLINE bool any_thread(bool vote) { return __syncthreads_or(vote); }

// The lanes of a warp that have the same key. The lowest is their leader, and acts for them all.
//
// Every warp operation within one `malloc` or `free` names all the lanes that made the call, and
// none of them leaves a loop before the others. A mask that differs between lanes makes the
// hardware run them one after another.
struct Group {
  u32 peers;

  CUHEAP_DEVICE explicit Group(u32 lanes) : peers(lanes) {}
  CUHEAP_DEVICE Group(u32 lanes, u32 key) : peers(__match_any_sync(lanes, key)) {}
  CUHEAP_DEVICE u32 count() const { return count_bits(peers); }
  CUHEAP_DEVICE u32 rank() const { return count_bits(peers & lanes_below()); }
  CUHEAP_DEVICE u32 leader() const { return lowest_bit(peers); }
  // Where any one lane will do, this takes an instruction less.
  CUHEAP_DEVICE u32 last() const { return highest_bit(peers); }
  CUHEAP_DEVICE bool leads() const { return is_first_of(peers); }
};

// For `active_lanes` that are not `kept_apart`, whose match may take in those of another call.
CUHEAP_INLINE Group group_within(u32 lanes, u32 key) {
  return Group(Group(lanes, key).peers & kept_apart(lanes));
}

// A warp has four rows.
constexpr u32 row_lanes = 8;
CUHEAP_INLINE u32 start_of_row() { return lane_id() / row_lanes * row_lanes; }

// Stands for the lanes and for the group of a call that one lane makes. Inside a user's loop every
// warp operation takes about 50 cycles, since `ptxas` first checks its mask. So the fast paths are
// templates, and with this type they have none.
struct Lone {
  u32 peers;

  CUHEAP_DEVICE Lone() : peers(own_lane()) {}
  CUHEAP_DEVICE u32 count() const { return 1; }
  CUHEAP_DEVICE u32 rank() const { return 0; }
  CUHEAP_DEVICE u32 leader() const { return lowest_bit(peers); }
  CUHEAP_DEVICE u32 last() const { return leader(); }
  CUHEAP_DEVICE bool leads() const { return true; }
};

template <class Lanes> CUHEAP_DEVICE bool is_lone(Lanes) { return false; }
CUHEAP_DEVICE bool is_lone(Lone) { return true; }
CUHEAP_DEVICE bool is_first_of(Lone) { return true; }
CUHEAP_DEVICE Lone group_within(Lone lane, u32) { return lane; }
CUHEAP_DEVICE u32 ballot(Lone lane, bool vote) { return vote ? lane.peers : 0; }
CUHEAP_DEVICE bool any_lane(Lone, bool vote) { return vote; }
template <class T> CUHEAP_DEVICE T shuffle(Lone, T value, u32) { return value; }
CUHEAP_DEVICE void sync_lanes(Lone) {}

} // namespace detail
} // namespace cuheap
