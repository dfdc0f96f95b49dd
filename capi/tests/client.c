// The C interface's heaps, modules and drains, used well and badly. transfers.c has the rest.
#include "client.h"

static cuheap_view view_of(const cuheap_result *result) {
  cuheap_view view;
  OK(cuheap_result_view(result, &view));
  return view;
}

static void rows_and_blocks(Client it) {
  cuheap_result *rows, *blocks;
  fill(it, 0);
  OK(cuheap_snapshot_rows(it.heap, it.rows, 8, 4, sizeof(int), &rows));
  cuheap_view view = view_of(rows);
  const int values[] = {900, 901, 911, 902, 912, 922};
  const uint64_t offsets[] = {0, 4, 12, 24, 24};
  EXPECT(view.count == 4 && view.bytes == sizeof values && view.addresses[3] == NULL);
  EXPECT(!memcmp(view.values, values, sizeof values) &&
         !memcmp(view.starts, offsets, sizeof offsets));

  char *const second = (char *)view.addresses[1];
  void *start;
  uint64_t size;
  int pair[2] = {0, 7};
  OK(cuheap_lookup(it.heap, second + 5, &start, &size));
  EXPECT(start == second && size == 8);
  OK(cuheap_write(it.heap, second + 4, pair + 1, 4));
  OK(cuheap_read(it.heap, pair, second, 8));
  EXPECT(pair[0] == 901 && pair[1] == 7);
  FAILS(cuheap_read(it.heap, pair, second + 4, 8), CUHEAP_OUT_OF_BOUNDS, "8");
  OK(cuheap_free(it.heap, (void *)view.addresses[0]));
  FAILS(cuheap_free(it.heap, (void *)view.addresses[0]), CUHEAP_NOT_LIVE, "0x");
  FAILS(cuheap_drain_rows(it.heap, it.rows, 8, 4, 4, &blocks), CUHEAP_BAD_ROW, "row 0");

  OK(cuheap_snapshot(it.heap, &blocks));
  OK(cuheap_result_destroy(blocks));
  OK(cuheap_drain(it.heap, &blocks));
  view = view_of(blocks);
  EXPECT(view.count == 2 && view.starts[1] == 16 && stats(it).live_blocks == 0);
  EXPECT(view.ends[0] + view.ends[1] == 16 + 8 + 12);
  const void *copy;
  OK(cuheap_result_resolve(blocks, second + 4, &copy, &size));
  EXPECT(*(const int *)copy == 7 && size == 4);
  OK(cuheap_result_resolve(rows, second + 4, &copy, &size));
  EXPECT(*(const int *)copy == 911);
  FAILS(cuheap_result_resolve(rows, NULL, &copy, &size), CUHEAP_NOT_LIVE, "nothing");
  OK(cuheap_result_destroy(rows));
  OK(cuheap_result_destroy(blocks));
  FAILS(cuheap_result_view(rows, &view), CUHEAP_INVALID_ARGUMENT, "destroyed");
}

static void running_out(Client it) {
  cuheap_result *result;
  fill(it, 8 << 20);
  FAILS(cuheap_drain(it.heap, &result), CUHEAP_OUT_OF_MEMORY, "3 requests");
  OK(cuheap_allow_partial_results(it.heap, 1));
  OK(cuheap_snapshot(it.heap, &result));
  const uint64_t missing = view_of(result).faults.failed_bytes;
  OK(cuheap_result_destroy(result));
  OK(cuheap_reset(it.heap));
  FAILS(cuheap_grow(it.heap, 1 << 30), CUHEAP_CANNOT_GROW, "maximum");
  OK(cuheap_grow(it.heap, missing + (1 << 20)));
  fill(it, 8 << 20);
  EXPECT(stats(it).live_bytes == missing);
  OK(cuheap_reset(it.heap));
  OK(cuheap_shrink_to(it.heap, 1 << 20));
  EXPECT(stats(it).capacity < 4 << 20);
}

// One job's requests have failed. Another drains its own rows all the same, and must not hide that.
static void partial_results_for_one_call(Client it) {
  const cuheap_column column = {.pointers = it.rows, .stride = 8, .count = 3, .element_bytes = 4};
  cuheap_pack_options options = {.size = sizeof options,
                                 .flags = CUHEAP_PACK_ROWS | CUHEAP_PACK_ALLOW_PARTIAL,
                                 .columns = &column,
                                 .column_count = 1};
  cuheap_result *result;
  cuheap_faults faults;
  fill(it, 1 << 30);
  fill(it, 0);
  OK(cuheap_pack(it.heap, &options, &result));
  EXPECT(view_of(result).bytes == 24 && view_of(result).faults.failed_requests == 3);
  EXPECT(stats(it).live_blocks == 0);
  OK(cuheap_result_destroy(result));
  fill(it, 0);
  options = (cuheap_pack_options){.size = sizeof options, .flags = CUHEAP_PACK_ALLOW_PARTIAL};
  OK(cuheap_pack(it.heap, &options, &result));
  EXPECT(view_of(result).count == 3 && stats(it).live_blocks == 0);
  OK(cuheap_result_destroy(result));

  fill(it, 0);
  FAILS(cuheap_drain(it.heap, &result), CUHEAP_OUT_OF_MEMORY, "3 requests");
  FAILS(cuheap_take_faults(it.heap, NULL), CUHEAP_INVALID_ARGUMENT, "`faults` is null");
  OK(cuheap_take_faults(it.heap, &faults));
  EXPECT(faults.failed_requests == 3 && faults.failed_bytes == (3ull << 30) + 24);
  EXPECT(stats(it).faults.failed_requests == 0 && stats(it).live_blocks == 3);
  OK(cuheap_drain(it.heap, &result));
  OK(cuheap_result_destroy(result));
}

