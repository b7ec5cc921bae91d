"""Derivatives on sparse fields, which reach only the active cells."""

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")
NODES = {
    "pointer": lambda: ti.root.pointer(ti.i, 8).dense(ti.i, 4),
    "bitmasked": lambda: ti.root.pointer(ti.i, 2).bitmasked(ti.i, 16),
    "dynamic": lambda: ti.root.dynamic(ti.i, 32, chunk_size=4),
}


@pytest.mark.parametrize("kind", NODES)
def test_loops_over_active_cells(kind, field):
    x, y = ti.field(float), ti.Vector.field(2, float)
    NODES[kind]().place(x, y)
    ti.root.lazy_grad()
    ti.root.lazy_dual()
    loss = field()
    for i in range(4, 8):
        x[i] = i

    @ti.kernel
    def apply():
        for i in x:
            y[i] = [x[i] ** 2, x[i]]
        for i in y:
            loss[None] += y[i].x * y[i].y + 1

    expected = np.zeros(32)
    expected[4:8] = 3 * np.arange(4, 8) ** 2
    for _ in range(2):
        with ti.ad.Tape(loss, validation=True):
            apply()
        assert x.grad.to_numpy().tolist() == expected.tolist()
    assert loss[None] == 748 + (8 if kind == "dynamic" else 4)
    with ti.ad.FwdMode(loss, x, seed=np.ones(32)):
        apply()
    assert loss.dual[None] == expected.sum()


