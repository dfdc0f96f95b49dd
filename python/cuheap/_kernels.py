"""Compiles kernels, and launches them."""

from __future__ import annotations

import codecs
import importlib
import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._arrays import interface, stream_for

HEADERS = Path(__file__).resolve().parent / "headers"
INCLUDE_DIR = str(HEADERS / "kernels/include")
"""The folder that holds `cuheap/heap.cuh`."""

PTX = re.compile(rb"^[ \t]*\.version\s", re.MULTILINE)
# The oldest that CUDA 12 and 13 both build for. The driver compiles it for the GPU at hand.
USUAL_TARGET = "-arch=compute_75"
# As in CuPy. For any other size, pass a NumPy scalar.
SCALARS = {bool: "?", int: "q", float: "d"}


class Kernel:
    """Call it as one of CuPy's: `kernel(grid, block, args)`."""

    def __init__(self, native: _native.Kernel) -> None:
        self._native = native

    def __call__(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        """Queues it on `stream`, or on the current stream of its arrays. It does not block, and can be captured.

        An argument is a device array, a scalar, None for a null pointer, or bytes such as `Heap.handle`.
        """
        shape, values = [_three(grid), _three(block)], [_bytes_of(it) for it in args]
        self._native.launch(shape, shared_mem, values, stream_for(stream, args))


class Module:
    """Loaded code whose `malloc`, `free`, `new` and `delete` use one heap."""

    def __init__(self, native: _native.Module) -> None:
        self._native = native

    def get_function(self, name: str) -> Kernel:
        """A kernel, by its name in the source or by its symbol."""
        return Kernel(self._native.kernel(name))


def load(heap: _native.Heap, code: bytes, options: Sequence[str]) -> Module:
    code = code.removeprefix(codecs.BOM_UTF8)
    if PTX.search(code) or b"\0" in code:
        return Module(heap.load(code))
    if not heap.is_simulated():
        return Module(heap.load(_compile(code, options)))
    if options:
        raise ValueError(
            "the simulator takes no options: put any #define into the source"
        )
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.cu")
        source.write_bytes(code)
        return Module(heap.load_simulated(source, HEADERS))


def _compile(source: bytes, options: Sequence[str]) -> bytes:
    try:
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
    except ImportError as error:
        raise _native.Error(
            "CUDA source needs the package cuda-bindings. Install it, or load PTX"
        ) from error
    has_target = any(it.startswith(("-arch", "--gpu-architecture")) for it in options)
    flags = [f"-I{INCLUDE_DIR}", *options, *([] if has_target else [USUAL_TARGET])]
    _, program = nvrtc.nvrtcCreateProgram(source, b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(
            program, len(flags), [it.encode() for it in flags]
        )
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise _native.Error(
                f"the source does not compile:\n{log[:-1].decode(errors='replace')}"
            )
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        return bytes(ptx)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _three(size: int | Sequence[int]) -> list[int]:
    sizes = [int(it) for it in np.atleast_1d(size)]
    if not 1 <= len(sizes) <= 3 or not all(0 <= it < 1 << 32 for it in sizes):
        raise ValueError(f"{size} is not the size of a grid or of a thread block")
    return sizes + [1] * (3 - len(sizes))


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.generic):
        return value.tobytes()
    if type(value) in SCALARS:
        return struct.pack(SCALARS[type(value)], value)
    return struct.pack("Q", 0 if value is None else interface(value)["data"][0])
