// What a simulated module and the scheduler tell each other. `sim/abi.rs` mirrors it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Hidden, so that each loaded module has its own.
#pragma GCC visibility push(hidden)

// They describe the running lane, and are set again whenever a lane resumes.
inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

namespace cuheap::sim {

enum class Op : unsigned {
  read,
  write,
  pause,
  clock,
  active_mask,
  shuffle,
  ballot,
  match,
  barrier,
  trap,
  nap
};

struct Request {
  Op op;
  unsigned lanes;
  unsigned source;
  std::uint64_t value;
};

struct Lane {
  uint3 thread, block;
  dim3 block_size, grid_size;
  unsigned index; // In its warp.
  unsigned place;
  std::uint64_t (*suspend)(const Lane *, const Request *);
};

struct Kernel {
  const Kernel *next;
  const char *name;
  const void *address;
  void (*run)(const Lane *, void **arguments);
  const unsigned *parameter_sizes;
  unsigned parameters;
};

inline const Lane *lane;
inline const Kernel *kernels;

inline void enter(const Lane *running) {
  lane = running;
  threadIdx = running->thread;
  blockIdx = running->block;
}

// Hands control to the scheduler, which may run any other lane before it answers.
inline std::uint64_t ask(Op op, unsigned lanes = 0, std::uint64_t value = 0, unsigned source = 0) {
  const Lane *const self = lane;
  const Request request = {op, lanes, source, value};
  const std::uint64_t answer = self->suspend(self, &request);
  enter(self);
  return answer;
}

template <class T> T read(const T *at) {
  const T value = *at;
  ask(Op::read);
  return value;
}

// An atomic read-modify-write: only one lane runs at a time. Others may run before and after it.
template <class T, class Change> T update(T *at, Change change) {
  ask(Op::read);
  const T old = *at, now = change(old);
  *at = now;
  ask(std::memcmp(&old, &now, sizeof(T)) == 0 ? Op::read : Op::write);
  return old;
}

// One of these is defined after each kernel. It adds the kernel to the module's list.
template <auto kernel, class = decltype(kernel)> struct Entry;

template <auto kernel, class... Parameters> struct Entry<kernel, void (*)(Parameters...)> : Kernel {
  explicit Entry(const char *name)
      : Kernel{kernels, name,  reinterpret_cast<const void *>(kernel),
               start,   sizes, sizeof...(Parameters)} {
    kernels = this;
  }

  static constexpr unsigned sizes[] = {sizeof(Parameters)..., 0};

  static void start(const Lane *self, void **arguments) {
    blockDim = self->block_size;
    gridDim = self->grid_size;
    enter(self);
    call(arguments, std::index_sequence_for<Parameters...>());
  }

  template <std::size_t... i>
  static void call([[maybe_unused]] void **at, std::index_sequence<i...>) {
    kernel(*static_cast<Parameters *>(at[i])...);
  }
};

} // namespace cuheap::sim

#pragma GCC visibility pop

extern "C" __attribute__((weak)) const void *cuheap_sim_kernels() { return cuheap::sim::kernels; }
