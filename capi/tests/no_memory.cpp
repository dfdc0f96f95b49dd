// Host memory runs out in each function, from each of its allocations on. Nothing may abort, and a
// call that fails must have freed nothing. The linker's --wrap sends the static library's
// allocations here, and leaves the driver's alone.
#include "client.h"
#include <cerrno>
#include <cuheap/host.hpp>
#include <functional>
#include <thread>

// Allocations fail once this many have been asked for, and whenever they are larger than this.
static size_t asked = 0, allowed = SIZE_MAX, largest = SIZE_MAX;

static bool is_refused(size_t bytes) { return asked++ >= allowed || bytes > largest; }

extern "C" {
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
int __real_posix_memalign(void **, size_t, size_t);

void *__wrap_malloc(size_t bytes) { return is_refused(bytes) ? nullptr : __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) {
  return is_refused(count * bytes) ? nullptr : __real_calloc(count, bytes);
}
void *__wrap_realloc(void *old, size_t bytes) {
  return is_refused(bytes) ? nullptr : __real_realloc(old, bytes);
}
int __wrap_posix_memalign(void **out, size_t align, size_t bytes) {
  return is_refused(bytes) ? ENOMEM : __real_posix_memalign(out, align, bytes);
}
}

// The driver's compiler is C++, and may use these too. So they fail only while `in_wrapper`.
static bool in_wrapper = false;

