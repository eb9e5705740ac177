"""Batched Kronecker products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, final

import numpy as np

from . import _native
from ._array import DeviceArray, Host, empty
from ._call import call
from ._dtypes import Types, exactly, name_of, rule_of
from ._libraries import fast_paths, library_of, require_no_capture
from ._linalg import require_output_for
from ._native import call_on_arrays
from ._operands import Array, as_array, is_complex, require_no_mask

Index = Any
"""A sequence of integers, or an array of them from any library: a row for each item."""

Factor = Any
"""An array, a `Diagonal`, or an int for the identity of that order."""

_RULE = rule_of("kronmult")
_AS_INDEX = exactly("int64")


@final
@dataclass(frozen=True, eq=False)
class Diagonal:
    """A diagonal factor of `kronmult`, by its entries: (n,), or (..., n) for a batch."""

    entries: Array


# The positions and orders of the identities, and the positions of the diagonal factors.
_Kinds = tuple[tuple[tuple[int, int], ...], tuple[int, ...]]
_ALL_DENSE: _Kinds = (), ()
_STRUCTURED = {Diagonal, int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}


def kronmult(
    factors: Sequence[Factor],
    x: Array,
    *,
    sum: bool = False,
    kronecker_sum: bool = False,
    factor_index: Sequence[Index | None] = (),
    input_index: Index | None = None,
    output_index: Index | None = None,
    out: Array | None = None,
    alpha: complex = 1,
    beta: complex = 0,
) -> Array:
    """alpha * kron(*factors) @ x + beta * out, for each item of a batch.

    Vectors are rows: x is (..., N), so pass `x.T` for one that is (N, k). A factor is (..., m, n),
    a `Diagonal`, or an int for the identity of that order. The leading axes are broadcast together.
    With `sum` all items add into one vector. With `kronecker_sum` the operator is the sum over i
    of the products of factor i with identities.

    An index makes its operand a table, of which item k uses row `index[k]`; `factor_index` has
    one, or None, for each factor. Items with the same `output_index` add up. An index may
    lie on the GPU.
    """
    given, rule, routing = (*factors, x), _RULE, None
    if type(alpha) is not int or type(beta) is not int:
        rule = _complex_rule if is_complex(alpha) or is_complex(beta) else rule
    has_index = len(factor_index) or not (input_index is output_index is None)
    is_routed = sum or beta or kronecker_sum or has_index or out is not None
    if not is_routed:
        options = None, alpha, beta
        if outcome := call_on_arrays(fast_paths, _native.kronmult, rule, given, None, options):
            return outcome[0]
    operands, kinds = _split(given[:-1], x)
    if is_routed or kinds is not _ALL_DENSE:
        require_output_for(beta, out)
        indices = factor_index, input_index, output_index
        routing = _routing((*kinds, kronecker_sum), sum, indices, out)
    return call(_native.kronmult, rule, operands, out, routing, alpha, beta)[0]


class KronmultPlan:
    """`kronmult` with its indices checked and memory set aside, for operands of these shapes."""

    def __init__(
        self,
        factors: Sequence[Factor],
        x: Array,
        *,
        sum: bool = False,
        kronecker_sum: bool = False,
        factor_index: Sequence[Index | None] = (),
        input_index: Index | None = None,
        output_index: Index | None = None,
        out: Array | None = None,
    ) -> None:
        operands, self._kinds = _split(factors, x)
        indices = factor_index, input_index, output_index
        routing = _routing((*self._kinds, kronecker_sum), sum, indices, out)
        shape = None if out is None else out.shape
        _, plan = call(_native.KronmultPlan, _RULE, operands, None, routing, shape)
        self._run = plan.run

    def __call__(
        self,
        factors: Sequence[Factor],
        x: Array,
        *,
        out: Array | None = None,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> Array:
        """The product, for operands of the planned shapes and type."""
        if beta:
            require_output_for(beta, out)
        given = *factors, x
        if self._kinds is _ALL_DENSE and (
            outcome := call_on_arrays(fast_paths, self._run, _RULE, given, out, (alpha, beta))
        ):
            return outcome[0]
        operands, kinds = _split(given[:-1], x)
        if kinds != self._kinds:
            raise ValueError("kronmult: the plan is for other identities or diagonal factors")
        return call(self._run, _RULE, operands, out, alpha, beta)[0]


def factor_rows(factor: Factor) -> int:
    if type(factor) is Diagonal:
        return int(as_array(factor.entries).shape[-1])
    return int(factor if type(factor) in _STRUCTURED else as_array(factor).shape[-2])


def operands_of(factors: Sequence[Factor], x: Array) -> tuple[Array, ...]:
    return _split(factors, x)[0]


def _split(factors: Sequence[Factor], x: Array) -> tuple[tuple[Array, ...], _Kinds]:
    """The operands of the factors and then x, and which factors are not dense."""
    given = *factors, x
    for operand in given:
        if type(operand) not in fast_paths:
            return _split_any(given[:-1], x)
    return given, _ALL_DENSE


def _split_any(factors: Sequence[Factor], x: Array) -> tuple[tuple[Array, ...], _Kinds]:
    operands, identities, diagonals = [], [], []
    for position, factor in enumerate(factors):
        if type(factor) is Diagonal:
            diagonals.append(position)
            operands.append(factor.entries)
        elif type(factor) not in _STRUCTURED:
            operands.append(factor)
        elif factor < 0:
            raise ValueError(f"kronmult: factor {position} is an identity of order {factor}")
        else:
            identities.append((position, int(factor)))
    kinds = (tuple(identities), tuple(diagonals)) if identities or diagonals else _ALL_DENSE
    return (*map(as_array, operands), as_array(x)), kinds


def _routing(
    structure: tuple[Any, ...],
    sums: bool,
    indices: tuple[Sequence[Index | None], Index | None, Index | None],
    out: Array | None,
) -> tuple[Any, ...]:
    factors, x, y = indices
    if sums and (y is not None or (out is not None and len(out.shape) != 1)):
        raise ValueError("kronmult: `sum` gives a single vector")
    return structure, [*map(_rows, factors)], _rows(x), _rows(y), sums


def _rows(index: Index | None) -> Host | _native.OwnArray | None:
    if index is None:
        return None
    require_no_capture(index)
    library = library_of(index)
    if library and len(index.shape) == 1 and name_of(index.dtype) in ("int32", "int64"):
        copy = empty(library.place(index)[0], "int64", index.shape)
        call(_native.copy, _AS_INDEX, (index,), copy)
        return copy._own
    require_no_mask(index, 1)
    if isinstance(index, np.ndarray | DeviceArray) and index.dtype != object:
        rows = np.asarray(index)
    else:
        rows = np.asarray(index.tolist() if hasattr(index, "tolist") else list(index))
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(
            "kronmult: an index must be a vector of integers, with a row for each item, "
            f"not {rows.dtype} of shape {rows.shape}"
        )
    if rows.min(initial=0) < 0:
        raise ValueError("kronmult: an index is negative")
    return rows.astype(np.uintp)


def _complex_rule(*dtypes: Any) -> Types:
    return _RULE(*dtypes, complex)
