"""What each rank of a job checks, given the class of grids. As a script, it does them all."""

import contextlib
import itertools
import pickle
import sys

import checkpoint_checks
import gradient_checks
import numpy as np
import particle_checks
import pytest
from flows import BENCHMARKS, State, cavity, heat_by_hand, numbered, on_both

import liangyi as ti
from liangyi import distributed
from liangyi._base import programs

F = ti.template()


def traffic_of(grid, action, repeats=1):
    """The messages and the collectives that it takes."""
    before = grid.traffic
    for _ in range(repeats):
        action()
    return grid.traffic.messages - before.messages, grid.traffic.collectives - before.collectives


def neighbours_of(grid, has_corners=False):
    whole = grid._layout.split.partition
    sides = itertools.product((-1, 0, 1), repeat=len(grid.shape))
    sides = [side for side in sides if has_corners or np.abs(side).sum() == 1]
    return len({whole.neighbour(grid.rank, side) for side in sides} - {None, grid.rank})


@ti.kernel
def shift(a: F, b: F):
    for i in range(1, a.shape[0]):
        b[i] = a[i - 1]


@ti.kernel
def number(a: F):
    for i in a:
        a[i] = i


@ti.kernel
def total_of(a: F) -> int:
    result = 0
    for i in a:
        result += a[i]
    return result


# Whole programs.


def check_flows_equal_those_of_one_process(Grid):
    for program in (heat_by_hand, cavity):
        found, expected = on_both(program, Grid)
        assert np.isfinite(expected).all()
        assert expected.std() > 0
        np.testing.assert_array_equal(found, expected)


def run_benchmark(Grid, name, size, steps):
    """Its result here and on one process, its grid, and the traffic of the later steps."""
    seen = {}

    def program(kind):
        grid, step, result = BENCHMARKS[name](kind, size)
        results = [step(), step()]
        if kind is Grid:
            seen.update(grid=grid, traffic=traffic_of(grid, step, steps))
        else:
            for _ in range(steps):
                step()
        return result(), results

    (found, results), (expected, expected_results) = on_both(program, Grid)
    assert results == expected_results
    return found, expected, seen["grid"], seen["traffic"]


def check_heat_sends_one_message_for_each_face_and_one_total(Grid):
    found, expected, grid, traffic = run_benchmark(Grid, "heat", 18, 5)
    np.testing.assert_array_equal(found, expected)
    assert traffic == (5 * neighbours_of(grid), 5 * (grid.size > 1))


def check_lattice_boltzmann_sends_one_message_to_each_neighbour(Grid):
    found, expected, grid, traffic = run_benchmark(Grid, "lattice_boltzmann", 21, 12)
    np.testing.assert_array_equal(found, expected)
    assert traffic == (12 * neighbours_of(grid, has_corners=True), 0)


def check_a_dam_break_folds_exchanges_and_migrates_once_a_step(Grid):
    found, expected, grid, traffic = run_benchmark(Grid, "dam_break", 16, 40)
    np.testing.assert_allclose(found, expected, atol=2e-5)
    start = on_both(lambda kind: BENCHMARKS["dam_break"](kind, 16)[2](), Grid)[1]
    assert np.abs(expected[:, 1].mean() - start[:, 1].mean()) > 1e-4
    least = 2 * 40 * neighbours_of(grid, has_corners=True)
    assert least + (grid.size > 1) <= traffic[0] <= least * 3 // 2
    assert traffic[1] == 40 * (grid.size > 1)


# Ghosts.


