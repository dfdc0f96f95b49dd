// The C++ wrapper, on a heap from the C interface.
#include "client.h"
#include <cuheap/host.hpp>

int main(int count, char **arguments) {
  EXPECT(count == 2);
  const Client it = start_client(arguments[1]);
  int **const column = static_cast<int **>(it.rows);
  using Rows = std::vector<std::vector<int>>;
  fill(it, 0);
  EXPECT((cuheap::drain_rows(it.heap, column + 1, 2, 2 * sizeof(int *)) == Rows{{901, 911}, {}}));

  const std::vector<cuheap::Block> blocks = cuheap::drain(it.heap);
  EXPECT(blocks.size() == 2 && stats(it).live_blocks == 0);
  const int *const third = static_cast<const int *>(blocks[blocks[1].bytes.size() == 12].address);
  EXPECT(*cuheap::resolve(blocks, third + 2) == 922 &&
         cuheap::resolve(blocks, third + 3) == nullptr);
  EXPECT(cuheap::resolve<int>(blocks, nullptr) == nullptr);

  fill(it, 2);
  try {
    cuheap::drain_rows(it.heap, column, 4);
    EXPECT(!"thrown");
  } catch (const cuheap::Error &error) {
    EXPECT(error.status == CUHEAP_BAD_ROW && strstr(error.what(), "6 bytes") &&
           stats(it).live_blocks == 3);
  }
}
