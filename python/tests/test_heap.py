"""The package by itself, on either backend."""

import gc
import subprocess
import sys
import threading
import time
from pathlib import Path

import cuheap
import numpy as np
import pytest

ROWS = [[0], [1, 11], [2, 12, 22], None]


def filled(heap, module, extra=0):
    column = heap.zeros(4)
    module.get_function("fill")(
        1, 3, (column, heap.zeros(1, np.int32), np.int32(extra))
    )
    return column


def lists(rows):
    return [None if row is None else row.tolist() for row in rows]


def test_rows_come_in_order_and_outlive_the_heap(device, source):
    heap = cuheap.Heap(1 << 20, device=device)
    column = filled(heap, heap.load("\ufeff" + source.replace("\n", "\r\n")))
    assert lists(heap.drain_rows(column, np.int32, keep=True)) == ROWS
    values = heap.drain_rows(column, np.int32).values
    assert heap.stats() == cuheap.Stats(0, 0, 0, 0, 0)
    heap.upload(np.full(6, 7, np.int32), [0, 1, 3, 6, 6], column)
    assert heap.drain_rows(column, np.int32).values.tolist() == [7] * 6
    del heap, column
    gc.collect()
    assert values.tolist() == [0, 1, 11, 2, 12, 22] and not values.flags.writeable


def test_arrow_shares_the_memory(heap, module):
    rows = heap.drain_rows(filled(heap, module), np.int32)
    array = rows.to_arrow()
    assert array.buffers()[-1].address == rows.values.ctypes.data
    del rows
    array.validate(full=True)
    assert array.to_pylist() == ROWS


def test_all_blocks_have_their_addresses(heap, module):
    addresses = filled(heap, module).get().tolist()
    blocks = heap.drain()
    found = {
        int(at): it.view(np.int32).tolist() for at, it in zip(blocks.addresses, blocks)
    }
    assert [found.get(at) for at in addresses] == ROWS
    assert len(heap.drain()) == len(heap.drain_rows(heap.zeros(0), np.int8)) == 0


@pytest.mark.parametrize("dtype", ["u1", "f2", "c16", "i4,i4,i4", "S3"])
def test_an_upload_mirrors_a_drain(heap, dtype):
    values, column = np.frombuffer(bytes(range(96)), dtype)[:5], heap.zeros(3)
    heap.upload(values, [0, 2, 2, 5], column, validity=[0b101])
    rows = heap.drain_rows(column, dtype)
    assert rows.offsets.tolist() == [0, 2, 2, 5] and rows[1] is None
    assert rows[-1].tobytes() == values[2:].tobytes()


def test_rows_stay_on_the_device(heap, module):
    column, small = filled(heap, module), heap.device_rows(4, 5, np.int32)
    heap.enqueue_drain_rows(column, small)
    with pytest.raises(cuheap.Error, match="24 bytes"):
        small.wait()
    out = heap.device_rows(4, 6, np.int32)
    heap.enqueue_drain_rows(column, out)
    assert out.wait() == (4, 6)
    assert out.offsets.get().tolist() == [0, 4, 12, 24, 24]
    assert out.values.get().tolist() == [0, 1, 11, 2, 12, 22]


def test_dlpack_lends_the_memory_and_keeps_it(source):
    heap = cuheap.Heap(1 << 20, device="sim")
    out = heap.device_rows(4, 6, np.int32)
    heap.enqueue_drain_rows(filled(heap, heap.load(source)), out)
    out.offsets.__dlpack__()
    values = np.from_dlpack(out.values)
    assert values.ctypes.data == out.values.address
    del heap, out
    gc.collect()
    assert values.tolist() == [0, 1, 11, 2, 12, 22]