static int accept_count(const cuheap_view *view, void *wanted) {
  return view->count == *(uint64_t *)wanted ? 0 : 7;
}

static int use_the_heap(const cuheap_view *view, void *heap) {
  return cuheap_free(heap, (void *)view->addresses[0]);
}

static void pack_options(Client it) {
  const cuheap_status invalid = CUHEAP_INVALID_ARGUMENT;
  uint64_t wanted = 4;
  cuheap_pack_options options = {0};
  cuheap_result *result = NULL;
  fill(it, 0);
  FAILS(cuheap_pack(it.heap, NULL, &result), invalid, "`options` is null");
  FAILS(cuheap_pack(it.heap, &options, &result), invalid, "`size` is 0");
  options = (cuheap_pack_options){.size = sizeof options, .flags = 64};
  FAILS(cuheap_pack(it.heap, &options, &result), invalid, "0x40");
  options = (cuheap_pack_options){.size = sizeof options, .column_count = 1};
  FAILS(cuheap_pack(it.heap, &options, &result), invalid, "CUHEAP_PACK_ROWS");
  options =
      (cuheap_pack_options){.size = sizeof options, .accept = use_the_heap, .context = it.heap};
  FAILS(cuheap_pack(it.heap, &options, &result), CUHEAP_OTHER_ERROR, "returned 1");
  options.accept = accept_count, options.context = &wanted;
  FAILS(cuheap_pack(it.heap, &options, &result), CUHEAP_OTHER_ERROR, "returned 7");
  EXPECT(result == NULL && stats(it).live_blocks == 3);
  wanted = 3, options.flags = CUHEAP_PACK_KEEP;
  OK(cuheap_pack(it.heap, &options, &result));
  EXPECT(view_of(result).count == 3 && stats(it).live_blocks == 3);
  OK(cuheap_result_destroy(result));
  options.flags = 0;
  OK(cuheap_pack(it.heap, &options, NULL));
  EXPECT(stats(it).live_blocks == 0);
}

static void wrong_arguments(Client it) {
  const cuheap_status invalid = CUHEAP_INVALID_ARGUMENT;
  const uint32_t one[3] = {1, 1, 1};
  char handle[CUHEAP_HANDLE_BYTES];
  cuheap_heap *heap;
  cuheap_module *module;
  cuheap_result *result;
  fill(it, 1);
  FAILS(cuheap_create(-7, 1 << 20, 0, &heap), invalid, "-7");
  FAILS(cuheap_create(0, 1 << 20, 0, NULL), invalid, "`heap` is null");
  FAILS(cuheap_reset(NULL), invalid, "heap is null");
  FAILS(cuheap_reset((cuheap_heap *)it.module), invalid, "is no heap");
  FAILS(cuheap_get_stats(it.heap, NULL), invalid, "`stats` is null");
  FAILS(cuheap_drain(it.heap, NULL), invalid, "`result` is null");
  FAILS(cuheap_drain_rows(it.heap, NULL, 8, 4, 1, &result), invalid, "not in device memory");
  FAILS(cuheap_drain_rows(it.heap, handle, 8, 4, 1, &result), invalid, "not in device memory");
  FAILS(cuheap_drain_rows(it.heap, it.rows, 8, UINT64_MAX, 1, &result), invalid,
        "not in device memory");
  FAILS(cuheap_drain_rows(it.heap, it.rows, 8, 4, 0, &result), invalid, "zero");
  FAILS(cuheap_drain_rows(it.heap, it.rows, 8, 4, 4, &result), CUHEAP_BAD_ROW, "5 bytes");
  FAILS(cuheap_write(it.heap, it.rows, NULL, 1), invalid, "`from` is null");
  FAILS(cuheap_load(it.heap, NULL, 1, &module), invalid, "`ptx` is null");
  FAILS(cuheap_load(it.heap, "x", SIZE_MAX, &module), invalid, "length");
  FAILS(cuheap_load(it.heap, "junk", 4, &module), CUHEAP_BAD_MODULE, "not PTX");
  FAILS(cuheap_launch(it.module, "full", one, one, 0, NULL, 0), CUHEAP_UNKNOWN_NAME, "fill");
  FAILS(cuheap_launch(it.module, "fill", one, one, 0, NULL, 0), invalid, "2 arguments");
  FAILS(cuheap_launch(it.module, "fill", NULL, one, 0, NULL, 0), invalid, "`grid` is null");
  FAILS(cuheap_launch(it.module, NULL, one, one, 0, NULL, 0), invalid, "`name` is null");
  FAILS(cuheap_get_handle(it.heap, 0, handle, sizeof handle), invalid, "version 0");
  FAILS(cuheap_get_handle(it.heap, CUHEAP_LAYOUT_VERSION, handle, 8), invalid, "not 8");
  OK(cuheap_get_handle(it.heap, CUHEAP_LAYOUT_VERSION, handle, sizeof handle));
  EXPECT(stats(it).live_blocks == 3);
}

int main(int count, char **arguments) {
  EXPECT(count == 2 && *cuheap_last_error() == 0);
  const Client it = start_client(arguments[1]);
  rows_and_blocks(it);
  partial_results_for_one_call(it);
  pack_options(it);
  running_out(it);
  wrong_arguments(it);
  OK(cuheap_destroy(it.heap));
  fill(it, 0);
  OK(cuheap_unload(it.module));
  OK(cuheap_destroy(NULL));
  FAILS(cuheap_destroy(it.heap), CUHEAP_INVALID_ARGUMENT, "destroyed");
}
