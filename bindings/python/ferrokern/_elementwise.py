"""Elementwise operations, and copies."""

from typing import Any

import numpy as np

from . import _array, _native
from ._array import DeviceArray, Host
from ._call import call
from ._dtypes import Rule, Types, always, name_of
from ._libraries import library_of
from ._operands import NUMBERS, Array, as_array, on_host

_UNARY = "negative", "abs", "sqrt", "exp", "log", "tanh"
_BINARY = "add", "subtract", "multiply", "divide", "minimum", "maximum"


def _floor_divide_model(a: Any, b: Any) -> Any:
    if np.result_type(a, b).kind == "f":
        raise TypeError("floor_divide takes integers")
    return a // b


_RULES = {name: Rule(getattr(np, name)) for name in _UNARY + _BINARY}
_RULES["floor_divide"] = Rule(_floor_divide_model)
_AXPBY = Rule(lambda a, x, b, y: a * x + b * y)


def _unary(name: str, x: Array, out: Array | None) -> Array:
    return call(_native.unary, _RULES[name], (as_array(x),), out, name)[0]


def _binary(name: str, a: Any, b: Any, out: Array | None) -> Array:
    if type(b) in NUMBERS:
        operands = as_array(a), b
    else:
        operands = a if type(a) in NUMBERS else as_array(a), as_array(b)
    return call(_native.binary, _RULES[name], operands, out, name)[0]


def negative(x: Array, *, out: Array | None = None) -> Array:
    """The negative of each element."""
    return _unary("negative", x, out)


def abs(x: Array, *, out: Array | None = None) -> Array:
    """The absolute value of each element."""
    return _unary("abs", x, out)


def sqrt(x: Array, *, out: Array | None = None) -> Array:
    """The square root of each element."""
    return _unary("sqrt", x, out)


def exp(x: Array, *, out: Array | None = None) -> Array:
    """The exponential of each element."""
    return _unary("exp", x, out)


def log(x: Array, *, out: Array | None = None) -> Array:
    """The natural logarithm of each element."""
    return _unary("log", x, out)


def tanh(x: Array, *, out: Array | None = None) -> Array:
    """The hyperbolic tangent of each element."""
    return _unary("tanh", x, out)


def add(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a + b. Either may be a number."""
    return _binary("add", a, b, out)


def subtract(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a - b. Either may be a number."""
    return _binary("subtract", a, b, out)


def multiply(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a * b. Either may be a number."""
    return _binary("multiply", a, b, out)


def divide(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a / b. Either may be a number."""
    return _binary("divide", a, b, out)


def floor_divide(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a // b for integers, which is 0 where b is. Either may be a number."""
    return _binary("floor_divide", a, b, out)


def minimum(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """The lesser of each pair, or NaN if it has one. Either may be a number."""
    return _binary("minimum", a, b, out)


def maximum(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """The greater of each pair, or NaN if it has one. Either may be a number."""
    return _binary("maximum", a, b, out)


def axpby(a: float, x: Array, b: float, y: Array, *, out: Array | None = None) -> Array:
    """a * x + b * y for numbers a and b, in one pass over memory."""
    x, y = as_array(x), as_array(y)
    types = _AXPBY.types(
        getattr(a, "dtype", type(a)), x.dtype, getattr(b, "dtype", type(b)), y.dtype
    )
    return call(_native.axpby, always(types), (x, y), out, a, b)[0]


def astype(x: Array, dtype: Any) -> Array:
    """A row-major copy in a float type, int32 or int64. Floats saturate as integers."""
    x, name = as_array(x), name_of(dtype)
    types = Types(name, name, _RULES["abs"].types(x.dtype).work, name)
    return call(_native.copy, always(types), (x,), None)[0]


def copyto(out: Array, source: Array) -> None:
    """Writes a number, or an array that is broadcast, into `out`."""
    source = source if type(source) in NUMBERS else as_array(source)
    kind = type(source) if type(source) in NUMBERS else source.dtype
    call(_native.copy, always(_RULES["add"].types(kind, out.dtype)), (source,), out)


def to_device(x: Array) -> DeviceArray:
    """Copies an array to the device, where results that are computed from it then stay.

    An array that is on a device already is copied there.
    """
    if not (library := library_of(x)):
        return _array.upload(on_host(x))
    name, device = name_of(x.dtype), library.place(x)[0]
    copy = _array.empty(device, name, tuple(x.shape))
    call(_native.copy, always(Types(name, name, name, name)), (x,), copy)
    # Nothing orders the array's own library after the copy.
    device._synchronize()
    return copy


def to_numpy(x: Array) -> Host:
    """Waits for an array of any library, and copies it to the host unless it is there."""
    if not library_of(x):
        return on_host(x)
    return np.asarray(x if isinstance(x, DeviceArray) else to_device(x))
