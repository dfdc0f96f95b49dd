"""Each thread allocates an array of its own length, and the host gets them all in one call."""

import argparse
import os
import sys

import cuheap
import numpy as np

SOURCE = """
__global__ void ragged(int **rows, unsigned n) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= n) return;
  const unsigned length = t % 64 + 1;
  int *const a = rows[t] = static_cast<int *>(malloc(length * sizeof(int)));
  for (unsigned i = 0; a != nullptr && i < length; ++i) a[i] = t + 900 + 10 * i;
}
"""
SHOWN_ROWS = 4
MOST_ROWS = 2_000_000_000
# A row has 130 bytes on average. This leaves room for slots' padding and for the records.
HEAP_BYTES_PER_ROW = 192


def run(count: int, backend: str) -> None:
    size = (16 << 20) + count * HEAP_BYTES_PER_ROW
    heap = cuheap.Heap(
        size, device=0 if backend == "gpu" else "sim" if backend else "any"
    )
    print(f"backend: {heap.backend}")
    ragged = heap.load(SOURCE).get_function("ragged")
    pointers = heap.zeros(count)
    ragged((count // 256 + 1,), (256,), (pointers, np.uint32(count)))

    rows = heap.drain_rows(pointers, np.int32)
    for index in range(min(len(rows), SHOWN_ROWS)):
        print(
            f"row {index}:", *rows.values[rows.offsets[index] : rows.offsets[index + 1]]
        )
    # No part's sum overflows 64 bits.
    parts = np.array_split(rows.values, 64)
    total = sum(int(part.sum(dtype=np.int64)) for part in parts)
    print(f"rows: {len(rows)}, values: {len(rows.values)}, sum: {total}")
    print(f"live blocks: {heap.stats().live_blocks}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=1000, help="how many threads allocate a row"
    )
    count, backend = parser.parse_args().rows, os.environ.get("CUHEAP_BACKEND", "")
    if not 0 <= count <= MOST_ROWS:
        parser.error(f"--rows must be from 0 to {MOST_ROWS}")
    if backend not in ("", "gpu", "sim"):
        sys.exit(f"error: CUHEAP_BACKEND is `{backend}`, and must be `gpu` or `sim`")
    try:
        run(count, backend)
    except cuheap.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
