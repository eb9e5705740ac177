"""Reductions."""

import operator

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _native
from ._call import call
from ._dtypes import rule_of
from ._operands import Array, as_array

_DOT = rule_of("result_type")


Axes = int | tuple[int, ...] | None


def _reduce(name: str, x: Array, axis: Axes, out: Array | None, keepdims: bool) -> Array:
    x = as_array(x)
    if type(axis) is tuple and not name.startswith("arg"):
        axes = normalize_axis_tuple(axis, len(x.shape))
        return call(_native.reduce_axes, rule_of(name), (x,), out, name, axes, keepdims)[0]
    if axis is not None:
        axis = normalize_axis_index(operator.index(axis), len(x.shape))  # type: ignore[arg-type]
    return call(_native.reduce, rule_of(name), (x,), out, name, axis, keepdims)[0]


def sum(x: Array, axis: Axes = None, *, out: Array | None = None, keepdims: bool = False) -> Array:
    """The pairwise sum, over all elements or along some axes."""
    return _reduce("sum", x, axis, out, keepdims)


def prod(x: Array, axis: Axes = None, *, out: Array | None = None, keepdims: bool = False) -> Array:
    """The product, over all elements or along some axes."""
    return _reduce("prod", x, axis, out, keepdims)


def min(x: Array, axis: Axes = None, *, out: Array | None = None, keepdims: bool = False) -> Array:
    """The least element, over all elements or along some axes."""
    return _reduce("min", x, axis, out, keepdims)


def max(x: Array, axis: Axes = None, *, out: Array | None = None, keepdims: bool = False) -> Array:
    """The greatest element, over all elements or along some axes."""
    return _reduce("max", x, axis, out, keepdims)


def argmin(
    x: Array, axis: int | None = None, *, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The index of the first least element, over all elements or along one axis."""
    return _reduce("argmin", x, axis, out, keepdims)


def argmax(
    x: Array, axis: int | None = None, *, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The index of the first greatest element, over all elements or along one axis."""
    return _reduce("argmax", x, axis, out, keepdims)


def mean(x: Array, axis: Axes = None, *, out: Array | None = None, keepdims: bool = False) -> Array:
    """The mean, over all elements or along some axes."""
    return _reduce("mean", x, axis, out, keepdims)


def norm(x: Array, *, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The 2-norm, over all elements or along some axes."""
    return _reduce("norm", x, axis, out, keepdims)


def vdot(x: Array, y: Array, *, out: Array | None = None) -> Array:
    """The sum of the products of all elements, of two arrays of one shape. x is conjugated."""
    x, y = as_array(x), as_array(y)
    if tuple(x.shape) != tuple(y.shape):
        raise ValueError(f"vdot: shapes {tuple(x.shape)} and {tuple(y.shape)} differ")
    return call(_native.reduce, _DOT, (x, y), out, "norm", None, False)[0]


def vecdot(
    x: Array, y: Array, axis: int = -1, *, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The dot products along one axis, with x conjugated. The others are broadcast together."""
    x, y = as_array(x), as_array(y)
    # NumPy finds the axis in each array by itself, which is the same one only from the end.
    from_end = {normalize_axis_index(axis, len(z.shape)) - len(z.shape) for z in (x, y)}
    if len(from_end) > 1 or x.shape[axis] != y.shape[axis]:
        raise ValueError(f"vecdot: axis {axis} of {tuple(x.shape)} and {tuple(y.shape)} differs")
    rank = len(x.shape) if len(x.shape) > len(y.shape) else len(y.shape)
    return call(_native.reduce, _DOT, (x, y), out, "norm", from_end.pop() + rank, keepdims)[0]
