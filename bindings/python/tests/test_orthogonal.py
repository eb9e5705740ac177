"""QR, eigh, the SVD, least squares and Kronecker solves, against NumPy."""

from functools import reduce

import ferrokern as fk
import numpy as np
import pytest
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
SHAPES = [(2, 3, 7, 4), (3, 5), (2, 4, 4), (0, 3), (2, 3, 0)]


def symmetric(*shape):
    a = RNG.standard_normal((*shape, shape[-1]))
    return a + a.mT


@pytest.mark.parametrize("shape", SHAPES)
def test_qr_has_numpys_modes_and_signs(arrays, shape):
    a = RNG.standard_normal(shape)
    for mode in ["reduced", "complete"]:
        for found, expected in zip(fk.qr(arrays.make(a), mode), np.linalg.qr(a, mode), strict=True):
            assert_allclose(arrays.read(found), expected, atol=1e-13, strict=True)
    assert_allclose(arrays.read(fk.qr(arrays.make(a), "r")), np.linalg.qr(a, "r"), atol=1e-13)
    b, q = RNG.standard_normal((shape[-2], 2)), np.linalg.qr(a, "complete").Q
    kept = fk.QR(arrays.make(a))
    assert_allclose(arrays.read(kept.apply(arrays.make(b))), q @ b, atol=1e-13)
    assert_allclose(arrays.read(kept.apply(arrays.make(b), trans="T")), q.mT @ b, atol=1e-13)


@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh_reads_one_triangle(arrays, triangle):
    a = RNG.standard_normal((2, 6, 6))
    expected = np.linalg.eigh(a, triangle)
    found = fk.eigh(arrays.make(a), triangle)
    assert_allclose(arrays.read(found.eigenvalues), expected.eigenvalues, atol=1e-13)
    assert_allclose(abs(arrays.read(found.eigenvectors)), abs(expected.eigenvectors), atol=1e-12)
    alone = fk.eigvalsh(arrays.make(a), triangle)
    assert_allclose(arrays.read(alone), expected.eigenvalues, atol=1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("full", [False, True])
def test_svd_has_numpys_shapes(arrays, shape, full):
    a, k = RNG.standard_normal(shape), min(shape[-2:])
    u, s, vh = map(arrays.read, fk.svd(arrays.make(a), full))
    expected = np.linalg.svd(a, full)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_allclose(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, atol=1e-13)
    for values in [s, fk.svdvals(a), fk.svd(a, compute_uv=False)]:
        assert_allclose(values, expected.S, atol=1e-13)


@pytest.mark.parametrize(("m", "rank", "n"), [(9, 4, 4), (9, 2, 4), (3, 3, 8), (5, 2, 8)])
def test_least_squares_have_the_least_norm(arrays, m, rank, n):
    a, b = RNG.standard_normal((m, rank)) @ RNG.standard_normal((rank, n)), RNG.standard_normal(m)
    x, found = fk.lstsq(arrays.make(a), arrays.make(b), 1e-12, return_rank=True)
    assert found == rank
    assert_allclose(arrays.read(x), np.linalg.lstsq(a, b, 1e-12)[0], atol=1e-11)
    assert_allclose(
        arrays.read(fk.pinv(arrays.make(a), 1e-12)), np.linalg.pinv(a, 1e-12), atol=1e-11
    )


def test_types_follow_those_of_solve():
    assert fk.qr(np.eye(2, dtype="i1")).Q.dtype == fk.eigh([[2, 1], [1, 2]])[1].dtype == np.float64
    for dtype in ["float16", "float32"]:
        assert {part.dtype.name for part in fk.svd(np.eye(2, dtype=dtype))} == {dtype}
    y = fk.kronsolve([np.eye(2, dtype="f4")], np.full(2, 0.1))
    assert_allclose(y, np.full(2, 0.1), rtol=0, strict=True)


@pytest.mark.parametrize("function", [fk.qr, fk.eigh, fk.eigvalsh, fk.svd, fk.svdvals, fk.pinv])
def test_a_member_that_is_not_finite_is_named(function):
    with pytest.warns(RuntimeWarning, match="member 1 is not finite"):
        function(np.array([np.eye(2), np.full((2, 2), np.inf)]))
    with pytest.raises(np.linalg.LinAlgError, match="not a"):
        function(np.ones(3))


def test_kronecker_systems_match_the_assembled_ones(arrays):
    factors, x = [symmetric(3), symmetric(2), symmetric(4)], RNG.standard_normal((5, 24))
    own, eyes = list(map(arrays.make, factors)), [np.eye(len(factor)) for factor in factors]
    terms = [reduce(np.kron, [*eyes[:at], factors[at], *eyes[at + 1 :]]) for at in range(3)]
    for is_sum, matrix in [(False, reduce(np.kron, factors)), (True, sum(terms))]:
        solver = fk.KronSolver(own, symmetric=True, kronecker_sum=is_sum)
        for shift in [0, 0.7]:
            shifted = matrix + shift * np.eye(24)
            once = fk.kronsolve(own, arrays.make(x), shift, kronecker_sum=is_sum)
            for y in [once, solver.solve(arrays.make(x), shift)]:
                assert_allclose(arrays.read(y), np.linalg.solve(shifted, x.T).T, atol=1e-9)
            found = [arrays.read(part) for part in solver.slogdet(shift)]
            assert_allclose(found, np.linalg.slogdet(shifted))


def test_a_shift_needs_symmetric_factors():
    factors = [np.array([np.eye(2), [[1, 2], [0, 1]]])]
    with pytest.raises(fk.BatchError, match="member 1 is not symmetric") as raised:
        fk.kronsolve(factors, np.ones(2), 1)
    assert_allclose(raised.value.result, [[0.5, 0.5], [np.nan, np.nan]])
    with pytest.raises(ValueError, match="symmetric"):
        fk.KronSolver(factors).solve(np.ones(2), 1)
