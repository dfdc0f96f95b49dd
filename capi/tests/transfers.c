// The C interface's uploads, images and checks, and its calls on a stream.
#include "client.h"

static const cuheap_status invalid = CUHEAP_INVALID_ARGUMENT;
static const uint32_t one[3] = {1, 1, 1};

static void copy_words(Client it, void *to, const void *from, int count) {
  const cuheap_argument arguments[3] = {
      {&to, sizeof to}, {&from, sizeof from}, {&count, sizeof count}};
  OK(cuheap_launch(it.module, "copy_words", one, one, 0, arguments, 3));
}

// Copies between the host and the module's `space`, through a block.
static void transfer(Client it, uint64_t *on_device, void *on_host, int words, int uploads) {
  void *block;
  OK(cuheap_allocate(it.heap, 8 * words, 0, &block));
  if (uploads) OK(cuheap_write(it.heap, block, on_host, 8 * words));
  copy_words(it, uploads ? on_device : block, uploads ? block : on_device, words);
  if (!uploads) OK(cuheap_read(it.heap, on_host, block, 8 * words));
  OK(cuheap_free(it.heap, block));
}

static uint64_t *space_of(Client it) {
  void *space;
  size_t bytes;
  OK(cuheap_global(it.module, "space", &space, &bytes));
  return space;
}

static cuheap_column column_of(void *pointers) {
  return (cuheap_column){.pointers = pointers, .stride = 8, .count = 4, .element_bytes = 4};
}

static void expect_values(cuheap_result *result, const int *values, size_t bytes) {
  cuheap_view view;
  OK(cuheap_result_view(result, &view));
  EXPECT(view.bytes == bytes && !memcmp(view.values, values, bytes));
  OK(cuheap_result_destroy(result));
}

static void blocks_from_the_host(Client it) {
  uint64_t count, less;
  void *block;
  OK(cuheap_room_for(it.heap, 1000, &count));
  OK(cuheap_allocate(it.heap, 1 << 19, 1 << 16, &block));
  OK(cuheap_room_for(it.heap, 1000, &less));
  EXPECT((uintptr_t)block % (1 << 16) == 0 && count >= 1024 && less == count - 512);
  FAILS(cuheap_allocate(it.heap, 1 << 30, 0, &block), CUHEAP_OUT_OF_MEMORY, "no room");
  FAILS(cuheap_allocate(it.heap, 1, 3, &block), invalid, "power of two");
  OK(cuheap_free(it.heap, block));
  EXPECT(stats(it).live_blocks == 0 && stats(it).faults.failed_requests == 0);
}

static void uploads_and_columns(Client it) {
  const int values[] = {1, 2, 3, 4, 5, 6}, shortened[] = {1, 4, 5};
  uint64_t offsets[] = {0, 3, 3, 6, 6}, lengths[] = {1, 0, 2, 0}, *const space = space_of(it);
  const uint8_t validity = 7;
  const cuheap_rows rows = {values, sizeof values, offsets, &validity};
  cuheap_column columns[] = {column_of(it.rows), column_of(space)};
  cuheap_pack_options options = {
      .size = sizeof options, .flags = CUHEAP_PACK_ROWS, .columns = columns, .column_count = 2};
  cuheap_result *results[2];
  for (int i = 0; i < 2; ++i) OK(cuheap_upload(it.heap, &rows, columns + i));
  EXPECT(stats(it).live_blocks == 6);

  columns[1].lengths = space + 4, columns[1].length_stride = 8, columns[1].length_bytes = 4;
  lengths[2] = 4, transfer(it, space + 4, lengths, 4, 1);
  FAILS(cuheap_pack(it.heap, &options, results), CUHEAP_BAD_ROW, "length of row 2");
  lengths[2] = 2, transfer(it, space + 4, lengths, 4, 1);
  OK(cuheap_pack(it.heap, &options, results));
  expect_values(results[0], values, sizeof values);
  expect_values(results[1], shortened, sizeof shortened);

  OK(cuheap_upload(it.heap, &rows, columns));
  options.flags |= CUHEAP_PACK_DISCARD, options.column_count = 1;
  OK(cuheap_pack(it.heap, &options, NULL));
  offsets[2] = 7;
  FAILS(cuheap_upload(it.heap, &rows, columns), invalid, "offsets of row 1");
  EXPECT(stats(it).live_blocks == 0);
}

