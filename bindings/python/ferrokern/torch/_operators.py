"""The operators `torch.ops.ferrokern.*`: what they compute, their shapes, and their `vmap`.

Every tensor holds matrices, but for kronmult's x, and their leading axes are broadcast together.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

import ferrokern as fk

from .. import _native
from .._gradients import kronmult_length

Pair = tuple[Tensor, Tensor]


def _operator(shapes: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Registers a function. From its arguments, `shapes` makes empty tensors like its results."""

    def register(function: Callable[..., Any]) -> Any:
        name = function.__name__
        operator = torch.library.custom_op(f"ferrokern::{name}", function, mutates_args=())
        operator.register_fake(shapes)
        operator.register_vmap(lambda _, axes, *arguments: _mapped(operator, name, axes, arguments))
        return operator

    return register


def _mapped(operator: Any, name: str, axes: Sequence[Any], arguments: Sequence[Any]) -> Any:
    """The mapped axis becomes the first of the batch."""

    def with_axis(tensor: Tensor, axis: int | None, core: int) -> Tensor:
        if axis is None:
            return tensor
        tensor = tensor.movedim(axis, 0)
        return tensor[(slice(None), *[None] * (rank + core + 1 - tensor.ndim))]

    if name == "kronmult":
        factors, x, *options = arguments
        operands = [*zip(factors, axes[0], [2] * len(factors), strict=True), (x, axes[1], 1)]
    else:
        operands = [
            (a, axis, 2) for a, axis in zip(arguments, axes, strict=True) if torch.is_tensor(a)
        ]
        options = list(arguments[len(operands) :])
    rank = max(tensor.ndim - core - (axis is not None) for tensor, axis, core in operands)
    *first, last = (with_axis(*operand) for operand in operands)
    results = (
        operator(first, last, *options) if name == "kronmult" else operator(*first, last, *options)
    )
    if torch.is_tensor(results):
        return results, 0
    return results, tuple(0 if result.ndim > 1 or name != "qr" else None for result in results)


def _run(function: Callable[..., Any], tensors: Sequence[Tensor], **options: Any) -> Any:
    """Calls one of the package's functions. Tensors on the CPU go to its device and back."""
    # PyTorch would drop an operator's tangents, which it does not even show here.
    if forward_ad._current_level >= 0:
        raise NotImplementedError("Ferrokern's operators have no forward-mode derivatives")
    first = tensors[0]
    if not (first.is_floating_point() or first.is_complex()):
        raise TypeError(f"expected a float or complex type, not {first.dtype}")
    for other in tensors:
        if (other.dtype, other.device) != (first.dtype, first.device):
            kinds = (f"{tensor.dtype} on {tensor.device}" for tensor in (first, other))
            raise TypeError(f"the tensors differ: {', and '.join(kinds)}")
    if options.get("check") and first.is_cuda and torch.cuda.is_current_stream_capturing():
        options["check"] = False
    # NumPy has no bfloat16.
    widens = not first.is_cuda and first.dtype == torch.bfloat16
    _native.set_holding(not first.is_cuda)
    try:
        found = function(*[(x.float() if widens else x).detach() for x in tensors], **options)
    except np.linalg.LinAlgError as error:
        raise torch.linalg.LinAlgError(str(error)) from error
    finally:
        _native.set_holding(True)

    def deliver(result: Any) -> Any:
        return (
            result if first.is_cuda else torch.tensor(result, dtype=first.dtype if widens else None)
        )

    return tuple(map(deliver, found)) if isinstance(found, tuple) else deliver(found)


def _new(core: Sequence[int], *matrices: Tensor | None, is_real: bool = False) -> Tensor:
    """An empty tensor with the joint batch of some matrices, and then these axes."""
    given = [a for a in matrices if a is not None]
    batch = torch.broadcast_shapes(*(a.shape[:-2] for a in given))
    dtype = given[0].dtype.to_real() if is_real else None
    return given[0].new_empty((*batch, *core), dtype=dtype)


