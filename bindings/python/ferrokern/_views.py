"""Views of an array on a device, as NumPy would make them.

NumPy works on a twin with the same shape and strides, whose elements have no bytes to read.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._native import OwnArray

Twin = np.ndarray[Any, Any]

_NO_BYTES = np.empty(1, np.dtype([]))


def rearranged(own: OwnArray, rearrange: Callable[[Twin], Twin]) -> OwnArray:
    twin = as_strided(_NO_BYTES, own.shape, own.strides)
    view = rearrange(twin)
    return own.view(
        view.ctypes.data - twin.ctypes.data if view.size else 0, view.shape, view.strides
    )


def is_dense(own: OwnArray) -> bool:
    axes = zip(own.shape, own.strides, _dense_strides(own.shape), strict=True)
    return all(extent == 1 or stride == dense for extent, stride, dense in axes)


def reshaped(own: OwnArray, *shape: Any) -> OwnArray:
    """A dense array in another shape."""
    new = np.empty(own.shape, _NO_BYTES.dtype).reshape(*shape).shape
    return own.view(0, new, _dense_strides(new))


def indexed(own: OwnArray, index: Any) -> OwnArray:
    parts = [*map(_basic, index if isinstance(index, tuple) else (index,))]
    # With an ellipsis, even a single element is a view.
    return rearranged(own, lambda twin: twin[(*parts,) if ... in parts else (*parts, ...)])


def _basic(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return operator.index(part)
    raise TypeError(f"an index is an integer, a slice, None or ..., not {type(part).__name__}")


def _dense_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
