"""How arrays of each library get to a kernel, and how a result becomes one of them."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _array, _devices
from ._dtypes import Rule
from ._native import Device, FastPath

# DLPack's numbers for CUDA's default stream, and for asking that no stream be made to wait.
_DEFAULT_STREAM, _NO_ORDERING = 1, -1

Place = tuple[Device, int | None]

fast_paths: dict[type, FastPath] = {}
"""For the types of array that need no capsules. A library's are added at its first call."""


class Library:
    """Any producer of DLPack. Work goes to Ferrokern's own stream, and into arrays of its own."""

    def holds_on_device(self, array: Any) -> bool:
        return array.__dlpack_device__()[0] in (
            _devices.CUDA,
            _devices.CUDA_MANAGED,
            _devices.SIMULATOR,
        )

    def place(self, leader: Any) -> Place:
        """The device and the stream for a call that `leader` takes part in."""
        device = _devices.device_at(leader.__dlpack_device__())
        return device, device.stream

    def check(self, array: Any) -> None:
        """Raises if its capsule would not mean what the array does."""

    def base_bytes(self, array: Any) -> int:
        """The size of the array that it is a view of, and keeps alive."""
        return 0

    def export(self, array: Any, stream: int | None) -> Any:
        """A capsule, for work on the stream that `place` gave."""
        return export(array, stream)

    def empty(self, leader: Any, place: Place, shape: Sequence[int], dtype: str) -> Any:
        return _array.empty(place[0], dtype, shape)

    def deliver(self, leader: Any, result: Any) -> Any:
        """What the caller gets for an array from `empty`."""
        namespace = getattr(leader, "__array_namespace__", None)
        return namespace().from_dlpack(result) if namespace else result

    def is_writable(self) -> bool:
        return True

    def note_write(self, array: Any) -> None:
        """Tells the library that the array is about to change."""

    def dtype(self, name: str) -> Any:
        """Its own name for a type."""
        return np.dtype(name)

    def find_types(self, rule: Rule, operands: Sequence[Any]) -> tuple[str, str | None, Any]:
        """For `FastPath`: the types of the result, of the work and of what is written."""
        types = rule(*[getattr(x, "dtype", type(x)) for x in operands])
        return types.result, types.work, self.dtype(types.written)


class Jax(Library):
    def is_writable(self) -> bool:
        return False


