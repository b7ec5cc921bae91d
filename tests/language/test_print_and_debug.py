"""`print`, `assert` and the checks of debug mode."""

import numpy as np
import pytest

import liangyi as ti


def test_print(capsys):
    @ti.kernel
    def show(n: int, x: float):
        v = ti.Vector([x, 2])
        print(n, x, ti.f64(0.1), ti.u32(2**32 - 1), n > 0, 1.5, True)
        print(v, ti.Matrix([[n, 1], [2, 3]]), [n, x], sep=" | ", end="!\n")
        print(f"{n:4d}|{x:.2}|{x:e}|{v:+.1f}|{ti.u8(255):x}|{n:<3}|{1.5} {True} {0.5:.3f}")
        print("{1} {0:03} {name}".format(n, "é", name=x))
        print("100% {} %s \\n", "%d%% of %.1f" % (x, n))  # noqa: UP031
        print(ti.Struct(a=n, b=v), None, ti.f32)
        print()

    show(-3, 1.5)
    assert capsys.readouterr().out.split("\n") == [
        "-3 1.500000 0.100000000000 4294967295 0 1.500000 1",
        "[1.500000, 2.000000] | [[-3, 1], [2, 3]] | [-3, 1.500000]!",
        "  -3|1.50|1.500000e+00|[+1.5, +2.0]|ff|-3 |1.5 True 0.500",
        "é -03 1.500000",
        "100% {} %s \\n 1% of -3.0",
        "{'a': -3, 'b': [1.500000, 2.000000]} None f32",
        "",
        "",
    ]


@ti.kernel
def assertions(n: int, x: float):
    assert n != 1
    assert n != 2, "100% constant"
    assert n != 3, f"x is {x:.1f}"
    assert n != 4, "%d and %f" % (n, x)  # noqa: UP031


@pytest.mark.parametrize(
    ("n", "message"), [(1, "n != 1"), (2, "100% constant"), (3, "x is 0.5"), (4, "4 and 0.500000")]
)
def test_assert_raises_only_in_debug_mode(n, message):
    assertions(n, 0.5)
    ti.init(debug=True)
    with pytest.raises(ti.TaichiAssertionError, match=message):
        assertions(n, 0.5)
    assertions(0, 0.5)


def test_bounds_are_checked_on_each_axis_and_nothing_is_written():
    ti.init(debug=True)
    grid = ti.Vector.field(2, int, (3, 4), offset=(-1, 0))

    @ti.kernel
    def poke(i: int, j: ti.i64, k: int):
        grid[i, j][k] += 1

    line = poke.__wrapped__.__code__.co_firstlineno + 2
    for i, j in [(-2, 0), (2, 0), (0, 4), (0, -1), (0, 2**32)]:
        with pytest.raises(ti.TaichiAssertionError) as raised:
            poke(i, j, 0)
        expected = (
            f"index [{i}, {j}] is out of bounds for 'grid' of shape (3, 4) and offset (-1, 0)"
        )
        for part in (expected, "poke", __file__, str(line)):
            assert part in str(raised.value)
    with pytest.raises(ti.TaichiAssertionError, match=r"\[2\] is out of bounds for a vector of 2"):
        poke(0, 0, 2)
    poke(1, 3, 1)
    assert np.argwhere(grid.to_numpy()).tolist() == [[2, 3, 1]]


def test_bounds_of_arrays_and_local_matrices():
    ti.init(debug=True)

    @ti.kernel
    def read(a: ti.types.ndarray(), n: int, column: int) -> float:
        total = ti.Matrix([[1.0, 2.0], [3.0, 4.0]])[0, column]
        for i in range(n):
            total += a[i] if i < 5 else 0
        return total

    assert read(np.ones(5, np.float32), 100, 1) == 7
    with pytest.raises(ti.TaichiAssertionError, match=r"\[0\] .* 'a' of shape \(0,\)"):
        read(np.ones(0, np.float32), 1, 0)
    with pytest.raises(ti.TaichiAssertionError, match=r"\[0, 2\] .* a 2x2 matrix"):
        read(np.ones(1, np.float32), 1, 2)


