"""Kernels as functions of JAX."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import liangyi as ti

pytestmark = pytest.mark.interop
Array = ti.types.ndarray()


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    with module.enable_x64():
        yield module


@ti.kernel
def layer(x: Array, w: Array, gain: float, y: Array):
    for i in y:
        total = 0.0
        for j in range(x.shape[0]):
            total += w[i, j] * x[j]
        y[i] = ti.tanh(gain * total)


def test_jit_grad_and_vmap(jax):
    jnp, apply = jax.numpy, ti.ad.jax_function(layer)
    rng = np.random.default_rng(0)
    x, w = jnp.array(rng.random((4, 5))), jnp.array(rng.random((3, 5)) - 0.5)

    def ours(x, w, gain):
        return jnp.sum(apply(x, w, gain, jnp.zeros(3)) ** 2)

    def theirs(x, w, gain):
        return jnp.sum(jnp.tanh(gain * w @ x) ** 2)

    for transform in [
        lambda f: f(x[0], w, 0.5),
        lambda f: jax.jit(f)(x[0], w, 0.5),
        lambda f: jax.jit(jax.grad(f, (0, 1, 2)))(x[0], w, 0.5),
        lambda f: jax.jit(jax.vmap(jax.grad(f, 1), (1, None, None)))(x.T, w, 0.5),
        lambda f: jax.grad(lambda w: jax.vmap(f, (0, None, 0))(x, w, x[:, 0]).sum())(w),
    ]:
        jax.tree.map(assert_allclose, transform(ours), transform(theirs))


def test_a_simulation_with_state_scratch_and_a_traced_integer(jax):
    jnp, scratch = jax.numpy, ti.field(float, 6)

    @ti.kernel
    def step(t: int, u: Array, visits: Array):
        for i in u:
            scratch[i] = u[i] * u[(i + t) % 6]
        for i in u:
            u[i] = ti.sin(u[i] + scratch[i])
            visits[i] += 1

    def ours(u):
        apply = ti.ad.jax_function(step)
        state = u, jnp.zeros(6, jnp.int32)
        (u, visits), _ = jax.lax.scan(lambda x, t: (apply(t, *x), None), state, jnp.arange(4))
        return (u * visits).sum()

    def theirs(u):
        for t in range(4):
            u = jnp.sin(u + u * jnp.roll(u, -t))
        return 4 * u.sum()

    u = jnp.linspace(0.1, 1, 6)
    jax.tree.map(assert_allclose, *(jax.value_and_grad(f)(u) for f in (ours, theirs)))
    assert_allclose(u, np.linspace(0.1, 1, 6))


def test_the_kernel_runs_on_the_buffers_of_xla(jax):
    @ti.kernel
    def double(u: Array):
        for i in u:
            u[i] *= 2

    compiled = jax.jit(ti.ad.jax_function(double), donate_argnums=0)
    u = jax.numpy.arange(1000.0) + 1
    text = compiled.lower(u).compile().as_text()
    assert 'custom_call_target="liangyi_kernel"' in text and " copy(" not in text
    address = u.unsafe_buffer_pointer()
    result = compiled(u)
    assert result.unsafe_buffer_pointer() == address and result[4] == 10


def test_misuse(jax):
    @ti.kernel
    def noise(u: Array):
        u[0] = ti.random()

    @ti.kernel
    def divide(u: Array):
        u[0] = 1 // u[0]

    with pytest.raises(TypeError, match="takes a kernel"):
        ti.ad.jax_function(print)
    with pytest.raises(TypeError, match=r"jax\.random"):
        ti.ad.jax_function(noise)(np.zeros(1))
    with pytest.raises(Exception, match=r"test_jax\.py, line \d+.*zero"):
        ti.ad.jax_function(divide)(np.zeros(1, np.int32)).block_until_ready()


def test_the_example_in_the_manual(jax, python):
    manual = (Path(__file__).parents[2] / "docs" / "autodiff.md").read_text()
    example = manual.split("```py\n")[2].split("```")[0]
    assert "jax_function" in example
    python(f"import liangyi as ti\nti.init(arch=ti.cpu)\n{example}")


def test_neither_package_is_imported_unasked(python):
    python("""
        import sys
        import liangyi as ti

        ti.init()
        with ti.ad.Tape(ti.field(float, (), needs_grad=True)):
            pass
        assert not {"jax", "torch"} & set(sys.modules)
        """)
