"""Gram matrices, polar factors and inverse roots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._batches import SOLVE, concluded, matrices, square
from ._call import call
from ._dtypes import rule_of
from ._linalg import require_output_for
from ._operands import Array

# A float keeps its type, and an integer becomes float64.
_OWN_TYPE = rule_of("divide")


def gram(a: Array, *, out: Array | None = None, alpha: float = 1, beta: float = 0) -> Array:
    """alpha * a @ a.mT + beta * out for real matrices, from the lower triangle of each."""
    require_output_for(beta, out)
    return call(_native.gram, _OWN_TYPE, (matrices(a),), out, alpha, beta)[0]


def orthogonalize(
    x: Array,
    *,
    steps: int | None = None,
    coefficients: Sequence[float] | Sequence[Sequence[float]] | None = None,
    max_steps: int | None = None,
    tolerance: float | None = None,
    return_report: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Any:
    """The polar factor of each real matrix: the nearest one with orthonormal columns or rows.

    Each member stops by itself, and the options after `coefficients` are as for `newton_inverse`.

    With `steps`, x is divided by its norm and then takes exactly so many of x = a*x + (b*G +
    c*G@G) @ x, where G = x @ x.mT. They work in x's own type, and only a `tolerance` is checked.
    `coefficients` is (a, b, c), or a list of them whose last is repeated. By default it is Muon's.
    """
    if steps is None:
        if coefficients is not None:
            raise ValueError("orthogonalize: `coefficients` need `steps`")
        options = check, max_steps, tolerance, bool(return_report)
        found = call(_native.iterate, SOLVE, (matrices(x),), out, False, *options)
        return concluded("orthogonalize", *found, check, return_report)
    if max_steps is not None:
        raise ValueError("orthogonalize: give `steps` or `max_steps`, not both")
    table = None if coefficients is None else np.atleast_2d(coefficients).tolist()
    if table is not None and np.shape(table)[1:] != (3,):
        raise ValueError("orthogonalize: a step has three coefficients")
    check = check and tolerance is not None
    fixed = steps, table, check, tolerance, bool(return_report)
    found = call(_native.newton_schulz, _OWN_TYPE, (matrices(x),), out, *fixed)
    return concluded("orthogonalize", *found, check, return_report)


def inverse_sqrt(
    a: Array,
    *,
    max_steps: int | None = None,
    tolerance: float | None = None,
    return_report: bool = False,
    out: Array | None = None,
    check: bool = True,
) -> Any:
    """The symmetric z with z @ a @ z = I, from the lower triangle of each positive definite matrix.

    The options are as for `newton_inverse`. It waits for the device every few steps.
    """
    options = check, max_steps, tolerance, bool(return_report)
    found = call(_native.iterate, SOLVE, (square(a),), out, True, *options)
    return concluded("inverse_sqrt", *found, check, return_report)
