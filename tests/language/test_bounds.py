"""No index leaves its array: a read gives 0, and a write is left out and raises."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import liangyi as ti

Array = ti.types.ndarray()
FAR = [-(2**31), -(10**6), -9, -1, 8, 9, 16, 10**6, 2**31 - 1]


def dense():
    return ti.field(int, 8)


def blocked(outer):
    def make():
        x = ti.field(int)
        getattr(ti.root, outer)(ti.i, 2).dense(ti.i, 4).place(x)
        return x

    return make


def listed():
    x = ti.field(int)
    ti.root.dynamic(ti.i, 8).place(x)
    return x


def quantised():
    x = ti.field(ti.types.quant.int(8))
    ti.root.dense(ti.i, 2).quant_array(ti.i, 4, max_num_bits=32).place(x)
    return x


LAYOUTS = [dense, *map(blocked, ("dense", "pointer", "bitmasked")), listed, quantised]


def line_of(kernel, offset):
    return kernel.__wrapped__.__code__.co_firstlineno + offset


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_raises_and_changes_nothing(layout):
    x = layout()
    x.from_numpy(np.arange(1, 9))

    @ti.kernel
    def put(at: int, adds: int):
        if adds:
            x[at] += 7
        else:
            x[at] = 7

    for k, at in enumerate(FAR):
        with pytest.raises(ti.TaichiAssertionError) as caught:
            put(at, k % 2), ti.sync()
        said = str(caught.value)
        assert f"line {line_of(put, 3 if k % 2 else 5)}" in said
        assert f"index [{at}] is out of bounds for 'x' of shape (8,)" in said
        assert "drop_out_of_bound_writes" in said
    put(7, 1)
    assert x.to_numpy().tolist() == [1, 2, 3, 4, 5, 6, 7, 15]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_read_gives_zero_and_one_warning(layout, capfd):
    x = layout()
    x.from_numpy(np.arange(1, 9))

    @ti.kernel
    def look(at: Array):
        for k in at:
            at[k] = x[at[k]]

    for _ in range(3):
        at = np.int32([*FAR, *range(8)] * 9)
        look(at)
        assert at.tolist() == ([0] * len(FAR) + list(range(1, 9))) * 9
    (warning,) = capfd.readouterr().err.splitlines()
    assert f"test_bounds.py:{line_of(look, 3)}: warning: index [" in warning
    assert "of shape (8,), so the read gives 0" in warning


def test_each_line_has_its_own_warning(capfd):
    x = dense()

    @ti.kernel
    def both(at: int) -> int:
        a = x[at]
        b = x[at + 1]
        return a + b

    both(7), both(8), both(8)
    lines = [line.split(":")[1] for line in capfd.readouterr().err.splitlines()]
    assert lines == [str(line_of(both, 3)), str(line_of(both, 2))]


def test_each_axis_is_checked_by_itself():
    x = ti.field(int, (4, 5), offset=(-2, 10))
    x.fill(1)

    @ti.kernel
    def at(i: int, j: int) -> int:
        return x[i, j]

    @ti.kernel
    def put(i: int, j: int):
        x[i, j] = 2

    inside = [(i, j) for i in range(-4, 4) for j in range(7, 18) if at(i, j)]
    assert inside == [(i, j) for i in range(-2, 2) for j in range(10, 15)]
    with pytest.raises(AssertionError, match=r"\[0, 15\].*\(4, 5\) and offset \(-2, 10\)"):
        put(0, 15), ti.sync()
    assert (x.to_numpy() == 1).all()


@pytest.mark.parametrize("length", [0, 1, 8, 990])
def test_a_short_output_keeps_its_neighbour(length):
    @ti.kernel
    def copy(source: Array, target: Array):
        for i in source:
            target[i] = source[i]

    both = np.zeros(1100, np.int32)
    with pytest.raises(AssertionError, match=rf"'target' of shape \({length},\)"):
        copy(np.ones(1000, np.int32), both[:length])
    assert both.tolist() == [1] * length + [0] * (1100 - length)
    copy(np.full(1000, 2, np.int32), both[:1000])
    assert both.sum() == 2000


@pytest.mark.parametrize("is_field", [False, True])
def test_a_stencil_sees_zeros_past_the_edges(is_field):
    values = np.random.default_rng(0).integers(1, 99, (37, 150), dtype=np.int32)
    x, y = ((ti.field if is_field else ti.ndarray)(int, values.shape) for _ in range(2))
    x.from_numpy(values)
    kind = ti.template() if is_field else Array

    @ti.kernel
    def blur(x: kind, y: kind):
        for i, j in x:
            y[i, j] = x[i - 1, j] + 2 * x[i + 1, j] + 3 * x[i, j - 1] + 5 * x[i, j + 1]

    blur(x, y)
    p = np.pad(values, 1)
    expected = p[:-2, 1:-1] + 2 * p[2:, 1:-1] + 3 * p[1:-1, :-2] + 5 * p[1:-1, 2:]
    assert_array_equal(y.to_numpy(), expected)


@pytest.mark.parametrize("drops", [False, True])
def test_a_particle_at_the_edge_reaches_the_nodes_that_exist(drops):
    ti.init(arch=ti.cpu, drop_out_of_bound_writes=drops)
    cells = np.random.default_rng(1).integers(-3, 10, (5000, 2), dtype=np.int32)
    grid = ti.Vector.field(2, int, (8, 9))

    @ti.kernel
    def deposit(cells: ti.types.ndarray(ti.math.ivec2)):
        for p in cells:
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3))):
                grid[cells[p] + offset] += [1, 2]

    if drops:
        deposit(cells)
    else:
        with pytest.raises(AssertionError, match=r"'grid' of shape \(8, 9\)"):
            deposit(cells), ti.sync()
    expected = np.zeros((15, 15), int)
    for i, j in cells + 3:
        expected[i : i + 3, j : j + 3] += 1
    assert_array_equal(grid.to_numpy(), expected[3:11, 3:12, None] * [1, 2])


def test_a_dropped_write_is_not_read_back(capfd):
    ti.init(arch=ti.cpu, drop_out_of_bound_writes=True)
    x = dense()

    @ti.kernel
    def round_trip(at: int) -> int:
        x[8] = 1
        x[at] = 5
        x[at] *= 3
        return x[at]

    assert (round_trip(7), capfd.readouterr().err) == (15, "")
    assert round_trip(8) == 0


def test_a_total_at_a_bad_index_names_its_line():
    @ti.kernel
    def count(totals: Array, at: int):
        for i in range(10_000):
            totals[at] += i

    totals = np.zeros(3, np.int32)
    with pytest.raises(AssertionError, match=rf"line {line_of(count, 3)}(?s:.*)index \[2\]"):
        count(totals[:2], 2)
    assert not totals.any()


def test_a_loop_that_waits_for_a_value_past_the_end_stops():
    x = dense()
    x.fill(1)

    @ti.kernel
    def length() -> int:
        k = 0
        while x[k] != 0:
            k += 1
        return k

    assert length() == 8


@pytest.mark.parametrize("size", [3, 40])
def test_local_vectors(size):
    @ti.kernel
    def read(k: int) -> int:
        v = ti.Vector([n + 1 for n in range(size)])
        return v[k] + 100 * (v * 2)[k]

    @ti.kernel
    def write(k: int, out: Array):
        v = ti.Vector([1] * size)
        v[k] += 5
        out[0] = v.sum()

    assert [read(k) for k in (-1, 1, size, 2**30)] == [0, 402, 0, 0]
    out = np.zeros(1, np.int32)
    with pytest.raises(AssertionError, match=rf"index \[{size}\] is out of bounds for a vector"):
        write(size, out)
    assert out[0] == size


def test_a_matrix_index_does_not_spill_into_the_next_row():
    m = ti.Matrix.field(2, 2, int, 2)
    m.fill(1)

    @ti.kernel
    def entry(row: int, column: int) -> int:
        return m[0][row, column]

    @ti.kernel
    def put(row: int, column: int):
        m[0][row, column] = 9

    assert [entry(0, 1), entry(0, 2), entry(2, 0)] == [1, 0, 0]
    with pytest.raises(AssertionError, match=r"index \[0, 2\]"):
        put(0, 2), ti.sync()
    assert (m.to_numpy() == 1).all()


def test_nodes_are_checked_too():
    x, y = ti.field(int), ti.field(int)
    blocks = ti.root.pointer(ti.i, 4)
    blocks.place(x)
    ti.root.dense(ti.i, 2).dynamic(ti.j, 4).place(y)
    x[0] = 1

    @ti.kernel
    def is_active(at: int) -> int:
        return ti.is_active(blocks, at)

    @ti.kernel
    def change(at: int, appends: ti.template()):
        if ti.static(appends):
            y[at].append(1)
        else:
            ti.deactivate(blocks, at)

    assert [is_active(at) for at in (0, 4, -4)] == [1, 0, 0]
    for appends in (False, True):
        with pytest.raises(AssertionError, match=r"index \[4\] is out of bounds"):
            change(4, appends), ti.sync()
    assert (x[0], y.to_numpy().any()) == (1, False)


def test_debug_mode_refuses_a_read_whose_value_is_discarded():
    ti.init(arch=ti.cpu, debug=True)
    x = dense()

    @ti.kernel
    def peek(at: int):
        unused = x[at]

    with pytest.raises(AssertionError, match=r"index \[8\] is out of bounds for 'x'"):
        peek(8)


def test_an_access_that_always_strays_does_not_compile():
    x = dense()

    @ti.kernel
    def last() -> int:
        return x[-1]

    @ti.kernel
    def perhaps(flag: int):
        if flag:
            x[8] = 1

    @ti.kernel
    def beyond():
        for i in x:
            x[i + 8] += 1

    for kernel, args, index in ((last, (), "-1"), (perhaps, (0,), "8"), (beyond, (), "8 to 15")):
        with pytest.raises(ti.TaichiCompilationError) as caught:
            kernel(*args)
        assert f"index [{index}] is out of bounds for 'x' of shape (8,)" in str(caught.value)
        assert f"line {line_of(kernel, 2 if kernel is last else 3)}" in str(caught.value)


def test_code_for_larger_sizes_compiles_as_long_as_it_may_not_run():
    x = ti.field(int, 2)
    x.fill(1)

    @ti.kernel
    def total(n: int) -> int:
        s = 0
        for k in ti.static(range(4)):
            if k < n:
                s += x[k]
        for i in range(2, n):
            s += x[i]
        if ti.static(x.shape[0] > 2):
            s += x[2]
        return s

    assert total(2) == 2


def test_the_gradient_of_a_read_past_an_edge_goes_nowhere():
    x, y = (ti.field(float, 40, needs_grad=True) for _ in range(2))

    @ti.kernel
    def shift():
        for i in y:
            y[i] = 3 * x[i + 1]

    y.grad.fill(1)
    shift.grad()
    assert x.grad.to_numpy().tolist() == [0] + [3] * 39
