"""Every function against NumPy, on the arrays of every library."""

from functools import reduce
from pathlib import Path

import ferrokern as fk
import numpy as np
import pytest

RNG = np.random.default_rng(0)
DTYPES = ["float64", "float32", "float16", "int32", "int64"]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


def random(shape, dtype="float64"):
    if np.dtype(dtype).kind == "f":
        return RNG.standard_normal(shape).astype(dtype)
    return RNG.integers(1, 9, shape).astype(dtype)


def regular(*shape, dtype="float64"):
    return random(shape, dtype) + 2 * shape[-1] * np.eye(shape[-1], dtype=dtype)


def assert_agrees(result, expected, roundings=100):
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f" or roundings == 0:
        return np.testing.assert_array_equal(result, expected)
    bound = min(roundings * np.finfo(expected.dtype).eps, 0.01)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(result, expected, rtol=0, atol=bound * scale)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(arrays, dtype):
    x, y = random((5, 4), dtype), random((4,), dtype)
    own, other = arrays.make(x), arrays.make(y)
    for name in ["sum", "prod", "min", "max", "argmin", "argmax", "mean", "norm"]:
        model = getattr(np.linalg if name == "norm" else np, name)
        for options in [{}, {"axis": 0}, {"axis": -1, "keepdims": True}, {"keepdims": True}]:
            assert_agrees(arrays.read(getattr(fk, name)(own, **options)), model(x, **options))
    assert_agrees(arrays.read(fk.vdot(own, own)), np.vdot(x, x))
    assert_agrees(arrays.read(fk.vecdot(other, own)), np.vecdot(y, x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_elementwise(arrays, dtype):
    x, y, single = random((5, 1, 7), dtype), random((3, 7), dtype), random((7,), "float32")
    own = arrays.make(x)
    for name in ["negative", "abs", "sqrt", "exp", "log", "tanh", "sin", "cos"]:
        assert_agrees(arrays.read(getattr(fk, name)(own)), getattr(np, name)(x), 4)
    for name in ["add", "subtract", "multiply", "divide", "minimum", "maximum"]:
        ours, model = getattr(fk, name), getattr(np, name)
        for other in [y, single]:
            assert_agrees(arrays.read(ours(own, arrays.make(other))), model(x, other), 0)
        for other in [3, 2.5, single, np.float64(0.1)]:
            assert_agrees(arrays.read(ours(other, own)), model(other, x), 0)
    assert_agrees(arrays.read(fk.axpby(2, own, -3, arrays.make(y))), 2 * x - 3 * y, 4)
    assert_agrees(arrays.read(fk.astype(own, np.float16)), x.astype(np.float16), 0)
    if "int" in dtype:
        assert_agrees(arrays.read(fk.floor_divide(own, -2)), x // -2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_products(arrays, dtype):
    for left, right in [((2, 9, 30), (30, 5)), ((30,), (30,)), ((4, 0), (0, 3))]:
        a, b = random(left, dtype), random(right, dtype)
        assert_agrees(arrays.read(fk.matmul(arrays.make(a), arrays.make(b))), a @ b)
    a, b = 10 * random((4, 40), "int8"), 30 * random((40, 3), "uint8")
    assert_agrees(arrays.read(fk.matmul(arrays.make(a), arrays.make(b))), a.astype("int32") @ b)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_inverses(arrays, dtype):
    a, b = regular(3, 6, 6, dtype=dtype), random((6, 2), dtype)
    own, inverse = arrays.make(a), np.linalg.inv(a)
    start = arrays.make(0.9 * inverse)
    for result in [fk.inv(own), fk.newton_inverse(own), fk.newton_inverse(own, start, steps=6)]:
        assert_agrees(arrays.read(result), inverse)
    assert_agrees(arrays.read(fk.solve(own, arrays.make(b))), np.linalg.solve(a, b))
    assert_agrees(arrays.read(fk.det(own)), np.linalg.det(a))
    for result, expected in zip(fk.slogdet(own), np.linalg.slogdet(a), strict=True):
        assert_agrees(arrays.read(result), expected)

    lu = fk.LU(own)
    assert_agrees(arrays.read(lu.solve(arrays.make(b[:, 0]))), np.linalg.solve(a, b[:, 0]))
    assert_agrees(arrays.read(lu.inv()), inverse)
    factors = arrays.read(lu.factors())
    assert_agrees(
        (np.tril(factors, -1) + np.eye(6, dtype="f4")) @ np.triu(factors), a + 0 * inverse
    )
    assert arrays.read(lu.pivots()).tolist() == [[1, 2, 3, 4, 5, 6]] * 3
    np.testing.assert_allclose(lu.rcond(), 1 / np.linalg.cond(a, np.inf), rtol=1e-3)


def test_a_bad_member_is_named_and_spoils_no_other(arrays):
    batch = arrays.make(np.array([np.eye(3), np.diag([1.0, 1, 0])]))
    for invert in [fk.inv, fk.newton_inverse]:
        with pytest.raises(np.linalg.LinAlgError, match="member 1") as caught:
            invert(batch)
        assert caught.value.members == [1]
        assert_agrees(arrays.read(caught.value.result)[0], np.eye(3))
    assert np.isnan(arrays.read(fk.inv(batch, check=False))[1]).all()
    assert arrays.read(fk.det(batch)).tolist() == [1, 0]
    with pytest.warns(RuntimeWarning, match="working precision"):
        fk.inv(arrays.make(np.diag([1, 1e-20])))


def test_a_result_that_cannot_be_trusted_is_told(arrays):
    for options in [{}, {"tolerance": 1e-12, "fall_back": True}]:
        with pytest.raises(fk.BatchError, match="member 0"):
            fk.newton_inverse(arrays.make(np.array([[1.0, -3], [-1, 3]])), **options)
    with pytest.warns(RuntimeWarning, match="working precision"):
        x = fk.newton_inverse(arrays.make(np.diag([1, 1e-20])), fall_back=True)
    assert arrays.read(x)[1, 1] == 1e20
    wilkinson = np.eye(64) - np.tril(np.ones((64, 64)), -1)
    wilkinson[:, -1] = 1
    with pytest.warns(RuntimeWarning, match="element growth"):
        fk.solve(arrays.make(wilkinson), arrays.make(random(64)))


def test_kronmult(arrays):
    factors, x = [random((6, 2, 3)), random((5, 4))], random((6, 12))
    own, own_x = [arrays.make(factor) for factor in factors], arrays.make(x)

    def item(factor, vector):
        return reduce(np.kron, [factors[0][factor], factors[1]]) @ x[vector]

    y = np.array([item(k, k) for k in range(6)])
    assert_agrees(arrays.read(fk.kronmult(own, own_x, alpha=2)), 2 * y)
    assert_agrees(arrays.read(fk.kronmult(own, own_x, sum=True)), y.sum(0))
    indices = {
        "factor_index": [[5, 0, 1]],
        "input_index": np.array([2, 2, 3]),
        "output_index": (2, 0, 2),
    }
    expected = np.array([item(0, 2), np.zeros(10), item(5, 2) + item(1, 3)])
    assert_agrees(arrays.read(fk.kronmult(own, own_x, **indices)), expected)
    plan = fk.KronmultPlan(own, own_x, **indices)
    for alpha in [1, -3]:
        assert_agrees(arrays.read(plan(own, own_x, alpha=alpha)), alpha * expected)


def test_kronmult_broadcasts_and_takes_structured_factors(arrays):
    a, d, x = random((2, 1, 3, 3)), random((4, 2)), random((1, 30))
    factors, own_x = [arrays.make(a), 5, fk.Diagonal(arrays.make(d))], arrays.make(x)

    def product(a, d):
        return reduce(np.kron, [a, np.eye(5), np.diag(d)]) @ x[0]

    def kronecker_sum(a, d):
        return product(a, np.ones(2)) + x[0] + product(np.eye(3), d)

    for is_sum, operator in [(False, product), (True, kronecker_sum)]:
        y = np.array([[operator(matrix[0], entries) for entries in d] for matrix in a])
        assert_agrees(arrays.read(fk.kronmult(factors, own_x, kronecker_sum=is_sum)), y)
        plan = fk.KronmultPlan(factors, own_x, kronecker_sum=is_sum, sum=True)
        assert_agrees(arrays.read(plan(factors, own_x)), y.sum((0, 1)))
    with pytest.raises(ValueError, match="other identities"):
        plan([5, factors[0], factors[2]], own_x)
    with pytest.raises(ValueError, match="order -1"):
        fk.kronmult([np.int64(-1)], own_x)


def test_kronmult_takes_indices_where_they_lie(arrays):
    a, x, rng = random((7, 3, 3)), random((9, 6)), np.random.default_rng(1)
    blocks, inputs, outputs = (rng.integers(0, rows, 500) for rows in (7, 9, 300))
    expected = np.zeros((outputs.max() + 1, 6))
    np.add.at(expected, outputs, (x[inputs].reshape(-1, 2, 3) @ a[blocks].mT).reshape(-1, 6))
    factors, own_x = [2, arrays.make(a)], arrays.make(x)
    indices = {
        "factor_index": [None, arrays.make(blocks.astype("int32"))],
        "input_index": inputs,
        "output_index": arrays.make(outputs),
    }
    assert_agrees(arrays.read(fk.kronmult(factors, own_x, **indices)), expected)
    for bad, words in [(9, "row 9"), (-1, "negative|row -1")]:
        with pytest.raises(ValueError, match=words):
            fk.kronmult([6], own_x, input_index=arrays.make(np.array([0, bad])))


def test_out_may_be_an_input(arrays):
    a = regular(40, 40)
    own, single = arrays.make(a), arrays.make(np.zeros(40, "float32"))
    if arrays.name == "jax":
        with pytest.raises(TypeError, match="cannot be written"):
            fk.add(own, 1, out=own)
        return
    assert fk.add(own, own, out=own) is own
    fk.matmul(own, own, out=own, alpha=0.5, beta=2)
    fk.inv(own, out=own)
    fk.kronmult([arrays.make(np.eye(40))], own, out=own, beta=2)
    expected = 3 * np.linalg.inv(2 * a @ a + 4 * a)
    assert_agrees(arrays.read(own), expected)
    assert_agrees(arrays.read(fk.sum(own, 0, out=single)), expected.sum(0).astype("float32"))
    fk.copyto(own, single)
    fk.copyto(single, 7)
    assert (arrays.read(own) == expected.sum(0).astype("float32")).mean() > 0.9
    assert (arrays.read(single) == 7).all()


def test_out_loses_nothing_that_it_holds(arrays):
    if arrays.name == "jax":
        pytest.skip("its arrays cannot be written to")
    one, half = arrays.make(np.ones((1, 1), "int32")), arrays.make(np.full((1, 1), 300, "float16"))
    with pytest.raises(TypeError, match="adding i32 to an output of i64"):
        fk.matmul(one, one, out=arrays.make(np.array([[2**40]])), beta=1)
    wide = arrays.make(np.full((1, 1), np.nan, "float32"))
    fk.axpby(2, half, 0, wide, out=wide)
    assert arrays.read(fk.matmul(half, half, out=wide, beta=1)) == 90600


def test_errors_are_numpys(arrays):
    x, whole = arrays.make(np.ones((2, 3))), arrays.make(np.ones(3, "int32"))
    for error, words, refused in [
        (ValueError, "broadcast", lambda: fk.add(x, arrays.make(np.ones(2)))),
        (ValueError, "cannot multiply", lambda: fk.matmul(x, x)),
        (ValueError, "no elements", lambda: fk.max(arrays.make(np.ones(0)))),
        (ValueError, "beta", lambda: fk.matmul(x, whole, beta=1)),
        (ValueError, "row 2", lambda: fk.kronmult([np.eye(3)], x, input_index=[2])),
        (ValueError, "differs", lambda: fk.vecdot(x, arrays.make(np.ones(1)))),
        (np.exceptions.AxisError, "axis 2", lambda: fk.sum(x, 2)),
        (np.linalg.LinAlgError, "square", lambda: fk.inv(x)),
        (OverflowError, "int32", lambda: fk.add(whole, 2**40)),
        (OverflowError, "int", lambda: fk.add(whole, 2**63)),
        (TypeError, "complex", lambda: fk.LU(np.eye(2)).solve(np.ones(2, complex))),
        (TypeError, "written", lambda: fk.sum(x, 0, out=whole)),
        (TypeError, "no kernel", lambda: fk.add(x, np.ones(3, np.clongdouble))),
    ]:
        with pytest.raises(error, match=words):
            refused()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint32", "uint64", ">f4"])
def test_other_types_on_the_host(dtype):
    x = np.asfortranarray(30 * random((4, 6), "int32")).astype(dtype)[::-1, ::2]
    for name in ["sum", "max", "mean", "abs", "sqrt"]:
        expected = getattr(np, name)(x)
        assert_agrees(getattr(fk, name)(x), expected.astype(expected.dtype.name), 2)
    assert_agrees(fk.add(x, x), x + x)


def test_types_are_numpys():
    dtypes = [np.dtype(code) for code in "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()]
    arrays = [np.ones((1, 1), dtype) for dtype in dtypes]
    of_one = "negative abs sqrt sin sum prod min argmax mean".split()
    calls = [(name, [x]) for name in of_one for x in arrays]
    of_two = "add subtract divide maximum".split()
    calls += [(name, [x, y]) for name in of_two for x in arrays for y in [*arrays, True, 1, 1.0]]
    calls += [(name, [x, y]) for name in ["vdot", "matmul"] for x in arrays[2:] for y in arrays[:5]]
    for name, operands in calls:
        try:
            expected = getattr(np, name)(*operands)
        except TypeError:
            with pytest.raises(TypeError):
                getattr(fk, name)(*operands)
            continue
        are_bytes = name == "matmul" and [x.dtype.char for x in operands] == ["b", "B"]
        assert_agrees(
            getattr(fk, name)(*operands), expected.astype("i4") if are_bytes else expected
        )


def test_uint64_wraps_but_is_never_misordered():
    huge = np.array([2**64 - 1, 3], "uint64")
    assert_agrees(fk.add(huge, 2**63), huge + 2**63)
    assert_agrees(fk.mean(huge), huge.mean())
    for refused in [lambda: fk.max(huge), lambda: fk.minimum(huge[1:], 2**63)]:
        with pytest.raises(ValueError, match="cannot hold"):
            refused()


def test_a_host_array_converts_to_any_type():
    assert fk.astype([[300.0, -7.9, np.nan]], "int8").tolist() == [[127, -7, 0]]
    assert fk.astype(np.array([300, -1], ">i4"), np.uint8).tolist() == [44, 255]
    assert fk.astype([0.5, 0], bool).tolist() == [True, False]
    assert fk.astype(np.array(2**64 - 1, "uint64"), "float32") == np.float32(2**64)


def test_halves_are_solved_in_float32(arrays):
    a, x = regular(3, 4, 4, dtype="float16"), random((16,), "float16")
    own, wide = arrays.make(a), a.astype("float32")
    for result in [fk.inv(own), fk.newton_inverse(own), fk.LU(own).inv()]:
        assert_agrees(arrays.read(result), np.linalg.inv(wide).astype("float16"), 2)
    expected = (np.kron(wide[0], wide[1]) @ x).astype("float16")
    factors = [arrays.make(a[0]), arrays.make(a[1])]
    assert_agrees(arrays.read(fk.kronmult(factors, arrays.make(x))), expected, 2)
    with pytest.warns(RuntimeWarning, match="not finite in float16"):
        fk.inv(arrays.make(np.full((1, 1), 1e-6, "float16")))


def test_a_fraction_makes_a_product_of_integers_a_float(arrays):
    a = random((3, 3), "int32")
    own = arrays.make(a)
    assert_agrees(arrays.read(fk.matmul(own, own, alpha=2.0)), 2 * a @ a)
    assert_agrees(arrays.read(fk.matmul(own, own, alpha=0.5)), 0.5 * a @ a)


def test_lists_and_numbers_on_the_host():
    assert type(fk.sum([1.5, 2])) is np.float64
    assert (fk.add(1, 2), fk.divide(1, [2]).tolist()) == (3, [0.5])
    assert fk.matmul([[1, 2], [3, 4]], [[1, 2], [3, 4]]).tolist() == [[7, 10], [15, 22]]
    assert fk.matmul([2**53 + 1], [1]) == 2**53 + 1


def test_the_example_in_the_manual():
    folders = [Path(__file__).parent.parent, Path(__file__).parent / "../../../docs"]
    manual = next(page for folder in folders if (page := folder / "python.md").exists())
    names = {}
    exec(manual.read_text().split("```python")[1].split("```")[0], names)
    np.testing.assert_allclose(np.einsum("kij,kj->ki", names["a"], names["y"]), 1)
