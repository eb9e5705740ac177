"""Split products, Gram matrices, polar factors and inverse roots, beside NumPy."""

import runpy
from pathlib import Path

import ferrokern as fk
import numpy as np
import pytest

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int32"])
def test_gram(arrays, dtype):
    a = RNG.integers(-5, 5, (2, 3, 4)).astype(dtype)
    np.testing.assert_array_equal(arrays.read(fk.gram(arrays.make(a))), a / 1 @ a.mT, strict=True)


def test_gram_adds_to_the_lower_triangle():
    out = np.array([[1.0, np.nan], [2, 3]])
    assert fk.gram(np.eye(2), out=out, alpha=2, beta=10).tolist() == [[12, 20], [20, 32]]


@pytest.mark.parametrize("shape", [(3, 4, 9), (9, 4)])
def test_orthogonalize(arrays, shape):
    u, s, vh = np.linalg.svd(x := RNG.standard_normal(shape), full_matrices=False)
    found, report = fk.orthogonalize(arrays.make(x), return_report=True)
    np.testing.assert_allclose(arrays.read(found), u @ vh, atol=1e-13)
    assert np.shape(report.steps) == shape[:-2] and np.all(report.residuals < 1e-14)

    s, polynomials = s / np.linalg.norm(s, axis=-1, keepdims=True), [(2, -1, 0), (1, 0.5, -0.25)]
    for a, b, c in [*polynomials, polynomials[-1]]:
        s = a * s + b * s**3 + c * s**5
    found = fk.orthogonalize(arrays.make(x), steps=3, coefficients=polynomials)
    np.testing.assert_allclose(arrays.read(found), u * s[..., None, :] @ vh, atol=1e-13)


def test_fixed_steps_are_measured_if_asked(arrays):
    x = RNG.standard_normal((2, 7, 3)).astype("float16")
    x[1, 0, 0] = np.inf
    found, report = fk.orthogonalize(arrays.make(x), steps=5, return_report=True)
    first = arrays.read(found)[0].astype(float)
    expected = [np.linalg.norm(np.eye(3) - first.T @ first), np.nan]
    np.testing.assert_allclose(report.residuals, expected, rtol=1e-5)
    assert list(report.steps) == [5, 5]
    with pytest.raises(fk.BatchError, match="member 0 did not converge.*2 in all"):
        fk.orthogonalize(arrays.make(x), steps=5, tolerance=1e-3)


def test_fixed_steps_take_any_tolerance_but_a_bad_one_changes_nothing(arrays):
    x = arrays.make(RNG.standard_normal((16, 64)))
    _, report = fk.orthogonalize(x, steps=5, tolerance=10, return_report=True)
    assert 1 < report.residuals < 10
    out = fk.zeros((16, 64))
    with pytest.raises(ValueError, match="tolerance -1"):
        fk.orthogonalize(x, steps=5, tolerance=-1, out=out)
    assert not np.asarray(out).any()


def test_inverse_sqrt(arrays):
    values, vectors = np.linalg.eigh(a := fk.gram(RNG.standard_normal((3, 4, 9))))
    expected = vectors / np.sqrt(values[:, None]) @ vectors.mT
    np.testing.assert_allclose(arrays.read(fk.inverse_sqrt(arrays.make(np.tril(a)))), expected)


def test_split_precision_keeps_the_bound_of_float32():
    a, b = RNG.random((2, 256, 256), "float32")
    np.testing.assert_allclose(fk.matmul(a, b, precision="split"), a.astype(float) @ b, rtol=2e-6)


def test_failures_and_refusals():
    with pytest.raises(fk.BatchError, match="member 1 did not converge") as caught:
        fk.orthogonalize(np.stack([np.eye(2), np.diag([1.0, 0])]))
    assert caught.value.members == [1]
    with pytest.raises(fk.BatchError, match="member 0 diverged"):
        fk.inverse_sqrt(np.diag([1.0, -1]))
    x = np.eye(2)
    for error, words, call in [
        (ValueError, "need `steps`", lambda: fk.orthogonalize(x, coefficients=(1, 2, 3))),
        (ValueError, "three coeff", lambda: fk.orthogonalize(x, steps=1, coefficients=(1, 2))),
        (ValueError, "not both", lambda: fk.orthogonalize(x, steps=1, max_steps=2)),
        (OverflowError, "steps must .* not -1", lambda: fk.orthogonalize(x, steps=-1)),
        (OverflowError, "steps must .* not -2", lambda: fk.inverse_sqrt(x, max_steps=-2)),
        (OverflowError, "steps must", lambda: fk.newton_inverse(x, steps=2**70)),
        (ValueError, "'tf32'", lambda: fk.matmul(x, x, precision="tf32")),
        (TypeError, "no kernel for complex128", lambda: fk.gram(1j * x)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_muon_agrees_with_the_plain_loop(capsys):
    pytest.importorskip("torch")
    runpy.run_path(Path(__file__).parent.parent / "examples/muon.py", run_name="__main__")
    assert "The loss falls" in capsys.readouterr().out
