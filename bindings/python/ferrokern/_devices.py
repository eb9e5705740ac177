"""The opened devices, and the thread that lets go of arrays once their work is over."""

import atexit
import contextlib
import os
import threading

from . import _native
from ._native import Device

CUDA, CUDA_MANAGED, SIMULATOR = 2, 13, 12

_SECONDS_BETWEEN_RELEASES = 0.05

_opened: dict[tuple[int, int], Device] = {}
_default: Device | None = None
_releaser: "_Releaser | None" = None


def device() -> Device:
    """The device that NumPy arrays are computed on. FERROKERN_DEVICE names it at first."""
    return _default or set_device(os.environ.get("FERROKERN_DEVICE", "auto"))


def set_device(choice: str) -> Device:
    """Computes NumPy arrays on "auto", "gpu", "gpu:N" or "sim" from now on."""
    global _default
    _default = _open(choice)
    return _default


def synchronize() -> None:
    """Waits for all of Ferrokern's work, and raises if any of it failed."""
    _native.release_all()
    for opened in list(_opened.values()):
        opened._synchronize()


def device_at(location: tuple[int, int]) -> Device:
    """The device that DLPack names so."""
    kind, index = location
    if kind == SIMULATOR:
        return _opened.get((SIMULATOR, index)) or _open("sim")
    return _opened.get((CUDA, index)) or _open(f"gpu:{index}")


def _open(choice: str) -> Device:
    global _releaser
    opened = Device(choice)
    if _releaser is None:
        _releaser = _Releaser()
    return _opened.setdefault(opened.location, opened)


class _Releaser:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.run, name="ferrokern", daemon=True)
        self.thread.start()

    def run(self) -> None:
        while not self.stopping.wait(_SECONDS_BETWEEN_RELEASES):
            _native.release_finished()


@atexit.register
def _at_exit() -> None:
    _native.close_gate(for_good=True)
    if _releaser:
        _releaser.stopping.set()
        _releaser.thread.join()
    with contextlib.suppress(RuntimeError):
        synchronize()


def _in_child() -> None:
    # A fork has no other threads. Its later calls let go of the arrays of its earlier ones.
    global _releaser
    _releaser = None
    _native.open_gate()


os.register_at_fork(
    before=lambda: _native.close_gate(for_good=False),
    after_in_parent=_native.open_gate,
    after_in_child=_in_child,
)
