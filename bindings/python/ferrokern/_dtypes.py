"""Which types a call works in and gives. The rules are native, and their answers are kept here."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _native

BFLOAT16 = "bfloat16"

# NumPy's types that have kernels for arithmetic.
CARRIED = "float64", "float32", "float16", "int64", "int32", "complex128", "complex64"

_NOT_NUMBERS = {
    "O": "Python objects",
    "S": "text",
    "T": "text",
    "U": "text",
    "M": "dates",
    "m": "durations",
}


class DType(str):
    """The type of a `DeviceArray`: its name, which also acts as NumPy's type does."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if str(self) == BFLOAT16:
            return str(other) == BFLOAT16
        return bool(np.dtype(str(self)) == (str(other) if isinstance(other, str) else other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if attribute == "name":
            return str(self)
        # NumPy lacks bfloat16, which is of float16's kind and size.
        is_alike = attribute in ("itemsize", "kind")
        if str(self) == BFLOAT16 and not is_alike:
            raise AttributeError(f"bfloat16 has no {attribute}")
        return getattr(np.dtype(self.replace(BFLOAT16, "float16")), attribute)


class Types(NamedTuple):
    """NumPy's names for what the operands become and for the result, and the kernels' for both."""

    operands: str
    result: str
    work: str | None
    written: str
    must_not_wrap: bool = False
    """Whether each operand must be a value of `work`."""


Rule = Callable[..., Types]
"""From the `dtype` of each array, or the class of a Python number, to the types of a call."""


@cache
def rule_of(name: str) -> Rule:
    """The native rule of this name."""

    # NumPy's float64 equals `float`, which is weak, so the cache must tell them apart.
    @lru_cache(None, typed=True)
    def types(*dtypes: Any) -> Types:
        arrays = [name_of(dtype) for dtype in dtypes if not isinstance(dtype, type)]
        numbers = [np.dtype(dtype) for dtype in dtypes if isinstance(dtype, type)]
        for dtype in [np.dtype(name) for name in arrays if name != BFLOAT16] + numbers:
            require_numbers(dtype)
        return Types(*_native.types(name, arrays, "".join(dtype.kind for dtype in numbers)))

    return types


def exactly(name: str) -> Rule:
    """The rule that works in this type, and gives it."""
    return always(Types(name, name, name, name))


def require_numbers(dtype: np.dtype[Any]) -> None:
    if held := _NOT_NUMBERS.get(dtype.kind) or (dtype.names and "records"):
        raise TypeError(f"there is no kernel for {dtype}: it holds {held}, not numbers")


@lru_cache(None, typed=True)
def name_of(dtype: Any) -> str:
    """NumPy's name for a type of any library."""
    text = str(dtype).removeprefix("torch.")
    return text if text == BFLOAT16 or text != str(dtype) else np.dtype(dtype).name


@cache
def always(types: Types) -> Rule:
    """The rule that gives these types, whatever the operands are."""
    return lambda *_: types
