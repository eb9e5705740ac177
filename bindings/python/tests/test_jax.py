"""`ferrokern.jax` beside `jax.numpy.linalg`. Without a GPU the arrays lie on the CPU."""

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_enable_x64", True)

import ferrokern.jax as fj  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402


def definite(a):
    return a @ a.mT.conj() + jnp.eye(a.shape[-1])


def eigh(on, a, **options):
    values, vectors = on.eigh(a, **options)
    return values, abs(vectors)


class Reference:
    def __getattr__(self, name):
        return getattr(jnp.linalg, name)

    def kronmult(self, factors, x):
        for a in reversed(factors):
            x = a @ x.reshape(*x.shape[:-1], -1, a.shape[-1]).mT
            x = x.reshape(*x.shape[:-2], -1)
        return x


CASES = {
    "kronmult": (lambda on, a, b, x: on.kronmult([a, b], x), (3, 2), (2, 2, 4), (3, 1, 8)),
    "inv": (lambda on, a: on.inv(definite(a)), (2, 3, 3)),
    "solve": (lambda on, a, b: on.solve(a + 4 * jnp.eye(3), b), (3, 3), (2, 3, 2)),
    "solve for a vector": (lambda on, a, b: on.solve(definite(a), b), (2, 3, 3), (3,)),
    "cholesky": (lambda on, a: on.cholesky(definite(a), upper=True), (2, 3, 3)),
    "eigh": (eigh, (2, 3, 3)),
}


def random(*shapes, is_complex=False):
    draw = np.random.default_rng(0).standard_normal
    return [jnp.asarray(draw(shape) + (1j * draw(shape) if is_complex else 0)) for shape in shapes]


def assert_close(found, expected):
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-11), found, expected)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives_under_jit(name, is_complex):
    function, *shapes = CASES[name]
    arrays, ours = random(*shapes, is_complex=is_complex), jax.jit(lambda *own: function(fj, *own))
    assert_close(ours(*arrays), jax.jit(lambda *own: function(Reference(), *own))(*arrays))
    check_grads(ours, arrays, order=2, modes=["rev"], eps=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_vmap_of_a_gradient_over_each_operand(name):
    function, *shapes = CASES[name]
    for mapped, shape in enumerate(shapes):
        arrays = random(*shapes[:mapped], (*shape, 2), *shapes[mapped + 1 :])
        axes = [-1 if place == mapped else None for place in range(len(shapes))]

        def gradients(on, arrays=arrays, axes=axes):
            def loss(*own):
                return sum(jnp.sin(part).sum() for part in jax.tree.leaves(function(on, *own)))

            return jax.jit(jax.vmap(jax.grad(loss, range(len(arrays))), axes))(*arrays)

        assert_close(gradients(fj), gradients(Reference()))


def test_failures_types_and_shapes():
    x = fj.inv(jnp.array([[[2, 0], [0, 4]], [[1, 1], [1, 1]]], jnp.float32))
    assert (
        x.dtype == jnp.float32 and x[0].tolist() == [[0.5, 0], [0, 0.25]] and jnp.isnan(x[1]).all()
    )
    assert fj.inv([[2]]).tolist() == [[0.5]] and fj.inv(jnp.zeros((0, 2, 2))).shape == (0, 2, 2)
    lower = jnp.array([[4.0, jnp.nan], [2, 5]])
    assert fj.cholesky(lower, upper=True, symmetrize_input=False).tolist() == [[2, 1], [0, 2]]
    with pytest.raises(ValueError, match="square"):
        fj.inv(jnp.ones((2, 3)))
    with pytest.raises(Exception, match="kronmult.*5"):
        fj.kronmult([jnp.eye(2)], jnp.ones(5)).block_until_ready()


def test_only_the_triangle_that_is_read_gets_a_gradient():
    a = jnp.array([[4.0, 7], [2, 5]])
    found = jax.grad(lambda a: fj.cholesky(a, symmetrize_input=False)[1, 0])(a)
    assert_close(found, jnp.array([[-0.125, 0], [0.5, 0]]))
    found = jax.grad(lambda a: (fj.eigh(a, "U", False).eigenvalues ** 2).sum())(a)
    assert_close(found, jnp.array([[8.0, 28], [0, 10]]))


def test_equal_values_have_a_gradient_unless_their_vectors_are_used():
    def logarithm(a):
        values, vectors = fj.eigh(a)
        return (vectors * jnp.log(values) @ vectors.T)[0, 1]

    assert jnp.isnan(jax.grad(logarithm)(jnp.eye(2))).any()
    assert_close(jax.jit(jax.grad(lambda a: fj.eigh(a).eigenvalues.sum()))(jnp.eye(2)), jnp.eye(2))
