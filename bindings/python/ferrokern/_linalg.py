"""Matrix products, inverses and linear systems."""

from typing import Any

import numpy as np

from . import _native
from ._batches import (
    SOLVE,
    Factorization,
    SlogdetResult,
    checked,
    concluded,
    square,
    transposition,
)
from ._batches import BatchError as BatchError  # Older pickles name it here.
from ._call import call
from ._dtypes import CARRIED, Rule, Types, always, name_of, rule_of
from ._libraries import fast_paths, require_no_capture
from ._operands import Array, as_array, is_complex, is_conjugated_lazily

_PRODUCT = rule_of("matmul")
_PIVOTS = always(Types("int32", "int32", None, "int32"))


def matmul(
    a: Array,
    b: Array,
    *,
    out: Array | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    conjugate_a: bool = False,
    conjugate_b: bool = False,
    precision: str = "plain",
) -> Array:
    """alpha * a @ b + beta * out. int8 and uint8 give int32, and a fraction gives floats.

    To conjugate an operand takes no copy, nor does one that PyTorch has conjugated lazily.
    With `precision="split"` a large product of float32 is made of a few of 16-bit floats, with the
    same bound on its error.
    """
    if precision != "plain" and precision != "split":
        raise ValueError(f"`precision` is 'plain' or 'split', not {precision!r}")
    a, b, rule = as_array(a), as_array(b), _PRODUCT
    if type(alpha) is not int or type(beta) is not int or beta:
        rule = _rule_of_scaled_product(a, b, out, alpha, beta)
    of_a, of_b, splits = bool(conjugate_a), bool(conjugate_b), precision == "split"
    # The fast path declines what is conjugated lazily, so most calls need not ask.
    options = alpha, beta, of_a, of_b, splits
    if outcome := _native.call_by_fast_path(fast_paths, _native.matmul, rule, (a, b), out, options):
        return outcome[0]
    if is_conjugated_lazily(a):
        a, of_a = a.conj(), not of_a
    if is_conjugated_lazily(b):
        b, of_b = b.conj(), not of_b
    return call(_native.matmul, rule, (a, b), out, alpha, beta, of_a, of_b, splits)[0]


def inv(a: Array, *, out: Array | None = None, check: bool = True) -> Array:
    """The inverse of each matrix, by elimination with partial pivoting.

    With `check` the call waits, raises `BatchError` for a singular member, and warns of one that is
    nearly singular, unstable or not finite. Without, it is only queued, and a singular member is
    NaN.
    """
    result, failures = call(_native.inverse, SOLVE, (square(a),), out, check)
    return checked("inv", result, failures) if check else result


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
    operands = square(a), as_array(b)
    result, failures = call(_native.solve, SOLVE, operands, out, check, bool(positive_definite))
    return checked("solve", result, failures) if check else result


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

    `trans` is 0 or "N" for `a` itself, 1 or "T" for its transpose, and 2 or "C" for its conjugate
    transpose. With `check` the call waits, raises `BatchError` for a member with a zero on its
    diagonal, and warns of one that is not finite. The solution of either is NaN.
    """
    options = check, bool(lower), bool(unit_diagonal), transposition(trans)
    operands = square(a), as_array(b)
    result, failures = call(_native.solve_triangular, SOLVE, operands, out, *options)
    return checked("solve_triangular", result, failures) if check else result


def cholesky(
    a: Array, *, upper: bool = False, out: Array | None = None, check: bool = True
) -> Array:
    """The L of a = L @ Lᴴ from the lower triangle of each matrix, or Lᴴ from the `upper` one.

    With `check` the call waits, raises `BatchError` for a member that is not positive definite,
    and warns of one that is barely so. Without, it is only queued, and such a member is NaN.
    """
    result, failures = call(_native.cholesky, SOLVE, (square(a),), out, check, bool(upper))
    return checked("cholesky", result, failures) if check else result


def newton_inverse(
    a: Array,
    start: Array | None = None,
    *,
    steps: int | None = None,
    max_steps: int | None = None,
    tolerance: float | None = None,
    fall_back: bool = False,
    return_report: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Any:
    """The inverse of each matrix, by repeating x = 2x - x @ a @ x from `start` or a cold one.

    Every member takes exactly `steps`. Without those, each stops by itself: at `tolerance` or
    at its rounding floor, and after `max_steps` (128) at the latest. `fall_back` hands the
    members that do not converge to `inv`. With `check` the call waits, raises `BatchError` for
    a member that has not converged, and treats those that fell back as `inv` does. With
    `return_report` it waits, and also returns each member's steps and residual, on the host.
    """
    if steps is not None and max_steps is not None:
        raise ValueError("newton_inverse: give `steps` or `max_steps`, not both")
    operands = (square(a),) if start is None else (square(a), as_array(start))
    reports = bool(return_report)
    result, outcome = call(
        _native.newton, SOLVE, operands, out, check, steps, max_steps, tolerance, fall_back, reports
    )
    return concluded("newton_inverse", result, outcome, check, reports)


class LU(Factorization):
    """The factors of each matrix, with partial pivoting, to be used many times.

    Results are arrays of the same library as `a`. `check` is as for `inv`. Without `condition` it
    is less work, but `rcond` is only an upper bound, so an ill-conditioned member may pass.
    """

    def __init__(self, a: Array, *, check: bool = True, condition: bool = True) -> None:
        super().__init__(a := square(a), check=check)
        self._batch = tuple(a.shape[:-2])
        _, factors = call(_native.Factors, SOLVE, (a,), None, bool(condition))
        self._factors: _native.Factors = factors
        if check:
            checked("LU", self, self._factors.failures())

    def solve(self, b: Array, *, trans: int | str = 0, out: Array | None = None) -> Array:
        """The x of a @ x = b, in the type of the factors. `trans` is as for `solve_triangular`."""
        solve, trans = self._factors.solve, transposition(trans) if trans else 0
        if outcome := _native.call_on_arrays(fast_paths, solve, self._rule, (b,), out, (trans,)):
            return outcome[0]
        return call(solve, self._rule, (as_array(b),), out, trans, like=self._like)[0]

    def inv(self, *, out: Array | None = None) -> Array:
        """The inverse of each matrix."""
        return self._write(self._factors.inverse, out)[0]

    def det(self, *, out: Array | None = None) -> Array:
        """The determinant of each matrix."""
        return self._write(self._factors.determinant, out)[0]

    def slogdet(self) -> SlogdetResult:
        """The sign of each determinant, and the logarithm of its magnitude."""
        sign, logarithms = self._write(self._factors.log_determinant)
        return SlogdetResult(sign, self._write_reals(logarithms.write))

    def factors(self) -> Array:
        """L below the diagonal, without its ones, and U on and above it."""
        return self._write(self._factors.packed)[0]

    def pivots(self) -> Array:
        """The row swaps as LAPACK's `getrf` gives them, counted from 1."""
        return call(self._factors.pivots, _PIVOTS, (), None, like=self._like)[0]

    def rcond(self) -> np.ndarray[Any, Any]:
        """The reciprocal condition number of each matrix, in the infinity norm, on the host."""
        require_no_capture(self._like)
        return np.reshape(self._factors.reciprocal_conditions(), self._batch)


