"""Systems whose matrix is a Kronecker product or sum."""

from collections.abc import Sequence

from . import _native
from ._batches import SOLVE, Factorization, SlogdetResult, checked, square
from ._call import call
from ._dtypes import name_of
from ._elementwise import astype
from ._operands import Array, as_array


class KronSolver(Factorization):
    """The decompositions of the factors of K, for many shifts and vectors.

    K is `kron(*factors)`, or with `kronecker_sum` the sum over i of the products of factor i with
    identities. A shift needs `symmetric`, which a sum implies. The shapes are those of `kronmult`.
    """

    def __init__(
        self, factors: Sequence[Array], *, symmetric: bool = False, kronecker_sum: bool = False
    ) -> None:
        if not (arrays := tuple(map(square, factors))):
            raise ValueError("kronsolve: there are no factors")
        super().__init__(*arrays)
        options = bool(symmetric), bool(kronecker_sum)
        _, decomposed = call(_native.KronFactors, SOLVE, arrays, None, *options)
        self._factors: _native.KronFactors = decomposed

    def solve(
        self, x: Array, shift: float = 0, *, out: Array | None = None, check: bool = True
    ) -> Array:
        """The y of (K + shift * I) @ y = x for each row x, in the type of the factors.

        With `check` the call waits, raises `BatchError` for a member of the factors' batch that is
        singular or not symmetric, and warns of one that is nearly singular.
        """
        operands, options = (as_array(x),), (check, shift)
        y, failures = call(
            self._factors.solve, self._rule, operands, out, *options, like=self._like
        )
        return checked("kronsolve", y, failures) if check else y

    def slogdet(self, shift: float = 0) -> SlogdetResult:
        """The sign of the determinant of each K + shift * I, and the logarithm of its magnitude."""
        sign, logarithms = self._write(self._factors.log_determinant, None, shift)
        return SlogdetResult(sign, self._write(logarithms.write)[0])


def kronsolve(
    factors: Sequence[Array],
    x: Array,
    shift: float = 0,
    *,
    kronecker_sum: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """The y of (kron(*factors) + shift * I) @ y = x for each row x. See `KronSolver`.

    With a shift, or for a Kronecker sum, the factors must be symmetric.
    """
    arrays, x = [square(factor) for factor in factors], as_array(x)
    common = SOLVE(x.dtype, *[array.dtype for array in arrays]).written
    arrays = [
        array if name_of(array.dtype) == common else astype(array, common) for array in arrays
    ]
    solver = KronSolver(arrays, symmetric=shift != 0, kronecker_sum=kronecker_sum)
    return solver.solve(x, shift, out=out, check=check)
