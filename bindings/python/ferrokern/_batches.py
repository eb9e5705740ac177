"""What the operations on batches of matrices share: their factors, and their failures."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.linalg import LinAlgError

from ._call import call, check_cast
from ._dtypes import BFLOAT16, Rule, Types, always, name_of, rule_of
from ._elementwise import astype, binary, to_numpy
from ._libraries import library_of, require_no_capture
from ._operands import Array, as_array
from ._reduce import sum

SOLVE = rule_of("solve")
SPECTRUM = rule_of("spectrum")

_TRANSPOSITIONS = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


class BatchError(LinAlgError):
    """Some members of a batch have no result. The others are written whole."""

    members: list[int]
    """Their row-major indices in the batch."""
    result: Array
    """The array that the call would have returned, or the object with the factors, which
    pickles as None."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = {k: None if isinstance(v, Factorization) else v for k, v in vars(self).items()}
        return type(self), self.args, state


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


class IterationReport(NamedTuple):
    """The steps that each member took and the residual of its result, in the shape of the batch."""

    steps: Array
    residuals: Array

    @classmethod
    def of(cls, members: list[tuple[int, float]], result: Array) -> Self:
        table = np.reshape(members, (*result.shape[:-2], 2))
        return cls(table[..., 0].astype(np.int64)[()], table[..., 1][()])


class Factorization:
    """Sends the results of factors to the library of the matrices that they came from."""

    def __init__(self, *operands: Array, check: bool = False) -> None:
        types = SOLVE(*[operand.dtype for operand in operands])
        self._rule = _in_type_of_factors(types)
        self._real_rule = always(SPECTRUM(*[operand.dtype for operand in operands]))
        # An array of no size tells where results go, and does not keep `a` alive.
        self._like = None
        a = next((operand for operand in operands if library_of(operand)), None)
        if check:
            require_no_capture(a)
        if library := library_of(a):
            self._like = library.deliver(a, library.empty(a, library.place(a), (0,), types.written))

    def _write(
        self, function: Callable[..., Any], out: Array | None = None, *options: Any
    ) -> tuple[Array, Any]:
        return call(function, self._rule, (), out, *options, like=self._like)

    def _write_reals(self, function: Callable[..., Any], out: Array | None = None) -> Array:
        return call(function, self._real_rule, (), out, like=self._like)[0]


@cache
def _in_type_of_factors(types: Types) -> Rule:
    def checked(*dtypes: Any) -> Types:
        for dtype in dtypes:
            if "complex" in name_of(dtype) and "complex" not in types.written:
                raise TypeError(f"there is no kernel for {name_of(dtype)} with real factors")
            check_cast(name_of(dtype), types.written)
        return types

    return checked


def transposition(trans: int | str) -> int:
    if trans not in tuple(_TRANSPOSITIONS):
        raise ValueError(f"`trans` is 0 or 'N', 1 or 'T', or 2 or 'C', not {trans!r}")
    return _TRANSPOSITIONS[trans]


def matrices(a: Array) -> Array:
    a = as_array(a)
    if len(a.shape) < 2:
        raise LinAlgError(f"shape {tuple(a.shape)} is not a matrix or a batch of them")
    return a


def square(a: Array) -> Array:
    a = as_array(a)
    if len(shape := a.shape) < 2 or shape[-1] != shape[-2]:
        raise LinAlgError(f"shape {tuple(shape)} is not a square matrix or a batch of them")
    return a


def _overflows_half(result: Array) -> bool:
    """Whether a result that was rounded to 16 bits is not finite, which no report tells."""
    if isinstance(result, tuple):
        return any(map(_overflows_half, result))
    if isinstance(result, Factorization) or name_of(result.dtype) not in ("float16", BFLOAT16):
        return False
    return bool(np.isnan(to_numpy(astype(sum(binary("multiply", result, 0, None)), "float32"))))


def checked(
    name: str, result: Array, failures: list[tuple[int, str, bool]], stacklevel: int = 3
) -> Array:
    if not failures:
        if _overflows_half(result):
            message = f"{name}: the result is not finite in {name_of(result.dtype)}"
            warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
        return result
    fatal = [failure for failure in failures if failure[2]]
    index, cause, _ = (fatal or failures)[0]
    message = f"{name}: member {index} {cause} ({len(fatal or failures)} in all)"
    if not fatal:
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
        return result
    error = BatchError(message)
    error.members, error.result = [index for index, *_ in fatal], result
    raise error


def concluded(name: str, result: Array, outcome: Any, check: bool, return_report: bool) -> Any:
    """What an iteration returns."""
    failures, members = outcome
    result = checked(name, result, failures, stacklevel=4) if check else result
    return (result, IterationReport.of(members, result)) if return_report else result
