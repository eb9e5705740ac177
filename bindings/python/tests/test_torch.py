"""`ferrokern.torch` beside `torch.linalg`. On the simulator the tensors lie on the CPU."""

from functools import partial

import ferrokern as fk
import pytest

torch = pytest.importorskip("torch")

import ferrokern.torch as ft  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402

DEVICE = "cpu" if fk.device().name == "simulator" else "cuda"
DTYPES = [torch.float64, torch.complex128]


def definite(a):
    return a @ a.mH + torch.eye(a.shape[-1], device=DEVICE)


def regular(a):
    return a + 4 * torch.eye(a.shape[-1], device=DEVICE)


def kronmult(factors, x):
    for factor in reversed(factors):
        x = (factor @ x.unflatten(-1, (-1, factor.shape[-1])).mT).flatten(-2)
    return x


def eigh(on, a, **options):
    values, vectors = on.eigh(a + a.mH, **options)
    return values, vectors.abs()


def svd(on, a, **options):
    (u, s, vh), k = on.svd(a, **options), min(a.shape[-2:])
    return s, u[..., :k].abs(), u[..., :k] @ vh[..., :k, :]


class Reference:
    kronmult, matmul, newton_inverse = map(staticmethod, (kronmult, torch.matmul, torch.linalg.inv))

    def __getattr__(self, name):
        return getattr(torch.linalg, name)


def triangular(**options):
    return lambda on, a, b: on.solve_triangular(regular(a), b, **options)


# A function of the module and of random tensors of these shapes.
CASES = {
    "matmul": (lambda on, a, b: on.matmul(a, b), (2, 1, 3, 4), (3, 4, 2)),
    "matmul by one matrix": (lambda on, a, b: on.matmul(a, b), (2, 3, 4), (4, 2)),
    "matmul of vectors": (lambda on, a, b: on.matmul(a, on.matmul(b, a)), (3,), (3, 3)),
    "kronmult": (lambda on, a, b, x: on.kronmult([a, b], x), (3, 2), (2, 2, 4), (3, 1, 8)),
    "inv": (lambda on, a: on.inv(regular(a)), (2, 3, 3)),
    "newton_inverse": (lambda on, a: on.newton_inverse(regular(a)), (2, 3, 3)),
    "solve": (lambda on, a, b: on.solve(regular(a), b), (3, 3), (2, 3, 2)),
    "solve for vectors": (lambda on, a, b: on.solve(regular(a), b), (2, 3, 3), (2, 3)),
    "solve on the right": (lambda on, a, b: on.solve(regular(a), b, left=False), (3, 3), (2, 3)),
    "slogdet": (lambda on, a: tuple(on.slogdet(a)), (2, 3, 3)),
    "cholesky": (lambda on, a: on.cholesky(definite(a)), (2, 3, 3)),
    "upper cholesky": (lambda on, a: on.cholesky(definite(a), upper=True), (3, 3)),
    "triangular": (triangular(upper=True), (2, 3, 3), (3, 2)),
    "unit triangular": (triangular(upper=True, left=False, unitriangular=True), (3, 3), (2, 3)),
    "tall qr": (lambda on, a: tuple(on.qr(a)), (2, 4, 3)),
    "wide qr": (lambda on, a: tuple(on.qr(a, "complete")), (2, 2, 4)),
    "tall lstsq": (lambda on, a, b: on.lstsq(a, b).solution, (2, 5, 3), (2, 5, 2)),
    "wide lstsq": (lambda on, a, b: on.lstsq(a, b).solution, (2, 4), (2,)),
    "eigh": (eigh, (2, 3, 3)),
    "upper eigh": (lambda on, a: eigh(on, a, UPLO="U"), (3, 3)),
    "tall svd": (svd, (2, 4, 3)),
    "wide svd": (lambda on, a: svd(on, a, full_matrices=False), (2, 4)),
}


def random(*shapes, dtype=torch.float64, requires_grad=True):
    generator = torch.Generator().manual_seed(0)
    drawn = (torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes)
    return [tensor.to(DEVICE).requires_grad_(requires_grad) for tensor in drawn]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives(name, dtype):
    function, *shapes = CASES[name]
    tensors, ours = random(*shapes, dtype=dtype), lambda *tensors: function(ft, *tensors)
    torch.testing.assert_close(ours(*tensors), function(Reference(), *tensors))
    assert torch.autograd.gradcheck(ours, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, tensors, fast_mode=True)


@pytest.mark.parametrize("name", CASES)
def test_vmap_over_each_operand(name):
    function, *shapes = CASES[name]
    for mapped, shape in enumerate(shapes):
        tensors = random(*shapes[:mapped], (*shape, 2), *shapes[mapped + 1 :], requires_grad=False)

        def ours(own, tensors=tensors, mapped=mapped):
            return function(ft, *tensors[:mapped], own, *tensors[mapped + 1 :])

        found = torch.vmap(ours, -1)(tensors[mapped])
        second = found[1] if torch.is_tensor(found) else tuple(result[1] for result in found)
        torch.testing.assert_close(second, ours(tensors[mapped][..., 1]))


