"""Dense linear algebra for NVIDIA GPUs, on NumPy, PyTorch, CuPy and JAX arrays."""

from . import _functions, _native
from ._array import DeviceArray
from ._batches import BatchError
from ._creation import eye, full, zeros
from ._devices import device, set_device, synchronize
from ._elementwise import (
    astype,
    axpby,
    copyto,
    divide,
    floor_divide,
    imag,
    real,
    to_device,
    to_numpy,
)
from ._functions import *  # noqa: F403
from ._kronmult import Diagonal, KronmultPlan, kronmult
from ._kronsolve import KronSolver, kronsolve
from ._linalg import (
    LU,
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
from ._orthogonal import QR, eigh, eigvalsh, lstsq, pinv, qr, svd, svdvals
from ._polar import gram, inverse_sqrt, orthogonalize
from ._reduce import argmax, argmin, max, mean, min, norm, prod, sum, vdot, vecdot

__version__ = _native.VERSION

__all__ = [
    "LU",
    "QR",
    "BatchError",
    "Cholesky",
    "Device",
    "DeviceArray",
    "Diagonal",
    "KronSolver",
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
    "eigh",
    "eigvalsh",
    "eye",
    "floor_divide",
    "full",
    "gpu_count",
    "gram",
    "imag",
    "inv",
    "inverse_sqrt",
    "kronmult",
    "kronsolve",
    "lstsq",
    "matmul",
    "max",
    "mean",
    "min",
    "newton_inverse",
    "norm",
    "orthogonalize",
    "pinv",
    "prod",
    "qr",
    "real",
    "set_device",
    "slogdet",
    "solve",
    "solve_triangular",
    "sum",
    "svd",
    "svdvals",
    "synchronize",
    "to_device",
    "to_numpy",
    "vdot",
    "vecdot",
    "zeros",
]
__all__ += _functions.__all__
