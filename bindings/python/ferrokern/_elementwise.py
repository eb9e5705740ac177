"""Elementwise operations, and copies."""

from functools import lru_cache
from typing import Any

import numpy as np

from . import _array, _native
from ._array import DeviceArray, Host
from ._call import call
from ._dtypes import BFLOAT16, CARRIED, Rule, always, exactly, name_of, rule_of
from ._libraries import library_of, require_no_capture
from ._operands import NUMBERS, Array, as_array, on_host


def unary(name: str, x: Array, out: Array | None) -> Array:
    return call(_native.unary, rule_of(name), (as_array(x),), out, name)[0]


def binary(name: str, a: Any, b: Any, out: Array | None, rule: str | None = None) -> Array:
    if type(b) in NUMBERS:
        operands = as_array(a), b
    else:
        operands = a if type(a) in NUMBERS else as_array(a), as_array(b)
    return call(_native.binary, rule_of(rule or name), operands, out, name)[0]


def divide(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a / b. Either may be a number."""
    return binary("divide", a, b, out)


def floor_divide(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a // b for integers, which is 0 where b is. Either may be a number."""
    return binary("divide", a, b, out, "floor_divide")


def real(x: Array, *, out: Array | None = None) -> Array:
    """A copy of the real part."""
    return call(_native.part, rule_of("real"), (as_array(x),), out, False)[0]


def imag(x: Array, *, out: Array | None = None) -> Array:
    """A copy of the imaginary part."""
    return call(_native.part, rule_of("real"), (as_array(x),), out, True)[0]


def axpby(a: complex, x: Array, b: complex, y: Array, *, out: Array | None = None) -> Array:
    """a * x + b * y for numbers a and b, in one pass over memory."""
    x, y = as_array(x), as_array(y)
    rule = _axpby_rule(_type_of(a), x.dtype, _type_of(b), y.dtype)
    return call(_native.axpby, rule, (x, y), out, a, b)[0]


def _type_of(number: Any) -> Any:
    return getattr(number, "dtype", type(number))


@lru_cache(None, typed=True)
def _axpby_rule(a: Any, x: Any, b: Any, y: Any) -> Rule:
    """NumPy finds the type of each product first."""
    terms = rule_of("multiply")(a, x).result, rule_of("multiply")(b, y).result
    return always(rule_of("add")(*terms))


def astype(x: Array, dtype: Any) -> Array:
    """A row-major copy in another type. Floats saturate as integers.

    An array on a device can become a float or complex type, int32 or int64.
    """
    x, name = as_array(x), name_of(dtype)
    types = rule_of(f"astype {name}")(x.dtype)
    if name in (*CARRIED, BFLOAT16) or library_of(x):
        return call(_native.copy, always(types._replace(written=name)), (x,), None)[0]
    own = name_of(x.dtype)
    elements = _native.cast(x.astype(own, copy=False).tobytes(), own, name)
    return np.frombuffer(elements, name).reshape(x.shape)[()]


def copyto(out: Array, source: Array) -> None:
    """Writes a number, or an array that is broadcast, into `out`."""
    source = source if type(source) in NUMBERS else as_array(source)
    kind = type(source) if type(source) in NUMBERS else source.dtype
    call(_native.copy, always(rule_of("add")(kind, out.dtype)), (source,), out)


def to_device(x: Array) -> DeviceArray:
    """Copies an array to the device, where results that are computed from it then stay.

    An array that is on a device already is copied there.
    """
    if not (library := library_of(x)):
        return _array.upload(on_host(x))
    require_no_capture(x)
    name, device = name_of(x.dtype), library.place(x)[0]
    copy = _array.empty(device, name, tuple(x.shape))
    call(_native.copy, exactly(name), (x,), copy)
    # Nothing orders the array's own library after the copy.
    device._synchronize()
    return copy


def to_numpy(x: Array) -> Host:
    """Waits for an array of any library, and copies it to the host unless it is there."""
    if not library_of(x):
        return on_host(x)
    return np.asarray(x if isinstance(x, DeviceArray) else to_device(x))
