"""`DeviceArray` beside NumPy: views, operators, conversions and constructors."""

import operator
import subprocess
import sys
from importlib.metadata import version

import ferrokern as fk
import numpy as np
import pytest

VALUES = np.arange(60.0).reshape(3, 4, 5)
INDICES = [1, -1, (1, 2, 3), np.s_[::-1], np.s_[:, 1:3, ::2], np.s_[..., None, 4], np.s_[2:1], ()]


def same(found, expected):
    assert isinstance(found, fk.DeviceArray)
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


@pytest.mark.parametrize("index", INDICES)
def test_an_index_gives_a_view_that_can_be_assigned_to(index):
    x, expected = fk.to_device(VALUES), VALUES.copy()
    view = x[index]
    same(view.T, np.asarray(VALUES[index]).T)
    x[index] = expected[index] = -1.5
    same(view, np.asarray(expected[index]))
    x[index] = expected[index] = 2 * VALUES[index]
    same(x, expected)


def test_transposes_and_shapes():
    x = fk.to_device(VALUES)
    jacobian = fk.multiply(x, 2)
    same(jacobian.mT @ jacobian, 4 * VALUES.mT @ VALUES)
    same(x.T.reshape(-1, 6), VALUES.T.reshape(-1, 6))
    same(x[:0].reshape((5, 0)), np.empty((5, 0)))
    x[1].reshape(20)[::2] = 0
    assert np.count_nonzero(np.asarray(x[1])) == 10
    assert (len(x), x.ndim, x.size, [row.shape for row in x]) == (3, 3, 60, [(4, 5)] * 3)


def test_a_view_outlives_its_array_and_may_overlap_what_it_is_assigned():
    tail = fk.to_device(np.arange(6))[1:]
    tail[1:] = tail[:-1]
    same(tail, np.array([1, 1, 2, 3, 4]))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "matmul"])
def test_operators(name):
    a, b = np.arange(1, 19).reshape(2, 3, 3)
    function, own = getattr(operator, name), fk.to_device(a)
    same(function(own, fk.to_device(b)), function(a, b))
    same(function(b.tolist(), own), function(b, a))
    if name != "truediv":
        assert getattr(operator, f"i{name}")(own, b) is own
        same(own, function(a, b))
    same(abs(-fk.to_device(a)), a)


def test_numbers_types_and_text():
    x = fk.to_device(np.array([[1.5, -2]], "float32"))
    assert (float(x[0, 0]), int(x[0, 1]), complex(x[0, 0])) == (1.5, -2, 1.5)
    assert (x < 0).tolist() == [[False, True]]
    assert x.dtype == np.float32 and x.dtype == "float32" and x.dtype != np.float64
    assert np.dtype("f4") == x.dtype and np.zeros(1, x.dtype).dtype == np.float32
    assert (x.dtype.itemsize, x.dtype.kind, x.dtype.name) == (4, "f", "float32")
    assert {"float32": 1}[x.dtype] == 1
    name = fk.device().name
    assert repr(x) == f"DeviceArray([[ 1.5, -2. ]], shape=(1, 2), dtype=float32, device={name!r})"
    assert repr(fk.zeros(2000)).startswith("DeviceArray(..., shape=(2000,)")
    brain = fk.astype(x, "bfloat16")
    assert (float(brain[0, 0]), brain.dtype.itemsize) == (1.5, 2) and "1.5" in repr(brain)
    assert brain.dtype == "bfloat16" and brain.dtype != np.float16


def test_constructors():
    same(fk.zeros((2, 3), "int8"), np.zeros((2, 3), "int8"))
    same(fk.full(3, 2 - 1j), np.full(3, 2 - 1j))
    same(fk.full((), 7), np.full((), 7))
    for arguments in [(3,), (0,), (2, 5), (4, 3, -2), (2, 4, 1), (2, 2, 5)]:
        same(fk.eye(*arguments, dtype=np.float32), np.eye(*arguments, dtype=np.float32))
    assert fk.__version__ == version("ferrokern")


def test_refusals():
    x = fk.to_device(VALUES)
    for error, words, call in [
        (IndexError, "out of bounds", lambda: x[3]),
        (IndexError, "too many", lambda: x[0, 0, 0, 0]),
        (TypeError, "not list", lambda: x[[0, 1]]),
        (TypeError, "not bool", lambda: x[True]),
        (ValueError, "8 axes", lambda: x[(None,) * 6]),
        (ValueError, "cannot reshape", lambda: x.reshape(7)),
        (TypeError, "no length", lambda: len(x[0, 0, 0])),
        (ValueError, "negative", lambda: fk.zeros(-1)),
        (TypeError, "cannot be written", lambda: operator.setitem(fk.zeros(1, "int32"), 0, 0.5)),
        (OverflowError, "300", lambda: fk.full(1, 300, "int8")),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("axes", [(), (1,), (0, 1), (2, 0), (-1, 1), (0, 1, 2)])
def test_a_reduction_takes_several_axes(arrays, axes):
    values = np.random.default_rng(0).standard_normal((3, 4, 5))
    for name in ["sum", "prod", "min", "max", "mean"]:
        for keepdims in [False, True]:
            found = getattr(fk, name)(arrays.make(values), axes, keepdims=keepdims)
            expected = getattr(np, name)(values, axes, keepdims=keepdims)
            np.testing.assert_allclose(arrays.read(found), expected, strict=True)
    norms = fk.norm(arrays.make(values), axis=axes)
    np.testing.assert_allclose(arrays.read(norms), np.sqrt(np.sum(values**2, axes)))


def test_axes_that_are_refused():
    with pytest.raises(ValueError, match="repeated"):
        fk.sum(VALUES, (0, -3))
    with pytest.raises(TypeError, match="tuple"):
        fk.argmax(VALUES, (0, 1))
    assert fk.sum(np.empty((2, 0, 3)), (1, 2)).tolist() == [0, 0]


def test_newton_returns_its_steps_and_residuals(arrays):
    a = np.stack([np.eye(2), [[4.0, 1], [1, 3]]])
    x, report = fk.newton_inverse(arrays.make(a), return_report=True)
    residuals = np.linalg.norm(np.eye(2) - a @ arrays.read(x), axis=(1, 2))
    assert report.steps[0] == 0 and report.steps[1] > 3
    np.testing.assert_allclose(report.residuals, residuals, atol=1e-15)


def test_no_framework_is_imported_unless_asked_for():
    script = "import ferrokern, sys; assert not {'torch', 'jax', 'mpi4py'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
