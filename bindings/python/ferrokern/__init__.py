"""Dense linear algebra for NVIDIA GPUs, on NumPy, PyTorch, CuPy and JAX arrays."""

from . import _functions
from ._array import DeviceArray
from ._devices import device, set_device, synchronize
from ._elementwise import astype, axpby, copyto, divide, floor_divide, to_device, to_numpy
from ._functions import *  # noqa: F403
from ._kronmult import Diagonal, KronmultPlan, kronmult
from ._linalg import (
    LU,
    BatchError,
    Cholesky,
    cholesky,
    det,
    inv,
    matmul,
    newton_inverse,
    slogdet,
    solve,
    solve_triangular,
)
from ._native import Device, gpu_count
from ._reduce import argmax, argmin, max, mean, min, norm, prod, sum, vdot, vecdot

__all__ = [
    "LU",
    "BatchError",
    "Cholesky",
    "Device",
    "DeviceArray",
    "Diagonal",
    "KronmultPlan",
    "argmax",
    "argmin",
    "astype",
    "axpby",
    "cholesky",
    "copyto",
    "det",
    "device",
    "divide",
    "floor_divide",
    "gpu_count",
    "inv",
    "kronmult",
    "matmul",
    "max",
    "mean",
    "min",
    "newton_inverse",
    "norm",
    "prod",
    "set_device",
    "slogdet",
    "solve",
    "solve_triangular",
    "sum",
    "synchronize",
    "to_device",
    "to_numpy",
    "vdot",
    "vecdot",
]
__all__ += _functions.__all__
