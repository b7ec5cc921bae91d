"""Derivatives on a grid equal those of one process. Each check takes the class of grids."""

import numpy as np
import pytest
from flows import on_both

import liangyi as ti

F = ti.template()
SHAPE = N, M = 9, 8


def assert_close(program, Grid):
    found, expected = on_both(program, Grid)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.abs(theirs).max() > 1e-3
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def scalar(value=0.0):
    field = ti.field(ti.f64, (), needs_grad=True, needs_dual=True)
    field[None] = value
    return field


def wait_for_all(grid):
    """Simulated ranks share a program, all of whose gradients a tape clears."""
    getattr(grid, "barrier", lambda: None)()


def diffusion(kind):
    """Steps with a parameter, totals that are used again, a scatter, and an ordinary kernel."""
    grid = kind(SHAPE, periodic=(True, False))
    u = [grid.field(ti.f64, needs_grad=True, needs_dual=True) for _ in range(4)]
    u[0].from_numpy(np.random.default_rng(0).random(SHAPE))
    rate, squares, most, loss = scalar(0.2), scalar(), scalar(), scalar()
    weights = ti.ndarray(ti.f64, M, needs_grad=True)
    weights.from_numpy(np.arange(1.0, M + 1))

    @ti.kernel
    def step(old: F, new: F):
        gain = rate[None] ** 2
        for i, j in new:
            near = old[(i + 1) % N, j] * old[(i - 1) % N, min(j + 1, M - 1)]
            new[i, j] = old[i, j] + gain * near

    @ti.kernel
    def spread(old: F, new: F):
        total = ti.f64(1)
        for i, j in ti.ndrange(N, M):
            total += old[i, j] * rate[None]
        for i, j in old:
            new[(i + 1) % N, max(j - 1, 0)] += ti.sin(old[i, j]) * 20 / total

    @ti.kernel
    def measure(x: F, weight: ti.types.ndarray()):
        for i, j in ti.ndrange(N, (1, M)):
            squares[None] += weight[j] * (x[i, j] - x[i, j - 1]) ** 2
            ti.atomic_max(most[None], x[i, j])

    @ti.kernel
    def finish():
        loss[None] = ti.sqrt(squares[None]) * rate[None] + most[None]

    calls = [
        (step, u[0], u[1]),
        (step, u[1], u[2]),
        (spread, u[2], u[3]),
        (measure, u[3], weights),
        (finish,),
    ]
    return grid, calls, loss, (u[0], rate, weights)


def check_a_tape(Grid):
    def program(kind):
        grid, calls, loss, inputs = diffusion(kind)
        if kind is Grid:
            grid.exchange(inputs[0])  # The tape has not seen this.
        with ti.ad.Tape(loss):
            wait_for_all(grid)
            for kernel, *arguments in calls:
                kernel(*arguments)
        return [loss[None]] + [each.grad.to_numpy() for each in inputs]

    assert_close(program, Grid)


def check_gradients_that_are_called_by_hand(Grid):
    def program(kind):
        _, calls, loss, inputs = diffusion(kind)
        for kernel, *arguments in calls:
            kernel(*arguments)
        loss.grad[None] = 1
        calls[2][2].grad.fill(0.5)
        for kernel, *arguments in reversed(calls):
            kernel.grad(*arguments)
        return [each.grad.to_numpy() for each in inputs]

    assert_close(program, Grid)


def check_forward_mode(Grid):
    def program(kind):
        _, calls, loss, inputs = diffusion(kind)
        seed = np.random.default_rng(1).random(SHAPE)
        inputs[1].dual[None] = 0.5
        with ti.ad.FwdMode(loss, inputs[0], seed, clear_gradients=False):
            for kernel, *arguments in calls:
                kernel(*arguments)
        return loss.dual[None], calls[2][2].dual.to_numpy()

    assert_close(program, Grid)


def check_a_tape_through_copies_fills_and_a_custom_step(Grid):
    def program(kind):
        grid = kind(12)
        a, b, c, d, e = (grid.field(ti.f64, needs_grad=True) for _ in range(5))
        a.from_numpy(np.arange(12.0))
        loss = scalar()

        @ti.kernel
        def multiply(x: F, y: F):
            for i in range(1, 11):
                y[i] = x[i - 1] * x[i + 1]

        @ti.kernel
        def add_up(x: F):
            for i in range(11):
                loss[None] += x[i + 1] * i

        @ti.ad.grad_replaced
        def custom():
            multiply(b, c)

        @ti.ad.grad_for(custom)
        def _():
            multiply.grad(b, c)

        with ti.ad.Tape(loss):
            wait_for_all(grid)
            b.copy_from(a)
            custom()
            add_up(b), add_up(c)
            multiply(c, d)
            d.fill(2)
            multiply(d, e)
            add_up(e)
        return loss[None], a.grad.to_numpy()

    assert_close(program, Grid)


def check_a_tape_through_particles(Grid):
    def program(kind):
        grid = kind(16)
        density = grid.field(ti.f64, needs_grad=True)
        particles = grid.particles(40, cell_size=1)
        x = particles.field(ti.f64, position=True, needs_grad=True)
        mass = particles.field(ti.f64, needs_grad=True)
        x.from_numpy(np.random.default_rng(2).uniform(0, 1, 40) ** 2 * 15)
        mass.from_numpy(np.arange(40) / 40)
        loss = scalar()

        @ti.kernel
        def deposit():
            for p in x:
                cell = int(x[p])
                density[cell] += mass[p] * (cell + 1 - x[p])
                density[cell + 1] += mass[p] * (x[p] - cell)
            for p in x:
                loss[None] += density[int(x[p]) + 1] ** 2 * x[p]

        with ti.ad.Tape(loss):
            wait_for_all(grid)
            deposit()
        return loss[None], x.grad.to_numpy(), mass.grad.to_numpy()

    assert_close(program, Grid)


def check_all_reduce_on_a_tape(Grid):
    grid = Grid(8)
    own, loss = scalar(grid.rank + 1), scalar()

    @ti.kernel
    def square():
        loss[None] += own[None] ** 2

    with ti.ad.Tape(loss):
        grid.barrier()
        square()
        grid.all_reduce(loss)
    assert loss[None] == sum(k * k for k in range(1, grid.size + 1))
    assert own.grad[None] == 2 * (grid.rank + 1)


def check_work_divided_by_hand_has_no_gradient(Grid):
    grid = Grid(8)
    x, loss = grid.field(ti.f64), scalar()

    @ti.kernel
    def probe():
        if grid.owns(3):
            loss[None] += x[3]

    if grid.size > 1:
        with pytest.raises(ti.TaichiRuntimeError, match="divides its work"), ti.ad.Tape(loss):
            probe()


CHECKS = [each for name, each in list(globals().items()) if name.startswith("check_")]
