"""Matrix products, inverses and linear systems."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from . import _native
from ._call import call, check_cast
from ._dtypes import CARRIED, Product, Rule, Types, always, name_of
from ._libraries import library_of
from ._operands import Array, as_array

_PRODUCT = Product(np.matmul)
_INVERSE = Rule(lambda a, *others: np.linalg.solve(a, *others or [a]))
_PIVOTS = always(Types("int32", "int32", None, "int32"))


class BatchError(LinAlgError):
    """Some members of a batch have no result. The others are written whole."""

    members: list[int]
    """Their row-major indices in the batch."""
    result: Array
    """The array that the call would have returned, or the `LU`, which pickles as None."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = {k: None if isinstance(v, LU) else v for k, v in vars(self).items()}
        return type(self), self.args, state


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


def matmul(
    a: Array, b: Array, *, out: Array | None = None, alpha: float = 1, beta: float = 0
) -> Array:
    """alpha * a @ b + beta * out. int8 and uint8 give int32."""
    require_output_for(beta, out)
    a, b = as_array(a), as_array(b)
    rule: Rule = _PRODUCT
    if beta and out is not None and (types := rule.types(a.dtype, b.dtype)).result != types.written:
        # In the narrow type of such a product, what `out` holds would wrap.
        rule = always(rule.types(np.dtype(types.written), out.dtype))
    return call(_native.matmul, rule, (a, b), out, alpha, beta)[0]


def inv(a: Array, *, out: Array | None = None, check: bool = True) -> Array:
    """The inverse of each matrix, by elimination with partial pivoting.

    With `check` the call waits, raises `BatchError` for a singular member, and warns of one that is
    nearly singular, unstable or not finite. Without, it is only queued, and a singular member is
    NaN.
    """
    return _checked("inv", *call(_native.inverse, _INVERSE, (_square(a),), out, check))


def solve(a: Array, b: Array, *, out: Array | None = None, check: bool = True) -> Array:
    """The x of a @ x = b, with the shapes of `numpy.linalg.solve`. `check` is as for `inv`."""
    return _checked("solve", *call(_native.solve, _INVERSE, (_square(a), as_array(b)), out, check))


def newton_inverse(
    a: Array,
    start: Array | None = None,
    *,
    steps: int | None = None,
    max_steps: int | None = None,
    tolerance: float | None = None,
    fall_back: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """The inverse of each matrix, by repeating x = 2x - x @ a @ x from `start` or a cold one.

    Every member takes exactly `steps`. Without those, each stops by itself: at `tolerance` or
    at its rounding floor, and after `max_steps` (128) at the latest. `fall_back` hands the
    members that do not converge to `inv`. With `check` the call waits, raises `BatchError` for
    a member that has not converged, and treats those that fell back as `inv` does.
    """
    if steps is not None and max_steps is not None:
        raise ValueError("newton_inverse: give `steps` or `max_steps`, not both")
    operands = (_square(a),) if start is None else (_square(a), as_array(start))
    options = check, steps, max_steps, tolerance, fall_back
    return _checked("newton_inverse", *call(_native.newton, _INVERSE, operands, out, *options))


class LU:
    """The factors of each matrix, with partial pivoting, to be used many times.

    Results are arrays of the same library as `a`. `check` is as for `inv`.
    """

    def __init__(self, a: Array, *, check: bool = True) -> None:
        a = _square(a)
        types = _INVERSE.types(a.dtype)
        self._rule = _in_type_of_factors(types._replace(work=types.written))
        self._batch = tuple(a.shape[:-2])
        self._factors: _native.Factors = call(_native.Factors, _INVERSE, (a,), None)[1]
        # An array of no size tells where results go, and does not keep `a` alive.
        self._like = None
        if library := library_of(a):
            self._like = library.deliver(a, library.empty(a, library.place(a), (0,), types.written))
        if check:
            _checked("LU", self, self._factors.failures())

    def solve(self, b: Array, *, out: Array | None = None) -> Array:
        """The x of a @ x = b, in the type of the factors."""
        return call(self._factors.solve, self._rule, (as_array(b),), out, like=self._like)[0]

    def inv(self, *, out: Array | None = None) -> Array:
        """The inverse of each matrix."""
        return self._write("inverse", out)

    def det(self, *, out: Array | None = None) -> Array:
        """The determinant of each matrix."""
        return self._write("determinant", out)

    def slogdet(self) -> SlogdetResult:
        """The sign of each determinant, and the logarithm of its magnitude."""
        return SlogdetResult(self._write("sign"), self._write("logarithm"))

    def factors(self) -> Array:
        """L below the diagonal, without its ones, and U on and above it."""
        return self._write("factors")

    def pivots(self) -> Array:
        """The row swaps as LAPACK's `getrf` gives them, counted from 1."""
        return call(self._factors.write, _PIVOTS, (), None, "pivots", like=self._like)[0]

    def rcond(self) -> np.ndarray[Any, Any]:
        """The reciprocal condition number of each matrix, in the infinity norm, on the host."""
        return np.reshape(self._factors.reciprocal_conditions(), self._batch)

    def _write(self, name: str, out: Array | None = None) -> Array:
        return call(self._factors.write, self._rule, (), out, name, like=self._like)[0]


def det(a: Array, *, out: Array | None = None) -> Array:
    """The determinant of each matrix."""
    return LU(a, check=False).det(out=out)


def slogdet(a: Array) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return LU(a, check=False).slogdet()


def require_output_for(beta: float, out: Array | None) -> None:
    if out is None and beta != 0:
        raise ValueError("`beta` scales `out`, which is not given")
    if beta != 0 and isinstance(out, np.ndarray) and out.dtype.name not in CARRIED:
        raise TypeError(f"there is no kernel that adds to {out.dtype}")


@cache
def _in_type_of_factors(types: Types) -> Rule:
    def checked(*dtypes: Any) -> Types:
        for dtype in dtypes:
            check_cast(name_of(dtype), types.written)
        return types

    return Rule.of(checked)


def _square(a: Array) -> Array:
    a = as_array(a)
    if len(shape := a.shape) < 2 or shape[-1] != shape[-2]:
        raise LinAlgError(f"shape {tuple(shape)} is not a square matrix or a batch of them")
    return a


def _checked(name: str, result: Array, failures: list[tuple[int, tuple[str, bool]]]) -> Array:
    if not failures:
        return result
    fatal = [(index, failure) for index, failure in failures if failure[1]]
    index, (cause, _) = (fatal or failures)[0]
    message = f"{name}: member {index} {cause} ({len(fatal or failures)} in all)"
    if not fatal:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return result
    error = BatchError(message)
    error.members, error.result = [index for index, _ in fatal], result
    raise error
