"""Matrix products, inverses and linear systems."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from . import _native
from ._call import call, check_cast
from ._dtypes import BFLOAT16, CARRIED, Rule, Types, always, name_of, rule_of
from ._elementwise import astype, binary, to_numpy
from ._libraries import library_of
from ._operands import Array, as_array
from ._reduce import sum

_PRODUCT, _INVERSE = rule_of("matmul"), rule_of("solve")
_PIVOTS = always(Types("int32", "int32", None, "int32"))


class BatchError(LinAlgError):
    """Some members of a batch have no result. The others are written whole."""

    members: list[int]
    """Their row-major indices in the batch."""
    result: Array
    """The array that the call would have returned, or the `LU` or `Cholesky`, which
    pickles as None."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = {k: None if isinstance(v, _Factorization) else v for k, v in vars(self).items()}
        return type(self), self.args, state


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


def matmul(
    a: Array, b: Array, *, out: Array | None = None, alpha: float = 1, beta: float = 0
) -> Array:
    """alpha * a @ b + beta * out. int8 and uint8 give int32, and a fraction gives floats."""
    require_output_for(beta, out)
    a, b = as_array(a), as_array(b)
    rule = _PRODUCT
    if type(alpha) is not int or type(beta) is not int:
        rule = _fractional_product if _is_fraction(alpha) or _is_fraction(beta) else rule
    if beta and out is not None and (types := rule(a.dtype, b.dtype)).result != types.written:
        # In the narrow type of such a product, what `out` holds would wrap.
        rule = always(rule_of("result_type")(types.written, out.dtype))
    return call(_native.matmul, rule, (a, b), out, alpha, beta)[0]


def inv(a: Array, *, out: Array | None = None, check: bool = True) -> Array:
    """The inverse of each matrix, by elimination with partial pivoting.

    With `check` the call waits, raises `BatchError` for a singular member, and warns of one that is
    nearly singular, unstable or not finite. Without, it is only queued, and a singular member is
    NaN.
    """
    result, failures = call(_native.inverse, _INVERSE, (_square(a),), out, check)
    return _checked("inv", result, failures) if check else result