class Torch(Library):
    """Work goes to PyTorch's current stream, which spares its slow `__dlpack__`."""

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        # Autograd notices by its version that a tensor which it has saved has changed.
        self.note_write = torch.autograd.graph.increment_version  # type: ignore[method-assign]
        self.raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda index: torch.cuda.current_stream(index).cuda_stream
        )
        with contextlib.suppress(AttributeError, BufferError):
            types = [torch.Tensor, torch.nn.Parameter]
            table = torch.Tensor.__dlpack_c_exchange_api__
            hooks = torch.is_grad_enabled, torch._C._increment_version
            path = FastPath.of_torch(self, types, table, *hooks)
            fast_paths.update(dict.fromkeys(types, path))

    def dtype(self, name: str) -> Any:
        return getattr(self.torch, name)

    def find_place(self, index: int) -> tuple[Device, bool, Callable[..., Any]]:
        """For `FastPath`: the device, whether its current stream lasts, and how to allocate."""
        torch, stream = self.torch, self.torch.cuda.current_stream(index)
        # PyTorch never destroys its own streams. The id of any other is its handle.
        lasts = stream.stream_id != stream.cuda_stream or not stream.cuda_stream

        def empty(shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
            return torch.empty_strided(shape, strides, dtype=dtype, device=stream.device)

        def empty_at_once(shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
            return (on_current if current() == index else empty)(shape, strides, dtype)

        device = _devices.device_at((_devices.CUDA, index))
        try:
            # What compiled PyTorch code allocates with, in half the time.
            current = torch._C._cuda_getDevice
            on_current = torch._C._dynamo.guards._empty_strided_cuda
        except AttributeError:
            return device, lasts, empty
        return device, lasts, on_current if torch.cuda.device_count() == 1 else empty_at_once

    def holds_on_device(self, array: Any) -> bool:
        return bool(array.is_cuda)

    def place(self, leader: Any) -> Place:
        index = leader.get_device()
        return _devices.device_at((_devices.CUDA, index)), self.raw_stream(index) or _DEFAULT_STREAM

    def check(self, array: Any) -> None:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise BufferError("this records no gradients: use ferrokern.torch, or tensor.detach()")
        if array.is_neg():
            raise BufferError("the tensor is negated lazily: pass tensor.resolve_neg()")
        if array.is_conj():
            raise BufferError("a tensor that is conjugated lazily cannot be written to")

    def base_bytes(self, array: Any) -> int:
        return 0 if array._base is None else int(array._base.nbytes)

    def export(self, array: Any, stream: int | None) -> Any:
        self.check(array)
        return self.to_dlpack(array)

    def empty(self, leader: Any, place: Place, shape: Sequence[int], dtype: str) -> Any:
        return leader.new_empty(shape, dtype=self.dtype(dtype))

    def deliver(self, leader: Any, result: Any) -> Any:
        return result


class Cupy(Library):
    """Work goes to CuPy's current stream."""

    def __init__(self) -> None:
        self.cupy = cupy = sys.modules["cupy"]
        export = functools.partial(cupy.ndarray.__dlpack__, stream=_NO_ORDERING)
        path = FastPath.of_cupy(self, [cupy.ndarray], export, cupy.cuda.get_current_stream)
        fast_paths[cupy.ndarray] = path

    def find_place(self, index: int) -> tuple[Device, bool, Callable[..., Any]]:
        """As for `Torch`. A stream goes with its Python object, so none is said to last."""
        cupy = self.cupy

        def empty(shape: Sequence[int], _: Sequence[int], dtype: Any) -> Any:
            if cupy.cuda.runtime.getDevice() == index:
                return cupy.ndarray(shape, dtype)
            with cupy.cuda.Device(index):
                return cupy.ndarray(shape, dtype)

        return _devices.device_at((_devices.CUDA, index)), False, empty

    def holds_on_device(self, array: Any) -> bool:
        return True

    def place(self, leader: Any) -> Place:
        index = leader.data.device_id
        stream = self.cupy.cuda.get_current_stream(index).ptr
        return _devices.device_at((_devices.CUDA, index)), stream or _DEFAULT_STREAM

    def base_bytes(self, array: Any) -> int:
        return 0 if array.base is None else int(array.base.nbytes)

    def export(self, array: Any, stream: int | None) -> Any:
        return array.__dlpack__(stream=_NO_ORDERING)

    def empty(self, leader: Any, place: Place, shape: Sequence[int], dtype: str) -> Any:
        with leader.device:
            return self.cupy.ndarray(shape, dtype)

    def deliver(self, leader: Any, result: Any) -> Any:
        return result


def export(array: Any, stream: int | None) -> Any:
    """A capsule, with the array's pending writes ordered before `stream`."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


OWN = Library()

_BY_PACKAGE = {"torch": Torch, "cupy": Cupy, "jax": Jax, "jaxlib": Jax}
_by_type: dict[type, Library | None] = {}


def library_of(array: Any) -> Library | None:
    """The library of an array on a device, or None for anything on the host."""
    try:
        library = _by_type[type(array)]
    except KeyError:
        library = _by_type[type(array)] = _library_of_type(type(array))
    return library if library and library.holds_on_device(array) else None


def require_no_capture(array: Any) -> None:
    """For a call that would wait: raises if work on the array goes into a graph."""
    if library := library_of(array):
        device, stream = library.place(array)
        device._require_no_capture(stream)


def _library_of_type(kind: type) -> Library | None:
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack_device__"):
        return None
    for base in kind.__mro__:
        if (package := base.__module__.partition(".")[0]) in _BY_PACKAGE:
            return _library_of_package(package)
    return OWN


@functools.cache
def _library_of_package(package: str) -> Library:
    return _BY_PACKAGE[package]()