@pytest.mark.parametrize("together", [True, False])
def test_particles_through_a_sparse_grid(together, field):
    grid = ti.field(float)
    blocks = ti.root.pointer(ti.ij, 16)
    blocks.dense(ti.ij, 4).place(grid)
    (blocks if together else ti.root.pointer(ti.ij, 16)).dense(ti.ij, 4).place(grid.grad)
    start = np.random.default_rng(0).uniform(1, 60, 700)
    x, loss = field(start), field()

    @ti.kernel
    def spread():
        for p in x:
            cell = int(x[p])
            grid[cell, p % 3] += cell + 1 - x[p]
            grid[cell + 1, p % 3] += x[p] - cell

    @ti.kernel
    def add_squares():
        for i, j in grid:
            if ti.is_active(blocks, [i // 4, j // 4]):
                loss[None] += grid[i, j] ** 2

    with ti.ad.Tape(loss):
        spread()
        add_squares()
    values, cells, columns = grid.to_numpy(), start.astype(int), np.arange(700) % 3
    expected = 2 * (values[cells + 1, columns] - values[cells, columns])
    np.testing.assert_allclose(x.grad.to_numpy(), expected, atol=1e-9)


@pytest.mark.parametrize("kind", NODES)
def test_a_gradient_activates_no_neighbour_that_was_only_read(kind, field):
    x, y = ti.field(float), ti.field(float)
    NODES[kind]().place(x, y)
    ti.root.lazy_grad()
    weight, loss = field(2.0), field()

    @ti.kernel
    def shift():
        for i in x:
            y[i] = x[i] + weight[None]

    @ti.kernel
    def add_neighbours():
        for i in y:
            loss[None] += y[i] + y[i + 1]

    for last in 3, 4:  # The second round shows whether the first left anything in cell 4.
        x[last] = 5
        with ti.ad.Tape(loss):
            shift()
            add_neighbours()
        first_loss = loss[None]
        weight[None] += 1
        loss[None] = 0
        shift()
        add_neighbours()
        assert weight.grad[None] == loss[None] - first_loss


def test_an_append_needs_no_values_for_derivatives():
    count, x = ti.field(int), ti.Vector.field(2, float)
    loss = ti.field(float, (), needs_grad=True)
    node = ti.root.dynamic(ti.i, 8)
    node.place(count, x)
    node.lazy_grad()
    node.lazy_dual()

    @ti.kernel
    def refill():
        ti.deactivate(node, [])
        for k in ti.static(range(2)):
            ti.append(node, [], [k + 1, 3.0, 4.0])

    @ti.kernel
    def append_all():
        ti.append(node, [], [7, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0])

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += count[i] * x[i].norm_sqr()

    refill()
    with ti.ad.Tape(loss):
        measure()
    assert loss[None] == 75
    assert x.grad.to_numpy()[:3].tolist() == [[6, 8], [12, 16], [0, 0]]
    refill()
    assert not x.grad.to_numpy().any()
    append_all()
    assert (x.grad[2].to_list(), x.dual[2].to_list()) == ([3, 4], [5, 6])


def test_what_sparse_fields_cannot_do_is_refused(field):
    x, peak, items = field([1.0, 2.0]), field(), ti.field(float)
    for each in items, items.grad, items.dual:
        ti.root.dynamic(ti.i, 8).place(each)

    @ti.kernel
    def collect():
        for i in x:
            ti.append(items.parent(), [], x[i] ** 2)

    @ti.kernel
    def greatest():
        for i in items:
            ti.atomic_max(peak[None], items[i])

    with pytest.raises(ti.TaichiRuntimeError, match="cannot be computed again"):
        collect.grad()
    with ti.ad.FwdMode(items, x, seed=[1, 1]):
        collect()
        with pytest.raises(ti.TaichiRuntimeError, match="loop over a sparse field"):
            greatest()
    assert items.dual.to_numpy().sum() == 6


@pytest.mark.parametrize("gradient", ["in the cells", "apart", "none"])
@pytest.mark.parametrize("kind", NODES)
def test_a_grid_that_is_cleared_in_each_step(kind, gradient, field, check):
    x, grid = field([0.3, 0.6, 0.9, 1.2]), ti.field(float)
    NODES[kind]().place(grid, *[grid.grad] * (gradient == "in the cells"))
    if gradient == "apart":
        ti.root.dense(ti.i, 32).place(grid.grad)

    @ti.kernel
    def deposit(shift: int):
        for i in x:
            grid[5 * i + shift] += x[i] ** 2

    @ti.kernel
    def collect():
        for i in grid:
            grid[i] = ti.cos(grid[i])
        for i in grid:
            x[i % 4] += 0.1 * grid[i] ** 2 * (1 + i % 3)

    def run():
        for shift in 0, 3, 1:
            ti.deactivate_all_snodes()
            deposit(shift), collect(), deposit(shift + 9), collect()

    check(run, [x], x)


def test_cells_that_are_activated_after_a_loop_are_not_part_of_it(field):
    x = ti.field(float)
    NODES["bitmasked"]().place(x)
    weight, loss = field(2.0), field()
    x[3] = 1

    @ti.kernel
    def count(later: int):
        for _ in x:
            loss[None] += weight[None]
        x[later] = 1

    with ti.ad.Tape(loss):
        count(5), count(20)
        x[9] = 1
    assert (loss[None], weight.grad[None], np.count_nonzero(x.to_numpy())) == (6, 3, 4)


def test_lists_on_a_tape(field, check):
    x, y, items = field([0.5, -1.0, 2.0]), field(1), ti.field(float)
    node = ti.root.dynamic(ti.i, 8)
    node.place(items)

    @ti.kernel
    def refill():
        ti.deactivate(node, [])
        for i in x:
            if x[i] > 0:
                ti.append(node, [], x[i] ** 2 + y[0])

    @ti.kernel
    def add_up():
        for i in items:
            y[0] += ti.sin(items[i])

    @ti.kernel
    def add_and_clear():
        y[0] += items[0] ** 2
        ti.deactivate(node, [])

    check(lambda: (y.fill(0), refill(), add_up(), refill(), add_up()), [x], y)
    with pytest.raises(RuntimeError, match="deactivate in a kernel of its own"), ti.ad.Tape(y):
        refill(), add_and_clear()
