// Puts client.cu on a heap: its source on the simulator, or its PTX on the first GPU.
#pragma once

#include "check.h"
#include <cuheap.h>
#include <string.h>

#define OK(call) EXPECT((call) == CUHEAP_OK || (puts(cuheap_last_error()), 0))

typedef struct Client {
  cuheap_heap *heap;
  cuheap_module *module;
  void *rows;
} Client;

static Client start_client(const char *path) {
  static char ptx[1 << 16];
  const int is_ptx = strstr(path, ".ptx") != NULL;
  Client it;
  size_t bytes = 0;
  OK(cuheap_create(is_ptx ? 0 : CUHEAP_SIMULATOR_DEVICE, 1 << 20, 64 << 20, &it.heap));
  FILE *const file = fopen(path, "r");
  EXPECT(file != NULL);
  bytes = fread(ptx, 1, sizeof ptx, file);
  fclose(file);
  OK(is_ptx ? cuheap_load(it.heap, ptx, bytes, &it.module)
            : cuheap_load_source(it.heap, path, &it.module));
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
