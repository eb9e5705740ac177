"""Checks the file commands against NumPy.  Usage: against_numpy.py PATH_TO_FERROKERN

FERROKERN_DEVICE picks the device, as for the binary.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np

RNG = np.random.default_rng(0)


def random(shape, dtype="f8"):
    if np.dtype(dtype).kind == "f":
        return RNG.standard_normal(shape).astype(dtype)
    return RNG.integers(0 if np.dtype(dtype).kind in "ub" else -100, 100, shape).astype(dtype)


def reductions():
    for dtype in ["f8", ">f4", "f2", "i1", ">u2", "i4", "u8", "?"]:
        x = random((5, 7, 3), dtype)
        yield ["reduce", "sum", x], x.sum()
        yield ["reduce", "min", np.asfortranarray(x), "--axis", "1"], x.min(axis=1)
        yield ["reduce", "argmax", x], x.argmax()
        yield ["reduce", "argmin", x, "--axis", "0"], x.argmin(axis=0)
        yield ["reduce", "mean", x, "--axis", "-1"], x.mean(axis=-1)
        yield ["reduce", "norm", x], np.linalg.norm(x)
        yield ["reduce", "dot", x, x], np.vdot(x, x)
        yield ["reduce", "dot", x[0, 0], x, "--axis", "-1"], np.vecdot(x[0, 0], x)
    # Long files of narrow integers go in pieces: within a line, across lines, or of whole slabs.
    for dtype, shape, axis in [
        ("u1", (600_001,), 0),
        ("i2", (2, 9, 40_001), 1),
        ("?", (99, 3001), 1),
    ]:
        x, flags = random(shape, dtype), ["--axis", str(axis)] * (len(shape) > 1)
        x.flat[-2] = 101
        for name in ["sum", "min", "max", "argmin", "argmax", "mean"]:
            yield ["reduce", name, x, *flags], getattr(x, name)(axis)
        yield ["reduce", "product", x | True, *flags], (x | True).prod(axis)
        yield ["reduce", "norm", x, *flags], np.linalg.norm(x, axis=axis)
    yield ["reduce", "sum", np.full(3, 1 + 2**-9), "--bfloat16"], np.float32(3)
    x = random((4, 6))
    yield ["reduce", "product", x, "--axis", "-1"], x.prod(axis=-1)
    yield ["reduce", "max", np.array(2.5)], np.array(2.5)
    yield ["reduce", "sum", np.zeros((0, 3)), "--axis", "0"], np.zeros(3)


def maps():
    functions = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
    functions |= {"min": np.minimum, "max": np.maximum}
    pairs = [("f8", "f8"), ("f4", "i2"), ("f2", "f2"), ("i1", "u1"), ("i1", "i1"), ("u8", "i4")]
    for (name, function), (left, right) in zip(functions.items(), pairs, strict=True):
        for a, b in [(left, right), ("f4", "i8"), ("u4", "?")]:
            a, b = random((9, 1, 5), a), random((4, 5), b)
            yield ["map", name, a, b], function(a, b)
        for dtype, number in [("f4", 5.3), ("i2", -3), ("i4", 0.5), ("f2", 1.0004883)]:
            a = random((33,), dtype)
            yield ["map", name, a, str(number)], function(a, number)
    functions = {"neg": np.negative, "abs": np.abs, "sqrt": np.sqrt, "copy": np.copy}
    functions |= {"exp": np.exp, "log": np.log, "tanh": np.tanh, "sin": np.sin, "cos": np.cos}
    for dtype in ["f8", "f4", "f2", "i1", "u2", "i8"]:
        a, b = random((7, 9), dtype), random((9,), dtype)
        for name, function in functions.items():
            yield ["map", name, a], function(a)
        yield ["map", "fill", a, "7"], np.full_like(a, 7)
        yield ["map", "axpby", a, b, "--alpha", "2", "--beta", "1"], 2 * a + b
        for to in ["float16", "float64", "int32", "int8", "bool"]:
            yield ["map", "cast", a, "--to", to], a.astype(to)
    wild = np.array([300.0, -300.7, 1e30, -1e30, np.nan, np.inf, 7.9])
    for to in ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]:
        ends = np.iinfo(to)
        clamped = [
            0 if np.isnan(x) else int(min(max(x, ends.min), ends.max)) for x in wild.tolist()
        ]
        yield ["map", "cast", wild, "--to", to], np.array(clamped, to)
    yield ["map", "cast", np.array([300, -1]), "--to", "uint8"], np.array([44, 255], "u1")
    yield ["map", "floor-div", a, b], a // b
    a, b = np.array([False, True]), np.array([True, True])
    yield ["map", "floor-div", a, b], a // b
    a = np.array([2**64 - 1, 2**32], "u8")
    yield ["map", "cast", a, "--to", "float32"], a.astype("f4")


def products():
    for left, right in [("f8", "f8"), ("f4", ">f4"), ("f4", "i4"), ("u2", "u2"), ("i8", "i4")]:
        a, b = random((2, 37, 20), left), random((20, 11), right)
        yield ["gemm", a, np.asfortranarray(b)], a @ b
    a, b = np.full((100_000, 2), 10**6), np.full((2, 2), 10**6)
    yield ["gemm", a, b], a @ b
    for dtype in ["i8", "u8", "u4"]:
        a = RNG.integers(0, np.iinfo(dtype).max, (9, 9), dtype)
        yield ["gemm", a, a], a @ a
    a, b = random((150, 70), "f2"), random((70, 90), "f2")
    yield ["gemm", a, b, "--explain"], a @ b
    a = np.array([[1 + 2**-7 + 2**-10, 3.0]])
    yield ["gemm", a, a.T, "--bfloat16"], np.array([[(1 + 2**-7) ** 2 + 9]], "f4")
    a, b = random((10, 9), "i1"), random((7, 10), "u1")
    yield ["gemm", a, b, "--transpose-a", "--transpose-b"], a.T.astype("i4") @ b.T
    a = np.array([[2**30]], "i4")
    yield ["gemm", a, a // a, "--alpha", "2.0"], 2.0 * a
    a, v, c = random((6, 4)), random((4,)), random((6,))
    yield ["gemm", a, v, "--alpha", "-2", "--beta", "0.5", "--c", c], -2 * a @ v + 0.5 * c


def inverses():
    for dtype, n in [("f8", 50), ("f4", 7), ("f8", 70)]:
        a = (random((2, n, n)) + n * np.eye(n)).astype(dtype)
        yield ["inverse", a, "--method", "newton"], np.linalg.inv(a)
        yield ["inverse", np.asfortranarray(a[:, ::-1])], np.linalg.inv(a[:, ::-1])
        for b in [random((n,), dtype), random((n, 20), "i2"), random((3, 1, n, 2), "f4")]:
            yield ["solve", a, b], np.linalg.solve(a, b)
    whole = np.array([[0, 2], [3, 1]], "i1")
    yield ["inverse", whole], np.linalg.inv(whole)
    definite, sides = a @ a.mT, a[..., :3]
    yield ["cholesky", np.tril(definite)], np.linalg.cholesky(definite)
    yield ["cholesky", np.triu(definite), "--upper"], np.linalg.cholesky(definite, upper=True)
    for options, matrix in [
        (["positive-definite"], definite),
        (["lower"], np.tril(definite)),
        (["upper", "--transpose"], np.tril(definite)),
    ]:
        yield ["solve", definite, sides, "--assume", *options], np.linalg.solve(matrix, sides)
    unit = np.triu(a / 70, 1) + np.eye(70)
    options = ["--assume", "upper", "--unit-diagonal"]
    yield ["solve", a / 70, sides, *options], np.linalg.solve(unit, sides)
    start = np.eye(70) / 70
    for stop in [["--steps", "8"], ["--tolerance", "1e-12"], ["--steps", "8", "--tolerance", "1"]]:
        yield ["inverse", a, "--method", "newton", "--start", start, *stop], np.linalg.inv(a)


def kronecker_products():
    x, a = np.full(64, 2**44), np.ones((8, 8), "i8")
    yield ["kronmult", x, "-f", a, "-f", a, "--sum"], np.kron(a, a) @ x
    for dtype in ["f8", "i4"]:
        a, d, x = random((2, 1, 3, 3), dtype), random((2,), dtype), random((4, 24), dtype)
        eye = np.eye(24, dtype=dtype)
        dense = np.array([np.kron(matrix[0], eye[:8, :8]) for matrix in a])
        diagonal = np.kron(eye[:12, :12], np.diag(d))
        call = ["kronmult", x, "-f", a, "-f", d, "--identity", "1=4", "--diagonal", "2"]
        yield call, x @ (dense @ diagonal).mT
        yield [*call, "--kronecker-sum"], x @ (dense + eye + diagonal).mT
    for dtype in ["f8", "f4", "i4"]:
        factors = [random(shape, dtype) for shape in [(6, 2, 3), (20, 4), (6, 5, 5)]]
        x, index = random((6, 60), dtype), np.array([4, 0, 4, 4, 1, 0])
        own = [[f[k] if f.ndim == 3 else f for f in factors] for k in range(6)]
        y = np.array([reduce(np.kron, own[k]) @ x[k] for k in range(6)])
        grouped = np.zeros((5, 200), dtype)
        np.add.at(grouped, index, y)
        flags = [word for factor in factors for word in ("-f", np.asfortranarray(factor))]
        yield ["kronmult", x, *flags], y
        yield ["kronmult", x, *flags, "--sum"], y.sum(axis=0, dtype=dtype)
        yield ["kronmult", x, *flags, "--output-index", index], grouped
        yield ["kronmult", x[0], "-f", own[0][0], "-f", own[0][1], "-f", own[0][2]], y[0]


def decompositions():
    rng = np.random.default_rng(5)
    a, b = rng.standard_normal((3, 9, 5)), rng.standard_normal(9)
    square, x = a[:, :5], rng.standard_normal(25)
    symmetric = square[0] + square[0].T
    yield ["qr", a], np.linalg.qr(a, "r")
    yield ["qr", a, "--complete"], np.linalg.qr(a, "complete").R
    yield ["eigh", square], np.linalg.eigvalsh(square)
    yield ["eigh", square, "--upper"], np.linalg.eigvalsh(square, "U")
    yield ["svd", a.mT], np.linalg.svdvals(a)
    yield ["pinv", a, "--rcond", "0.5"], np.linalg.pinv(a, 0.5)
    yield ["lstsq", a, b], np.linalg.pinv(a) @ b
    product = np.kron(square[1], square[2])
    yield ["kronsolve", x, "-f", square[1], "-f", square[2]], np.linalg.solve(product, x)
    shifted = np.kron(symmetric, symmetric) - 0.5 * np.eye(25)
    yield ["kronsolve", x, *["-f", symmetric] * 2, "--shift", "-0.5"], np.linalg.solve(shifted, x)


def newton_schulz():
    for dtype in ["f8", "f4"]:
        x = random((3, 5, 40), dtype)
        u, s, vt = np.linalg.svd(x, full_matrices=False)
        yield ["gram", x], x @ x.mT
        yield ["orthogonalize", x.mT], (u @ vt).mT
        yield ["inverse-sqrt", np.tril(x @ x.mT)], u / s[:, None] @ u.mT
        x = x / np.linalg.matrix_norm(x, keepdims=True)
        cubic = ["--steps", "1", "--coefficients", "1.5,-0.5,0"]
        yield ["orthogonalize", x, *cubic], 1.5 * x - 0.5 * x @ x.mT @ x
    yield ["gemm", x, x.mT, "--precision", "split"], x @ x.mT


def complex_numbers():
    for dtype in ["c8", ">c16"]:
        x, y = ((random((6, 6)) + 1j * random((6, 6))).astype(dtype) for _ in range(2))
        for name in ["conj", "real", "imag"]:
            yield ["map", name, np.asfortranarray(x)], getattr(np, name)(x)
        yield ["map", "add", x, "-1.5+2j"], x + (-1.5 + 2j)
        yield ["map", "sub", x.real.astype("f4"), y], x.real.astype("f4") - y
        yield ["map", "cast", x, "--to", "complex64"], x.astype("c8")
        yield ["reduce", "vdot", x, y], np.vdot(x, y)
        yield ["reduce", "norm", x, "--axis", "0"], np.linalg.norm(x, axis=0)
        yield ["gemm", x, y, "--c", x, "--alpha", "2j", "--beta", "1-1j"], 2j * x @ y + (1 - 1j) * x
        yield ["gemm", x, y, "--transpose-a", "--conjugate-a"], x.conj().T @ y
        factors = y[:2, :2], y[:4, :3]
        yield ["kronmult", x[0], "-f", factors[0], "-f", factors[1]], np.kron(*factors) @ x[0]
        a = x + 4 * np.eye(6, dtype=dtype)
        yield ["inverse", a], np.linalg.inv(a)
        yield (
            ["solve", a, y, "--assume", "lower", "--adjoint"],
            np.linalg.solve(np.triu(a.conj().T), y),
        )
        yield ["eigh", x, "--upper"], np.linalg.eigvalsh(x, "U")
        yield ["svd", x], np.linalg.svdvals(x)


def check(binary, arguments, expected):
    """Returns what is wrong, or None."""
    with tempfile.TemporaryDirectory() as folder:
        words = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                with open(Path(folder, f"{place}.npy"), "wb") as file:
                    np.lib.format.write_array(file, argument, version=(place % 3 + 1, 0))
                argument = f"{place}.npy"
            words.append(argument)
        command = [binary, *words, "-o", "out.npy"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            return f"{words}: status {run.returncode}: {run.stderr}"
        result = np.load(Path(folder, "out.npy"))

    expected = np.asarray(expected)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype.newbyteorder("=")):
        return f"{words}: {result.dtype}{result.shape}, not {expected.dtype}{expected.shape}"
    if words[1] in ("exp", "log", "tanh", "sin", "cos"):
        agrees = np.allclose(result, expected, 4 * np.finfo(result.dtype).eps, 0, equal_nan=True)
    elif words[0] == "map" or result.dtype.kind not in "fc":
        agrees = np.array_equal(result, expected, equal_nan=True)
    else:
        scale = np.abs(expected).max(initial=1e-30)
        agrees = np.allclose(result, expected, rtol=0, atol=50 * np.finfo(result.dtype).eps * scale)
    return None if agrees else f"{words}: the values differ in {expected.dtype}"


def main(binary):
    families = [reductions, maps, products, inverses, kronecker_products, decompositions]
    families += [newton_schulz, complex_numbers]
    with np.errstate(all="ignore"):
        cases = [case for family in families for case in family()]
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda case: check(Path(binary).resolve(), *case), cases)
    failures = [verdict for verdict in verdicts if verdict]
    print(*failures, f"{len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
