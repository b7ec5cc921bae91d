"""Derivatives on a grid equal those of one process. Each check takes the class of grids."""

import contextlib
import functools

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


@contextlib.contextmanager
def tape(grid, loss, **options):
    """Simulated ranks share a program, and so must not work while only another's tape is open."""
    barrier = getattr(grid, "barrier", lambda: None)
    barrier()
    with ti.ad.Tape(loss, **options) as opened:
        barrier()
        yield opened
    barrier()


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
        with tape(grid, loss):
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

        with tape(grid, loss):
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

        with tape(grid, loss):
            deposit()
        return loss[None], x.grad.to_numpy(), mass.grad.to_numpy()

    assert_close(program, Grid)


def check_a_tape_over_swapped_fields_with_no_gradients(Grid):
    """The budget makes it run calls again."""

    def program(kind, budget):
        grid = kind(SHAPE)
        u, v = grid.field(ti.f64), grid.field(ti.f64)
        rate, loss, scale = scalar(0.3), scalar(), ti.field(ti.f64, ())
        totals = np.zeros(2)
        u.from_numpy(np.random.default_rng(3).random(SHAPE))

        @ti.kernel
        def step(old: F, new: F, out: ti.types.ndarray()):
            scale[None] = 0
            for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
                new[i, j] = ti.sin(old[i - 1, j] + old[i + 1, j + 1] * rate[None])
                scale[None] += new[i, j] ** 2
            for i, j in new:
                new[i, j] *= 5 / ti.sqrt(scale[None])
                out[i % 2] += new[i, j] * j

        @ti.kernel
        def finish(given: ti.types.ndarray()):
            loss[None] = given[0] * given[1] * 1e-4 + scale[None]

        with tape(grid, loss, memory_budget=budget) as opened:
            for _ in range(6):
                step(u, v, totals)
                u, v = v, u
            finish(totals)
        assert (opened.usage.calls_run_again > 0) == (budget is not None)
        return loss[None], rate.grad[None], u.to_numpy()

    for budget in (None, 1):
        assert_close(functools.partial(program, budget=budget), Grid)


def check_a_tape_through_values_in_python(Grid):
    def program(kind):
        grid = kind(12)
        u, v = grid.field(ti.f64), grid.field(ti.f64)
        rate, loss = scalar(0.5), scalar()

        @ti.kernel
        def step(gain: ti.f64) -> ti.f64:
            total = ti.f64(0)
            for i in range(11):
                v[i] = u[i + 1] * gain + u[i] ** 2
                total += v[i] * i
            return total

        with tape(grid, loss):
            u.fill(rate[None])
            total = step(2 * rate[None])
            u.from_numpy(v.to_numpy() * np.arange(12) / total)
            loss[None] = step(total) * rate[None]
        return loss[None], rate.grad[None]

    assert_close(program, Grid)


def check_a_tape_through_particles_that_keep_moving(Grid):
    def program(kind):
        grid = kind(16, periodic=True)
        density = grid.field(ti.f64)
        particles = grid.particles(40, cell_size=1)
        x = particles.field(ti.f64, position=True)
        charge = particles.field(ti.f64, needs_grad=True)
        x.from_numpy(np.random.default_rng(4).uniform(0, 1, 40) ** 2 * 16)
        given = particles.field(ti.f64, needs_grad=True)
        given.from_numpy(np.arange(40) / 40)
        loss = scalar()

        @ti.kernel
        def step():
            density.fill(0)
            for p in x:
                density[(int(x[p]) + 1) % 16] += charge[p] * ti.sin(x[p])
            for p in x:
                x[p] += 1.7 + 0.3 * ti.tanh(density[int(x[p]) % 16])
                loss[None] += ti.cos(x[p])

        with tape(grid, loss, memory_budget=1000):
            charge.copy_from(given)
            for _ in range(5):
                step()
        return loss[None], given.grad.to_numpy(), x.to_numpy()

    assert_close(program, Grid)


def check_all_reduce_on_a_tape(Grid):
    grid = Grid(8)
    own, loss = scalar(grid.rank + 1), scalar()

    @ti.kernel
    def square():
        loss[None] += own[None] ** 2

    with tape(grid, loss):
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
        with pytest.raises(ti.TaichiRuntimeError, match="divides its work"), tape(grid, loss):
            probe()
        grid.barrier()


CHECKS = [each for name, each in list(globals().items()) if name.startswith("check_")]
