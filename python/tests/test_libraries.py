"""With other libraries' arrays, streams and launchers. Each needs a GPU, and its library."""

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("gpu")
SPIN_CYCLES = 100_000_000
NUMBA_CALLS = """
extern "C" __device__ int new_row(int **result, unsigned long long length) {
  *result = static_cast<int *>(malloc(length * sizeof(int)));
  return 0;
}
extern "C" __device__ int address_of(int **result, int *row) { *result = row; return 0; }
"""


def values_from(first):
    return [first + it for it in (0, 1, 11, 2, 12, 22)]


def test_cupy_on_its_current_stream(heap, module):
    cp = pytest.importorskip("cupy")
    out = heap.device_rows(3, 6, np.int32)
    with cp.cuda.Stream(non_blocking=True):
        column, first = cp.zeros(3, cp.uint64), cp.full(1, 900, cp.int32)
        module.get_function("fill")((1,), (3,), (column, first, np.int32(0)))
        assert heap.drain_rows(column[::2], np.int32, keep=True)[1].tolist() == [
            902,
            912,
            922,
        ]
        heap.enqueue_drain_rows(column, out)
        values = cp.from_dlpack(out.values)
        assert (values.data.ptr, values.tolist()) == (
            out.values.address,
            values_from(900),
        )


def test_pytorch_on_a_side_stream(heap, module):
    torch = pytest.importorskip("torch")
    fill, column = (
        module.get_function("fill"),
        torch.zeros(3, dtype=torch.int64, device="cuda"),
    )
    first = torch.zeros(1, dtype=torch.int32, device="cuda").fill_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SPIN_CYCLES)
        first.fill_(900)
        fill(1, 3, (column, first, np.int32(0)))
    assert heap.drain_rows(column, np.int32).values.tolist() == values_from(900)


def test_pytorch_in_a_graph(heap, module):
    torch = pytest.importorskip("torch")
    fill, column = (
        module.get_function("fill"),
        torch.zeros(3, dtype=torch.int64, device="cuda"),
    )
    first, out = (
        torch.zeros(1, dtype=torch.int32, device="cuda"),
        heap.device_rows(3, 6, np.int32),
    )
    values, graph = torch.from_dlpack(out.values), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fill(1, 3, (column, first, np.int32(0)))
        heap.enqueue_drain_rows(column, out)
    assert values.tolist() == [0] * 6
    for number in (100, 200):
        first.fill_(number)
        graph.replay()
        assert values.tolist() == values_from(number)
    assert (out.wait(), heap.stats().live_blocks) == ((3, 6), 0)


def test_numba_launches_its_own_kernel(heap):
    cuda = pytest.importorskip("numba.cuda")
    types = pytest.importorskip("numba").types
    row_type = types.CPointer(types.int32)
    new_row = cuda.declare_device("new_row", row_type(types.uint64))
    address_of = cuda.declare_device("address_of", types.uint64(row_type))

    @cuda.jit(
        link=[cuda.PTXSource(heap.binding().encode()), cuda.CUSource(NUMBA_CALLS)]
    )
    def fill(column):
        t = cuda.grid(1)
        row = new_row(t + 1)
        column[t] = address_of(row)
        for i in range(t + 1):
            row[i] = 900 + t + 10 * i

    column = cuda.device_array(3, np.uint64)
    fill[1, 3](column)
    assert heap.drain_rows(column, np.int32).values.tolist() == values_from(900)
