"""Arrays as the kernels want them: in reused buffers, or as flat memory with strides."""

import math
import threading
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt

_buffers = threading.local()


def buffer(name: str, shape: int | tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """Uninitialised, cache-line-aligned memory that this thread gets again when it next asks for `name`.

    Fresh memory costs page faults, which can outweigh a kernel.
    """
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    memory = _buffers.__dict__.get(name)
    if memory is None or memory.size < size:
        raw = np.empty(size + size // 8 + 64, np.uint8)
        memory = _buffers.__dict__[name] = raw[-raw.ctypes.data % 64 :]
    return memory[:size].view(dtype).reshape(shape)


def strided(array: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """A view as the flat memory that it spans, and its strides in elements, for a kernel to index itself.

    Numba would compile once more for each layout, and again for read-only arrays.
    """
    if min(array.strides) < 0 or not array.flags.aligned:
        array = array.copy()
    strides = tuple(stride // array.itemsize for stride in array.strides)
    span = sum((length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)) + 1
    interface = {
        "version": 3,
        "typestr": array.dtype.str,
        "shape": (span,),
        "data": (array.ctypes.data, False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)), strides


def is_blank(array: np.ndarray) -> bool:
    """Whether every bit is 0. On a view, this is several times as fast as `any`."""
    return not (array.size and (array.flat[0] or array.view(f"u{array.itemsize}").max()))
