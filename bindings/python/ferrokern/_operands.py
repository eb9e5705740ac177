"""What a caller may pass as an array. Nothing is dropped from it to make it fit."""

from typing import Any

import numpy as np

from ._array import Host
from ._dtypes import require_numbers
from ._libraries import fast_paths, library_of

Array = Any
"""A NumPy array or what converts to one, or an array on a GPU that supports DLPack."""

NUMBERS = frozenset([float, int, bool, complex])


def as_array(operand: Any) -> Array:
    """The operand as it is if it is an array of any library, and else as NumPy sees it."""
    return operand if type(operand) in fast_paths or library_of(operand) else on_host(operand)


def on_host(operand: Any) -> Host:
    """The operand as NumPy sees it, if that is all of it."""
    array = np.asarray(resolved(operand))
    if array.dtype == object and array.ndim == 0 and not isinstance(operand, np.ndarray | int):
        if hasattr(operand, "toarray"):
            raise TypeError("Ferrokern takes no sparse matrix: pass its `toarray()`")
        raise TypeError(f"expected an array or a number, not {type(operand).__name__}")
    require_numbers(array.dtype)
    if array is not operand:
        require_no_mask(operand, array.ndim)
    return array


def is_conjugated_lazily(operand: Any) -> bool:
    """Whether it is a tensor of PyTorch's that stands for the conjugate of its memory."""
    return hasattr(operand, "is_conj") and bool(operand.is_conj())


def resolved(operand: Any) -> Any:
    """The operand, or a copy if its memory does not hold its values."""
    return operand.resolve_conj() if is_conjugated_lazily(operand) else operand


def is_complex(number: Any) -> bool:
    return type(number) not in (int, float) and "complex" in str(
        getattr(number, "dtype", type(number))
    )


def require_no_mask(operand: Any, rank: int) -> None:
    if isinstance(operand, list | tuple):
        for row in operand if rank > 1 else ():
            require_no_mask(row, rank - 1)
    elif isinstance(operand, np.ma.MaskedArray) and np.ma.is_masked(operand):  # type: ignore[no-untyped-call,unused-ignore]
        raise TypeError("Ferrokern cannot honour a mask: pass the array's `filled()`")
