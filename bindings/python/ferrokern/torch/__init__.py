"""Ferrokern's operations as PyTorch's own: with autograd, `torch.compile` and `torch.vmap`.

They have the signatures of `torch.linalg`. All tensors of a call have one float or complex type,
and `out` costs a copy. With `check` a call waits, and raises `torch.linalg.LinAlgError` for a
member that has no result. Without it, or while a graph is captured, such a member is NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, alias_copy

from .._batches import SlogdetResult
from .._orthogonal import EighResult, QRResult, SVDResult
from . import _autograd  # noqa: F401
from . import _operators as ops

__all__ = [
    "cholesky",
    "eigh",
    "inv",
    "kronmult",
    "lstsq",
    "matmul",
    "newton_inverse",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
]


class LstsqResult(NamedTuple):
    """As PyTorch's on a GPU: there are residuals if A is tall, and the last two are empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. float32 is never rounded to TF32."""
    if other.ndim == 1:
        C = matmul(input, other[:, None]).squeeze(-1)
    elif input.ndim == 1:
        C = matmul(input[None], other).squeeze(-2)
    elif other.ndim == 2 and input.ndim > 2:
        # As one matrix, the batch is summed by the gradient's own product.
        C = matmul(input.flatten(end_dim=-2), other).reshape(*input.shape[:-1], other.shape[-1])
    else:
        C = ops.matmul(input, other)
    return _into(out, C)


def kronmult(factors: Sequence[Tensor], x: Tensor) -> Tensor:
    """kron(*factors) @ x for each row x, with the shapes of `ferrokern.kronmult`."""
    return ops.kronmult(list(factors), x, [False] * len(factors))


def inv(A: Tensor, *, out: Tensor | None = None, check: bool = True) -> Tensor:
    """The inverse of each matrix."""
    return _into(out, ops.inv(A, check))


def newton_inverse(
    A: Tensor,
    start: Tensor | None = None,
    *,
    steps: int | None = None,
    max_steps: int | None = None,
    tolerance: float | None = None,
    check: bool = True,
) -> Tensor:
    """As `ferrokern.newton_inverse`. Its gradient is that of the exact inverse."""
    start = None if start is None else start.detach()
    return ops.newton_inverse(A, start, steps, max_steps, tolerance, check)


def solve(
    A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None, check: bool = True
) -> Tensor:
    """The X of A @ X = B, or unless `left` of X @ A = B."""
    if not left:
        return _into(out, ops.solve(A.mT, B.mT, check).mT)
    if _are_vectors(A, B):
        return _into(out, ops.solve(A, B[..., None], check).squeeze(-1))
    return _into(out, ops.solve(A, B, check))


def slogdet(A: Tensor, *, out: Sequence[Tensor] | None = None) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*_each_into(out, ops.slogdet(A)))


def cholesky(
    A: Tensor, *, upper: bool = False, out: Tensor | None = None, check: bool = True
) -> Tensor:
    """The L of A = L @ L.mH from the lower triangle, or L.mH from the `upper` one."""
    return _into(out, ops.cholesky(A.mH, check).mH if upper else ops.cholesky(A, check))


def solve_triangular(
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
    check: bool = False,
) -> Tensor:
    """As `solve`, for a triangular A and matrices B. It does not check unless asked."""
    if not left:
        return _into(out, ops.solve_triangular(A.mT, B.mT, not upper, unitriangular, check).mT)
    return _into(out, ops.solve_triangular(A, B, upper, unitriangular, check))


def qr(A: Tensor, mode: str = "reduced", *, out: Sequence[Tensor] | None = None) -> QRResult:
    """Q and R. `mode` is "reduced", "complete", or "r" for an empty Q."""
    if mode == "r" and A.requires_grad:
        return QRResult(*_each_into(out, (A.new_empty(0), ops.qr(A, "reduced")[1])))
    return QRResult(*_each_into(out, ops.qr(A, mode)))


def lstsq(
    A: Tensor,
    B: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
    out: Sequence[Tensor] | None = None,
    check: bool = True,
) -> LstsqResult:
    """The X of least norm that brings A @ X nearest to B, at any rank and with any `driver`."""
    are_vectors = _are_vectors(A, B)
    B = B[..., None] if are_vectors else B
    X = ops.lstsq(A, B, rcond, check)
    nothing = X.real.new_empty(0)
    residuals = (
        (ops.matmul(A, X) - B).abs().square().sum(-2) if A.shape[-2] > A.shape[-1] else nothing
    )
    results = X.squeeze(-1) if are_vectors else X, residuals, nothing.long(), nothing
    return LstsqResult(*_each_into(out, results))


def eigh(
    A: Tensor, UPLO: str = "L", *, out: Sequence[Tensor] | None = None, check: bool = True
) -> EighResult:
    """The eigenvalues and eigenvectors of each Hermitian matrix, from the triangle `UPLO`."""
    return EighResult(*_each_into(out, ops.eigh(A, UPLO, check)))


def svd(
    A: Tensor,
    full_matrices: bool = True,
    *,
    driver: str | None = None,
    out: Sequence[Tensor] | None = None,
    check: bool = True,
) -> SVDResult:
    """The singular value decomposition of each matrix, with any `driver`."""
    return SVDResult(*_each_into(out, ops.svd(A, full_matrices, check)))


def _are_vectors(A: Tensor, B: Tensor) -> bool:
    """PyTorch's rule, which unlike NumPy's takes a batch of vectors."""
    return bool(B.ndim == 1 or B.shape == A.shape[:-1])


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    """By PyTorch's rules, which resize an `out` that is empty."""
    if out is None:
        return result
    if result.requires_grad:
        raise RuntimeError("a call with `out` records no gradients, but an operand requires them")
    return alias_copy(result, out=out)


def _each_into(out: Sequence[Tensor] | None, results: Sequence[Tensor]) -> Sequence[Tensor]:
    if out is None:
        return results
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"`out` must be a tuple of {len(results)} tensors")
    return [_into(own, result) for own, result in zip(out, results, strict=True)]
