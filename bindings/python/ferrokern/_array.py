"""Ferrokern's own arrays, and their way to and from the host."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

# The operations are built on this module, so they are looked up when they are called.
import ferrokern as fk

from . import _devices, _views
from ._dtypes import BFLOAT16, DType
from ._native import Device, OwnArray

Host = np.ndarray[Any, Any]

_Operator = Callable[["DeviceArray", Any], "DeviceArray"]


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """The operator for a function, its reflection, and its form in place."""
    return (
        lambda self, other: getattr(fk, name)(self, other),
        lambda self, other: getattr(fk, name)(other, self),
        lambda self, other: getattr(fk, name)(self, other, out=self),
    )


def _on_host(compare: Callable[[Any, Any], Any]) -> Callable[["DeviceArray", Any], Any]:
    return lambda self, other: compare(self.__array__(), other)


class DeviceArray:
    """An array on a device, which other libraries take through DLPack.

    Indexing and transposing give views, and arithmetic stays on the device. NumPy, comparisons and
    conversions to numbers wait for it, and work on a copy on the host.
    """

    __slots__ = ("_own",)

    def __init__(self, own: OwnArray) -> None:
        if not isinstance(own, OwnArray):
            raise TypeError("a DeviceArray is made by `to_device`")
        self._own = own

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._own.device

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._own.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements. It is NumPy's name for it, and serves as NumPy's type too."""
        return DType(self._own.dtype)

    @property
    def T(self) -> "DeviceArray":
        """A view with the axes in reverse order."""
        return DeviceArray(_views.rearranged(self._own, lambda twin: twin.T))

    @property
    def mT(self) -> "DeviceArray":
        """A view with each matrix transposed."""
        return DeviceArray(_views.rearranged(self._own, lambda twin: twin.mT))

    def reshape(self, *shape: int | Sequence[int]) -> "DeviceArray":
        """The same elements in another shape: a view if they are dense, and else a copy."""
        dense = self if _views.is_dense(self._own) else self.copy()
        return DeviceArray(_views.reshaped(dense._own, *shape))

    def copy(self) -> "DeviceArray":
        """A dense copy on the device."""
        return fk.to_device(self)

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(_views.indexed(self._own, index))

    def __setitem__(self, index: Any, values: Any) -> None:
        fk.copyto(self[index], values)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        return map(self.__getitem__, range(len(self)))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")

    def __neg__(self) -> Any:
        return fk.negative(self)

    def __abs__(self) -> Any:
        return fk.abs(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.location

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.device.location):
            raise BufferError("a DeviceArray is exported only where it lies, with no copy")
        return self._own.export(stream)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise ValueError("a DeviceArray must be copied to reach the host")
        values = np.empty(self.shape, self._own.dtype)
        self._own.download(_bytes_of(values))
        return values if dtype is None else values.astype(dtype, copy=False)

    def __bool__(self) -> bool:
        return bool(self._numbers())

    def __int__(self) -> int:
        return int(self._numbers())

    def __float__(self) -> float:
        return float(self._numbers().item())

    def __complex__(self) -> complex:
        return complex(self._numbers())

    def __eq__(self, other: object) -> Any:
        return self.__array__() == other

    def __ne__(self, other: object) -> Any:
        return self.__array__() != other

    __lt__, __le__ = _on_host(operator.lt), _on_host(operator.le)
    __gt__, __ge__ = _on_host(operator.gt), _on_host(operator.ge)
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return upload, (self.__array__(),)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype}, device={self.device.name!r}"
        if self.size > np.get_printoptions()["threshold"]:
            return f"DeviceArray(..., {facts})"
        values = np.array2string(self._numbers(), separator=", ", prefix="DeviceArray(")
        return f"DeviceArray({values}, {facts})"

    def _numbers(self) -> Host:
        """The values on the host, in a type that NumPy has."""
        return np.asarray(fk.astype(self, "float32") if self._own.dtype == BFLOAT16 else self)


def empty(device: Device, dtype: str, shape: Sequence[int]) -> DeviceArray:
    return DeviceArray(OwnArray(device, dtype, shape))


def upload(array: Host, device: Device | None = None) -> DeviceArray:
    dense = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    device = device or _devices.device()
    return DeviceArray(OwnArray(device, dense.dtype.name, dense.shape, _bytes_of(dense)))


def _bytes_of(dense: Host) -> memoryview:
    return dense.reshape(-1).view(np.uint8).data
