"""The heap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import CPU, CUDA, DeviceArray, plain, pointers_of, range_of, stream_for
from ._kernels import Module, load
from ._results import Blocks, DeviceRows, Rows

Device = int | Literal["sim", "any"]


@dataclass(frozen=True)
class Stats:
    """A heap's totals at one moment. Later releases may add more."""

    live_blocks: int
    live_bytes: int
    failed_requests: int
    failed_bytes: int
    bad_frees: int


def _ordinal(device: Device) -> int | None:
    if device in ("sim", "any"):
        return -1 if device == "sim" else None
    if not isinstance(device, int) or device < 0:
        raise ValueError(f"a device is a GPU's number, 'sim' or 'any', not {device!r}")
    return device


class Heap:
    """Device memory from which kernels allocate, with a registry of every live block.

    Launches and `enqueue_drain_rows` are ordered by their streams alone. Every other method waits for all work
    on the device, whoever queued it, and releases the GIL meanwhile.
    """

    def __init__(
        self,
        size: int | None = None,
        *,
        max_size: int | None = None,
        device: Device = 0,
        checked: bool = False,
    ) -> None:
        """A heap of `size` bytes, which with a `max_size` can `grow`.

        With no `size` it grows by itself while kernels run, up to `max_size` or half of the device.

        `device` is a GPU's number, "sim" for the simulator on the CPU, or "any" for the first GPU if there is
        one and else the simulator. A `checked` heap finds overruns, uses after free and bad frees.
        """
        self._adopt(_native.Heap(_ordinal(device), size, max_size, checked), device)

    def _adopt(self, native: _native.Heap, device: Device) -> None:
        self._native = native
        ordinal = device if isinstance(device, int) else 0
        self._device = (CPU if native.is_simulated() else CUDA), ordinal

    @classmethod
    def restore(
        cls, path: str | PathLike[str], *, device: Device = 0
    ) -> tuple[Heap, list[DeviceArray]]:
        """A new heap with an image's blocks at their addresses, and its roots as bytes."""
        native, roots = _native.Heap.restore(_ordinal(device), path)
        heap = cls.__new__(cls)
        heap._adopt(native, device)
        return heap, [DeviceArray(it, heap._device, np.uint8) for it in roots]

    @property
    def backend(self) -> str:
        """Where it runs, in words."""
        if self._native.is_simulated():
            return "sim (simulator on the CPU)"
        return f"gpu ({self._native.device_name()})"

    @property
    def capacity(self) -> int:
        """The bytes that blocks can occupy now."""
        return self._native.capacity()

    @property
    def handle(self) -> bytes:
        """The argument for a kernel's `cuheap::Heap` parameter."""
        return self._native.handle()

    def binding(self) -> str:
        """PTX that defines `malloc` and `free` on this heap, for Numba to link. The heap must outlive its users."""
        return self._native.binding()

    def load(
        self, code: str | bytes | PathLike[str], options: Sequence[str] = ()
    ) -> Module:
        """Loads CUDA source or PTX, or a `Path` to either. `options` go to NVRTC."""
        if isinstance(code, PathLike):
            code = Path(code).read_bytes()
        return load(
            self._native, code.encode() if isinstance(code, str) else code, options
        )

    def zeros(self, count: int, dtype: DTypeLike = np.int64) -> DeviceArray:
        """An array on the heap's device, outside the heap. By default it is a column of null pointers."""
        if not 0 <= count < 1 << 56:
            raise ValueError(f"an array cannot have {count} elements")
        return DeviceArray(
            self._native.zeros(count * plain(dtype).itemsize), self._device, dtype
        )

    def drain_rows(self, column: Any, dtype: DTypeLike, *, keep: bool = False) -> Rows:
        """Copies the block behind each pointer of a device array, and frees it unless told to `keep` it."""
        dtype = plain(dtype)
        return Rows(
            self._native.pack_rows(pointers_of(column), dtype.itemsize, keep), dtype
        )

    def drain(self, *, keep: bool = False) -> Blocks:
        """The same for every live block."""
        return Blocks(self._native.pack_blocks(keep))

    def device_rows(self, rows: int, values: int, dtype: DTypeLike) -> DeviceRows:
        """Room for that many rows and values, for `enqueue_drain_rows`."""
        return DeviceRows(self._native, self.zeros, rows, values, dtype)

    def enqueue_drain_rows(
        self, column: Any, out: DeviceRows, *, stream: Any = None
    ) -> None:
        """Queues a drain on `stream`, or on the column's current one. It does not block, and can be captured.

        No kernel that uses the heap may run beside it on another stream. `out.wait` tells how it went.
        """
        if out._heap is not self._native:
            raise ValueError("`out` was made by another heap")
        arrays = out.values, out.offsets, out.addresses, out.validity, out.outcome
        room, addresses = (
            (len(out.addresses), range_of(out.values)[1]),
            [it.address for it in arrays],
        )
        self._native.enqueue_drain(
            pointers_of(column), room, addresses, stream_for(stream, [column])
        )

    def upload(
        self,
        values: ArrayLike,
        offsets: ArrayLike,
        column: Any,
        *,
        validity: ArrayLike | None = None,
    ) -> None:
        """Gives each row a block, and stores its address in `column`. The arrays are as those of `Rows`."""
        items, ends = np.ascontiguousarray(values), np.asarray(offsets)
        if ends.dtype.kind not in "iu" or (ends.ndim, items.ndim) != (1, 1):
            raise TypeError(
                "the values and the offsets need one dimension each, and the offsets must be integers"
            )
        bits = np.full(len(ends) // 8 + 1, 255) if validity is None else validity
        if np.asarray(bits).dtype.kind not in "iu":
            raise TypeError(
                "the validity is bytes, as from np.packbits(valid, bitorder='little')"
            )
        arrays = (
            items,
            np.require(ends, np.int64, ["C", "A"]),
            np.ascontiguousarray(bits, np.uint8),
        )
        ranges = [(it.ctypes.data, it.nbytes) for it in arrays]
        self._native.upload(ranges, plain(items.dtype).itemsize, pointers_of(column))

    def save(self, path: str | PathLike[str], roots: Sequence[Any] = ()) -> None:
        """Writes an image of every live block and of some device arrays. An earlier file stays whole if it fails."""
        self._native.save(path, [range_of(it) for it in roots])

    def stats(self) -> Stats:
        """Counts the live blocks and the faults."""
        return Stats(*self._native.stats())

    def check(self) -> None:
        """Raises `MisuseError` if a checked heap has found a fault since its last report."""
        self._native.check()

    def reset(self) -> None:
        """Frees every block, and forgets all faults."""
        self._native.reset()

    def grow(self, size: int) -> None:
        """Adds room for at least `size` bytes."""
        self._native.grow(size)

    def _repr_svg_(self) -> str:
        return self._native.svg()