class Cholesky(Factorization):
    """The factor of each positive definite matrix, to be used many times.

    Results are arrays of the same library as `a`. `upper` and `check` are as for `cholesky`.
    """

    def __init__(self, a: Array, *, upper: bool = False, check: bool = True) -> None:
        super().__init__(a := square(a), check=check)
        self._is_upper = bool(upper)
        _, factors = call(_native.CholeskyFactors, SOLVE, (a,), None, self._is_upper)
        self._factors: _native.CholeskyFactors = factors
        if check:
            checked("Cholesky", self, self._factors.failures())

    def solve(self, b: Array, *, out: Array | None = None) -> Array:
        """The x of a @ x = b, in the type of the factor."""
        return call(self._factors.solve, self._rule, (as_array(b),), out, like=self._like)[0]

    def inv(self, *, out: Array | None = None) -> Array:
        """The inverse of each matrix."""
        return self._write(self._factors.inverse, out)[0]

    def logdet(self, *, out: Array | None = None) -> Array:
        """The natural logarithm of each determinant."""
        return self._write_reals(self._factors.log_determinant, out)

    def factor(self, *, out: Array | None = None) -> Array:
        """What `cholesky` gives."""
        return self._write(self._factors.triangle, out, self._is_upper)[0]


def det(a: Array, *, out: Array | None = None) -> Array:
    """The determinant of each matrix."""
    return LU(a, check=False, condition=False).det(out=out)


def slogdet(a: Array) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return LU(a, check=False, condition=False).slogdet()


def require_output_for(beta: complex, out: Array | None) -> None:
    if out is None and beta != 0:
        raise ValueError("`beta` scales `out`, which is not given")
    if beta != 0 and isinstance(out, np.ndarray) and out.dtype.name not in CARRIED:
        raise TypeError(f"there is no kernel that adds to {out.dtype}")


def _rule_of_scaled_product(
    a: Array, b: Array, out: Array | None, alpha: complex, beta: complex
) -> Rule:
    require_output_for(beta, out)
    rule = _fractional_product if _is_fraction(alpha) or _is_fraction(beta) else _PRODUCT
    rule = _complex_product if is_complex(alpha) or is_complex(beta) else rule
    if not beta or out is None:
        return rule
    rule = _complex_product if "complex" in name_of(out.dtype) else rule
    if (types := rule(a.dtype, b.dtype)).result != types.written:
        # In the narrow type of such a product, what `out` holds would wrap.
        return always(rule_of("result_type")(types.written, out.dtype))
    return rule


def _is_fraction(number: Any) -> bool:
    return isinstance(number, float | np.floating) and not number.is_integer()


def _complex_product(a: Any, b: Any) -> Types:
    return _PRODUCT(a, b, complex)


def _fractional_product(a: Any, b: Any) -> Types:
    return _PRODUCT(a, b, float)
