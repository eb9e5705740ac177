"""Complex arrays, against NumPy."""

import ferrokern as fk
import numpy as np
import pytest

TYPES = ["complex64", "complex128"]


def noise(dtype, *shape):
    parts = np.random.default_rng(len(shape)).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def assert_like(found, expected):
    assert found.dtype == expected.dtype
    tolerance = 100 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", TYPES)
def test_each_operation(arrays, dtype):
    x, y = noise(dtype, 5, 7), noise(dtype, 2, 5, 7)[1]
    a, b = arrays.make(x), arrays.make(y)
    for name in ["negative", "conj", "abs", "exp", "real", "imag"]:
        assert_like(arrays.read(getattr(fk, name)(a)), getattr(np, name)(x))
    for name in ["add", "subtract", "multiply", "divide", "vecdot", "vdot"]:
        assert_like(arrays.read(getattr(fk, name)(a, b)), getattr(np, name)(x, y))
    for name in ["sum", "prod", "mean"]:
        assert_like(arrays.read(getattr(fk, name)(a, 0)), getattr(np, name)(x, 0))
    assert_like(arrays.read(fk.norm(a, axis=1)), np.linalg.norm(x, axis=1))
    assert_like(arrays.read(fk.axpby(2j, a, 0.5, b)), 2j * x + 0.5 * y)
    assert_like(arrays.read(fk.matmul(a, arrays.make(y.T.copy()), alpha=1j)), 1j * x @ y.T)


@pytest.mark.parametrize(
    "other", ["bool", "int8", "int16", "int32", "uint64", "float16", "float32", "float64", *TYPES]
)
def test_types_promote_as_in_numpy(other):
    x = np.arange(3).astype(other)
    for operand in [1j, np.complex64(2j), *(noise(dtype, 3) for dtype in TYPES)]:
        assert_like(np.asarray(fk.multiply(x, operand)), x * operand)
    for dtype in TYPES:
        assert_like(fk.matmul(x, noise(dtype, 3, 2)), x @ noise(dtype, 3, 2))
        assert_like(fk.astype(x, dtype), x.astype(dtype))
    for name in ["real", "imag", "conj"]:
        found, expected = getattr(fk, name)(x), getattr(np, name)(x)
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_outputs_that_are_read_or_overlap():
    a, c = noise("complex128", 4, 4), noise("complex128", 2, 4, 4)[0]
    expected = a @ a + (1 - 2j) * c
    assert_like(fk.matmul(a, a, out=c, beta=1 - 2j), expected)
    for name in ["abs", "imag"]:
        z = fk.to_device(a)
        assert_like(np.asarray(getattr(fk, name)(z, out=z)), getattr(np, name)(a) + 0j)


@pytest.mark.filterwarnings("error")
def test_real_operands_with_complex_scalars_and_outputs():
    a, c = np.arange(4.0).reshape(2, 2), noise("complex128", 2, 2)
    assert_like(fk.matmul(a, a, alpha=np.complex128(1j)), 1j * a @ a)
    assert_like(fk.matmul(a, a, out=c.copy(), beta=1), a @ a + c)
    assert_like(fk.add(a.astype("i2"), a.astype("i2"), out=c), 2 * a + 0j)


def test_a_lazy_conjugate_is_not_taken_for_its_memory(torch):
    z = torch.tensor([1j]).cuda()
    assert fk.sum(z).item() == 1j
    with pytest.raises(BufferError, match="resolve_conj"):
        fk.sum(z.conj())