@pytest.mark.parametrize(
    "name",
    ["matmul", "inv", "solve", "slogdet", "cholesky", "solve_triangular", "qr", "eigh", "svd"],
)
def test_out_is_written_and_rules_out_gradients(name):
    a, b = random((2, 3, 3), (3, 2), requires_grad=False)
    operands = (definite(a), b) if "solve" in name or name == "matmul" else (definite(a),)
    call = partial(getattr(ft, name), *operands, **{"upper": True} if "tri" in name else {})
    expected = call()
    out = a.new_empty(0) if torch.is_tensor(expected) else [a.new_empty(0) for _ in expected]
    torch.testing.assert_close((call(out=out), out), (expected, expected))
    operands[0].requires_grad_()
    with pytest.raises(RuntimeError, match="no gradients"):
        call(out=out)


def test_opcheck():
    a, b, tall, x = random((2, 3, 3), (3, 2), (2, 4, 3), (2, 6))
    a = definite(a).detach().requires_grad_()
    for name, *arguments in [
        ("matmul", tall, b),
        ("kronmult", [a, b], x, [False, False]),
        ("inv", a, True),
        ("newton_inverse", a, None, None, None, None, True),
        ("solve", a, b, True),
        ("slogdet", a),
        ("cholesky", a, True),
        ("solve_triangular", a, b, False, False, False),
        ("qr", tall, "reduced"),
        ("lstsq", a, b, None, True),
        ("eigh", a, "L", True),
        ("svd", tall, False, True),
    ]:
        torch.library.opcheck(getattr(torch.ops.ferrokern, name).default, tuple(arguments))


def loss(*tensors):
    tensors, total = list(tensors), 0
    for function, *shapes in CASES.values():
        found = function(ft, *(tensors.pop(0) for _ in shapes))
        total += sum(part.sin().sum() for part in (found if isinstance(found, tuple) else [found]))
    return total


def compare_compiled(**options):
    tensors = random(*(shape for _, *shapes in CASES.values() for shape in shapes))
    compiled = torch.compile(loss, fullgraph=True, **options)
    for _ in range(4):
        found, expected = (torch.autograd.grad(own(*tensors), tensors) for own in (compiled, loss))
        torch.testing.assert_close(found, expected)
        del found
        for tensor in tensors:
            tensor.detach().mul_(1.01)


def test_forward_and_backward_compile_as_one_graph():
    compare_compiled(backend="aot_eager")


def test_failures_and_other_types():
    a = torch.tensor([[[2.0, 0], [0, 4]], [[1, 1], [1, 1]]], device=DEVICE)
    with pytest.raises(torch.linalg.LinAlgError, match="member 1 is singular"):
        ft.inv(a)
    assert ft.inv(a, check=False).isnan().all(-1).all(-1).tolist() == [False, True]
    with pytest.raises(TypeError, match="differ"):
        ft.matmul(a, a.double())
    with pytest.raises(TypeError, match="int32"):
        ft.matmul(a.int(), a.int())
    with pytest.raises(RuntimeError, match="reduced"):
        ft.qr(*random((3, 2)), "complete").Q.sum().backward()
    assert torch.equal(ft.matmul(a.bfloat16(), a.bfloat16()), (a @ a).bfloat16())
    torch.testing.assert_close(ft.qr(a[0], "r"), (a.new_empty(0), a[0]))


def test_equal_values_have_a_gradient_and_a_tall_system_its_residuals():
    a = torch.eye(3, dtype=torch.float64, device=DEVICE, requires_grad=True)
    for values in (ft.eigh(a).eigenvalues, ft.svd(a).S):
        torch.testing.assert_close(torch.autograd.grad(values.sum(), a)[0], a)
    a, b = random((5, 2), (5, 3))
    expected = torch.linalg.lstsq(a, b, driver="gels").residuals
    torch.testing.assert_close(ft.lstsq(a, b).residuals, expected)


def test_equal_values_give_no_gradient_of_a_loss_that_uses_their_vectors():
    a = torch.eye(2, dtype=torch.float64, device=DEVICE, requires_grad=True)
    (values, vectors), (u, s, vh) = ft.eigh(a), ft.svd(a)
    for scaled in (lambda values: values, torch.log):
        for rebuilt in (vectors * scaled(values) @ vectors.T, u * scaled(s) @ vh):
            assert torch.autograd.grad(rebuilt[0, 1], a, retain_graph=True)[0].isnan().any()


@pytest.mark.parametrize("name", CASES)
def test_forward_mode_is_refused(name):
    function, *shapes = CASES[name]
    tensors = tuple(random(*shapes, requires_grad=False))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda *own: function(ft, *own), tensors, tensors)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        function(ft, *(forward_ad.make_dual(tensor, tensor) for tensor in tensors))
