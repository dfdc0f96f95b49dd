// A growable array for one thread, which finishes as a row of exactly its length.
#pragma once

#include "heap.cuh"

namespace cuheap {

// Elements whose size divides 16 are gathered in registers and stored 16 bytes at a time, since
// small scattered stores cost more than most of the work that makes them.
template <class T> class Vector {
  static_assert(__is_trivially_copyable(T), "elements are moved as bytes");
  static_assert(alignof(T) <= detail::granule_bytes, "blocks are aligned to 16");

public:
  // Allocates room for `capacity` elements. When that is full it doubles, or quadruples while it is
  // under 256 bytes. A good guess saves copies.
  CUHEAP_DEVICE explicit Vector(const Heap &heap, unsigned capacity = 16)
      : heap_(heap), capacity_(whole_granules(capacity)),
        data_(static_cast<T *>(heap.malloc(detail::u64(capacity_) * sizeof(T)))) {
    if (data_ == nullptr) capacity_ = 0;
  }

  Vector(const Vector &) = delete;
  Vector &operator=(const Vector &) = delete;

  // Frees the elements, unless `finish` has handed them on.
  CUHEAP_DEVICE ~Vector() {
    give_back(outgrown_);
    give_back(data_);
  }

  CUHEAP_DEVICE unsigned size() const { return size_; }

  // Whether the heap has refused room. From then on every push fails, so no element is ever
  // skipped.
  CUHEAP_DEVICE bool failed() const { return capacity_ == 0; }

  // False, with the elements unchanged, if there is no room. The heap counts that as a failed
  // request.
  CUHEAP_DEVICE bool push(const T &value) {
    if (size_ >= capacity_ && !grow(size_ + 1ull)) return false;
    put(value);
    return true;
  }

  // Pushes the results of `count` calls of `next()`, or if there is no room calls nothing and
  // returns false. It is much faster than single pushes if a warp's lanes call it together, those
  // with a `count` of zero too: when one must grow, all that are under 256 bytes grow with it.
  template <class Next> CUHEAP_DEVICE bool append(unsigned count, Next next) {
    const detail::u64 wanted = detail::u64(size_) + count;
    const bool must_grow = wanted > capacity_ && !failed();
    const unsigned lanes = detail::kept_apart(detail::active_lanes());
    if (detail::any_lane(lanes, must_grow)) {
      if (must_grow || is_small(capacity_)) grow(wanted);
      // Lanes that have waited for the heap would otherwise stay apart from the rest.
      detail::sync_lanes(lanes);
    }
    if (failed()) return false;
#pragma unroll 1
    for (; count != 0; --count) put(next());
    return true;
  }

  // Hands on the block, whose size is now that of its elements. It is null if the first allocation
  // failed. Afterwards the vector is empty, and takes no more.
  CUHEAP_DEVICE T *finish() {
    T *const row = data_;
    if (size_ % per_granule != 0) {
      for (unsigned left = per_granule - size_ % per_granule; left != 0; --left) shift_in(0, 0);
      reinterpret_cast<uint4 *>(row)[size_ / per_granule] = gathered_;
    }
    give_back(outgrown_);
    heap_.resize(row, detail::u64(size_) * sizeof(T));
    data_ = outgrown_ = nullptr;
    size_ = capacity_ = 0;
    return row;
  }

private:
  static constexpr unsigned per_granule =
      detail::granule_bytes % sizeof(T) == 0 ? detail::granule_bytes / sizeof(T) : 1;
  static constexpr unsigned max_capacity = 1u << 31;

  static CUHEAP_DEVICE unsigned whole_granules(unsigned capacity) {
    const unsigned within = detail::smaller(detail::larger(capacity, 1u), +max_capacity);
    return (within + per_granule - 1) / per_granule * per_granule;
  }

  static CUHEAP_DEVICE bool is_small(detail::u64 capacity) { return capacity * sizeof(T) < 256; }

  // Grows by one step, or as many as `wanted` elements need. It is inlined, since as a call it is
  // far slower.
  CUHEAP_DEVICE bool grow(detail::u64 wanted) {
    if (failed()) return false;
    const bool was_small = is_small(capacity_);
    detail::u64 capacity = capacity_;
    do {
      capacity *= is_small(capacity) ? 4 : 2;
    } while (capacity < wanted);
    capacity_ = static_cast<unsigned>(detail::smaller<detail::u64>(capacity, max_capacity));
    // Past the largest count, asking for too much leaves a failure for the host to see.
    void *const moved =
        heap_.malloc(wanted <= max_capacity ? detail::u64(capacity_) * sizeof(T) : ~0ull);
    if (moved == nullptr) capacity_ = 0;
    if (moved == nullptr) return false;
    detail::copy_block(moved, data_, detail::u64(size_ - size_ % per_granule) * sizeof(T));
    // Lanes may grow one by one while their warp waits, but they tend to finish together. So the
    // last small block is freed then.
    T *const spare = was_small ? outgrown_ : data_;
    if (was_small) outgrown_ = data_;
    data_ = static_cast<T *>(moved);
    give_back(spare);
    return true;
  }

  // There must be room.
  CUHEAP_DEVICE void put(const T &value) {
    if (per_granule > 1) {
      gather(value);
      if (size_ % per_granule == per_granule - 1)
        reinterpret_cast<uint4 *>(data_)[size_ / per_granule] = gathered_;
    } else if (sizeof(T) == sizeof(gathered_)) {
      memcpy(&gathered_, &value, detail::smaller(sizeof(T), sizeof(gathered_)));
      reinterpret_cast<uint4 *>(data_)[size_] = gathered_;
    } else {
      data_[size_] = value;
    }
    size_ += 1;
  }

  CUHEAP_DEVICE void give_back(T *block) const {
    if (block != nullptr) heap_.free(block);
  }

  CUHEAP_DEVICE void gather(const T &value) {
    unsigned words[2] = {0, 0};
    memcpy(words, &value, sizeof(T) < sizeof(words) ? sizeof(T) : sizeof(words));
    shift_in(words[0], words[1]);
  }

  // Moves the gathered elements down by one, and puts a new one on top. An index that varies would
  // move them from registers to memory.
  CUHEAP_DEVICE void shift_in(unsigned low, unsigned high) {
    using detail::funnel_right;
    const uint4 old = gathered_;
    constexpr unsigned bits = sizeof(T) * 8;
    gathered_ = bits == 64 ? make_uint4(old.z, old.w, low, high)
                : bits == 32
                    ? make_uint4(old.y, old.z, old.w, low)
                    : make_uint4(funnel_right(old.x, old.y, bits), funnel_right(old.y, old.z, bits),
                                 funnel_right(old.z, old.w, bits), funnel_right(old.w, low, bits));
  }

  const Heap heap_;
  unsigned size_ = 0, capacity_;
  T *data_, *outgrown_ = nullptr;
  uint4 gathered_ = {0, 0, 0, 0};
};

} // namespace cuheap
