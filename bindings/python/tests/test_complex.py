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


def adjoint(a):
    return a.conj().mT


@pytest.mark.parametrize("dtype", TYPES)
def test_solutions_and_determinants(arrays, dtype):
    x, y = noise(dtype, 3, 5, 5) + 4 * np.eye(5, dtype=dtype), noise(dtype, 5, 2)
    a, b, read = arrays.make(x), arrays.make(y), arrays.read
    for name in ["inv", "det", "pinv"]:
        assert_like(read(getattr(fk, name)(a)), getattr(np.linalg, name)(x))
    assert_like(read(fk.newton_inverse(a)), np.linalg.inv(x))
    for solve in [fk.solve, fk.lstsq]:
        assert_like(read(solve(a, b)), np.linalg.solve(x, y))
    for found, expected in zip(fk.slogdet(a), np.linalg.slogdet(x), strict=True):
        assert_like(read(found), expected)
    lu, qr = fk.LU(a), fk.QR(a)
    for trans, turn in [("N", np.asarray), ("T", np.matrix_transpose), ("C", adjoint)]:
        assert_like(read(lu.solve(b, trans=trans)), np.linalg.solve(turn(x), y))
        assert_like(read(fk.solve_triangular(a, b, trans)), np.linalg.solve(turn(np.triu(x)), y))
        assert_like(read(qr.apply(b, trans=trans)), turn(np.linalg.qr(x).Q) @ y)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_hermitian_matrices_from_either_half(arrays, dtype, upper):
    root, y = noise(dtype, 3, 4, 9), noise(dtype, 4, 2)
    x, read = root @ adjoint(root), arrays.read
    a = arrays.make(np.triu(x) if upper else np.tril(x))
    cholesky = fk.Cholesky(a, upper=upper)
    for factor in [cholesky.factor(), fk.cholesky(a, upper=upper)]:
        assert_like(read(factor), np.linalg.cholesky(x, upper=upper))
    assert_like(read(cholesky.solve(arrays.make(y))), np.linalg.solve(x, y))
    assert_like(read(cholesky.inv()), np.linalg.inv(x))
    assert_like(read(cholesky.logdet()), np.linalg.slogdet(x).logabsdet)
    values, z = map(read, fk.eigh(a, "U" if upper else "L"))
    assert_like(values, np.linalg.eigvalsh(x))
    assert_like(z * values[:, None] @ adjoint(z) / 10, x / 10)


@pytest.mark.parametrize("dtype", TYPES)
def test_singular_values_are_real(arrays, dtype):
    x = noise(dtype, 2, 3, 6)
    u, values, vh = map(arrays.read, fk.svd(arrays.make(x), full_matrices=False))
    assert_like(values, np.linalg.svdvals(x))
    assert_like(u * values[:, None] @ vh, x)


def test_conjugated_operands_and_gates():
    a, b = noise("complex128", 4, 4), noise("complex128", 2, 4, 3)
    assert_like(fk.matmul(a.T, b, conjugate_a=True), adjoint(a) @ b)
    assert_like(fk.matmul(a.real, b, conjugate_b=True), a.real @ b.conj())
    x = np.arange(16.0)
    assert_like(fk.kronmult([a, a.T], x), np.kron(a, a.T) @ x)
    assert_like(fk.kronmult([a.real] * 2, x, alpha=2j), 2j * np.kron(a.real, a.real) @ x)


def test_a_lazy_conjugate_is_not_taken_for_its_memory(torch):
    for shape in [(3, 1), (1, 1), (1, 3), (70, 70)]:
        x = noise("complex128", *shape)
        for z in [torch.tensor(x), torch.tensor(x).cuda()]:
            read = lambda result: torch.as_tensor(result).cpu().numpy()  # noqa: E731
            assert_like(read(fk.sum(z.conj())), x.conj().sum())
            assert_like(read(fk.matmul(z.mH, z)), adjoint(x) @ x)
            assert_like(read(fk.matmul(z, z.mH, conjugate_b=True)), x @ x.T)
    with pytest.raises(BufferError, match="lazily"):
        fk.add(z, 1, out=z.conj())
