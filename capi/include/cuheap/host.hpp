// Drains a heap into host vectors. With the drop-in, the heap can be left out.
#pragma once

#include <algorithm>
#include <cuheap.h>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace cuheap {

// A drain that throws this has freed nothing.
struct Error : std::runtime_error {
  explicit Error(cuheap_status status) : std::runtime_error(cuheap_last_error()), status(status) {}
  cuheap_status status;
};

// The copy of a block, and where the block was on the device.
struct Block {
  const void *address;
  std::vector<unsigned char> bytes;
};

namespace detail {

inline void throw_unless_ok(cuheap_status status) {
  if (status != CUHEAP_OK) throw Error(status);
}

// Calls `add(address, bytes, size)` for each item of a result, and destroys it.
template <class Add> void unpack(cuheap_result *result, Add add) {
  const std::unique_ptr<cuheap_result, decltype(&cuheap_result_destroy)> owner(
      result, cuheap_result_destroy);
  cuheap_view view;
  throw_unless_ok(cuheap_result_view(result, &view));
  for (uint64_t i = 0; i < view.count; ++i)
    add(view.addresses[i], view.values + view.starts[i], view.ends[i] - view.starts[i]);
}

} // namespace detail

// Copies every live block, in address order, and frees them all.
inline std::vector<Block> drain(cuheap_heap *heap) {
  cuheap_result *result = nullptr;
  detail::throw_unless_ok(cuheap_drain(heap, &result));
  std::vector<Block> blocks;
  detail::unpack(result, [&](const void *address, const unsigned char *bytes, size_t size) {
    blocks.push_back(Block{address, std::vector<unsigned char>(bytes, bytes + size)});
  });
  return blocks;
}

// Copies the rows behind `count` pointers in device memory, in order, and frees them. A null row is
// empty. For a member of an array of structs, pass `&array->member` and the struct's size.
template <class T>
std::vector<std::vector<T>> drain_rows(cuheap_heap *heap, T *const *column, size_t count,
                                       size_t stride = sizeof(T *)) {
  static_assert(std::is_trivially_copyable<T>::value && alignof(T) <= 256,
                "rows are copied as bytes");
  cuheap_result *result = nullptr;
  std::vector<std::vector<T>> rows;
  detail::throw_unless_ok(cuheap_drain_rows(heap, column, stride, count, sizeof(T), &result));
  detail::unpack(result, [&](const void *, const unsigned char *bytes, size_t size) {
    const T *const first = reinterpret_cast<const T *>(bytes);
    rows.emplace_back(first, first + size / sizeof(T));
  });
  return rows;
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
