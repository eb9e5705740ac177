"""Elementwise functions.

Generated from kernels-gpu/src/operations.rs by `FERROKERN_BLESS=1 cargo test --workspace`.
"""

from ._elementwise import binary, unary
from ._operands import Array

__all__ = [
    "negative",
    "abs",
    "sqrt",
    "exp",
    "log",
    "tanh",
    "sin",
    "cos",
    "conj",
    "add",
    "subtract",
    "multiply",
    "minimum",
    "maximum",
]


def negative(x: Array, *, out: Array | None = None) -> Array:
    """The negative. The least integer stays as it is."""
    return unary("negative", x, out)


def abs(x: Array, *, out: Array | None = None) -> Array:
    """The absolute value. The least integer stays as it is."""
    return unary("abs", x, out)


def sqrt(x: Array, *, out: Array | None = None) -> Array:
    """The square root of floats, correctly rounded."""
    return unary("sqrt", x, out)


def exp(x: Array, *, out: Array | None = None) -> Array:
    """The exponential of floats and complex numbers."""
    return unary("exp", x, out)


def log(x: Array, *, out: Array | None = None) -> Array:
    """The natural logarithm of floats."""
    return unary("log", x, out)


def tanh(x: Array, *, out: Array | None = None) -> Array:
    """The hyperbolic tangent of floats."""
    return unary("tanh", x, out)


def sin(x: Array, *, out: Array | None = None) -> Array:
    """The sine of floats, in radians."""
    return unary("sin", x, out)


def cos(x: Array, *, out: Array | None = None) -> Array:
    """The cosine of floats, in radians."""
    return unary("cos", x, out)


def conj(x: Array, *, out: Array | None = None) -> Array:
    """The complex conjugate. A real number stays as it is."""
    return unary("conj", x, out)


def add(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a + b. Either may be a number."""
    return binary("add", a, b, out)


def subtract(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a - b. Either may be a number."""
    return binary("subtract", a, b, out)


def multiply(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """a * b. Either may be a number."""
    return binary("multiply", a, b, out)


def minimum(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """The lesser, or NaN if either is NaN. -0 is below +0. Either may be a number."""
    return binary("minimum", a, b, out)


def maximum(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """The greater, or NaN if either is NaN. -0 is below +0. Either may be a number."""
    return binary("maximum", a, b, out)
