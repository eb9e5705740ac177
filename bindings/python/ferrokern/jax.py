"""Ferrokern's operations inside JAX: under `jit`, `vmap` and `grad`, on XLA's stream.

They have the signatures and the promotion of `jax.numpy.linalg`. As there, nothing is checked: a
member that has no result is NaN. Arrays on the CPU go to the device that FERROKERN_DEVICE names.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from . import _gradients, _native
from ._gradients import adjoint
from ._operands import Array
from ._orthogonal import EighResult

__all__ = ["cholesky", "eigh", "inv", "kronmult", "solve"]

_TARGET = "ferrokern"

for _platform, _handler in zip(("cpu", "CUDA"), _native.xla_handlers(), strict=True):
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


def kronmult(factors: Sequence[Array], x: Array) -> Array:
    """kron(*factors) @ x for each row x, with the shapes of `ferrokern.kronmult`."""
    *factors, x = _promoted(*factors, x)
    if x.ndim < 1 or any(a.ndim < 2 for a in factors):
        raise ValueError("kronmult: x must hold vectors, and each factor matrices")
    return _ON.kronmult(factors, x, [False] * len(factors))


def inv(a: Array) -> Array:
    """The inverse of each matrix."""
    return _inv(_square(*_promoted(a)))


def solve(a: Array, b: Array) -> Array:
    """The x of a @ x = b. b is a vector only if it has one axis."""
    a, b = _promoted(a, b)
    return _solve(_square(a), b[:, None])[..., 0] if b.ndim == 1 else _solve(_square(a), b)


def cholesky(a: Array, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The L of a = L @ Lᴴ for each matrix, or Lᴴ if `upper`."""
    factor = _cholesky(_hermitian(a, False, symmetrize_input))
    return adjoint(factor) if upper else factor


def eigh(a: Array, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The eigenvalues and eigenvectors of each Hermitian matrix."""
    if UPLO not in (None, "L", "U"):
        raise ValueError(f"`UPLO` is 'L' or 'U', not {UPLO!r}")
    return EighResult(*_eigh(_hermitian(a, UPLO == "U", symmetrize_input)))


def _promoted(*arrays: Array) -> list[Array]:
    """In their common type, which is at least float32."""
    dtype = jnp.result_type(*map(jnp.asarray, arrays), float)
    return [jnp.asarray(array, jnp.promote_types(dtype, jnp.float32)) for array in arrays]


def _square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"shape {a.shape} is not a square matrix or a batch of them")
    return a


def _hermitian(a: Array, is_upper: bool, symmetrizes: bool) -> Array:
    """The matrices that the kernels see, so that a gradient goes to the entries that were read."""
    a = _square(*_promoted(a))
    if symmetrizes:
        return a / 2 + adjoint(a) / 2
    lower = adjoint(a) if is_upper else a
    return jnp.tril(lower) + adjoint(jnp.tril(lower, -1))


def _call(operation: str, matrices: Sequence[Array], core: Sequence[int]) -> Any:
    """A result with the joint batch of some matrices, and then these axes."""
    batch = jnp.broadcast_shapes(*(a.shape[:-2] for a in matrices))
    result = jax.ShapeDtypeStruct((*batch, *core), matrices[0].dtype)
    return _ffi(operation, [_with_batch_rank(a, len(batch) + 2) for a in matrices], result)


def _ffi(operation: str, arrays: Sequence[Array], results: Any, **attributes: str) -> Any:
    """The arrays' batches must have one rank, since `vmap` puts an axis before each."""
    call = jax.ffi.ffi_call(_TARGET, results, vmap_method="expand_dims")
    return call(*arrays, operation=operation, **attributes)


def _with_batch_rank(a: Array, rank: int) -> Array:
    return a.reshape((1,) * (rank - a.ndim) + a.shape)


def _differentiable(gradients: Callable[..., Sequence[Array]]) -> Callable[[Any], Any]:
    """`gradients` gives those of the operands, from the operands, the results and theirs.

    That of a result which is unused is None.
    """

    def define(function: Callable[..., Any]) -> Any:
        wrapped = jax.custom_vjp(function)

        def forward(*primals: Any) -> Any:
            operands = tuple(primal.value for primal in primals)
            results = wrapped(*operands)
            return results, (operands, results)

        def backward(saved: Any, cotangents: Any) -> tuple[Array, ...]:
            # JAX's cotangents are the conjugates of PyTorch's gradients.
            def gradient(cotangent: Any) -> Array:
                return None if isinstance(cotangent, SymbolicZero) else jnp.conj(cotangent)

            of_results = jax.tree.map(gradient, cotangents)
            if not jax.tree.leaves(of_results):
                return (None,) * len(saved[0])
            return tuple(map(_unbroadcast, gradients(*saved, of_results), saved[0]))

        wrapped.defvjp(forward, backward, symbolic_zeros=True)
        return wrapped

    return define


def _unbroadcast(gradient: Array, operand: Array) -> Array:
    if gradient is None:
        return None
    shape = _with_batch_rank(operand, gradient.ndim).shape
    axes = tuple(axis for axis, extent in enumerate(shape) if extent != gradient.shape[axis])
    return gradient.sum(axes).conj().reshape(operand.shape)


@_differentiable(lambda ab, _, g: (_ON.matmul(g, adjoint(ab[1])), _ON.matmul(adjoint(ab[0]), g)))
def _matmul(a: Array, b: Array) -> Array:
    return _call("matmul", (a, b), (a.shape[-2], b.shape[-1]))


@_differentiable(lambda _, x, g: [_gradients.inv(_ON, x, g)])
def _inv(a: Array) -> Array:
    return _call("inv", (a,), a.shape[-2:])


@_differentiable(lambda ab, x, g: _gradients.solve(_ON, ab[0], x, g))
def _solve(a: Array, b: Array) -> Array:
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} do not go together")
    return _call("solve", (a, b), b.shape[-2:])


