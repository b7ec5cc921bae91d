"""Kernels written for one process give its results on distributed fields, or else an error."""

import inspect
import re

import numpy as np
import pytest
from one_kernel import M, N, as_one_process, as_ranks, start

import liangyi as ti
from liangyi._base import programs

F = ti.template()


@pytest.fixture(autouse=True)
def _program():
    ti.init(fast_math=False)


@ti.func
def laplacian(u, i, j):
    return u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]


@ti.real_func
def slope(u: F, i: int, j: int) -> float:
    return u[i + 1, j] - u[i - 1, j]


@ti.func
def extrapolate(u, v, outer, inner):
    if v[inner] < 0:
        return
    u[outer] = 2 * u[inner] + v[outer]


@ti.kernel
def boxes(u: F, v: F, k: int) -> float:
    total = 0.0
    for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
        v[i, j] = laplacian(u, i, j) + slope(u, i, j)
        total += v[i, j] ** 2
    for I in ti.grouped(ti.ndrange((k, u.shape[0]), M - 2)):
        v[I + ti.Vector([0, 1])] += u[I] - u[I + ti.Vector([0, 2])]
    return total


@ti.kernel
def nested_ranges(u: F, v: F, k: int) -> float:
    total = 0.0
    for i in range(1, N - 1):
        total += 1000
        for j in range(k, M, 2):
            if u[i, j] > 5:
                continue
            v[i, j] = u[i - 1, j] + u[i, ti.min(j + 1, M - 1)]
            total += 1
    return total / 4


@ti.kernel
def walls_and_then_the_inside(u: F, v: F, k: int):
    for j in range(M):
        u[0, j] = u[1, j]
        u[N - 1, j] = 1
    for i in range(1, N - 1):
        extrapolate(u, v, ti.Vector([i, 0]), ti.Vector([i, 1]))
        extrapolate(u, v, ti.Vector([i, M - 1]), ti.Vector([i, M - 2]))
    for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
        v[i, j] = laplacian(u, i, j)


@ti.kernel
def single_cells(u: F, v: F, k: int):
    v[5, 4] = 100
    v[6, 3] += u[5, 4] * u[7, 2]
    for i in range(k):
        v[k + 3, k] -= i
    if u[k, k] < 100:
        v[k, k] = 7


@ti.kernel
def fluxes_go_to_neighbours(u: F, v: F, k: int) -> float:
    total = 0.0
    for i, j in ti.ndrange(N - 1, M - 1):
        flux = u[i + 1, j] - u[i, j + 1]
        v[i + 1, j] -= flux
        v[i, j + 1] += flux
        total += flux * flux
    return total