@pytest.mark.parametrize(
    ("operation", "a", "b", "message"),
    [
        (lambda a, b: a // b, 7, 0, "division by zero in 7 // 0"),
        (lambda a, b: a % b, 7, 0, "division by zero in 7 % 0"),
        (lambda a, b: a**b, 2, -1, "no power -1"),
        (lambda a, b: a >> b, 2, 33, "shift of i32 by 33 bits"),
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_integer_mistakes(operation, a, b, message):
    ti.init(debug=True)

    @ti.kernel
    def run(a: int, b: int) -> int:
        return operation(a, b)

    assert run(a, 1) == operation(a, 1)
    with pytest.raises(ti.TaichiAssertionError, match=message):
        run(a, b)


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "int64", "uint64"])
def test_overflow_is_noticed_exactly(name, capsys):
    ti.init(debug=True)
    dtype, info = getattr(ti, name), np.iinfo(name)

    @ti.kernel
    def run(a: dtype, b: dtype, count: int) -> tuple[dtype, dtype, dtype, dtype]:
        return a + b, a - b, a * b, a << count

    numbers = [0, 1, 2, info.max // 2, info.max, *([-1, info.min] if info.min else [])]
    for a in numbers:
        for b in numbers:
            run(a, b, 1)
            exact = {f"{a} + {b}": a + b, f"{a} - {b}": a - b, f"{a} * {b}": a * b}
            exact[f"{a} << 1"] = a << 1
            expected = [text for text, x in exact.items() if not info.min <= x <= info.max]
            notices = capsys.readouterr().out.splitlines()
            assert [line.split(" overflow in ")[1].split(" (")[0] for line in notices] == expected
            assert all(f"kernel 'run', {__file__}:" in line for line in notices)


def test_a_loop_that_keeps_overflowing_says_so_once_for_each_operation(capsys):
    if ti.cfg.arch != ti.cpu:
        pytest.skip("a GPU prints each")
    ti.init(debug=True)

    @ti.kernel
    def scramble(x: ti.types.ndarray()):
        for i in x:
            for _ in range(x.shape[0]):
                x[i] = x[i] * ti.u32(1664525) + ti.u32(4013904223)

    scramble(np.arange(100, dtype=np.uint32))
    assert sorted(line.split()[4] for line in capsys.readouterr().out.splitlines()) == ["*", "+"]


@pytest.mark.parametrize("length", [40, 4000])
@pytest.mark.parametrize("name", ["int32", "uint32", "int64"])
def test_overflow_of_a_sum_that_iterations_share(name, length, capsys):
    if ti.cfg.arch != ti.cpu:
        pytest.skip("not every GPU has 64-bit atomics")
    ti.init(debug=True, cpu_max_num_threads=3, always_share=True)

    @ti.kernel
    def count(terms: ti.types.ndarray(), bins: ti.types.ndarray()):
        for i in terms:
            bins[i % 4] += terms[i]

    top = np.iinfo(name).max
    for room in (0, -1):
        bins = np.array([0, top - 3 * length // 4 - room, 0, 5], name)
        count(np.full(length, 3, name), bins)
        assert bins[1] == (top if room == 0 else np.iinfo(name).min)
        notices = capsys.readouterr().out.splitlines()
        line = count.__wrapped__.__code__.co_firstlineno + 3
        assert [each.endswith(f"{__file__}:{line})") for each in notices] == [True] * -room


def test_overflow_of_an_inner_loops_sum(capsys):
    ti.init(debug=True)

    @ti.kernel
    def add_up(x: ti.types.ndarray(), totals: ti.types.ndarray()):
        for i in totals:
            total = totals[i]
            for j in range(x.shape[0]):
                if j > 0:
                    total -= x[j]
            totals[i] = total

    for start, count in [(-(2**31) + 99, 0), (-(2**31) + 98, 1)]:
        add_up(np.ones(100, np.int32), np.array([0, start], np.int32))
        assert capsys.readouterr().out.count("i32 overflow in") == count
