// Drains a heap into host vectors or views. With the drop-in, the vectors need not name the heap.
#pragma once

#include <algorithm>
#include <cuheap.h>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace cuheap {

// A drain that throws has freed nothing.
struct Error : std::runtime_error {
  explicit Error(cuheap_status status) : std::runtime_error(cuheap_last_error()), status(status) {}
  Error(cuheap_status status, const char *message) : std::runtime_error(message), status(status) {}
  cuheap_status status;
};

// The copy of a block, and where the block was on the device.
struct Block {
  const void *address;
  std::vector<unsigned char> bytes;
};

namespace detail {

// Drains into a vector, whose items `make(address, bytes, size)` gives. The vector is whole before
// the library frees anything.
template <class Item, class Make>
std::vector<Item> drain_into(cuheap_heap *heap, cuheap_pack_options options, Make make) {
  struct Work {
    Make make;
    std::vector<Item> items;
    bool has_run_out;
  } work = {make, {}, false};
  options.size = sizeof options;
  options.context = &work;
  options.accept = [](const cuheap_view *view, void *context) -> int {
    Work &it = *static_cast<Work *>(context);
    try {
      std::vector<Item> items;
      items.reserve(view->count);
      for (uint64_t i = 0; i < view->count; ++i)
        items.push_back(it.make(view->addresses[i], view->values + view->starts[i],
                                view->ends[i] - view->starts[i]));
      it.items.swap(items);
    } catch (...) { // The elements are trivial, so only allocation can throw.
      it.has_run_out = true;
    }
    return it.has_run_out;
  };
  const cuheap_status status = cuheap_pack(heap, &options, nullptr);
  if (work.has_run_out)
    throw Error(CUHEAP_ALLOCATION_FAILED, "the host has no memory for the vectors, and nothing was "
                                          "freed. Free some, or use the flat arrays of cuheap.h");
  if (status != CUHEAP_OK) throw Error(status);
  return std::move(work.items);
}

} // namespace detail

// Copies every live block, in address order, and frees them all.
inline std::vector<Block> drain(cuheap_heap *heap) {
  const auto make = [](const void *address, const unsigned char *bytes, size_t size) {
    return Block{address, std::vector<unsigned char>(bytes, bytes + size)};
  };
  return detail::drain_into<Block>(heap, cuheap_pack_options(), make);
}

// Copies the rows behind `count` pointers in device memory, in order, and frees them. A null row is
// empty. For a member of an array of structs, pass `&array->member` and the struct's size.
template <class T>
std::vector<std::vector<T>> drain_rows(cuheap_heap *heap, T *const *column, size_t count,
                                       size_t stride = sizeof(T *)) {
  static_assert(std::is_trivially_copyable<T>::value && alignof(T) <= 256,
                "rows are copied as bytes");
  const cuheap_column rows = {column, stride, count, sizeof(T), nullptr, 0, 0};
  cuheap_pack_options options = cuheap_pack_options();
  options.flags = CUHEAP_PACK_ROWS;
  options.columns = &rows;
  options.column_count = 1;
  const auto make = [](const void *, const unsigned char *bytes, size_t size) {
    const T *const first = reinterpret_cast<const T *>(bytes);
    return std::vector<T>(first, first + size / sizeof(T));
  };
  return detail::drain_into<std::vector<T>>(heap, options, make);
}

// The values of one row or block, which last as long as their `Flat`.
template <class T> struct Span {
  const T *first, *last;

  const T *begin() const { return first; }
  const T *end() const { return last; }
  const T *data() const { return first; }
  size_t size() const { return last - first; }
  const T &operator[](size_t index) const { return first[index]; }
};

// A drain's result as it arrived, in one piece of pinned memory. Unlike vectors, it costs no second
// copy. Copies of it share that memory.
template <class T> class Flat {
public:
  // Takes over a result.
  explicit Flat(std::shared_ptr<cuheap_result *> result) : result_(std::move(result)), view_() {
    cuheap_result_view(*result_, &view_);
  }

  size_t size() const { return view_.count; }
  // A null row is empty, and has a null address.
  Span<T> operator[](size_t index) const {
    return {at(view_.starts[index]), at(view_.ends[index])};
  }
  const void *address(size_t index) const { return view_.addresses[index]; }
  const cuheap_view &view() const { return view_; }

private:
  const T *at(uint64_t byte) const { return reinterpret_cast<const T *>(view_.values + byte); }

  std::shared_ptr<cuheap_result *> result_;
  cuheap_view view_;
};

namespace detail {

// The owner is made first, so that nothing can throw once the blocks are freed.
template <class T, class Drain> Flat<T> drain_flat(Drain drain) {
  const std::shared_ptr<cuheap_result *> result(new cuheap_result *(), [](cuheap_result **it) {
    cuheap_result_destroy(*it);
    delete it;
  });
  const cuheap_status status = drain(result.get());
  if (status != CUHEAP_OK) throw Error(status);
  return Flat<T>(result);
}

} // namespace detail

// As `drain` and `drain_rows`, with views in place of vectors.
inline Flat<unsigned char> drain_flat(cuheap_heap *heap) {
  return detail::drain_flat<unsigned char>(
      [&](cuheap_result **it) { return cuheap_drain(heap, it); });
}

template <class T>
Flat<T> drain_rows_flat(cuheap_heap *heap, T *const *column, size_t count,
                        size_t stride = sizeof(T *)) {
  static_assert(std::is_trivially_copyable<T>::value && alignof(T) <= 256,
                "rows are copied as bytes");
  return detail::drain_flat<T>([&](cuheap_result **it) {
    return cuheap_drain_rows(heap, column, stride, count, sizeof(T), it);
  });
}

// Follows an old device pointer into what `drain` gave. Null unless a whole `T` lies there.
template <class T> const T *resolve(const std::vector<Block> &blocks, const T *address) {
  const auto number = [](const void *at) { return reinterpret_cast<uintptr_t>(at); };
  const auto after = std::partition_point(blocks.begin(), blocks.end(), [&](const Block &block) {
    return number(block.address) <= number(address);
  });
  if (after == blocks.begin()) return nullptr;
  const size_t offset = number(address) - number(after[-1].address), size = after[-1].bytes.size();
  if (offset > size || size - offset < sizeof(T)) return nullptr;
  return reinterpret_cast<const T *>(after[-1].bytes.data() + offset);
}

#ifdef CUHEAP_DROP_IN

static inline std::vector<Block> drain() { return drain(cuheap_drop_in_heap()); }

template <class T>
static std::vector<std::vector<T>> drain_rows(T *const *column, size_t count,
                                              size_t stride = sizeof(T *)) {
  return drain_rows(cuheap_drop_in_heap(), column, count, stride);
}

#endif

} // namespace cuheap