def _like(a: Tensor, *_: Any) -> Tensor:
    return _new(a.shape[-2:], a)


def _like_solution(a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return _new((a.shape[-1], b.shape[-1]), a, b)


def _like_qr(a: Tensor, mode: str) -> Pair:
    m, n = a.shape[-2:]
    k = m if mode == "complete" else torch.sym_min(m, n)
    return a.new_empty(0) if mode == "r" else _new((m, k), a), _new((k, n), a)


def _like_svd(a: Tensor, full_matrices: bool, _: bool) -> tuple[Tensor, Tensor, Tensor]:
    m, n = a.shape[-2:]
    k = torch.sym_min(m, n)
    u, vh = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    return _new(u, a), _new((k,), a, is_real=True), _new(vh, a)


@_operator(lambda a, b: _new((a.shape[-2], b.shape[-1]), a, b))
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _run(fk.matmul, (a, b))


@_operator(
    lambda factors, x, skipped: _new(
        (kronmult_length(factors, skipped),), x[..., None], *_kept(factors, skipped)
    )
)
def kronmult(factors: list[Tensor], x: Tensor, skipped: list[bool]) -> Tensor:
    """A factor that is `skipped` stands for the identity of its columns."""

    def product(x: Any, *factors: Any) -> Any:
        pairs = zip(factors, skipped, strict=True)
        return fk.kronmult([a.shape[-1] if skips else a for a, skips in pairs], x)

    return _run(product, (x, *factors))


def _kept(factors: Sequence[Tensor], skipped: Sequence[bool]) -> list[Tensor]:
    return [a for a, skips in zip(factors, skipped, strict=True) if not skips]


@_operator(_like)
def inv(a: Tensor, check: bool) -> Tensor:
    return _run(fk.inv, (a,), check=check)


@_operator(lambda a, start, *_: _new(a.shape[-2:], a, start))
def newton_inverse(
    a: Tensor,
    start: Tensor | None,
    steps: int | None,
    max_steps: int | None,
    tolerance: float | None,
    check: bool,
) -> Tensor:
    tensors = (a,) if start is None else torch.broadcast_tensors(a, start)
    options = {"steps": steps, "max_steps": max_steps, "tolerance": tolerance, "check": check}
    return _run(fk.newton_inverse, tensors, **options)


@_operator(_like_solution)
def solve(a: Tensor, b: Tensor, check: bool) -> Tensor:
    return _run(fk.solve, (a, b), check=check)


@_operator(lambda a: (_new((), a), _new((), a, is_real=True)))
def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    sign, logarithm = _run(fk.slogdet, (a,))
    return sign, logarithm


@_operator(_like)
def cholesky(a: Tensor, check: bool) -> Tensor:
    return _run(fk.cholesky, (a,), check=check)


@_operator(_like_solution)
def solve_triangular(a: Tensor, b: Tensor, upper: bool, is_unit: bool, check: bool) -> Tensor:
    options = {"lower": not upper, "unit_diagonal": is_unit, "check": check}
    return _run(fk.solve_triangular, (a, b), **options)


@_operator(_like_qr)
def qr(a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    found = _run(fk.qr, (a,), mode=mode, check=False)
    return (a.new_empty(0), found) if mode == "r" else found


@_operator(_like_solution)
def lstsq(a: Tensor, b: Tensor, rcond: float | None, check: bool) -> Tensor:
    return _run(fk.lstsq, (a, b), rcond=rcond, check=check)


@_operator(lambda a, *_: (_new(a.shape[-1:], a, is_real=True), _like(a)))
def eigh(a: Tensor, triangle: str, check: bool) -> tuple[Tensor, Tensor]:
    values, vectors = _run(fk.eigh, (a,), UPLO=triangle, check=check)
    return values, vectors


@_operator(_like_svd)
def svd(a: Tensor, full_matrices: bool, check: bool) -> tuple[Tensor, Tensor, Tensor]:
    u, values, vh = _run(fk.svd, (a,), full_matrices=full_matrices, check=check)
    return u, values, vh