@_differentiable(lambda _, factor, g: [_gradients.cholesky(_ON, factor, g)])
def _cholesky(a: Array) -> Array:
    return _call("cholesky", (a,), a.shape[-2:])


@_differentiable(lambda _, results, gradients: [_gradients.eigh(_ON, *results, *gradients)])
def _eigh(a: Array) -> tuple[Array, Array]:
    values = jax.ShapeDtypeStruct(a.shape[:-1], jnp.finfo(a.dtype).dtype)
    found, vectors = _ffi("eigh", (a,), (values, jax.ShapeDtypeStruct(a.shape, a.dtype)))
    return found, vectors


class _Algebra:
    xp = jnp

    def eye(self, n: int, like: Array) -> Array:
        return jnp.eye(n, dtype=like.dtype)

    def matmul(self, a: Array, b: Array) -> Array:
        return _matmul(a, b)

    def solve(self, a: Array, b: Array) -> Array:
        return _solve(a, b)

    def solve_triangular(self, a: Array, b: Array, upper: bool) -> Array:
        def gradients(operands: Sequence[Array], x: Array, g: Array) -> Sequence[Array]:
            of_b = self.solve_triangular(adjoint(operands[0]), g, not upper)
            return (jnp.triu if upper else jnp.tril)(-_matmul(of_b, adjoint(x))), of_b

        def substitute(a: Array, b: Array) -> Array:
            return _call("solve_upper" if upper else "solve_lower", (a, b), b.shape[-2:])

        return _differentiable(gradients)(substitute)(a, b)

    def kronmult(self, factors: Sequence[Array], x: Array, skipped: Sequence[bool]) -> Array:
        def gradients(operands: Sequence[Array], _: Array, g: Array) -> Sequence[Array]:
            *factors, x = operands
            of_factor = partial(_gradients.kronmult_of_factor, self, factors, skipped, x, g)
            of_factors = [None if skips else of_factor(at) for at, skips in enumerate(skipped)]
            return *of_factors, _gradients.kronmult_of_x(self, factors, skipped, g)

        def product(*operands: Array) -> Array:
            *factors, x = operands
            batch = jnp.broadcast_shapes(x.shape[:-1], *(a.shape[:-2] for a in factors))
            y = jax.ShapeDtypeStruct(
                (*batch, _gradients.kronmult_length(factors, skipped)), x.dtype
            )
            arrays = [_with_batch_rank(a, len(batch) + 2) for a in factors]
            flags = "".join("1" if skips else "0" for skips in skipped)
            return _ffi(
                "kronmult", [*arrays, _with_batch_rank(x, len(batch) + 1)], y, skipped=flags
            )

        return _differentiable(gradients)(product)(*factors, x)


_ON: _gradients.Algebra = _Algebra()
