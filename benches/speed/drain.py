"""Drains through the Python package. `python.rs` runs this with a heap's size, a count and a block's size.

It prints the median microseconds for all blocks, and then those for rows.
"""

import statistics
import sys
import time

import cuheap
import numpy as np

SOURCE = """
__global__ void fill(unsigned **rows, unsigned count, unsigned words, unsigned coat) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  unsigned *const block = rows[row] = static_cast<unsigned *>(malloc(words * 4ull));
  for (unsigned i = 0; block != nullptr && i < words; ++i)
    block[i] = unsigned(reinterpret_cast<size_t>(block)) + i + coat;
}
"""
ROUNDS = 8

heap_bytes, count, size = map(int, sys.argv[1:])
heap, words = cuheap.Heap(heap_bytes), size // 4
fill, column = heap.load(SOURCE).get_function("fill"), heap.zeros(count)


def time_round(as_rows: bool, coat: int) -> float:
    fill(count // 256 + 1, 256, (column, *np.array([count, words, coat], np.uint32)))
    addresses = column.get() if as_rows else np.sort(column.get())
    start = time.perf_counter()
    values = (
        heap.drain_rows(column, np.uint32).values
        if as_rows
        else heap.drain().bytes.view(np.uint32)
    )
    micros = (time.perf_counter() - start) * 1e6
    expected = addresses.astype(np.uint32)[:, None] + np.arange(
        coat, coat + words, dtype=np.uint32
    )
    if not np.array_equal(values, expected.ravel()):
        sys.exit("the result has a block that is missing, misplaced or damaged")
    return micros


for order in (False, True):
    print(statistics.median([time_round(order, coat) for coat in range(ROUNDS)][1:]))