def test_an_image_comes_back_at_its_addresses(device, source, tmp_path):
    heap, file = (
        cuheap.Heap(1 << 20, max_size=8 << 20, device=device),
        tmp_path / "a b.heap",
    )
    column = filled(heap, heap.load(source))
    heap.save(file, [column])
    del heap
    heap, (root,) = cuheap.Heap.restore(file, device=device)
    assert lists(heap.drain_rows(root.view(np.int64), np.int32)) == ROWS
    before = heap.capacity
    heap.grow(1 << 20)
    assert heap.capacity >= before + (1 << 20)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(cuheap.Error, match="truncated"):
        cuheap.Heap.restore(file, device=device)


def test_a_checked_heap_names_the_kernel(device, source):
    heap = cuheap.Heap(1 << 20, device=device, checked=True)
    filled(heap, heap.load(source), extra=1)
    with pytest.raises(cuheap.MisuseError, match="overrun.*`fill`"):
        heap.check()


def test_a_heap_with_no_size_grows_under_a_kernel(device, source):
    heap = cuheap.Heap(device=device)
    column, before = heap.zeros(4), heap.capacity
    heap.load(source).get_function("take")(1, 4, (column, 3 << 20))
    assert heap.stats() == cuheap.Stats(4, 12 << 20, 0, 0, 0)
    assert before < 12 << 20 <= heap.capacity


def test_running_out_frees_nothing(heap, module):
    column = heap.zeros(2)
    module.get_function("take")(1, 2, (column, 600_000))
    with pytest.raises(cuheap.OutOfMemoryError, match="ran out"):
        heap.drain_rows(column, np.uint8)
    assert heap.stats() == cuheap.Stats(1, 600_000, 1, 600_000, 0)
    assert "<svg" in heap._repr_svg_()
    heap.reset()
    assert heap.stats().live_blocks == 0


def test_bad_input_is_named_and_loses_nothing(heap, module):
    column, fill = filled(heap, module), module.get_function("fill")
    for words, call in {
        "argument 3 has 8 bytes": lambda: fill(1, 1, (column, None, 0)),
        "ndarray is no array in device": lambda: fill(1, 1, (np.zeros(1), None, 0)),
        "not the size of a grid": lambda: fill((1, 1, 1, 1), 1, ()),
        "str is no stream": lambda: fill(1, 1, (), stream="0"),
        "Use one of: fill, take": lambda: module.get_function("full"),
        "int64 or uint64": lambda: heap.drain_rows(column.view(np.int32), np.int32),
        "no plain element": lambda: heap.drain_rows(column, object),
        "row 0": lambda: heap.drain_rows(column, np.int64),
        "offsets of row 1": lambda: heap.upload([1, 2], [0, 2, 1], heap.zeros(2)),
        "undeclared|not declared|undefined": lambda: heap.load(
            "__global__ void k() { x; }"
        ),
        "a GPU's number": lambda: cuheap.Heap(1 << 20, device=-1),
    }.items():
        with pytest.raises((cuheap.Error, TypeError, ValueError), match=words):
            call()
    assert lists(heap.drain_rows(column, np.int32)) == ROWS


def test_the_headers_are_inside(heap):
    source = """#include <cuheap/heap.cuh>
    __global__ void make(cuheap::Heap heap) { heap.calloc(3, 5); }"""
    heap.load(source).get_function("make")(1, 1, (heap.handle,))
    assert heap.drain()[0].tolist() == [0] * 15
    assert not Path(cuheap.INCLUDE_DIR).is_symlink()


def test_a_blocking_call_lets_other_threads_run(source):
    heap = cuheap.Heap(1 << 20, device="sim")
    worker, turns = threading.Thread(target=heap.load, args=[source]), 0
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 20


def test_the_example_prints_its_rows(tmp_path):
    example = Path(__file__).parent.parent / "examples/ragged.py"
    printed = subprocess.check_output(
        [sys.executable, example, "--rows", "2"], cwd=tmp_path, text=True
    )
    assert printed.splitlines()[1:] == [
        "row 0: 900",
        "row 1: 901 911",
        "rows: 2, values: 3, sum: 2712",
        "live blocks: 0",
    ]
