"""Which types a call works in and gives. NumPy is asked, with one element for each operand."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

BFLOAT16 = "bfloat16"

# NumPy's types that have kernels for every operation.
CARRIED = "float64", "float32", "float16", "int64", "int32"

# Types with no kernel, and those that hold them exactly.
_CARRIERS = dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16"], "int32") | {
    "uint32": "int64"
}

_NOT_REAL = {
    "c": "complex numbers",
    "O": "Python objects",
    "S": "text",
    "T": "text",
    "U": "text",
    "M": "dates",
    "m": "durations",
}


class Types(NamedTuple):
    """NumPy's names for what the operands become and for the result, and the kernels' for both."""

    operands: str
    result: str
    work: str | None
    written: str


class Rule:
    """`model` is a NumPy function of as many operands, with the same type of result."""

    def __init__(self, model: Callable[..., Any], *, converts: bool = True) -> None:
        self.model = model
        self.converts = converts
        """Whether the operands take the type of the result, or only a common one."""
        # NumPy's float64 equals `float`, which is weak, so the cache must tell them apart.
        self.types: Callable[..., Types] = lru_cache(None, typed=True)(self._types)

    @classmethod
    def of(cls, types: Callable[..., Types]) -> "Rule":
        """One that has its own function in place of a model."""
        rule = cls(types)
        rule.types = types
        return rule

    def _types(self, *dtypes: Any) -> Types:
        """For the `dtype` of each array, or the class of a Python number."""
        kinds = [dtype if isinstance(dtype, type) else name_of(dtype) for dtype in dtypes]
        names = {kind for kind in kinds if isinstance(kind, str)}
        for name in names - {BFLOAT16}:
            require_real(np.dtype(name))
        stand_in = {BFLOAT16: "float32"}
        samples = [
            np.ones((1, 1), stand_in.get(k, k)) if isinstance(k, str) else k(1) for k in kinds
        ]
        result = np.asarray(self.model(*samples)).dtype.name
        operands = result if self.converts else np.result_type(*samples).name
        if names == {BFLOAT16}:
            operands, result = (
                BFLOAT16 if name == "float32" else name for name in (operands, result)
            )
        written = "int64" if result == "uint64" else _CARRIERS.get(result, result)
        return Types(operands, result, _CARRIERS.get(operands, operands), written)


class Product(Rule):
    """Bytes keep their types, and sum in int32."""

    def _types(self, *dtypes: Any) -> Types:
        if all(name_of(dtype) in ("int8", "uint8") for dtype in dtypes):
            return Types("int32", "int32", None, "int32")
        return super()._types(*dtypes)


def require_real(dtype: np.dtype[Any]) -> None:
    if held := _NOT_REAL.get(dtype.kind) or (dtype.names and "records"):
        raise TypeError(f"there is no kernel for {dtype}: it holds {held}, not real numbers")


@lru_cache(None, typed=True)
def name_of(dtype: Any) -> str:
    """NumPy's name for a type of any library."""
    text = str(dtype).removeprefix("torch.")
    return text if text == BFLOAT16 or text != str(dtype) else np.dtype(dtype).name


@cache
def always(types: Types) -> Rule:
    """The rule that gives these types, whatever the operands are."""
    return Rule.of(lambda *_: types)
