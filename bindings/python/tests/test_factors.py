"""Cholesky's factors, triangular solves and transposed systems."""

import pickle

import ferrokern as fk
import numpy as np
import pytest
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
ROOTS = RNG.standard_normal((2, 3, 9, 9))
DEFINITE = ROOTS @ ROOTS.mT + np.eye(9)
SIDES = RNG.standard_normal((3, 9, 4))


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(arrays, upper):
    a = arrays.make(np.triu(DEFINITE) if upper else np.tril(DEFINITE))
    factor, kept = np.linalg.cholesky(DEFINITE, upper=upper), fk.Cholesky(a, upper=upper)
    for found, expected in [
        (fk.cholesky(a, upper=upper), factor),
        (kept.factor(), factor),
        (kept.solve(arrays.make(SIDES)), np.linalg.solve(DEFINITE, SIDES)),
        (kept.inv(), np.linalg.inv(DEFINITE)),
        (kept.logdet(), np.linalg.slogdet(DEFINITE).logabsdet),
    ]:
        assert_allclose(arrays.read(found), expected, atol=1e-12)


def test_a_definite_solve_and_a_factor_in_place():
    vector, a = SIDES[0, :, 0], np.tril(DEFINITE)
    assert_allclose(fk.solve(a, vector, positive_definite=True), np.linalg.solve(DEFINITE, vector))
    on_device = fk.to_device(a)
    fk.cholesky(on_device, out=on_device)
    assert_allclose(fk.to_numpy(on_device), np.linalg.cholesky(DEFINITE))


@pytest.mark.parametrize("trans", [0, "N", 1, "T", 2, "C"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_solve_triangular_means_what_scipys_does(trans, lower, unit):
    a = ROOTS / 4 + 2 * np.eye(9)
    triangle = np.tril(a) if lower else np.triu(a)
    triangle = np.where(np.eye(9) * unit, 1, triangle)
    expected = np.linalg.solve(triangle if trans in (0, "N") else triangle.mT, SIDES)
    assert_allclose(fk.solve_triangular(a, SIDES, trans, lower, unit), expected, atol=1e-12)


def test_lu_solves_the_transposed_system():
    assert_allclose(fk.LU(ROOTS).solve(SIDES, trans="T"), np.linalg.solve(ROOTS.mT, SIDES))
    with pytest.raises(ValueError, match="`trans` is"):
        fk.LU(ROOTS).solve(SIDES, trans="H")


def test_lu_without_its_condition_has_the_same_factors():
    bare, whole = fk.LU(ROOTS, condition=False), fk.LU(ROOTS)
    assert (bare.factors() == whole.factors()).all() and (bare.rcond() > whole.rcond()).all()


def test_a_failing_member_is_named_with_its_minor():
    batch = np.array([np.eye(2), np.ones((2, 2)), -np.eye(2)])
    for factor in [fk.cholesky, fk.Cholesky]:
        with pytest.raises(fk.BatchError, match="member 1 is not positive .* order 2") as caught:
            factor(batch)
        assert pickle.loads(pickle.dumps(caught.value)).members == [1, 2]
    unchecked = fk.cholesky(batch, check=False)
    assert (unchecked[0] == np.eye(2)).all() and np.isnan(unchecked[1:]).all()
    with pytest.raises(np.linalg.LinAlgError, match="member 0 is singular.* order 2"):
        fk.solve_triangular([[1, 1], [0, 0]], [1, 1])
    with pytest.warns(RuntimeWarning, match="working precision"):
        fk.cholesky([[1, 1], [1, 1 + 2**-52]])


def test_an_error_that_the_first_release_pickled_still_loads():
    error = pickle.loads(b"cferrokern._linalg\nBatchError\n(Vsingular\ntR.")
    assert type(error) is fk.BatchError and str(error) == "singular"