@ti.kernel
def cells_beside_a_cut_count_once(u: F, v: F, k: int) -> float:
    total = 0.0
    for j in range(M):
        total += u[5, j] + 10 * u[6, j]
        total += u[0, j]
        total -= u[N - 1, j]
    for i, j in ti.ndrange((5, 7), (3, 5)):
        total += 100 * u[i, j]
    for i, j in ti.ndrange(N // 2, M):
        total += u[N - 1 - 2 * i, j]
    return total


@ti.kernel
def red_cells_and_a_search(u: F, v: F, k: int):
    for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
        if (i + j + k) % 2 == 0:
            u[i, j] = laplacian(u, i, j)
    for j in range(M):
        steps = 0
        while steps * v[8, j] ** 2 < 50 and v[8, j] != 0:
            steps += 1
        u[8, j] = steps


@ti.kernel
def red_cells_row_by_row(u: F, v: F, k: int):
    for i in range(1, N - 1):
        for j in range(1, M - 1):
            if (i + j) % 2 == k % 2:
                u[i, j] = laplacian(u, i, j)
    for i in range(1, N - 1):
        for j in range(1 + i % 2, M - 1, 2):
            v[i, j] = laplacian(v, i, j)


@ti.kernel
def two_cells_away(u: F, v: F, k: int):
    for i, j in ti.ndrange(N - 2, M):
        v[i, j] = u[i + 2, j]


@ti.kernel
def two_phases(u: F, v: F, k: int):
    for i, j in ti.ndrange(N, M):
        v[i, j] = u[i, j] ** 2
    for i, j in ti.ndrange(N - 1, M):
        u[i, j] = v[i + 1, j]


@ti.kernel
def two_phases_over_fields(u: F, v: F, k: int):
    for i, j in v:
        v[i, j] = u[i, j] ** 2
    for i, j in u:
        u[i, j] = v[i + 1, j] if i < N - 1 else 0


@ti.kernel
def source_beside_a_cut(u: F, v: F, k: int):
    u[6, 2] = 1
    for i, j in v:
        v[i, j] = u[min(i + 1, N - 1), j]


@ti.kernel
def normalise(u: F, v: F, k: int):
    total = 0.0
    for i, j in ti.ndrange(N, M):
        total += u[i, j]
    for i, j in ti.ndrange(N, M):
        v[i, j] /= total


@ti.kernel
def norm(u: F, v: F, k: int) -> float:
    total = 0.0
    for i, j in ti.ndrange(N, M):
        total += u[i, j] ** 2
    return ti.sqrt(total)


@ti.kernel
def head_start(u: F, v: F, k: int) -> float:
    total = 1.0
    for i, j in ti.ndrange(N, M):
        total += u[i, j]
    return total


@ti.func
def mean_of(u):
    total = 0.0
    for i, j in u:
        total += u[i, j]
    if total > 1000:
        return 0.0
    return total / 2


@ti.kernel
def totals_through_functions_and_exits(u: F, v: F, k: int) -> float:
    shift = mean_of(u) - mean_of(v)
    least = ti.Vector([ti.i8(100), ti.i8(100)])
    for i, j in v:
        v[i, j] -= shift
        ti.atomic_min(least[j % 2], ti.i8(u[i, j] * i))
    if least[0] < k:
        u[5, 5] = least[1]
        return shift
    u.fill(0)
    return -1


@ti.kernel
def serial_sums_and_flags(u: F, v: F, k: int) -> float:
    total, most, found = 0.0, -100.0, 0
    if k > 0:
        for i, j in ti.ndrange(N, M):
            total -= u[i, j]
            most = max(most, u[i, j] * j)
    for i, j in u:
        if i == 7 and j == k:
            found = int(u[i, j])
    return total + 1000 * most + found / 16


@ti.kernel
def pushes_and_scatters_over_fields(u: F, v: F, k: int):
    for i, j in u:
        if i < N - 1 and j > 0:
            v[i + 1, j - 1] = u[i, j]
    for i, j in v:
        if 0 < i < N - 1 and j < M - 1:
            u[i + int(v[i, j]) % 3 - 1, j + 1] += v[i, j]
    for i, j in u:
        ti.atomic_max(v[max(i - 1, 0), j], u[i, j])


ORDINARY = [
    boxes,
    nested_ranges,
    walls_and_then_the_inside,
    single_cells,
    fluxes_go_to_neighbours,
    cells_beside_a_cut_count_once,
    red_cells_and_a_search,
    red_cells_row_by_row,
    *(two_cells_away, two_phases, two_phases_over_fields, source_beside_a_cut),
    *(normalise, norm, head_start, totals_through_functions_and_exits, serial_sums_and_flags),
    pushes_and_scatters_over_fields,
]


def assert_same(kernel, **job):
    state = programs.current().random_state
    expected, result = as_one_process(kernel, 3)
    programs.current().random_state = state
    found, results = as_ranks(kernel, 3, **job)
    np.testing.assert_array_equal(found, expected)
    assert set(results) == {result}


@pytest.mark.parametrize("kernel", ORDINARY, ids=lambda kernel: kernel.__name__)
def test_ordinary_kernels(kernel, capsys):
    assert_same(kernel)
    assert "rank" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "kernel",
    [boxes, totals_through_functions_and_exits, pushes_and_scatters_over_fields],
    ids=lambda k: k.__name__,
)
def test_on_gpus(kernel, gpu):
    assert_same(kernel, ranks=(2, 1))


def test_writes_go_round_periodic_axes():
    @ti.kernel
    def stream(u: F, v: F, k: int) -> float:
        most = -100.0
        for i, j in ti.ndrange(N, (k - 3, M)):
            v[(i + 1) % N, (j - 1 + M) % M] = u[i, j]
            ti.atomic_max(most, u[i, j] - u[(i - 1) % N, j])
        return most

    assert_same(stream, periodic=True)