def check_stale_ghosts_are_exchanged_and_no_others(Grid):
    grid = Grid(16)
    u, v = grid.field(int), grid.field(int)
    u[6] = 1
    shift(u, v), shift(v, u), shift(u, v)
    assert v.to_numpy().tolist() == [i == 9 for i in range(16)]

    @ti.kernel
    def wall():
        u[0] = 3

    upstream = int(grid.rank < grid.size - 1)
    assert traffic_of(grid, lambda: shift(u, v)) == (0, 0)
    assert traffic_of(grid, lambda: (wall(), shift(u, v)))[0] == 0
    assert traffic_of(grid, lambda: (number(u), shift(u, v), shift(u, v))) == (upstream, 0)
    assert traffic_of(grid, lambda: grid.exchange(u)) == (int(grid.rank > 0), 0)
    assert traffic_of(grid, lambda: grid.exchange(u)) == (0, 0)
    number(u)
    early = traffic_of(grid, lambda: (grid.start_exchange(u), shift(u, v)))
    assert early == (neighbours_of(grid), 0)
    assert v.to_numpy().tolist() == [0, *range(15)]


def check_fields_that_a_kernel_reads_travel_together(Grid):
    grid = Grid(16)
    a, b, c, d = (grid.field(dtype) for dtype in (int, ti.i8, ti.f64, int))

    @ti.kernel
    def both():
        for i in range(15):
            d[i] = a[i + 1] + b[i + 1]
        for i in range(15):
            d[i] += int(c[i + 1])

    both()
    assert traffic_of(grid, lambda: (number(a), number(b), number(c), both()))[0] == (grid.rank > 0)
    assert d.to_numpy().tolist() == [*range(3, 48, 3), 0]


def check_every_ghost_is_its_owners_cell(Grid):
    whole = numbered(9, 8)
    for periodic, ghosts, ranks in itertools.product(
        [(True, False), (True, True), (False, False)], [(2, 1), (0, 2)], [None, (1, 0), (0, 1)]
    ):
        grid = Grid((9, 8), ghosts=ghosts, periodic=periodic, ranks=ranks)
        x = grid.field(int, order="ji")
        x.local(copy=False)[...] = whole[x.owned]
        with grid.start_exchange(x):
            x.local(copy=False)[...] *= -1  # What is sent has been read already.
        x.local(copy=False)[...] *= -1
        padded, held = whole, x._split.held
        for axis in range(2):
            widths = [(2, 2) if k == axis else (0, 0) for k in range(2)]
            padded = np.pad(padded, widths, "wrap" if periodic[axis] else "constant")
        expected = padded[tuple(slice(begin + 2, end + 2) for begin, end in held)]
        np.testing.assert_array_equal(x._held.to_numpy(), expected)


def check_ghosts_grow_to_what_kernels_reach(Grid):
    grid = Grid((16, 6), ranks=(0, 1))
    x, y = grid.field(State), grid.field(ti.f64)
    x.from_numpy({"mass": numbered(16, 6), "velocity": numbered(16, 6, 2)})

    @ti.kernel
    def gather(reach: F):
        for i, j in y:
            y[i, j] = x[max(i - reach, 0), j].mass + x[i, j + 2].velocity[1]

    def expected(reach):
        above = numbered(16, 6)[np.maximum(np.arange(16) - reach, 0)]
        return above + np.pad(numbered(16, 6, 2)[:, 2:, 1], ((0, 0), (0, 2)))

    for reach, width in ((1, 1), (3, 3), (1, 3)):
        gather(reach)
        np.testing.assert_array_equal(y.to_numpy(), expected(reach))
        assert grid.ghosts == (width if grid.size > 1 else 1, 2)
    view = y.local(copy=False)
    if grid.size > 1:
        with contextlib.suppress(ti.TaichiAssertionError):  # On each rank but the first.
            gather(4)
            assert grid.rank == 0
    y.fill(2)
    assert (view == 2).all()  # The memory has stayed where it was.


def check_indices_go_round_an_axis_that_is_not_cut(Grid):
    grid = Grid((8, 5), periodic=True, ranks=(0, 1))
    x, y = grid.field(int), grid.field(int)
    whole = numbered(8, 5)
    x.from_numpy(whole)

    @ti.kernel
    def step():
        for i, j in y:
            y[i, j] = x[i, j - 1] + 2 * x[i + 1, j + 1] + 3 * x[i, j + 7]
        for i, j in ti.ndrange(8, 5):
            x[i, j + 1] = y[i, j] % 101

    for _ in range(3):
        step()
        parts = [np.roll(whole, by, (0, 1)) for by in ((0, 1), (-1, -1), (0, -7))]
        whole = np.roll((parts[0] + 2 * parts[1] + 3 * parts[2]) % 101, 1, 1)
    np.testing.assert_array_equal(x.to_numpy(), whole)


