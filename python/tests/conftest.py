import os

import cuheap
import pytest

SOURCE = """
__global__ void fill(int **rows, const int *first, int extra) {
  const int t = threadIdx.x;
  int *const a = rows[t] = static_cast<int *>(malloc((t + 1) * sizeof(int)));
  for (int i = 0; a != nullptr && i <= t + extra; ++i) a[i] = *first + t + 10 * i;
}
__global__ void take(void **rows, long long size) { rows[threadIdx.x] = malloc(size); }
"""


@pytest.fixture
def device():
    return {"gpu": 0, "sim": "sim"}.get(os.environ.get("CUHEAP_BACKEND"), "any")


@pytest.fixture
def source():
    return SOURCE


@pytest.fixture
def heap(device):
    return cuheap.Heap(1 << 20, device=device)


@pytest.fixture
def module(heap):
    return heap.load(SOURCE)


@pytest.fixture
def gpu(heap):
    if not heap.backend.startswith("gpu"):
        pytest.skip("it needs a GPU")
