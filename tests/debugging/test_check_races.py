"""`check_races=True` finds two iterations that reach one element, and nothing else."""

import inspect
import re

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
ACCESS = re.compile(r"the iteration (.*) (reads|writes|updates) it.* line (\d+), in (\w+)")


@pytest.fixture(autouse=True)
def _program():
    ti.init(check_races=True, offline_cache=False, cpu_tier="interpreted")


def line_of(function, text):
    lines, first = inspect.getsourcelines(inspect.unwrap(function))
    return first + next(k for k, line in enumerate(lines) if text in line)


def race(action, *args):
    """The element, and the iteration, verb and line of each access."""
    with pytest.raises(ti.TaichiAssertionError) as raised:
        action(*args)
    text = str(raised.value)
    accesses = sorted((at, verb, int(line)) for at, verb, line, _ in ACCESS.findall(text))
    return re.search(r"race on (.*)", text)[1], *accesses


@pytest.mark.parametrize("threads", [1, 4])
def test_the_report_names_the_element_both_iterations_and_both_lines(threads):
    ti.init(check_races=True, cpu_max_num_threads=threads, always_share=True, offline_cache=False)
    n = 20_000
    x, parent = ti.Vector.field(2, float, n), ti.field(int, n)

    @ti.func
    def height(k):
        return 2 * x[k].y

    @ti.kernel
    def climb():
        for i in x:
            above = height(parent[i])
            x[i].y = above + 1

    parent.from_numpy(np.arange(n, dtype=np.int32))
    climb()
    climb()
    for reader, writer in [(7, 19_000), (19_000, 7), (8, 9)]:
        parent[reader] = writer
        element, *accesses = race(climb)
        assert element == f"x[{writer}][1]"
        assert set(accesses) == {
            (f"i = {reader}", "reads", line_of(height, "return")),
            (f"i = {writer}", "writes", line_of(climb, "above + 1")),
        }
        parent[reader] = reader
        climb()
    parent[0] = 1
    with pytest.raises(ti.TaichiAssertionError, match=f"called from .* {line_of(climb, 'height')}"):
        climb()


