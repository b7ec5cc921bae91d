"""Multigrid, against a matrix that is assembled cell by cell."""

import numpy as np
import pytest
from scipy import ndimage

import liangyi as ti
from liangyi.linalg import ConvergenceError, Poisson

FREE, SOLID, FIXED = Poisson.FREE, Poisson.SOLID, Poisson.FIXED


@pytest.fixture(autouse=True)
def program():
    ti.init(default_fp=ti.f64, debug=True)


def dense_solution(kinds, border, spacing, b, given):
    """By least squares, which also treats a sealed region as the solver promises to."""
    kinds, b, given = np.pad(kinds, 1, constant_values=border), np.pad(b, 1), np.pad(given, 1)
    numbers = {cell: k for k, cell in enumerate(map(tuple, np.argwhere(kinds == FREE)))}
    matrix, right = np.zeros((len(numbers),) * 2), b[kinds == FREE] * spacing**2
    for cell, k in numbers.items():
        for step in *np.eye(b.ndim, dtype=int), *-np.eye(b.ndim, dtype=int):
            beside = tuple(cell + step)
            matrix[k, k] -= kinds[beside] != SOLID
            if kinds[beside] == FREE:
                matrix[k, numbers[beside]] += 1
            elif kinds[beside] == FIXED:
                right[k] -= given[beside]
    given[kinds == FREE] = np.linalg.lstsq(matrix, right, 1e-10)[0]
    return given[(slice(1, -1),) * b.ndim]


@pytest.mark.parametrize("shape", [(23, 19), (3, 2), (7, 5, 6), (1, 70, 2)])
def test_random_obstacles(shape):
    rng = np.random.default_rng(len(shape))
    for border in SOLID, FIXED:
        poisson = Poisson(np.zeros(shape, int), 0.3, border)
        for shares in (1, 0, 0), (0.55, 0.45, 0), (0.6, 0.37, 0.03), (0, 0.5, 0.5):
            kinds = rng.choice([FREE, SOLID, FIXED], shape, p=shares)
            b, x = rng.normal(size=(2, *shape))
            b[kinds != FREE] = x[kinds == SOLID] = np.nan
            expected = dense_solution(kinds, border, 0.3, b, x)
            poisson.update(kinds)
            assert poisson.solve(b, x, rtol=1e-11)
            np.testing.assert_allclose(x, expected, 0, 1e-7)


def tank(n, rank):
    """A ball, a thin wall and a slanting one, under a wavy surface."""
    place = (np.indices((n,) * rank) + 0.5) / n
    kinds = np.where(place[-1] > 0.8 + 0.1 * np.sin(7 * place[0]), FIXED, FREE)
    kinds[np.linalg.norm(place - 0.35, axis=0) < 0.2] = SOLID
    kinds[int(0.7 * n), ..., : n // 2] = SOLID
    kinds[(abs(place[0] - place[-1] - 0.1) < 0.5 / n) & (place[0] < 0.6)] = SOLID
    return kinds


@pytest.mark.parametrize(("rank", "sizes"), [(2, (32, 125, 512)), (3, (16, 31, 64))])
def test_iterations_do_not_grow_with_the_size(rank, sizes):
    ti.init(default_fp=ti.f64)
    counts = []
    for n in sizes:
        b = ndimage.gaussian_filter(np.random.default_rng(n).normal(size=(n,) * rank), 1) + 0.1
        counts.append(Poisson(tank(n, rank), 1 / n).solve(b, np.zeros_like(b)).iterations)
    print(counts)
    assert max(counts) <= min(counts[0] + 2, 14), counts


def test_single_precision_in_fields_with_an_offset():
    ti.init()
    kinds, b, x = (ti.field(t, (300, 300), offset=(-5, 9)) for t in (ti.i32, ti.f32, ti.f32))
    waves = np.outer(*[np.cos(np.pi * (np.arange(300) + 0.5) / 300)] * 2)
    b.from_numpy(waves + 1000)
    poisson = Poisson(kinds, 1 / 300)
    assert poisson.solve(b, x)
    np.testing.assert_allclose(x.to_numpy(), waves / (-2 * np.pi**2), 0, 1e-5)
    b.fill(0)
    assert poisson.solve(b, x) and not x.to_numpy().any()


def test_the_gradient_passes_through_solves_whose_obstacles_change():
    b, x = (ti.field(float, (12, 11), needs_grad=True) for _ in range(2))
    loss, rng = ti.field(float, (), needs_grad=True), np.random.default_rng(3)
    b.from_numpy(rng.normal(size=b.shape))
    x.from_numpy(rng.normal(size=b.shape))
    stages = rng.choice(3, (2, *b.shape), p=(0.67, 0.3, 0.03))
    poisson = Poisson(stages[0])

    @ti.kernel
    def measure():
        for i, j in x:
            loss[None] += ti.sin(x[i, j] / 10)

    def run():
        for kinds in stages:
            poisson.update(kinds)
            poisson.solve(b, x, rtol=1e-13)
            measure()

    assert ti.ad.gradcheck(run, loss, [b, x])


def test_mistakes():
    poisson, x = Poisson(tank(16, 2)), np.ones((16, 16))
    with pytest.raises(ConvergenceError, match="not finite"):
        poisson.solve(x * np.nan, x)
    assert (x == 1).all()
    with pytest.raises(ValueError, match=r"cell \[0, 0\] is 3"):
        poisson.update(np.full((16, 16), 3))
    with pytest.raises(ValueError, match=r"b has the shape \(4, 16\)"):
        poisson.solve(x[:4], x)
    with pytest.raises(ValueError, match="2 or 3 axes"):
        Poisson(np.zeros(5))