static void on_a_stream(Client it) {
  const int values[] = {900, 901, 911, 902, 912, 922};
  uint64_t *const space = space_of(it);
  cuheap_column column = column_of(it.rows);
  const cuheap_pack_options options = {
      .size = sizeof options, .flags = CUHEAP_PACK_ROWS, .columns = &column, .column_count = 1};
  cuheap_destination to = {4,
                           8,
                           space,
                           space + 8,
                           (void **)(space + 16),
                           (uint32_t *)(space + 24),
                           (cuheap_outcome *)(space + 32)};
  cuheap_outcome outcome;
  cuheap_result *result;
  const int first = 900;
  const unsigned long long extra = 0;
  const uint32_t three[3] = {3, 1, 1};
  const cuheap_argument arguments[2] = {{&first, sizeof first}, {&extra, sizeof extra}};
  cuheap_kernel *kernel;
  FAILS(cuheap_get_kernel(it.module, "full", 0, &kernel), CUHEAP_UNKNOWN_NAME, "full");
  OK(cuheap_get_kernel(it.module, "fill", 0, &kernel));
  FAILS(cuheap_enqueue_launch(kernel, one, three, arguments, 1, NULL), invalid, "2 arguments");
  OK(cuheap_enqueue_launch(kernel, one, three, arguments, 2, NULL));
  OK(cuheap_kernel_destroy(kernel));
  FAILS(cuheap_enqueue_launch(kernel, one, three, arguments, 2, NULL), invalid, "destroyed");
  OK(cuheap_enqueue_pack(it.heap, &options, &to, NULL));
  transfer(it, space + 32, &outcome, 10, 0);
  FAILS(cuheap_judge(it.heap, &outcome), CUHEAP_TOO_SMALL, "24 bytes");
  to.bytes = outcome.bytes;
  OK(cuheap_enqueue_pack(it.heap, &options, &to, NULL));
  EXPECT(stats(it).live_blocks == 0);

  const cuheap_rows rows = {to.values, to.bytes, to.offsets, (uint8_t *)to.validity};
  column.element_bytes = 1;
  OK(cuheap_enqueue_upload(it.heap, &rows, &column, to.outcome, NULL));
  transfer(it, space + 32, &outcome, 10, 0);
  OK(cuheap_judge(it.heap, &outcome));
  EXPECT(stats(it).live_blocks == 3);
  OK(cuheap_drain_rows(it.heap, it.rows, 8, 4, 4, &result));
  expect_values(result, values, sizeof values);
}

typedef struct Memory {
  char bytes[4096];
  size_t length, position;
  uint64_t done;
} Memory;

static size_t append(void *bytes, size_t count, void *context) {
  Memory *const to = context;
  if (count > sizeof to->bytes - to->length) return 0;
  memcpy(to->bytes + to->length, bytes, count);
  return to->length += count, count;
}

static size_t consume(void *bytes, size_t count, void *context) {
  Memory *const from = context;
  if (count > from->length - from->position) count = from->length - from->position;
  memcpy(bytes, from->bytes + from->position, count);
  return from->position += count, count;
}

static void note_progress(uint64_t done, uint64_t all, void *context) {
  EXPECT(done <= all);
  ((Memory *)context)->done = done;
}