__attribute__((noinline)) void *operator new(size_t bytes) {
  void *const block = in_wrapper ? malloc(bytes) : __real_malloc(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
__attribute__((noinline)) void operator delete(void *block) noexcept { free(block); }

using Call = std::function<cuheap_status()>;
static Client it;
static void *second_row;

static void refill() {
  OK(cuheap_reset(it.heap));
  fill(it, 0);
  cuheap_result *rows;
  cuheap_view view;
  OK(cuheap_snapshot_rows(it.heap, it.rows, 8, 4, 4, &rows));
  OK(cuheap_result_view(rows, &view));
  second_row = const_cast<void *>(view.addresses[1]);
  OK(cuheap_result_destroy(rows));
}

// Gives the number of failures. `left` of the three blocks are live after a success. The simulator
// allocates for each of its threads, so of a long call's allocations the middle ones are sampled.
static int starve(const char *name, uint64_t left, const Call &call, size_t at_each_end = 24) {
  size_t total = 0;
  int failures = 0;
  for (size_t limit = SIZE_MAX; limit == SIZE_MAX || limit < total; ++limit) {
    const bool in_middle = limit != SIZE_MAX && limit >= at_each_end && limit + at_each_end < total;
    if (in_middle && limit % (total / at_each_end) != 0) continue;
    asked = 0, allowed = limit;
    const cuheap_status status = call();
    allowed = SIZE_MAX;
    if (limit == SIZE_MAX) total = asked;
    failures += status != CUHEAP_OK;
    const bool is_right =
        status == CUHEAP_OK
            ? stats(it).live_blocks == left
            : limit != SIZE_MAX && status == CUHEAP_ALLOCATION_FAILED && stats(it).live_blocks == 3;
    EXPECT(is_right || (printf("%s, from allocation %zu: status %d: %s\n", name, limit, status,
                               cuheap_last_error()),
                        0));
    if (status == CUHEAP_OK && left != 3) refill();
  }
  return failures;
}

#define STARVE(left, ...) starve(#__VA_ARGS__, left, [&] { return __VA_ARGS__; })

// Reads and destroys the result of a call, which is still short of memory.
static cuheap_status use(cuheap_status status, cuheap_result *const *result) {
  if (status != CUHEAP_OK) return status;
  cuheap_view view;
  const void *copy;
  uint64_t bytes;
  OK(cuheap_result_view(*result, &view));
  OK(cuheap_result_resolve(*result, second_row, &copy, &bytes));
  EXPECT(view.count == 3 && bytes == 8 && static_cast<const int *>(copy)[1] == 911);
  return cuheap_result_destroy(*result);
}

enum Wrapper { all_vectors, row_vectors, all_flat, rows_flat };

static cuheap_status through_wrapper(Wrapper wrapper) {
  cuheap_status status = CUHEAP_OK;
  int **const column = static_cast<int **>(it.rows);
  in_wrapper = true;
  try {
    if (wrapper == all_vectors) EXPECT(cuheap::drain(it.heap).size() == 3);
    if (wrapper == row_vectors) EXPECT(cuheap::drain_rows(it.heap, column, 3)[2][2] == 922);
    if (wrapper == all_flat) EXPECT(cuheap::drain_flat(it.heap).size() == 3);
    if (wrapper == rows_flat) {
      const cuheap::Flat<int> flat = cuheap::drain_rows_flat(it.heap, column, 3);
      EXPECT(flat.address(1) == second_row && flat[2].size() == 3 && flat[2][2] == 922);
    }
  } catch (const cuheap::Error &error) {
    status = error.status;
  } catch (const std::bad_alloc &) { // There was no room for the error's message either.
    status = CUHEAP_ALLOCATION_FAILED;
  }
  in_wrapper = false;
  return status;
}

static void packs() {
  cuheap_result *result;
  EXPECT(STARVE(3, use(cuheap_snapshot(it.heap, &result), &result)) > 0);
  EXPECT(STARVE(0, use(cuheap_drain(it.heap, &result), &result)) > 0);
  EXPECT(STARVE(3, use(cuheap_snapshot_rows(it.heap, it.rows, 8, 3, 4, &result), &result)) > 0);
  EXPECT(STARVE(0, use(cuheap_drain_rows(it.heap, it.rows, 8, 3, 4, &result), &result)) > 0);
  // Once for the outer vector, and once for each of the three in it.
  for (const Wrapper wrapper : {all_vectors, row_vectors})
    EXPECT(STARVE(0, through_wrapper(wrapper)) >= 4);
  for (const Wrapper wrapper : {all_flat, rows_flat})
    EXPECT(STARVE(0, through_wrapper(wrapper)) >= 2);
}

static void the_rest(const char *path) {
  const uint32_t one[3] = {1, 1, 1};
  const int zero = 0;
  const cuheap_argument none = {&zero, sizeof zero};
  uint64_t words[CUHEAP_HANDLE_BYTES / 8] = {0};
  size_t bytes;
  void *address;
  cuheap_stats found;
  Client other;
  STARVE(3, cuheap_lookup(it.heap, second_row, &address, words));
  STARVE(3, cuheap_read(it.heap, words, second_row, 8));
  STARVE(3, cuheap_write(it.heap, second_row, words, 8));
  STARVE(2, cuheap_free(it.heap, second_row));
  STARVE(0, cuheap_reset(it.heap));
  STARVE(3, cuheap_grow(it.heap, 1) ? CUHEAP_OTHER_ERROR : cuheap_shrink_to(it.heap, 1 << 20));
  STARVE(3, cuheap_allow_partial_results(it.heap, 0));
  STARVE(3, cuheap_get_stats(it.heap, &found));
  STARVE(3, cuheap_take_faults(it.heap, &found.faults));
  STARVE(3, cuheap_get_handle(it.heap, CUHEAP_LAYOUT_VERSION, words, sizeof words));
  STARVE(3, cuheap_global(it.module, "rows", &address, &bytes));
  STARVE(3, cuheap_launch(it.module, "litter", one, one, 0, &none, 1));
  const Call create = [&] {
    const cuheap_status status = cuheap_create(device_for(path), 1 << 16, 0, &other.heap);
    return status ? status : cuheap_destroy(other.heap);
  };
  const Call load = [&] {
    const cuheap_status status = load_from(path, it.heap, &other.module);
    return status ? status : cuheap_unload(other.module);
  };
  EXPECT(starve("create", 3, create, 8) > 0);
  if (device_for(path) == 0) {
    EXPECT(starve("load", 3, load, 8) > 0);
  } else { // The simulator's compiler checks only before it starts, as the manual says.
    allowed = 0;
    EXPECT(load() == CUHEAP_ALLOCATION_FAILED);
    allowed = SIZE_MAX;
  }
}

static void the_first_error_of_a_thread() {
  std::thread([] {
    allowed = 0;
    EXPECT(cuheap_reset(nullptr) == CUHEAP_INVALID_ARGUMENT &&
           strstr(cuheap_last_error(), "out of memory"));
    allowed = SIZE_MAX;
  }).join();
}

// Its index is larger than the library's reserve, but lies in the result's pinned memory.
static void a_large_result() {
  const uint32_t grid[3] = {1, 1, 1}, block[3] = {256, 1, 1};
  const int each = 2100;
  const cuheap_argument argument = {&each, sizeof each};
  const uint64_t blocks = 3 + 256 * each;
  cuheap_result *result;
  cuheap_view view;
  OK(cuheap_grow(it.heap, 32 << 20));
  OK(cuheap_launch(it.module, "litter", grid, block, 0, &argument, 1));
  largest = 4 << 20;
  OK(cuheap_drain(it.heap, &result));
  OK(cuheap_result_view(result, &view));
  largest = SIZE_MAX;
  EXPECT(view.count == blocks && stats(it).live_blocks == 0);
  OK(cuheap_result_destroy(result));
}

static void the_wrapper_names_the_cause() {
  OK(cuheap_reset(it.heap));
  fill(it, 64 << 10);
  largest = 64 << 10, in_wrapper = true;
  try {
    cuheap::drain(it.heap);
    EXPECT(!"thrown");
  } catch (const cuheap::Error &error) {
    EXPECT(error.status == CUHEAP_ALLOCATION_FAILED && strstr(error.what(), "vectors"));
  }
  largest = SIZE_MAX, in_wrapper = false;
  EXPECT(stats(it).live_blocks == 3);
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  it = start_client(arguments[1]);
  refill();
  packs();
  the_rest(arguments[1]);
  the_first_error_of_a_thread();
  a_large_result();
  the_wrapper_names_the_cause();
}