def test_a_rank_at_a_seam_does_not_loop_over_the_whole_period(capsys):
    ti.init(print_ir=True)

    @ti.kernel
    def push(u: F, v: F, k: int):
        for i, j in ti.ndrange(N, M):
            v[(i + 1) % N, j] += i
            v[(i - 1) % N, j] -= j

    assert_same(push, periodic=True, ranks=(3, 1))
    stages = re.findall(r": shallow ===(.*?)===", capsys.readouterr().out, re.S)
    rows = [re.findall(r"^ +parallel (-?\d+):i32, (\d+)", stage, re.M) for stage in stages[1:]]
    assert rows == [[("-1", "5")], [("3", "9")], [("7", "12")]]


def test_checks_for_debugging_keep_nothing_whole(capsys):
    ti.init(debug=True)
    table = ti.field(int, 19)
    table.from_numpy(np.arange(19) ** 2)

    @ti.kernel
    def look_up(u: F, v: F, k: int) -> int:
        count = 0
        for j in range(M):
            assert v[0, j] > -10
            u[N - 1, j] = table[int(v[N - 1, j]) + 9]
            count += int(v[0, j])
        print(int(u[5, 3]))
        return count

    assert_same(look_up, ranks=(2, 2))
    first, again = capsys.readouterr().out.split()
    assert first == again


def test_random_numbers_are_those_of_one_process():
    @ti.kernel
    def noise(u: F, v: F, k: int):
        for i in range(N):
            for j in range(M):
                u[i, j] = ti.random()
        v[0, 0] = ti.random()
        v[N - 1, 0] = ti.random()

    assert_same(noise, ranks=(2, 2))


def test_every_rank_gets_what_one_adds_up():
    @ti.kernel
    def probe(u: F, v: F, k: int) -> float:
        total = 0.0
        for i, j in ti.ndrange((-1, 2), (-1, 2)):
            total += u[k + i, k + j]
        return total

    assert as_ranks(probe, 5, ranks=(2, 2))[1] == [as_one_process(probe, 5)[1]] * 4


def test_a_total_may_be_spelt_as_an_assignment():
    @ti.kernel
    def survey(u: F, v: F) -> ti.math.vec2:
        total, most = 0.0, 0.0
        for i, j in u:
            total = u[i, j] + total
            most = max(most, v[i, j])
        return [total, most]

    for result in as_ranks(survey)[1]:
        assert result.to_list() == [start(0).sum(), start(1).max()]


def test_a_rank_loops_over_its_own_cells_with_no_test(capsys):
    ti.init(print_ir=True)

    @ti.kernel
    def smooth(u: F, v: F, k: int):
        for j in range(M):
            u[0, j] = 1
        for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
            v[i, j] = laplacian(u, i, j)

    as_ranks(smooth, 0, ranks=(2, 2))
    stages = re.findall(r": shallow ===(.*?)===", capsys.readouterr().out, re.S)
    assert len(stages) == 4
    assert not re.search(r"^ +fail", "".join(stages), re.M)
    for stage in stages:
        _, body = re.findall(r"^( +)parallel .*\n((?:\1 .*\n)+)", stage, re.M)[-1]
        assert "store" in body
        assert not re.search(r"\bif\b", body)


# A comment marks the line to be blamed, and has words of the message.


def marked_in(kernel):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    ((line, words),) = [(n, x.split("# ")[1]) for n, x in enumerate(lines, first) if "#" in x]
    return rf"(?s)line {line}\b.*{words.strip()}"


@ti.kernel
def too_far(u: F, v: F):
    for i, j in ti.ndrange(N - 2, M):
        v[i, j] = u[i + 2, j]  # more ghosts


@ti.kernel
def steps_in_time(u: F, v: F):
    ti.loop_config(serialize=True)
    for _ in range(2):
        for i, j in v:
            v[i, j] = u[i, j]
        for i, j in u:
            u[i, j] = v[i + 1, j]  # stale


@ti.kernel
def off_the_grid(u: F, v: F):
    for i, j in ti.ndrange(N + 2, M):
        v[i, j] = 1  # within the grid


@ti.kernel
def sweep(u: F, v: F):
    for i in range(N):
        for j in range(1, M):
            u[i, j] += u[i, j - 1]  # an earlier one writes


@ti.kernel
def both_colours(u: F, v: F):
    for i in range(1, N):
        for colour, j in ti.ndrange(2, (1, M)):
            if (i + j) % 2 == colour:
                u[i, j] += u[i, j - 1]  # stale


@ti.kernel
def running_sum(u: F, v: F):
    for i in range(N):
        so_far = 0.0
        for j in range(M):
            so_far += u[i, j]  # along a loop
            v[i, j] = so_far