static void images(Client it, int device) {
  const int values[] = {900, 901, 911, 902, 912, 922};
  Memory memory = {{0}, 0, 0, 0};
  cuheap_image_options options = {
      .size = sizeof options, .transfer = append, .progress = note_progress, .context = &memory};
  cuheap_region root = {it.rows, 32};
  fill(it, 0);
  OK(cuheap_save(it.heap, &root, 1, &options));
  EXPECT(memory.done == memory.length);

  cuheap_image *image;
  const void *copy, *first;
  uint64_t count, bytes;
  options.transfer = consume;
  OK(cuheap_image_open(&options, &image, &count));
  OK(cuheap_image_root(image, 0, &copy, &bytes));
  OK(cuheap_image_resolve(image, ((void *const *)copy)[2], &copy, &bytes));
  EXPECT(count == 3 && bytes == 12 && *(const int *)copy == 902);
  OK(cuheap_image_block(image, 0, &first));
  FAILS(cuheap_image_block(image, 3, &first), invalid, "no block");
  OK(cuheap_image_close(image));

  cuheap_heap *restored;
  cuheap_result *result;
  int64_t offset = 0;
  memory.position = 0;
  FAILS(cuheap_restore(device, &options, &restored, NULL), CUHEAP_ADDRESSES_TAKEN, "taken");
  memory.position = 0, options.flags = CUHEAP_RESTORE_ANYWHERE;
  OK(cuheap_restore(device, &options, &restored, &offset));
  OK(cuheap_get_root(restored, 0, &root));
  const cuheap_column column = column_of((void *)root.address);
  OK(cuheap_rebase(restored, &column));
  OK(cuheap_drain_rows(restored, root.address, 8, 4, 4, &result));
  expect_values(result, values, sizeof values);
  EXPECT(offset != 0 && root.bytes == 32);
  OK(cuheap_destroy(restored));

  memory.position = 0, memory.length -= 1;
  FAILS(cuheap_restore(device, &options, &restored, &offset), CUHEAP_BAD_IMAGE, "truncated");
  FAILS(cuheap_get_root(it.heap, 0, &root), invalid, "not restored");
  options = (cuheap_image_options){.size = sizeof options, .path = "/no/such/folder/image"};
  FAILS(cuheap_save(it.heap, NULL, 0, &options), CUHEAP_IO_ERROR, "/no/such/folder/image");
  OK(cuheap_reset(it.heap));
}

static void checks(const char *path) {
  const cuheap_heap_options options = {sizeof options, CUHEAP_CHECKED, 1 << 20, 0};
  Client it;
  size_t bytes;
  uint64_t count;
  char report[256];
  OK(cuheap_create_with(device_for(path), &options, &it.heap));
  OK(load_from(path, it.heap, &it.module));
  OK(cuheap_global(it.module, "rows", &it.rows, &bytes));
  fill(it, 0);
  OK(cuheap_check(it.heap));
  OK(cuheap_launch(it.module, "overrun", one, one, 0, NULL, 0));
  FAILS(cuheap_check(it.heap), CUHEAP_MISUSE,
        "overrun: a write at offset 4 of the block of 4 bytes");
  const cuheap_region root = {it.rows, 16};
  OK(cuheap_find_leaks(it.heap, &root, 1, &count, report, sizeof report));
  EXPECT(count == 1 && strstr(report, "leaked by `fill`: 1 blocks, 12 bytes"));
  OK(cuheap_note_launch(it.heap, "mine", NULL));
  OK(cuheap_release_pinned_memory(it.heap));
}

static void grows_by_itself(const char *path) {
  const cuheap_heap_options options = {sizeof options, CUHEAP_ELASTIC, 0, 0};
  cuheap_heap *heap;
  cuheap_stats stats;
  void *block;
  OK(cuheap_create_with(device_for(path), &options, &heap));
  OK(cuheap_get_stats(heap, &stats));
  EXPECT(stats.capacity < 5 << 20 && stats.max_capacity > 1 << 30);
  OK(cuheap_allocate(heap, 20 << 20, 16, &block));
  OK(cuheap_get_stats(heap, &stats));
  EXPECT(stats.capacity >= 20 << 20 && stats.live_bytes == 20 << 20);
  FAILS(cuheap_allow_peer(heap, 999), CUHEAP_NO_DEVICE, "999");
  OK(cuheap_destroy(heap));
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  const Client it = start_client(arguments[1]);
  blocks_from_the_host(it);
  uploads_and_columns(it);
  on_a_stream(it);
  images(it, device_for(arguments[1]));
  checks(arguments[1]);
  grows_by_itself(arguments[1]);
}