def test_iterations_have_the_programs_own_indices():
    grid = ti.field(int, (6, 3), order="ji", offset=(-2, 0))

    @ti.kernel
    def by_cell(out: Array, slot: Array):
        for i, j in grid:
            out[slot[i + 2, j]] = i

    @ti.kernel
    def by_step(out: Array, slot: Array, start: int):
        for k in range(start, 0, -3):
            out[slot[k // 3, 0]] = k

    out, slot = np.zeros(18, np.int32), np.arange(18, dtype=np.int32).reshape(6, 3)
    by_cell(out, slot)
    slot[1, 2] = slot[1, 0]
    element, *accesses = race(by_cell, out, slot)
    assert (element, [each[0] for each in accesses]) == (
        "out[3]",
        ["i = -1, j = 0", "i = -1, j = 2"],
    )
    slot[4, 0] = slot[1, 0]
    assert [each[0] for each in race(by_step, out, slot, 16)[1:]] == ["k = 13", "k = 4"]


@pytest.mark.parametrize("threads", [1, 3])
def test_random_accesses_against_the_definition(threads):
    ti.init(check_races=True, cpu_max_num_threads=threads, always_share=True, offline_cache=False)

    @ti.kernel
    def run(x: Array, plan: Array, seen: Array):
        for i in range(plan.shape[0]):
            for step in range(plan.shape[1]):
                k, kind = plan[i, step, 0], plan[i, step, 1]
                if kind == 0:
                    seen[i, step] = x[k]
                if kind == 1:
                    x[k] += 1
                if kind == 2:
                    x[k] = i

    lines = [line_of(run, text) for text in ("= x[k]", "+= 1", "= i\n")]
    rng, races = np.random.default_rng(5), 0
    for _ in range(400):
        places, kinds = rng.integers(0, 8, (3, 3)), rng.choice(3, (3, 3), p=[0.6, 0.3, 0.1])
        made = [(places[at], at[0], kinds[at]) for at in np.ndindex(3, 3)]
        wanted = {
            (f"x[{k}]", f"i = {i}", lines[a], f"i = {j}", lines[b])
            for k, i, a in made
            for other, j, b in made
            if k == other and i < j and (a != b or a == 2)
        }
        plan = np.stack([places, kinds], 2).astype(np.int32)
        arguments = np.zeros(8, np.int32), plan, np.zeros((3, 3), np.int32)
        if wanted:
            element, first, second = race(run, *arguments)
            assert (element, first[0], first[2], second[0], second[2]) in wanted
            races += 1
        else:
            run(*arguments)
    assert 50 < races < 350


def test_what_the_language_defines_is_no_race():
    @ti.kernel
    def run(x: Array, bins: Array, slots: Array, found: Array) -> int:
        top = 0
        for i in x:
            bins[x[i]] = bins[x[i]] + 1
            top = max(top, x[i])
            found[x[i]] = 1
        for i in x:
            slots[ti.atomic_add(found[9], 1)] = i
        for i in x:
            bins[x[i]] //= 1
        for i in range(1, x.shape[0]):
            x[i] += x[i - 1]
        return top

    x = np.arange(1000, dtype=np.int32) % 5
    bins, slots, found = (np.zeros(n, np.int32) for n in (5, 1000, 10))
    assert run(x, bins, slots, found) == 4
    assert bins.tolist() == [200] * 5 and x[-1] == 2000 and sorted(slots) == list(range(1000))


def test_a_relaxation_races_unless_any_order_will_do():
    @ti.kernel
    def relax(x: Array, is_meant: ti.template()):
        ti.loop_config(unordered=is_meant)
        for i in range(1, x.shape[0] - 1):
            x[i] = (x[i - 1] + x[i + 1]) / 2

    relax(np.ones(9, np.float32), True)
    _, first, second = race(relax, np.ones(9, np.float32), False)
    assert {first[1], second[1]} == {"reads", "writes"}


def test_frames_and_overlapping_arguments():
    @ti.kernel
    def smooth(g: Array, now: int, then: int):
        for i in range(1, g.shape[1] - 1):
            near = ti.Vector([g[now, i - 1], g[now, i + 1], 0, 0])
            g[then, i] = near[i % 2] + near[1 - i % 2]

    @ti.kernel
    def copy(a: Array, b: Array):
        for i in a:
            b[i] = a[i]

    ti.init(check_races=True, cpu_max_num_threads=3, always_share=True, offline_cache=False)
    g = np.arange(8000, dtype=np.int32).reshape(2, 4000)
    smooth(g, 0, 1)
    assert (g[1, 1:-1] == 2 * g[0, 1:-1]).all()
    assert race(smooth, g, 1, 1)[0].startswith("g[1, ")
    x = np.arange(8, dtype=np.float32)
    copy(x, x)
    copy(x[::2], x[1::2])
    copy(x[:4], x[:3:-1])
    assert [each[:2] for each in race(copy, x[1:3], x[:2])[1:]] == [
        ("i = 0", "reads"),
        ("i = 1", "writes"),
    ]


def test_sparse_fields_and_indices_out_of_range():
    ti.init(check_races=True, drop_out_of_bound_writes=True, offline_cache=False)
    x, y = ti.field(int), ti.field(int)
    for field in (x, y):
        ti.root.pointer(ti.ij, 256).dense(ti.ij, 4).place(field)

    @ti.kernel
    def send():
        for i, j in x:
            if x[i, j] != 0:
                y[x[i, j], 1000] = i

    x[900, 5], x[20, 700], x[1, 1], x[2, 2] = 600, 601, 5000, 5000
    send()
    assert (y[600, 1000], y[601, 1000]) == (900, 20)
    x[20, 700] = 600
    element, *accesses = race(send)
    assert element == "y[600, 1000]"
    assert [each[0] for each in accesses] == ["i = 20, j = 700", "i = 900, j = 5"]


def test_a_loop_that_is_proved_keeps_no_records(capsys):
    ti.init(check_races=True, print_ir=True)

    @ti.kernel
    def proved(x: Array, y: Array, to: Array):
        for i in x:
            x[i] = x[i] * 2
            y[to[i]] += x[i]

    @ti.kernel
    def unproved(x: Array, y: Array, to: Array):
        for i in x:
            y[to[i]] = x[i]

    arrays = np.ones(4, np.float32), np.ones(4, np.float32), np.arange(4, dtype=np.int32)
    proved(*arrays)
    assert "record_of" not in capsys.readouterr().out
    unproved(*arrays)
    assert "record_of_y" in capsys.readouterr().out