def solve(
    a: Array,
    b: Array,
    *,
    positive_definite: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """The x of a @ x = b, with the shapes of `numpy.linalg.solve`. `check` is as for `inv`.

    With `positive_definite`, `a` is factored as by `cholesky`, from its lower triangle.
    """
    operands = _square(a), as_array(b)
    result, failures = call(_native.solve, _INVERSE, operands, out, check, bool(positive_definite))
    return _checked("solve", result, failures) if check else result


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """The x of a @ x = b for a triangular `a`, as SciPy's, with the shapes of `solve`.

    `trans` is 0 or "N" for `a` itself, and 1, "T", 2 or "C" for its transpose. With `check` the
    call waits, raises `BatchError` for a member with a zero on its diagonal, and warns of one
    that is not finite. The solution of either is NaN.
    """
    options = check, bool(lower), bool(unit_diagonal), _is_transposed(trans)
    operands = _square(a), as_array(b)
    result, failures = call(_native.solve_triangular, _INVERSE, operands, out, *options)
    return _checked("solve_triangular", result, failures) if check else result


def cholesky(
    a: Array, *, upper: bool = False, out: Array | None = None, check: bool = True
) -> Array:
    """The L of a = L @ L.T from the lower triangle of each matrix, or L.T from the `upper` one.

    With `check` the call waits, raises `BatchError` for a member that is not positive definite,
    and warns of one that is barely so. Without, it is only queued, and such a member is NaN.
    """
    result, failures = call(_native.cholesky, _INVERSE, (_square(a),), out, check, bool(upper))
    return _checked("cholesky", result, failures) if check else result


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
    result, failures = call(_native.newton, _INVERSE, operands, out, *options)
    return _checked("newton_inverse", result, failures) if check else result


class _Factorization:
    """Sends the results of factors to the library of the matrices that they came from."""

    def __init__(self, a: Array) -> None:
        types = _INVERSE(a.dtype)
        self._rule = _in_type_of_factors(types)
        # An array of no size tells where results go, and does not keep `a` alive.
        self._like = None
        if library := library_of(a):
            self._like = library.deliver(a, library.empty(a, library.place(a), (0,), types.written))

    def _solve(self, function: Callable[..., Any], b: Array, out: Array | None) -> Array:
        return call(function, self._rule, (as_array(b),), out, like=self._like)[0]

    def _write(
        self, function: Callable[..., Any], out: Array | None = None, *options: Any
    ) -> tuple[Array, Any]:
        return call(function, self._rule, (), out, *options, like=self._like)


class LU(_Factorization):
    """The factors of each matrix, with partial pivoting, to be used many times.

    Results are arrays of the same library as `a`. `check` is as for `inv`. Without `condition` it
    is less work, but `rcond` is only an upper bound, so an ill-conditioned member may pass.
    """

    def __init__(self, a: Array, *, check: bool = True, condition: bool = True) -> None:
        super().__init__(a := _square(a))
        self._batch = tuple(a.shape[:-2])
        _, factors = call(_native.Factors, _INVERSE, (a,), None, bool(condition))
        self._factors: _native.Factors = factors
        if check:
            _checked("LU", self, self._factors.failures())

    def solve(self, b: Array, *, trans: int | str = 0, out: Array | None = None) -> Array:
        """The x of a @ x = b, in the type of the factors. `trans` is as for `solve_triangular`."""
        if trans and _is_transposed(trans):
            return self._solve(self._factors.solve_transposed, b, out)
        return self._solve(self._factors.solve, b, out)

    def inv(self, *, out: Array | None = None) -> Array:
        """The inverse of each matrix."""
        return self._write(self._factors.inverse, out)[0]

    def det(self, *, out: Array | None = None) -> Array:
        """The determinant of each matrix."""
        return self._write(self._factors.determinant, out)[0]

    def slogdet(self) -> SlogdetResult:
        """The sign of each determinant, and the logarithm of its magnitude."""
        sign, logarithms = self._write(self._factors.log_determinant)
        return SlogdetResult(sign, self._write(logarithms.write)[0])

    def factors(self) -> Array:
        """L below the diagonal, without its ones, and U on and above it."""
        return self._write(self._factors.packed)[0]

    def pivots(self) -> Array:
        """The row swaps as LAPACK's `getrf` gives them, counted from 1."""
        return call(self._factors.pivots, _PIVOTS, (), None, like=self._like)[0]

    def rcond(self) -> np.ndarray[Any, Any]:
        """The reciprocal condition number of each matrix, in the infinity norm, on the host."""
        return np.reshape(self._factors.reciprocal_conditions(), self._batch)


class Cholesky(_Factorization):
    """The factor of each positive definite matrix, to be used many times.

    Results are arrays of the same library as `a`. `upper` and `check` are as for `cholesky`.
    """

    def __init__(self, a: Array, *, upper: bool = False, check: bool = True) -> None:
        super().__init__(a := _square(a))
        self._is_upper = bool(upper)
        _, factors = call(_native.CholeskyFactors, _INVERSE, (a,), None, self._is_upper)
        self._factors: _native.CholeskyFactors = factors
        if check:
            _checked("Cholesky", self, self._factors.failures())

    def solve(self, b: Array, *, out: Array | None = None) -> Array:
        """The x of a @ x = b, in the type of the factor."""
        return self._solve(self._factors.solve, b, out)

    def inv(self, *, out: Array | None = None) -> Array:
        """The inverse of each matrix."""
        return self._write(self._factors.inverse, out)[0]

    def logdet(self, *, out: Array | None = None) -> Array:
        """The natural logarithm of each determinant."""
        return self._write(self._factors.log_determinant, out)[0]

    def factor(self, *, out: Array | None = None) -> Array:
        """What `cholesky` gives."""
        return self._write(self._factors.triangle, out, self._is_upper)[0]


def det(a: Array, *, out: Array | None = None) -> Array:
    """The determinant of each matrix."""
    return LU(a, check=False, condition=False).det(out=out)


def slogdet(a: Array) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return LU(a, check=False, condition=False).slogdet()


def require_output_for(beta: float, out: Array | None) -> None:
    if out is None and beta != 0:
        raise ValueError("`beta` scales `out`, which is not given")
    if beta != 0 and isinstance(out, np.ndarray) and out.dtype.name not in CARRIED:
        raise TypeError(f"there is no kernel that adds to {out.dtype}")


def _is_fraction(number: Any) -> bool:
    return isinstance(number, float | np.floating) and not number.is_integer()


def _fractional_product(a: Any, b: Any) -> Types:
    return _PRODUCT(a, b, float)


@cache
def _in_type_of_factors(types: Types) -> Rule:
    def checked(*dtypes: Any) -> Types:
        for dtype in dtypes:
            check_cast(name_of(dtype), types.written)
        return types

    return checked


def _is_transposed(trans: int | str) -> bool:
    if trans not in (0, "N", 1, "T", 2, "C"):
        raise ValueError(f"`trans` is 0 or 'N', 1 or 'T', or 2 or 'C', not {trans!r}")
    return trans not in (0, "N")


def _square(a: Array) -> Array:
    a = as_array(a)
    if len(shape := a.shape) < 2 or shape[-1] != shape[-2]:
        raise LinAlgError(f"shape {tuple(shape)} is not a square matrix or a batch of them")
    return a


def _overflows_half(result: Array) -> bool:
    """Whether a result that was rounded to 16 bits is not finite, which no report tells."""
    if isinstance(result, _Factorization) or name_of(result.dtype) not in ("float16", BFLOAT16):
        return False
    return bool(np.isnan(to_numpy(astype(sum(binary("multiply", result, 0, None)), "float32"))))


def _checked(name: str, result: Array, failures: list[tuple[int, str, bool]]) -> Array:
    if not failures:
        if _overflows_half(result):
            message = f"{name}: the result is not finite in {name_of(result.dtype)}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return result
    fatal = [failure for failure in failures if failure[2]]
    index, cause, _ = (fatal or failures)[0]
    message = f"{name}: member {index} {cause} ({len(fatal or failures)} in all)"
    if not fatal:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return result
    error = BatchError(message)
    error.members, error.result = [index for index, *_ in fatal], result
    raise error