@ti.kernel
def first_match(u: F, v: F):
    for i in range(N):
        for j in range(M):
            if u[i, j] > 8:  # along a loop
                break
            v[i, j] = 0


@ti.kernel
def largest_row(u: F, v: F) -> float:
    most = 0.0
    for i in range(N):
        row = 0.0
        for j in range(M):
            row += u[i, j]  # along a loop
        ti.atomic_max(most, row)
    return most


@ti.kernel
def tickets(u: F, v: F):
    count = 0
    for i, j in ti.ndrange(N, M):
        if u[i, j] > 0:  # every rank needs it
            v[i, j] = ti.atomic_add(count, 1)


@ti.kernel
def one_cell_for_all(u: F, v: F) -> float:
    return u[0, 0]  # every rank needs it


@ti.kernel
def scatter(u: F, v: F):
    for k in range(3):
        v[int(ti.random() * 2), k] = 1  # owns


@pytest.mark.parametrize(
    "kernel",
    [
        *(too_far, off_the_grid, steps_in_time, running_sum, first_match, largest_row, tickets),
        *(both_colours, one_cell_for_all, scatter),
    ],
    ids=lambda kernel: kernel.__name__,
)
def test_what_ranks_cannot_share_is_an_error(kernel):
    with pytest.raises(ti.TaichiAssertionError, match=marked_in(kernel)):
        as_ranks(kernel, ranks=(2, 2), ghosts=1)


@ti.kernel
def tickets_over_a_field(u: F, v: F):
    count = 0
    for i, j in u:
        v[i, j] = ti.atomic_add(count, 1)  # this variable is not distributed


@ti.kernel
def all_pairs(u: F, v: F):
    for i, j in u:
        for p, q in u:  # cannot lie in another
            v[i, j] += u[p, q]


@ti.kernel
def search_of_a_field(u: F, v: F) -> int:
    ti.loop_config(serialize=True)
    for i, j in u:
        if u[i, j] > 8:
            return i  # leaves a loop
    return -1


@ti.kernel
def recurrence(u: F, v: F):
    for i, j in ti.ndrange((1, N), M):
        u[i, j] += u[i - 1, j]  # an earlier one writes


@ti.kernel
def draws_on_both_sides(u: F, v: F):
    total = 0.0
    for i, j in u:
        total += u[i, j]
    if total > 0:
        v[0, 0] = ti.random()
    for i, j in u:
        total += v[i, j]
    if total > 0:  # both before and after
        v[0, 0] = ti.random()


@pytest.mark.parametrize(
    "kernel",
    [tickets_over_a_field, all_pairs, search_of_a_field, recurrence, sweep, draws_on_both_sides],
    ids=lambda kernel: kernel.__name__,
)
def test_what_each_rank_would_do_for_itself_is_refused(kernel):
    with pytest.raises(ti.TaichiCompilationError, match=marked_in(kernel)):
        as_ranks(kernel, ranks=(2, 2))


def test_what_is_read_while_it_is_filled_is_an_error_even_unchecked():
    pixels = ti.field(float, (N, M))

    @ti.kernel
    def paint(u: F, v: F):
        for i, j in pixels:
            pixels[i, j] = 0.5 * pixels[i, j] + u[i, j]

    with pytest.raises(ti.TaichiAssertionError, match=r"write pixels on line \d+, which is not"):
        as_ranks(paint, checked=False)


def test_an_axis_that_is_left_whole_may_be_swept():
    for kernel in (sweep, running_sum, first_match):
        np.testing.assert_array_equal(as_ranks(kernel, ranks=(3, 1))[0], as_one_process(kernel)[0])


def test_a_race_that_crosses_a_cut_is_warned_of(capsys):
    @ti.kernel
    def in_place(u: F, v: F):
        for i, j in ti.ndrange((1, N - 1), M):
            u[i, j] = u[i - 1, j] + u[i + 1, j]

    for ranks, is_warned in (((1, 2), False), ((2, 1), True)):
        as_ranks(in_place, ranks=ranks)
        assert ("depend on the number of ranks" in "".join(capsys.readouterr())) == is_warned


def test_writing_to_neighbours_may_need_corners():
    assert_same(boxes, corners=False)
    with pytest.raises(ti.TaichiAssertionError, match="corners=False"):
        as_ranks(fluxes_go_to_neighbours, 0, corners=False)
