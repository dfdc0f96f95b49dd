"""What a drain gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import DeviceArray

OUTCOME_WORDS = 10


class _Lender:
    """NumPy keeps this alive, and so the result that it points into."""

    def __init__(self, result: _native.HostResult, index: int) -> None:
        self.result = result
        address, size = result.array(index)
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, True),
        }


def _array(result: _native.HostResult, index: int, dtype: DTypeLike) -> NDArray[Any]:
    return np.asarray(_Lender(result, index)).view(dtype)


class Rows:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`, unless bit `i` of `validity` is clear.

    The arrays are read-only, lie in the pinned memory that the device wrote, and keep it alive.
    """

    def __init__(self, result: _native.HostResult, dtype: np.dtype[Any]) -> None:
        self.values = _array(result, 0, dtype)
        self.offsets: NDArray[np.int64] = _array(result, 1, np.int64)
        self.validity: NDArray[np.uint8] = _array(result, 2, np.uint8)
        if dtype.itemsize != result.unit_bytes:
            self.offsets = self.offsets // (dtype.itemsize // result.unit_bytes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[Any] | None:
        """A null pointer gives None."""
        row = range(len(self))[row]
        if not self.validity[row // 8] >> row % 8 & 1:
            return None
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def to_arrow(self) -> Any:
        """A `pyarrow.LargeListArray` on the same memory."""
        import pyarrow as pa  # type: ignore[import-not-found, import-untyped, unused-ignore]

        values = pa.array(self.values)
        buffers = [pa.py_buffer(self.validity), pa.py_buffer(self.offsets)]
        return pa.Array.from_buffers(
            pa.large_list(values.type), len(self), buffers, children=[values]
        )


class Blocks:
    """Every live block, in address order. Block `i` was at `addresses[i]`, and is `bytes[starts[i]:ends[i]]`."""

    def __init__(self, result: _native.HostResult) -> None:
        self._result = result
        self.bytes: NDArray[np.uint8] = _array(result, 0, np.uint8)
        self.ends: NDArray[np.int64] = _array(result, 2, np.int64)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return _array(self._result, 1, np.int64)

    @cached_property
    def addresses(self) -> NDArray[np.uint64]:
        return _array(self._result, 3, np.uint64)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        return self.bytes[self.starts[index] : self.ends[index]]


class DeviceRows:
    """Room for rows that stay on the device, which drains can fill again and again. Its offsets count bytes."""

    def __init__(
        self,
        heap: _native.Heap,
        zeros: Callable[[int, DTypeLike], DeviceArray],
        rows: int,
        values: int,
        dtype: DTypeLike,
    ) -> None:
        self._heap = heap
        self.values = zeros(values, dtype)
        self.offsets = zeros(rows + 1, np.int64)
        self.addresses = zeros(rows, np.int64)
        self.validity = zeros((rows + 31) // 32 * 4, np.uint8)
        self.outcome = zeros(OUTCOME_WORDS, np.uint64)

    def wait(self) -> tuple[int, int]:
        """Waits for the device, and gives the rows and values of the last drain, or raises its error."""
        rows, size = self._heap.summarize(self.outcome.get().tolist())
        if size % self.values.dtype.itemsize:
            raise ValueError(
                f"the rows' {size} bytes are no array of {self.values.dtype}"
            )
        return rows, size // self.values.dtype.itemsize
