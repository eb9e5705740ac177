"""QR, eigh, the SVD and least squares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._batches import SOLVE, SPECTRUM, Factorization, checked, matrices, square, transposition
from ._call import call
from ._dtypes import always
from ._libraries import require_no_capture
from ._operands import Array, as_array


class QRResult(NamedTuple):
    """a = Q @ R."""

    Q: Array
    R: Array


class EighResult(NamedTuple):
    """The eigenvalues in ascending order, and the eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    """a = U @ diag(S) @ Vh, with S in descending order."""

    U: Array
    S: Array
    Vh: Array


class QR(Factorization):
    """Householder's factors of each matrix, to be used many times.

    Results are arrays of the same library as `a`. With `check` the call waits, and warns of a
    member that is not finite. Its results are NaN.
    """

    def __init__(self, a: Array, *, check: bool = True) -> None:
        super().__init__(a := matrices(a), check=check)
        self._factors: _native.QrFactors = call(_native.QrFactors, SOLVE, (a,), None)[1]
        if check:
            checked("QR", self, self._factors.failures())

    def q(self, *, complete: bool = False, out: Array | None = None) -> Array:
        """The first min(m, n) columns of Q, or all m, or as many as `out` has."""
        return self._write(self._factors.q, out, bool(complete))[0]

    def r(self, *, complete: bool = False, out: Array | None = None) -> Array:
        """The first min(m, n) rows of R, or all m."""
        return self._write(self._factors.r, out, bool(complete))[0]

    def apply(self, b: Array, *, trans: int | str = 0, out: Array | None = None) -> Array:
        """Q @ b for the complete Q, with the shapes of `solve`. `trans` is as for `LU.solve`."""
        apply, trans = self._factors.apply, transposition(trans)
        return call(apply, self._rule, (as_array(b),), out, trans, like=self._like)[0]


def qr(a: Array, mode: str = "reduced", *, check: bool = True) -> Any:
    """Q and R of each matrix, as NumPy's. `mode` is "reduced", "complete", or "r" for R alone."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"`mode` is 'reduced', 'complete' or 'r', not {mode!r}")
    if check:
        require_no_capture(a)
    factors, complete = QR(a, check=False), mode == "complete"
    r = factors.r(complete=complete)
    result = r if mode == "r" else QRResult(factors.q(complete=complete), r)
    return checked("qr", result, factors._factors.failures()) if check else result


def eigh(a: Array, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """The eigenvalues and eigenvectors of each Hermitian matrix, from the triangle `UPLO`.

    With `check` the call waits, raises `BatchError` for a member that does not converge, and
    warns of one that is not finite. The results of either are NaN.
    """
    found, failures = _decompose(_native.eigh, square(a), None, check, _is_upper(UPLO), True)
    result = EighResult(*found)
    return checked("eigh", result, failures) if check else result


def eigvalsh(a: Array, UPLO: str = "L", *, out: Array | None = None, check: bool = True) -> Array:
    """The eigenvalues of `eigh` alone."""
    (values,), failures = _decompose(_native.eigh, square(a), out, check, _is_upper(UPLO), False)
    return checked("eigvalsh", values, failures) if check else values


def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, *, check: bool = True
) -> Any:
    """The singular value decomposition of each matrix, as NumPy's. `check` is as for `eigh`."""
    options = check, bool(compute_uv), bool(full_matrices)
    (values, *vectors), failures = _decompose(_native.svd, matrices(a), None, *options)
    result = SVDResult(vectors[0], values, vectors[1]) if vectors else values
    return checked("svd", result, failures) if check else result


def svdvals(a: Array, *, out: Array | None = None, check: bool = True) -> Array:
    """The singular values of `svd` alone."""
    (values,), failures = _decompose(_native.svd, matrices(a), out, check, False, False)
    return checked("svdvals", values, failures) if check else values


def lstsq(
    a: Array,
    b: Array,
    rcond: float | None = None,
    *,
    return_rank: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Any:
    """The x of least norm that brings a @ x nearest to b, with the shapes of `solve`.

    Singular values up to `rcond` times the greatest count as zero. It is max(m, n) times the
    type's epsilon if not given. With `return_rank` the call waits, and also returns each system's
    rank, on the host. `check` is as for `eigh`.
    """
    operands, options = (matrices(a), b := as_array(b)), (check, rcond, bool(return_rank))
    x, (failures, ranks) = call(_native.least_squares, SOLVE, operands, out, *options)
    x = checked("lstsq", x, failures) if check else x
    if not return_rank:
        return x
    return x, np.array(ranks, np.int64).reshape(x.shape[: -min(2, len(b.shape))])[()]


def pinv(
    a: Array, rcond: float | None = None, *, out: Array | None = None, check: bool = True
) -> Array:
    """The pseudo-inverse of each matrix. `rcond` and `check` are as for `lstsq`."""
    x, (failures, _) = call(_native.least_squares, SOLVE, (matrices(a),), out, check, rcond, False)
    return checked("pinv", x, failures) if check else x


def _decompose(
    function: Callable[..., Any], a: Array, out: Array | None, *options: Any
) -> tuple[list[Array], Any]:
    """The values and then the vectors, and the failures."""
    values, (failures, kept) = call(function, SPECTRUM, (a,), out, *options)
    rule = always(SOLVE(a.dtype))
    return [values, *(call(one.write, rule, (), None, like=values)[0] for one in kept)], failures


def _is_upper(triangle: str) -> bool:
    if triangle not in ("L", "l", "U", "u"):
        raise ValueError(f"`UPLO` is 'L' or 'U', not {triangle!r}")
    return triangle.upper() == "U"
