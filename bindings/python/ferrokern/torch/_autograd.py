"""Gives the operators their gradients. Autograd sums those over the axes that were broadcast."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _gradients
from .._gradients import adjoint
from . import _operators as ops


class _Algebra:
    xp = torch

    def eye(self, n: int, like: Tensor) -> Tensor:
        return torch.eye(n, dtype=like.dtype, device=like.device)

    def matmul(self, a: Tensor, b: Tensor) -> Any:
        return ops.matmul(a, b)

    def solve(self, a: Tensor, b: Tensor) -> Any:
        return ops.solve(a, b, False)

    def solve_triangular(self, a: Tensor, b: Tensor, upper: bool) -> Any:
        return ops.solve_triangular(a, b, upper, False, False)

    def kronmult(self, factors: Sequence[Tensor], x: Tensor, skipped: Sequence[bool]) -> Any:
        return ops.kronmult(list(factors), x, list(skipped))


_ON = _Algebra()


def _backward(
    operator: Any, *, operands: int = 0, results: bool = True, zeros: bool = True
) -> Callable[..., None]:
    """Registers a function of the context, the saved tensors and the results' gradients.

    The first few `operands` are saved, and then the `results`. It returns the operands' gradients.
    A result that is unused has a gradient of `zeros`, or else of None.
    """

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        found = output if isinstance(output, tuple) else (output,)
        ctx.save_for_backward(*inputs[:operands], *(found if results else ()))
        ctx.set_materialize_grads(zeros)
        ctx.options = [None if torch.is_tensor(option) else option for option in inputs]

    def register(function: Callable[..., Sequence[Any]]) -> None:
        def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:
            found = function(ctx, *ctx.saved_tensors, *gradients)
            return *found, *[None] * (len(ctx.options) - len(found))

        operator.register_autograd(backward, setup_context=setup_context)

    return register


@_backward(ops.matmul, operands=2, results=False)
def _matmul(ctx: Any, a: Tensor, b: Tensor, g: Tensor) -> Sequence[Any]:
    of_a, of_b = ctx.needs_input_grad
    return ops.matmul(g, adjoint(b)) if of_a else None, ops.matmul(adjoint(a), g) if of_b else None


def _inv(_: Any, x: Tensor, g: Tensor) -> Sequence[Any]:
    return (_gradients.inv(_ON, x, g),)


_backward(ops.inv)(_inv)
_backward(ops.newton_inverse)(_inv)


@_backward(ops.solve, operands=1)
def _solve(_: Any, a: Tensor, x: Tensor, g: Tensor) -> Sequence[Any]:
    return _gradients.solve(_ON, a, x, g)


@_backward(ops.slogdet, operands=1)
def _slogdet(
    _: Any, a: Tensor, sign: Tensor, __: Tensor, of_sign: Tensor, g: Tensor
) -> Sequence[Any]:
    if a.is_complex():
        g = torch.complex(g, (of_sign * sign.conj()).imag)
    return (g[..., None, None] * adjoint(ops.inv(a, False)),)


@_backward(ops.cholesky)
def _cholesky(_: Any, factor: Tensor, g: Tensor) -> Sequence[Any]:
    return (_gradients.cholesky(_ON, factor, g),)


@_backward(ops.solve_triangular, operands=1)
def _solve_triangular(ctx: Any, a: Tensor, x: Tensor, g: Tensor) -> Sequence[Any]:
    upper, is_unit = ctx.options[2:4]
    of_b = ops.solve_triangular(adjoint(a), g, not upper, is_unit, False)
    of_a = -ops.matmul(of_b, adjoint(x))
    return of_a.triu(int(is_unit)) if upper else of_a.tril(-int(is_unit)), of_b


@_backward(ops.qr)
def _qr(_: Any, q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Sequence[Any]:
    if q.ndim < 2 or q.shape[-1] > r.shape[-1]:
        raise RuntimeError("qr: only a reduced decomposition has a gradient")
    return (_gradients.qr(_ON, q, r, of_q, of_r),)


@_backward(ops.lstsq, operands=2)
def _lstsq(ctx: Any, a: Tensor, b: Tensor, x: Tensor, g: Tensor) -> Sequence[Any]:
    m, n = a.shape[-2:]
    if m > n:
        inverse = adjoint(ops.lstsq(adjoint(a), _ON.eye(n, a), ctx.options[2], False))
    else:
        inverse = ops.lstsq(a, _ON.eye(m, a), ctx.options[2], False)
    return _gradients.lstsq(_ON, a, b, x, inverse, g)


@_backward(ops.eigh, zeros=False)
def _eigh(_: Any, *results_and_gradients: Any) -> Sequence[Any]:
    return (_gradients.eigh(_ON, *results_and_gradients),)


@_backward(ops.svd, zeros=False)
def _svd(_: Any, u: Tensor, s: Tensor, vh: Tensor, *gradients: Any) -> Sequence[Any]:
    k = s.shape[-1]

    # As in PyTorch, the further vectors of a complete decomposition have no bearing.
    def reduced(u: Any, s: Any, vh: Any) -> Sequence[Any]:
        return None if u is None else u[..., :k], s, None if vh is None else vh[..., :k, :]

    return (_gradients.svd(_ON, reduced(u, s, vh), reduced(*gradients)),)


def _save_kronmult(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    factors, x, ctx.skipped = inputs
    ctx.save_for_backward(*factors, x)


def _kronmult(ctx: Any, g: Tensor) -> tuple[Any, ...]:
    *factors, x = ctx.saved_tensors
    (of_factors, of_x, _), skipped = ctx.needs_input_grad, ctx.skipped

    def of_factor(at: int) -> Any:
        is_wanted = of_factors[at] and not skipped[at]
        return _gradients.kronmult_of_factor(_ON, factors, skipped, x, g, at) if is_wanted else None

    found = _gradients.kronmult_of_x(_ON, factors, skipped, g) if of_x else None
    return [of_factor(at) for at in range(len(factors))], found, None


ops.kronmult.register_autograd(_kronmult, setup_context=_save_kronmult)
