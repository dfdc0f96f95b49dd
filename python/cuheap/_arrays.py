"""Arrays in device memory, ours and other libraries', and their streams."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native

# DLPack's numbers for kinds of device, and for NumPy's kinds of element.
CPU, CUDA = 1, 2
CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
NO_ORDER = -1


def plain(dtype: DTypeLike) -> np.dtype[Any]:
    """The type, unless a kernel's bytes cannot be one."""
    found = np.dtype(dtype)
    if found.hasobject or found.itemsize == 0 or found.shape:
        raise TypeError(f"{found} is no plain element with a size")
    return found


class DeviceArray:
    """One dimension of device memory. CuPy, PyTorch and Numba take it with no copy, and keep it alive."""

    def __init__(
        self,
        memory: _native.Memory,
        device: tuple[int, int],
        dtype: DTypeLike,
        count: int | None = None,
    ) -> None:
        self._memory, self._device, self.dtype = memory, device, plain(dtype)
        self.address, size = memory.range()
        if count is None and size % self.dtype.itemsize:
            raise ValueError(f"{size} bytes are no array of {self.dtype}")
        self._count = size // self.dtype.itemsize if count is None else count

    def __len__(self) -> int:
        return self._count

    def view(self, dtype: DTypeLike) -> DeviceArray:
        """The same memory, with other elements."""
        count, rest = divmod(self._count * self.dtype.itemsize, plain(dtype).itemsize)
        if rest:
            raise ValueError(
                f"{self._count} of {self.dtype} are no array of {np.dtype(dtype)}"
            )
        return DeviceArray(self._memory, self._device, dtype, count)

    def get(self) -> NDArray[Any]:
        """Waits for the device, and copies it to the host."""
        return np.frombuffer(self._memory.read(), self.dtype, self._count)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": (self._count,),
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.address, False),
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Waits for the device, since any stream may be writing it."""
        if copy or dl_device not in (None, self._device):
            raise BufferError("it can only be lent as it is: `get` makes a copy")
        if self.dtype.kind not in CODES or not self.dtype.isnative:
            raise BufferError(f"DLPack has no {self.dtype}")
        if stream != NO_ORDER:
            self._memory.synchronize()
        kind = CODES[self.dtype.kind], 8 * self.dtype.itemsize
        return self._memory.capsule(self._device, kind, self._count)


def interface(array: Any) -> dict[str, Any]:
    try:
        return dict(array.__cuda_array_interface__)
    except AttributeError:
        raise TypeError(
            f"this {type(array).__name__} is no array in device memory"
        ) from None


def pointers_of(column: Any) -> tuple[int, int, int]:
    """The address, the stride and the length of a column."""
    found = interface(column)
    if len(found["shape"]) != 1 or found["typestr"] not in ("<i8", "<u8"):
        raise TypeError(
            f"a column has one dimension of int64 or uint64, not {tuple(found['shape'])} of {found['typestr']}"
        )
    (stride,) = found.get("strides") or (8,)
    if stride < 0:
        raise ValueError("a column cannot run backwards")
    return found["data"][0], stride, found["shape"][0]


def range_of(array: Any) -> tuple[int, int]:
    """The address and the size of an array that has no gaps."""
    found = interface(array)
    shape, size = found["shape"], np.dtype(found["typestr"]).itemsize
    dense = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if list(found.get("strides") or dense) != dense:
        raise ValueError("a root must be contiguous")
    return found["data"][0], size * math.prod(shape)


def stream_for(stream: Any, arrays: Iterable[Any]) -> int:
    """The handle of a stream. With none, it is the current stream of the first array that has one."""
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    # Older releases of PyTorch and CuPy lack that method.
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if stream is not None:
        raise TypeError(f"this {type(stream).__name__} is no stream")
    torch = sys.modules.get("torch")
    for array in arrays:
        if torch and isinstance(array, torch.Tensor):
            return int(torch.cuda.current_stream(array.device).cuda_stream)
        if named := getattr(array, "__cuda_array_interface__", {}).get("stream"):
            return int(named)
    return 0
