"""Reverse-mode derivatives, which PyTorch and JAX share.

Each function takes the gradients of an operation's results, and gives those of its operands, in
PyTorch's convention for complex numbers. They keep the batch of the results. They are made of the
`Algebra`'s own operations, so they can be differentiated in turn.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from ._operands import Array


class Algebra(Protocol):
    """A framework's differentiable operations. None checks its members."""

    @property
    def xp(self) -> Any:
        """Its namespace, with `tril`, `triu` and `zeros_like`."""

    def eye(self, n: int, like: Array) -> Array: ...
    def matmul(self, a: Array, b: Array) -> Array: ...
    def solve(self, a: Array, b: Array) -> Array: ...
    def solve_triangular(self, a: Array, b: Array, upper: bool) -> Array: ...
    def kronmult(self, factors: Sequence[Array], x: Array, skipped: Sequence[bool]) -> Array: ...


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def inv(on: Algebra, x: Array, g: Array) -> Array:
    return -on.matmul(on.matmul(adjoint(x), g), adjoint(x))


def solve(on: Algebra, a: Array, x: Array, g: Array) -> tuple[Array, Array]:
    of_b = on.solve(adjoint(a), g)
    return -on.matmul(of_b, adjoint(x)), of_b


def cholesky(on: Algebra, factor: Array, g: Array) -> Array:
    lower = on.xp.tril(on.matmul(adjoint(factor), g))
    middle = (lower + adjoint(on.xp.tril(lower, -1))) / 2
    half = on.solve_triangular(adjoint(factor), middle, True)
    return adjoint(on.solve_triangular(adjoint(factor), adjoint(half), True))


def eigh(on: Algebra, values: Array, vectors: Array, of_values: Array, of_vectors: Array) -> Array:
    """The gradient of a result that is unused is None.

    Unless the vectors are unused, equal values give NaN. Even a gradient of 0 does not tell the
    limit there, as the loss may multiply the vectors by a function of the values.
    """
    of_values = _or_zeros(on, of_values, values)
    if of_vectors is None:
        return on.matmul(vectors * of_values[..., None, :], adjoint(vectors))
    eye = on.eye(values.shape[-1], values)
    turn = _skew(on.matmul(adjoint(vectors), of_vectors)) / 2 * (1 - eye)
    middle = turn / (_gaps(values) + eye) + eye * of_values[..., None]
    return on.matmul(on.matmul(vectors, middle), adjoint(vectors))


def svd(on: Algebra, results: Sequence[Array], gradients: Sequence[Array]) -> Array:
    """For a reduced decomposition. Unused results and equal values are as for `eigh`."""
    (u, s, vh), (of_u, of_s, of_vh) = results, gradients
    of_s = _or_zeros(on, of_s, s)
    if of_u is None and of_vh is None:
        return on.matmul(u * of_s[..., None, :], vh)
    of_u, of_vh = _or_zeros(on, of_u, u), _or_zeros(on, of_vh, vh)
    if u.shape[-2] < vh.shape[-1]:
        flipped = (adjoint(vh), s, adjoint(u)), (adjoint(of_vh), of_s, adjoint(of_u))
        return adjoint(svd(on, *flipped))
    eye, by_column, projected = on.eye(s.shape[-1], s), s[..., None, :], on.matmul(adjoint(u), of_u)
    left, right = _skew(projected), _skew(on.matmul(vh, adjoint(of_vh)))
    # Sums and differences apart, since squares could overflow.
    over_gaps = (left + right) * (1 - eye) / (_gaps(s) + eye)
    # A real skew matrix has no diagonal to divide.
    sums = by_column + s[..., None] + (eye if u.dtype == s.dtype else 0)
    inner = on.matmul(u, (over_gaps + (left - right) / sums) / 2 + eye * of_s[..., None])
    if u.shape[-2] > vh.shape[-1]:
        inner = inner + (of_u - on.matmul(u, projected)) / by_column
    return on.matmul(inner, vh)


def qr(on: Algebra, q: Array, r: Array, of_q: Array, of_r: Array) -> Array:
    """For a reduced decomposition."""
    k = q.shape[-1]
    eye, inner = on.eye(k, q), on.matmul(of_r, adjoint(r)) - on.matmul(adjoint(q), of_q)
    if r.shape[-1] == k:
        upper = on.xp.triu(inner)
        scaled = of_q + on.matmul(q, (upper + adjoint(upper)) * (1 - eye / 2))
        return adjoint(on.solve_triangular(r, adjoint(scaled), True))
    scaled = on.matmul(q, on.xp.tril(-_skew(inner)) * (1 - eye / 2))
    square = adjoint(on.solve_triangular(r[..., :k], adjoint(scaled), True))
    return on.matmul(square, on.eye(r.shape[-1], q)[:k]) + on.matmul(q, of_r)


def lstsq(
    on: Algebra, a: Array, b: Array, x: Array, inverse: Array, g: Array
) -> tuple[Array, Array]:
    """At a constant rank, from the pseudo-`inverse` of `a`."""
    of_b = on.matmul(adjoint(inverse), g)
    residual, lost = b - on.matmul(a, x), g - on.matmul(inverse, on.matmul(a, g))
    of_a = on.matmul(residual, adjoint(on.matmul(inverse, of_b))) - on.matmul(of_b, adjoint(x))
    return of_a + on.matmul(on.matmul(adjoint(inverse), x), adjoint(lost)), of_b


def kronmult_of_x(
    on: Algebra, factors: Sequence[Array], skipped: Sequence[bool], g: Array
) -> Array:
    """A factor that is `skipped` stands for the identity of its columns."""
    pairs = zip(factors, skipped, strict=True)
    return on.kronmult([a if skips else adjoint(a) for a, skips in pairs], g, skipped)


def kronmult_of_factor(
    on: Algebra, factors: Sequence[Array], skipped: Sequence[bool], x: Array, g: Array, at: int
) -> Array:
    """The product of g with what the other factors make of x, over all axes but this factor's."""
    rows = [a.shape[-1 if skips else -2] for a, skips in zip(factors, skipped, strict=True)]
    before, after = math.prod(rows[:at]), math.prod(rows[at + 1 :])

    def fibres(vectors: Array, n: int) -> Array:
        batch = vectors.shape[:-1]
        return (
            vectors.reshape((*batch, before, n, after))
            .swapaxes(-3, -2)
            .reshape((*batch, n, before * after))
        )

    others = on.kronmult(factors, x, [skips or place == at for place, skips in enumerate(skipped)])
    return on.matmul(fibres(g, rows[at]), adjoint(fibres(others, factors[at].shape[-1])))


def kronmult_length(factors: Sequence[Array], skipped: Sequence[bool]) -> Any:
    """That of the product's vectors."""
    return math.prod(
        a.shape[-1 if skips else -2] for a, skips in zip(factors, skipped, strict=True)
    )


def _skew(a: Array) -> Array:
    return a - adjoint(a)


def _gaps(values: Array) -> Array:
    return values[..., None, :] - values[..., None]


def _or_zeros(on: Algebra, gradient: Array | None, result: Array) -> Array:
    return on.xp.zeros_like(result) if gradient is None else gradient
