"""Ferrokern's own arrays, and their way to and from the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _devices
from ._native import DenseArray, Device

Host = np.ndarray[Any, Any]


class DeviceArray:
    """A dense array on a device, which other libraries take through DLPack.

    NumPy, `bool`, `==` and `!=` wait for it, and work on a copy on the host.
    """

    __slots__ = ("_dense",)

    def __init__(self, dense: DenseArray) -> None:
        if not isinstance(dense, DenseArray):
            raise TypeError("a DeviceArray is made by `to_device`")
        self._dense = dense

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._dense.device

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._dense.shape

    @property
    def dtype(self) -> str:
        """NumPy's name for the type of the elements."""
        return self._dense.dtype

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
        return self._dense.export(stream)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise ValueError("a DeviceArray must be copied to reach the host")
        values = np.empty(self.shape, self.dtype)
        self._dense.download(_bytes_of(values))
        return values if dtype is None else values.astype(dtype, copy=False)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __eq__(self, other: object) -> Any:
        return self.__array__() == other

    def __ne__(self, other: object) -> Any:
        return self.__array__() != other

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return upload, (self.__array__(),)

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}{list(self.shape)} on {self.device.name}>"


def empty(device: Device, dtype: str, shape: Sequence[int]) -> DeviceArray:
    return DeviceArray(DenseArray(device, dtype, shape))


def upload(array: Host, device: Device | None = None) -> DeviceArray:
    dense = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    device = device or _devices.device()
    return DeviceArray(DenseArray(device, dense.dtype.name, dense.shape, _bytes_of(dense)))


def _bytes_of(dense: Host) -> memoryview:
    return dense.reshape(-1).view(np.uint8).data
