"""Tests the shared library that FERROKERN_C_LIBRARY names: from C, and through ctypes."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PATH = Path(os.environ["FERROKERN_C_LIBRARY"]).resolve()
RNG = np.random.default_rng(0)
CODES = {"f4": 1, "i1": 3, "i4": 5, "u1": 7}

library = ctypes.CDLL(PATH, mode=ctypes.RTLD_GLOBAL)
library.get_instance.restype = ctypes.c_void_p


def call(name, *arguments):
    def convert(argument):
        if isinstance(argument, np.ndarray):
            return ctypes.c_void_p(argument.ctypes.data)
        return ctypes.c_double(argument) if isinstance(argument, float) else argument

    return getattr(library, name)(*map(convert, arguments))


@pytest.mark.parametrize("source", ["examples/solve.c", "tests/api.c"])
def test_a_c_program(source, tmp_path):
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT / 'include'}"]
    subprocess.run(["cc", *flags, ROOT / source, PATH, "-lm", "-o", tmp_path / "a"], check=True)
    subprocess.run([tmp_path / "a"], check=True)


def test_nothing_is_exported_that_could_shadow_the_driver():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", PATH], text=True).split()
    assert "cuda_matmul" in symbols
    assert [s for s in symbols if not re.match("ferrokern_|cuda_|instance_|get_instance", s)] == []


def test_matrices(capfd):
    a, b, c = RNG.standard_normal((3, 20, 30))
    for name, second, expected in [
        ("cuda_matsum", b, a + b),
        ("cuda_matprod", b, a * b),
        ("cuda_sum", 5.3, a + 5.3),
        ("cuda_prod", 6.0, a * 6),
        ("cuda_maximum", 0.0, np.maximum(a, 0)),
    ]:
        call(name, a, second, c, 20, 30)
        np.testing.assert_array_equal(c, expected)
    b, c = RNG.standard_normal((30, 7)), np.empty((20, 7))
    call("cuda_matmul", a, b, c, 20, 30, 7)
    np.testing.assert_allclose(c, a @ b, atol=1e-13)

    call("cuda_device_info")
    assert "compute capability" in capfd.readouterr().out
    call("cuda_matmul", a, None, c, 20, 30, 7)
    assert np.isnan(c).all() and "`b` is null" in capfd.readouterr().err


def test_a_device_that_cannot_be_opened_leaves_nan():
    script = (
        "import ctypes, sys; c = (ctypes.c_double * 1)(1.0);"
        "ctypes.CDLL(sys.argv[1]).cuda_matsum(c, c, c, 1, 1); print(c[0])"
    )
    environment = os.environ | {"FERROKERN_DEVICE": "gpu:999"}
    command = [sys.executable, "-c", script, PATH]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert run.stdout == "nan\n" and "cuda_matsum" in run.stderr


@pytest.mark.parametrize("types", ["f4 f4 f4", "i1 i1 i4", "u1 i1 i4", "u1 u1 i4", "i4 i4 i4"])
@pytest.mark.parametrize("swaps", [(False, False), (True, False), (False, True), (True, True)])
def test_an_instance(types, swaps):
    m, n, k = 9, 5, 70
    shapes = zip([(m, k), (n, k), (m, n)], types.split(), strict=True)
    a, b, c = (RNG.integers(-99, 99, shape).astype(dtype) for shape, dtype in shapes)
    expected = 2 * (a.astype("i8") @ b.T) + 3 * c
    a, b = (x.T.copy() if swap else x for x, swap in zip((a, b), swaps, strict=True))

    instance = ctypes.c_void_p(library.get_instance(*(CODES[name] for name in types.split())))
    assert call("instance_init", instance, *map(ctypes.c_bool, swaps), m, n, k) == 0
    assert call("instance_dispatch", instance, ctypes.c_float(2), ctypes.c_float(3), a, b, c) == 0
    call("instance_free", instance)
    np.testing.assert_array_equal(c, expected)


def test_an_instance_refuses(capfd):
    assert library.get_instance(1, 3, 5) is None
    instance, x = ctypes.c_void_p(library.get_instance(5, 5, 5)), np.ones(1, "i4")
    dispatch = ("instance_dispatch", instance, ctypes.c_float(0.5), ctypes.c_float(0), x, x, x)
    assert call("instance_init", instance, False, False, 1, -1, 1) != 0
    assert call(*dispatch) != 0
    assert call("instance_init", instance, False, False, 1, 1, 1) == 0
    assert call(*dispatch) != 0 and x[0] == 1
    call("instance_free", instance)
    assert re.search("negative.*instance_init has not.*0.5 is not", capfd.readouterr().err, re.S)


class Array(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    ]


@pytest.mark.skipif(os.environ.get("FERROKERN_DEVICE") != "gpu", reason="needs a GPU")
def test_calls_on_a_callers_stream_can_be_captured():
    driver, n = ctypes.CDLL("libcuda.so.1"), 600
    device, context, stream, graph, executable, a, x = (ctypes.c_void_p() for _ in range(7))
    size, check_only = ctypes.c_size_t(8 * n * n), ctypes.c_void_p(1)
    assert call("ferrokern_open", None, ctypes.byref(device)) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    for data in (a, x):
        assert call("ferrokern_malloc", device, stream, size, ctypes.byref(data)) == 0
    arrays = [ctypes.byref(Array(data, 0, 2, (n, n), (n, 1))) for data in (a, x)]

    assert driver.cuStreamBeginCapture_v2(stream, 0) == 0
    assert call("ferrokern_synchronize", device, stream) == 1
    assert call("ferrokern_inverse", device, stream, *arrays, check_only) == 1
    assert call("ferrokern_inverse", device, stream, *arrays, None) == 0
    assert driver.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert (
        driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_uint64()) == 0
    )
    assert driver.cuGraphDestroy(graph) == 0

    for _ in range(2):
        values, found = RNG.standard_normal((n, n)), np.empty((n, n))
        assert call("ferrokern_upload", device, stream, a, values, size) == 0
        assert driver.cuGraphLaunch(executable, stream) == 0
        assert call("ferrokern_download", device, stream, found, x, size) == 0
        np.testing.assert_allclose(found @ values, np.eye(n), atol=1e-8)
    assert driver.cuGraphExecDestroy(executable) == 0
    call("ferrokern_close", device)
