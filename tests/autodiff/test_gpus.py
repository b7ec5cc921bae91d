"""Derivatives in f32, which every GPU back end has."""

import numpy as np

import liangyi as ti


def test_both_modes_through_a_long_loop(gpu):
    x = ti.field(ti.f32, 8, needs_grad=True, needs_dual=True)
    loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)
    x.fill(0.99)

    @ti.kernel
    def add_powers(n: int):
        for i in x:
            power = 1.0
            for _ in range(n + i):
                power *= x[i]
            loss[None] += power

    exponents = 100 + np.arange(8)
    expected = exponents * 0.99 ** (exponents - 1)
    with ti.ad.Tape(loss, validation=True):
        add_powers(100)
    np.testing.assert_allclose(x.grad.to_numpy(), expected, rtol=1e-4)
    with ti.ad.FwdMode(loss, x, seed=np.ones(8)):
        add_powers(100)
    np.testing.assert_allclose(loss.dual[None], expected.sum(), rtol=1e-4)