def check_staggered_grids(Grid):
    for n in (11, 12, 13):

        def program(kind):
            centres, faces = kind(n).field(int), kind(n + 1).field(int)
            plain = ti.field(int, n)

            @ti.kernel
            def step():
                for i in faces:
                    faces[i] += i + centres[max(i - 2, 0)] - centres[min(i, n - 1)]
                for i in centres:
                    centres[i] = faces[i + 1] * faces[max(i - 1, 0)] % 100

            step(), step(), step()
            plain.copy_from(centres)
            return plain.to_numpy()

        np.testing.assert_array_equal(*on_both(program, Grid))


def check_values_beyond_a_wall_cross_a_cut(Grid):
    grid = Grid((4, 12), ranks=(1, 0))
    x, y = grid.field(int), grid.field(int)

    @ti.kernel
    def walls():
        for j in range(12):
            x[-1, j] = j

    @ti.kernel
    def look():
        for j in range(11):
            y[0, j] = x[-1, j + 1]

    look()
    walls()
    x.fill(7)
    look()
    assert y.to_numpy()[0].tolist() == [*range(1, 12), 0]


def check_offsets_from_a_table_cross_the_seam(Grid):
    for n in (5, 16):  # With 5, a block and its ghosts may be longer than the period.
        grid = Grid(n, periodic=True)
        x, y = grid.field(int, (3, n), axes=[1]), grid.field(int)
        steps = ti.field(int, 3)
        steps.from_numpy(np.array([-1, 0, 1]))
        last = grid.size - 1
        grid.scatter(x, numbered(3, n) if grid.rank == last else None, root=last)

        @ti.kernel
        def add():
            for i in grid.cells:
                for k in range(3):
                    y[i] += x[k, (i + steps[k]) % x.shape[1]]

        add()
        expected = sum(np.roll(row, 1 - k) for k, row in enumerate(numbered(3, n)))
        np.testing.assert_array_equal(y.to_numpy(), expected)


def check_a_failure_on_one_rank_spoils_the_total_on_all(Grid):
    grid = Grid(16)
    x = grid.field(int)
    x.fill(1)

    @ti.kernel
    def total(n: int) -> int:
        result = 0
        for i in x:
            result += x[i + n * (i == 0)]
        return result

    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)in total.*x\[18\] is not on rank 0"):
        total(18)
    assert total(0) == 16


def check_work_that_is_divided_by_hand(Grid):
    grid = Grid(16)
    x, y = grid.field(int), grid.field(int)

    @ti.kernel
    def paint(colour: int, first: int):
        for i in grid.ndrange((first, 16)):
            x[i] = colour

    @ti.kernel
    def deposit(cells: ti.types.ndarray()) -> int:
        count = 0
        for p in cells:
            if grid.owns(cells[p]):
                y[cells[p] + 1] += 1
                count += 1
        return count

    paint(grid.rank + 1, x.owned[0].start)
    assert x.local().tolist() == [grid.rank + 1] * len(x.local())
    assert grid.all_reduce(deposit(np.arange(12, dtype=np.int32))) == 12
    assert y.to_numpy().tolist() == [0] + [1] * 12 + [0] * 3

    @ti.kernel
    def mark():
        if grid.owns(5) or grid.owns(7):
            for i in range(5, 8):
                if grid.owns(i):
                    y[i] = 9

    shift(y, x), mark(), shift(y, x)
    assert x.to_numpy().tolist()[5:10] == [1, 9, 9, 9, 1]


# Python.


