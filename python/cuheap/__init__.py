"""A fast heap for CUDA kernels, whose blocks the host can list, copy and free in one call."""

from ._arrays import DeviceArray
from ._heap import Heap, Stats
from ._kernels import INCLUDE_DIR, Kernel, Module
from ._native import Error, MisuseError, OutOfMemoryError
from ._results import Blocks, DeviceRows, Rows

__all__ = [
    "INCLUDE_DIR",
    "Blocks",
    "DeviceArray",
    "DeviceRows",
    "Error",
    "Heap",
    "Kernel",
    "MisuseError",
    "Module",
    "OutOfMemoryError",
    "Rows",
    "Stats",
]
