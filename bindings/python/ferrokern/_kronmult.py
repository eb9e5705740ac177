"""Batched Kronecker products."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from . import _native
from ._array import DeviceArray
from ._call import call
from ._dtypes import rule_of
from ._linalg import require_output_for
from ._operands import Array, as_array, require_no_mask

Index = Any
"""A sequence of integers, or an array of them from any library: a row for each item."""

_RULE = rule_of("kronmult")


def kronmult(
    factors: Sequence[Array],
    x: Array,
    *,
    sum: bool = False,
    factor_index: Sequence[Index | None] = (),
    input_index: Index | None = None,
    output_index: Index | None = None,
    out: Array | None = None,
    alpha: float = 1,
    beta: float = 0,
) -> Array:
    """alpha * kron(*factors) @ x + beta * out, for each item of a batch.

    A factor is (m, n), common to all items, or (batch, m, n). x is (N,) or (batch, N). With `sum`
    all items add into one vector. An index makes its operand a table, of which item k uses row
    `index[k]`; `factor_index` has one, or None, for each factor. Items with the same `output_index`
    add up.
    """
    routing = None
    if sum or beta or len(factor_index) or not (input_index is output_index is out is None):
        require_output_for(beta, out)
        routing = _routing(sum, factor_index, input_index, output_index, out)
    return call(_native.kronmult, _RULE, _operands(factors, x), out, routing, alpha, beta)[0]


class KronmultPlan:
    """`kronmult` with its indices checked and memory set aside, for operands of these shapes."""

    def __init__(
        self,
        factors: Sequence[Array],
        x: Array,
        *,
        sum: bool = False,
        factor_index: Sequence[Index | None] = (),
        input_index: Index | None = None,
        output_index: Index | None = None,
        out: Array | None = None,
    ) -> None:
        routing = _routing(sum, factor_index, input_index, output_index, out)
        shape = None if out is None else out.shape
        _, plan = call(_native.KronmultPlan, _RULE, _operands(factors, x), None, routing, shape)
        self._plan: _native.KronmultPlan = plan

    def __call__(
        self,
        factors: Sequence[Array],
        x: Array,
        *,
        out: Array | None = None,
        alpha: float = 1,
        beta: float = 0,
    ) -> Array:
        """The product, for operands of the planned shapes and type."""
        require_output_for(beta, out)
        return call(self._plan.run, _RULE, _operands(factors, x), out, alpha, beta)[0]


def _operands(factors: Sequence[Array], x: Array) -> tuple[Array, ...]:
    return *map(as_array, factors), as_array(x)


def _routing(
    sums: bool, factors: Sequence[Index | None], x: Index | None, y: Index | None, out: Array | None
) -> tuple[Any, ...]:
    if sums and (y is not None or (out is not None and len(out.shape) != 1)):
        raise ValueError("kronmult: `sum` gives a single vector")
    return [*map(_rows, factors)], _rows(x), _rows(y), sums


def _rows(index: Index | None) -> list[int] | None:
    if index is None:
        return None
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
    return cast(list[int], rows.tolist())
