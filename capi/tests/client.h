// Puts client.cu on a heap: its source on the simulator, or its PTX on the first GPU.
#pragma once

#include "check.h"
#include <cuheap.h>
#include <string.h>

#define OK(call) EXPECT((call) == CUHEAP_OK || (puts(cuheap_last_error()), 0))
#define FAILS(call, status, words) EXPECT((call) == status && strstr(cuheap_last_error(), words))

typedef struct Client {
  cuheap_heap *heap;
  cuheap_module *module;
  void *rows;
} Client;

static int device_for(const char *path) {
  return strstr(path, ".ptx") ? 0 : CUHEAP_SIMULATOR_DEVICE;
}

static cuheap_status load_from(const char *path, cuheap_heap *heap, cuheap_module **module) {
  static char ptx[1 << 16];
  if (device_for(path) != 0) return cuheap_load_source(heap, path, module);
  FILE *const file = fopen(path, "r");
  EXPECT(file != NULL);
  const size_t bytes = fread(ptx, 1, sizeof ptx, file);
  fclose(file);
  return cuheap_load(heap, ptx, bytes, module);
}

static Client start_client(const char *path) {
  Client it;
  size_t bytes = 0;
  OK(cuheap_create(device_for(path), 1 << 20, 64 << 20, &it.heap));
  OK(load_from(path, it.heap, &it.module));
  OK(cuheap_global(it.module, "rows", &it.rows, &bytes));
  EXPECT(bytes == 4 * sizeof(int *));
  return it;
}

static void fill(Client it, unsigned long long extra) {
  const int first = 900;
  const uint32_t grid[3] = {1, 1, 1}, block[3] = {3, 1, 1};
  const cuheap_argument arguments[2] = {{&first, sizeof first}, {&extra, sizeof extra}};
  OK(cuheap_launch(it.module, "fill", grid, block, 0, arguments, 2));
}

static cuheap_stats stats(Client it) {
  cuheap_stats found;
  OK(cuheap_get_stats(it.heap, &found));
  return found;
}
