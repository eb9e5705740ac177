"""The way from arrays of any library to a native function, and from there to the result."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import _array, _devices, _native
from ._dtypes import BFLOAT16, CARRIED, Rule, Types, exactly, name_of
from ._libraries import OWN, Library, export, fast_paths, library_of
from ._native import Device, Request, call_by_fast_path
from ._operands import NUMBERS, Array, require_no_mask, resolved


def call(
    function: Callable[..., Any],
    rule: Rule,
    operands: tuple[Any, ...],
    out: Array | None,
    *options: Any,
    like: Array | None = None,
) -> tuple[Array, Any]:
    """Returns the result, and what `function` returned.

    An operand is an array or a Python number. The first array on a device, among `out`, the
    operands and `like`, says where the work goes and which library's the result is.
    """
    outcome = call_by_fast_path(fast_paths, function, rule, operands, out, options)
    return outcome or _call_by_capsules(function, rule, operands, out, options, like)


def _call_by_capsules(
    function: Callable[..., Any],
    rule: Rule,
    operands: Sequence[Any],
    out: Array | None,
    options: Sequence[Any],
    like: Array | None,
) -> tuple[Array, Any]:
    operands = [resolved(operand) for operand in operands]
    libraries = [library_of(operand) for operand in operands]
    leader, library = out, None if out is None else library_of(out)
    if library is None:
        for leader, library in zip(operands, libraries, strict=False):  # noqa: B007
            if library:
                break
        else:
            leader, library = like, library_of(like)
    types = rule(*[type(x) if type(x) in NUMBERS else x.dtype for x in operands])
    if library is None:
        return _call_on_host(function, types, operands, out, options, _devices.device())

    place = device, stream = library.place(leader)
    if out is not None:
        _check_output(out, types, library if out is leader else None)
        are_numbers = all(type(x) in NUMBERS for x in operands)
        if types.result != types.written and not any(libraries) and not are_numbers:
            # Only NumPy can narrow the result to its own type, in which it wraps.
            values = np.zeros(out.shape, types.result)
            _, returned = _call_on_host(function, types, operands, values, options, device)
            name = name_of(out.dtype).replace(BFLOAT16, "float32")
            call(_native.copy, exactly(name), (values,), out)
            return out, returned

    capsules = [
        library.export(x, stream) if own is library else _guest(x, own, types, device, stream)
        for x, own in zip(operands, libraries, strict=False)
    ]
    bases = sum(own.base_bytes(x) for x, own in zip(operands, libraries, strict=False) if own)
    if out is not None:
        target = library.export(out, stream)
        library.note_write(out)
        bases += library.base_bytes(out)
        return out, function(Request(device, stream, types.work, capsules, target, bases), *options)

    def allocate(shape: Sequence[int]) -> tuple[Any, Any]:
        result = library.empty(leader, place, shape, types.written)
        return result, library.export(result, stream)

    request = Request(device, stream, types.work, capsules, allocate, bases)
    returned = function(request, *options)
    return None if request.result is None else library.deliver(leader, request.result), returned


def _guest(x: Any, own: Library | None, types: Types, device: Device, stream: int | None) -> Any:
    """A number, or a capsule of an array that is not of the leader's library."""
    if own is None and types.must_not_wrap and np.max(x, initial=0) > np.iinfo(np.int64).max:
        raise ValueError(f"this operation on uint64 works in int64, which cannot hold {np.max(x)}")
    if type(x) in NUMBERS:
        if type(x) is int and "int" in types.operands:
            # This raises NumPy's OverflowError, and wraps uint64 as its arrays do.
            return int(np.array(x, types.operands).astype(np.int64))
        return x
    if own is None:
        # It may be one of PyTorch's, on the host.
        x = np.asarray(x)
        if x.dtype.kind == "c" and "complex" not in (types.work or "complex"):
            raise TypeError(f"complex numbers cannot become {types.work}")
        converted = x.astype(types.work or x.dtype.name, copy=False)
        return export(_array.upload(converted, device), stream)
    own.check(x)
    return export(x, stream)


def _check_output(out: Array, types: Types, library: Library | None) -> None:
    if library is None:
        raise ValueError("`out` is on the host, but an operand is on a device")
    if not library.is_writable():
        raise TypeError("JAX arrays cannot be written to")
    check_cast(types.result, out.dtype)


@lru_cache(None, typed=True)
def check_cast(result: str, dtype: Any) -> None:
    names = result, name_of(dtype)
    source, target = ("float32" if name == BFLOAT16 else name for name in names)
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"a result of {names[0]} cannot be written to an array of {names[1]}")


def _call_on_host(
    function: Callable[..., Any],
    types: Types,
    operands: Sequence[Any],
    out: Array | None,
    options: Sequence[Any],
    device: Device,
) -> tuple[Array, Any]:
    capsules = [_guest(x, None, types, device, device.stream) for x in operands]

    def allocate(shape: Sequence[int]) -> tuple[Any, Any]:
        result = _array.empty(device, types.written, shape)
        return result, OWN.export(result, device.stream)

    result, is_direct = None, False
    target: Any = allocate
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError("`out` must be a NumPy array, or an array on a device")
        require_no_mask(out, out.ndim)
        check_cast(types.result, out.dtype)
        # It goes to the device as it is if it can, since some operations add to their output.
        is_direct = out.dtype.name in CARRIED and types.result == types.written
        if out.dtype.kind == "c" and out.dtype.name not in CARRIED:
            raise TypeError(f"there is no kernel for {out.dtype}")
        held = out if "complex" in types.written else out.real
        with np.errstate(all="ignore"):
            result = _array.upload(out if is_direct else held.astype(types.written), device)
        target = OWN.export(result, device.stream)
    request = Request(device, device.stream, types.work, capsules, target, 0)
    returned = function(request, *options)
    if (result := request.result if result is None else result) is None:
        return None, returned
    values = np.asarray(result, None if is_direct else types.result)
    if out is None:
        return values[()], returned
    np.copyto(out, values)
    return out, returned