def check_python_reads_the_present_value_or_raises(Grid):
    grid = Grid(12)
    x, pairs = grid.field(int), grid.field(ti.math.ivec2)
    first, end = x.owned[0].start, x.owned[0].stop
    ghosts = [i for i in (first - 1, end) if 0 <= i < 12]
    views = [pairs[i] for i in ghosts]
    number(x), number(pairs)
    for i in range(12):
        if first <= i < end:
            assert x[i] == pairs[i][1] == i
        else:
            with pytest.raises(IndexError, match="may be stale" if i in ghosts else "not on rank"):
                x[i]
    for view in views:
        with pytest.raises(IndexError, match="may be stale"):
            view[0]
    grid.exchange(x, pairs)
    assert [x[i] for i in ghosts] == [view[0] for view in views] == ghosts
    x[3], x[4], x[5], x[6] = range(4)
    assert all(x[i] == (i - 3 if 3 <= i <= 6 else i) for i in ghosts)


def check_what_python_writes_on_one_rank_reaches_the_ghosts(Grid):
    grid = Grid(12)
    x, y = grid.field(int), grid.field(int)

    def assert_shifted():
        shift(x, y)
        np.testing.assert_array_equal(y.to_numpy()[1:], x.to_numpy()[:-1])

    if grid.rank == 0:
        x[x.owned[0].stop - 1] = 4
    assert_shifted()
    for cell in range(12):
        if grid.owns(cell):
            x[cell] += cell
    assert_shifted()
    x.fill(grid.rank)
    assert_shifted()
    x.from_numpy(np.arange(12) * (grid.rank + 1))
    assert_shifted()
    view = x.local(copy=False)
    for step in range(2):
        view += step + grid.rank
        assert_shifted()
    del view
    assert_shifted()
    assert traffic_of(grid, lambda: shift(x, y)) == (0, 0)


def check_scatter_and_gather(Grid):
    grid = Grid((7, 5))
    rank, last = grid.rank, grid.size - 1
    x = grid.field(State)
    data = {"mass": numbered(7, 5) / 3, "velocity": numbered(7, 5, 2)}
    grid.scatter(x, data if rank == 0 else None)
    with pytest.raises(ValueError, match=r"'mass' has the shape \(5, 7\)"):
        grid.scatter(x, data | {"mass": np.zeros((5, 7))} if rank == 0 else None)
    np.testing.assert_equal(grid.gather(x, root=last), data if rank == last else None)
    second = x.velocity.get_scalar_field(1)
    np.testing.assert_array_equal(second.local(), data["velocity"][x.owned][..., 1])
    second.fill(-1)
    x[3, 2] = State(5, [6, 7])
    assert x.velocity.to_numpy()[3, 1:3].tolist() == [[33, -1], [6, 7]]


# Totals.


def check_totals_are_whole_wherever_they_go(Grid):
    def program(kind):
        grid = kind((9, 40))
        x = grid.field(int)
        x.from_numpy(numbered(9, 40) % 17)
        totals, picture = ti.field(int, 3, offset=-1), ti.field(ti.math.ivec2, (9, 40))
        histogram, rows = np.ones(17, np.int64), ti.ndarray(ti.f32, 9)

        @ti.kernel
        def survey(bins: ti.types.ndarray(), most: ti.types.ndarray(), at: int) -> ti.math.ivec2:
            pair = ti.math.ivec2(at)
            for i, j in x:
                pair += ti.math.ivec2(1, x[i, j])
                bins[x[i, j]] += i
                ti.atomic_max(most[i], x[i, j] * j)
                if at < 2:
                    totals[at] += j
            for i, j in ti.ndrange(9, (1, 40)):
                if x[i, j] > 3:
                    picture[i, j] = [x[i, j - 1], pair.y]
            totals[-1] = x[4, 20] + bins[3]
            return pair

        pairs = [survey(histogram, rows, at).to_list() for at in (0, 1, 1, 5)]
        return pairs, histogram, rows.to_numpy(), totals.to_numpy(), picture.to_numpy()

    np.testing.assert_equal(*on_both(program, Grid))


