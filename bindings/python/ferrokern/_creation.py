"""New arrays on the device."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _array, _devices, _native
from ._array import DeviceArray
from ._call import call
from ._dtypes import exactly, name_of

Shape = int | Sequence[int]


def full(shape: Shape, fill_value: complex, dtype: Any = None) -> DeviceArray:
    """An array of one number, on `device()`. Without `dtype` it has NumPy's type for that."""
    value = np.asarray(fill_value)
    if value.ndim:
        raise ValueError("full: the value must be a single number")
    extents = [*map(operator.index, shape if isinstance(shape, Sequence) else [shape])]
    if min(extents, default=0) < 0:
        raise ValueError(f"shape {tuple(extents)} has a negative length")
    array = _array.empty(_devices.device(), name_of(dtype or value.dtype), extents)
    return _fill(array, value.item())


def zeros(shape: Shape, dtype: Any = "float64") -> DeviceArray:
    """An array of zeros, on `device()`."""
    return full(shape, 0, dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = "float64") -> DeviceArray:
    """An N by M matrix with ones on diagonal k, on `device()`."""
    matrix = zeros((N, N if M is None else M), dtype)
    corner = matrix[max(-k, 0) :, max(k, 0) :]._own
    _fill(DeviceArray(corner.view(0, [min(corner.shape)], [sum(corner.strides)])), 1)
    return matrix


def _fill(array: DeviceArray, value: complex) -> DeviceArray:
    call(_native.copy, exactly(name_of(array.dtype)), (value,), array)
    return array
