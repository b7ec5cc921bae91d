"""`ti.init(deterministic=True)` gives the same bits on any number of threads."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
COUNT = 200_000


def simulate(threads, **options):
    """Every kind of loop whose result can depend on timing, on floats that do not sum exactly."""
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, always_share=True, **options)
    grid = ti.Vector.field(2, ti.f32, 100)
    last, packed = ti.field(ti.i32, 100), ti.field(ti.f32, COUNT)
    sparse = ti.field(ti.f32)
    ti.root.pointer(ti.i, 4096).dense(ti.i, 8).place(sparse)

    @ti.kernel
    def step(values: Array) -> ti.types.vector(3, ti.f32):
        total, taken, over_blocks = 0.0, 0, 0.0
        for i in values:
            total += values[i] * ti.random()
        for i in values:
            grid[i * 37 % 100] += [values[i], values[i] ** 2]
        for i in values:
            last[i * 37 % 100] = i
        for i in values:
            if values[i] > 0:
                packed[ti.atomic_add(taken, 1)] = values[i]
        for i in values:
            sparse[i * 7919 % 32768] += values[i]
        for i in sparse:
            sparse[i] *= 1.1
            over_blocks += sparse[i]
        return [total, taken, over_blocks]

    values = np.random.default_rng(0).normal(size=COUNT).astype(np.float32)
    returned = [step(values).to_numpy() for _ in range(3)]
    return [*returned, *(each.to_numpy() for each in (grid, last, packed, sparse))]


@pytest.fixture(scope="module")
def on_one_thread():
    return simulate(1, deterministic=True)


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_any_number_of_threads_gives_the_same_bits(threads, on_one_thread):
    for found, expected in zip(simulate(threads, deterministic=True), on_one_thread, strict=True):
        assert found.tobytes() == expected.tobytes()


def test_the_order_over_active_cells_does_not_depend_on_their_past():
    ti.init(deterministic=True)
    x, visits = ti.field(int), ti.field(int, 900)
    ti.root.pointer(ti.ij, 30).place(x)

    @ti.kernel
    def visit(cells: ti.types.ndarray()):
        for k in cells:
            x[cells[k] // 30, cells[k] % 30] = 1
        count = 0
        for i, j in x:
            visits[ti.atomic_add(count, 1)] = 30 * i + j

    cells = np.random.default_rng(0).permutation(900)[:700].astype(np.int32)
    visit(cells)
    assert visits.to_numpy()[:700].tolist() == sorted(cells)


def test_the_results_are_those_of_the_ordinary_mode(on_one_thread):
    for found, expected in zip(simulate(1), on_one_thread, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=0.02)