def check_all_reduce_does_not_count_a_total_again(Grid):
    grid = Grid(16)
    x, stored = grid.field(int), ti.field(float, ())
    x.fill(1)

    @ti.kernel
    def survey() -> (ti.math.vec2, float):
        stored[None] = 0
        pair = ti.math.vec2(0)
        for i in x:
            stored[None] += x[i]
            pair += [x[i], i]
        return pair, pair.x

    assert grid.all_reduce(total_of(x)) == 16
    assert grid.all_reduce(sum(total_of(x) * 0.5 for _ in range(3)) - total_of(x) / 4) == 20
    assert grid.all_reduce([total_of(x), -total_of(x)]).tolist() == [16, -16]
    pair, first = survey()
    assert (grid.all_reduce(pair).to_list(), grid.all_reduce(first)) == ([16, 120], 16)
    assert grid.all_reduce(stored)[None] == 16
    assert grid.all_reduce(stored)[None] == 16 * grid.size  # Now it is as any other field.
    assert grid.all_reduce(3) == 3 * grid.size
    assert type(pickle.loads(pickle.dumps(first))) is float

    def changed():
        survey()
        stored[None] += grid.rank + 1
        return stored

    for disguised in (
        lambda: float(total_of(x)),
        lambda: np.float32(0.1) * total_of(x),
        lambda: np.array([total_of(x), grid.rank]),
        lambda: total_of(x) + grid.rank + 1,
        lambda: (survey(), stored[None])[1],
        changed,
    ):
        if grid.size > 1:
            with pytest.raises(ti.TaichiRuntimeError, match=r"remove the all_reduce.*parts=True"):
                grid.all_reduce(disguised())
    assert grid.all_reduce(float(total_of(x)), "max") == 16
    assert grid.all_reduce(16, parts=True) == 16 * grid.size
    assert grid.all_reduce(grid.rank + 2) == sum(range(2, grid.size + 2))


def check_a_total_is_a_number_like_any_other(Grid):
    grid = Grid(16)
    x = grid.field(int)
    x.fill(1)
    total = 0

    @ti.kernel
    def add(more: int):
        for i in range(16):
            x[i] += total - more

    for _ in range(4):
        total = total_of(x)
        add(total - 1)
    assert (total, f"{total:3d}", repr(total / 8)) == (64, " 64", "8.0")
    assert add._specializations <= 2


def check_reductions(Grid):
    grid = Grid(8)
    rank, size = grid.rank, grid.size
    ranks = np.arange(size)
    assert grid.all_reduce(2**60 + rank) == int((2**60 + ranks).sum())
    assert grid.all_reduce(0.5 if rank == size - 1 else 0) == 0.5
    assert grid.all_reduce(rank == 0, "min") is (size == 1)
    assert grid.all_reduce(np.float32(rank + 1), "product") == np.prod(ranks + 1)
    assert grid.all_reduce(ti.Vector([rank, -rank]), "max").to_list() == [size - 1, 0]
    for unlucky in ranks:
        result = grid.all_reduce(np.array([np.nan if rank == unlucky else 1.0, rank]), "max")
        np.testing.assert_array_equal(result, [np.nan, size - 1])
    total = ti.field(ti.f32, ())
    total[None] = rank + 1
    grid.all_reduce(total)
    assert total[None] == (ranks + 1).sum()
    with pytest.raises(TypeError, match="real numbers"):
        grid.all_reduce("1" if rank == 0 else 1)
    if size > 1:
        with pytest.raises(ValueError, match=r"rank 1 has float64 of the shape \(1,\)"):
            grid.all_reduce(np.zeros(rank))


# Arguments.


def check_arguments_that_differ_are_named(Grid):
    grid = Grid(16)
    if grid.size == 1:
        return
    x, y = grid.field(int), grid.field(int)
    odd = min(grid.rank, 1)

    @ti.kernel
    def deposit(to: F, begin: int, end: int, gain: ti.math.vec2, table: ti.types.ndarray()):
        for p in range(begin, end * table.shape[0]):
            to[p % 16] += int(gain.y * table[0])

    @ti.kernel
    def mark(stop: F):
        for i in range(stop):
            x[i] = 1

    @ti.kernel
    def mark_captured():
        for i in range(odd, 16):
            x[i] = 1

    @ti.kernel
    def paint():
        for i in range(16):
            x[i] = odd

    usual = {"to": x, "begin": 0, "end": 4, "gain": [1, 1], "table": np.ones(4, np.float32)}
    for change, complaint in (
        ({"end": 4 + odd}, "deposit, the argument 'end' is 4 on rank 0 and 5 on rank 1"),
        ({"gain": [1, 1 + odd / 2]}, "'gain' is 1.0 on rank 0 and 1.5 on rank 1"),
        ({"table": np.ones(4 + odd, np.float32)}, "the shape of the argument 'table' differs"),
        ({"table": np.full(4, odd, np.float32)}, "what the argument 'table' holds differs"),
        ({"to": [x, y][odd]}, "the field 'to' differs"),
    ):
        with pytest.raises(ti.TaichiRuntimeError, match=complaint):
            deposit(**usual | change)
    assert not x.to_numpy().any()
    with pytest.raises(ti.TaichiRuntimeError, match="'stop' is 8 on rank 0 and 9"):
        mark(8 + odd)
    line = mark_captured.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(ti.TaichiRuntimeError, match=f"a value that line {line} takes from Python"):
        mark_captured()
    paint()
    limit = ti.field(int, ())
    limit[None] = odd

    @ti.kernel
    def mark_limited():
        for i in range(limit[None]):
            x[i] = 1

    @ti.kernel
    def draw():
        noise = ti.random(int)
        for i in range(16):
            x[i] = noise

    with pytest.raises(ti.TaichiRuntimeError, match="what the field 'limit' holds differs"):
        mark_limited()
    state = programs.current().random_state
    programs.current().random_state = odd, 0
    with pytest.raises(ti.TaichiRuntimeError, match=r"the state of ti\.random"):
        draw()
    programs.current().random_state = state

    # After the first call, the check travels with other messages.
    deposit(**usual)
    assert traffic_of(grid, lambda: deposit(**usual | {"begin": odd})) == (0, 0)
    with pytest.raises(ti.TaichiRuntimeError, match="the argument 'begin' is 0 on rank 0 and 1"):
        x.to_numpy()


def check_on_a_gpu(Grid, path):
    """What has to move a field's memory between the device and the host."""
    np.testing.assert_array_equal(*on_both(cavity, Grid))
    particle_checks.check_particles_go_to_the_owners_of_their_cells(Grid)
    check_scatter_and_gather(Grid)
    check_python_reads_the_present_value_or_raises(Grid)
    checkpoint_checks.save_checkpoint(Grid, path)
    checkpoint_checks.check_checkpoint(Grid, path)


CHECKS = (
    gradient_checks.CHECKS
    + particle_checks.CHECKS
    + [checkpoint_checks.check_checkpoints_of_format_1]
    + [checkpoint_checks.check_a_checkpoint_of_format_2]
    + [
        each
        for name, each in list(globals().items())
        if name.startswith("check_") and each.__code__.co_argcount == 1
    ]
)

if __name__ == "__main__":
    earlier, own = sys.argv[1:]
    ti.init(fast_math=False)
    for check in CHECKS:
        check(distributed.Grid)
        distributed.Grid(8)._team.ledger.__init__()  # Each check starts with no totals about.
    checkpoint_checks.check_checkpoint(distributed.Grid, earlier)
    checkpoint_checks.check_a_failed_save_leaves_the_old_checkpoint(distributed.Grid, own)
    threads = distributed.Grid(8).all_reduce(ti.cfg.cpu_max_num_threads, parts=True)
    if distributed.rank == 0:
        print(f"{distributed.size} ranks with {threads} threads")
