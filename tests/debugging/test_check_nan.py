"""`check_nan=True` raises at the operation that first makes a NaN or overflows, and only there."""

import inspect
import math
import re

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def _program():
    ti.init(check_nan=True, offline_cache=False, cpu_tier="interpreted")


def place_of(function, text):
    function = inspect.unwrap(function)
    lines, first = inspect.getsourcelines(function)
    line = first + next(k for k, line in enumerate(lines) if text in line)
    return f'File "{__file__}", line {line}, in {function.__name__}'


def failure(action, *args):
    with pytest.raises(ti.TaichiAssertionError) as raised:
        action(*args)
    return str(raised.value)


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


def normalising():
    v = ti.Vector.field(2, float, (5, 30), order="ji")
    v.fill(1)
    v[3, 17] = [0, 0]

    @ti.func
    def unit(w):
        length = w.norm()
        return w / length

    @ti.func
    def scaled(w, factor):
        return unit(w) * factor

    @ti.kernel
    def normalise():
        for i, j in v:
            v[i, j] = scaled(ti.Vector([1.0, 1.0]), 1) * scaled(v[i, j], 2)

    assert failure(normalise).splitlines()[1:6] == [
        place_of(unit, "w / length"),
        "0 / 0 makes nan in f32",
        "  called from " + place_of(scaled, "unit(w)"),
        "  called from " + place_of(normalise, "v[i, j] ="),
        "  in the iteration i = 3, j = 17",
    ]
    v.fill(1)
    normalise()
    assert v[3, 17][0] == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"lanes": 1}, {"fast_math": False}, {"debug": True}])
def test_the_report_has_the_line_the_calls_the_iteration_and_the_operands(options):
    ti.init(check_nan=True, offline_cache=False, **options)
    normalising()


def test_a_gpu_reports_the_same(gpu):
    ti.init(check_nan=True, offline_cache=False)
    normalising()


@pytest.mark.parametrize(
    ("operation", "a", "b", "said"),
    [
        (lambda a, b: a - b, INF, INF, "inf - inf makes nan"),
        (lambda a, b: a * b, 0, INF, "0 * inf makes nan"),
        (lambda a, b: a * b, 2.0**100, 2.0**100, "1.2676506e+30 * 1.2676506e+30 makes inf"),
        (lambda a, b: ti.sqrt(a - b), 1, 3, "sqrt(-2) makes nan"),
        (lambda a, b: ti.acos(a), 1.0000001, 0, "acos(1.0000001) makes nan"),
        (lambda a, b: a**b, -8, 0.5, "-8 ** 0.5 makes nan"),
        (lambda a, b: a % b, 1, 0, "1 % 0 makes nan"),
        (lambda a, b: ti.cast(a, ti.f16), 1e5, 0, "f16(100000) makes inf in f16"),
        # What follows hides each of these.
        (lambda a, b: 1 / (1 + ti.exp(a)), 100, 0, "exp(100) makes inf"),
        (lambda a, b: ti.max(ti.log(a), b), -1, 0, "log(-1) makes nan"),
        (lambda a, b: a / b > 1, 0, 0, "0 / 0 makes nan"),
        # The first of several.
        (lambda a, b: ti.exp(a) - ti.exp(a + b), 100, 1, "exp(100) makes inf"),
        # These make nothing: the infinities are exact, and the NaN was there.
        (lambda a, b: a / b + ti.rsqrt(b) - ti.log(b), 1, 0, None),
        (lambda a, b: ti.sqrt(a) * b + 1, NAN, 1, None),
        (lambda a, b: ti.min(a, b) + a, INF, 1, None),
        (lambda a, b: a // b, 1, 0, None),
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_what_counts_as_a_fault(operation, a, b, said):
    @ti.kernel
    def apply(x: Array, y: Array):
        for i in x:
            x[i] = operation(x[i], y[i])

    x, y = np.full(37, 0.5, np.float32), np.full(37, 0.25, np.float32)
    x[21], y[21] = a, b
    if said is None:
        apply(x, y)
        assert not np.isfinite(x[21])
    else:
        text = failure(apply, x, y)
        assert f"\n{said}" in text and "i = 21\n" in text


def test_the_side_that_a_condition_does_not_choose_is_no_fault():
    @ti.kernel
    def guarded(x: Array, out: Array):
        for i in x:
            v = x[i]
            total = ti.select(v > 0, ti.log(v), 0)
            total += v / v if v != 0 else 0
            if v != 0 and v / v > 0:
                total += 1
            if v > 0:
                total += ti.max(ti.sqrt(v), 0)
            if v != 0:
                out[i, 1] = v / v
            out[i, 0] = total + ti.select(v > -2, ti.sqrt(v + 1), 0)

    out = np.zeros((3, 2), np.float32)
    guarded(floats(0, -1, 1), out)
    assert out[:, 0] == pytest.approx([1, 2, 3 + math.sqrt(2)])
    assert "sqrt(-0.5)" in failure(guarded, floats(0, -1.5, 1), out)


@pytest.mark.parametrize("kind", [ti.func, ti.real_func])
def test_allow_nan_covers_its_lines_and_what_they_call(kind):
    @kind
    def root(x: float) -> float:
        return ti.sqrt(x)

    @ti.kernel
    def repair(x: Array, is_careful: int):
        for i in x:
            for _ in ti.static(range(2)):
                with ti.allow_nan():
                    y = root(x[i]) + 0 * ti.exp(-1000 * x[i])
                    if y > 1:
                        break
                x[i] = 0 if ti.math.isnan(y) else y
            if not is_careful:
                x[i] = root(x[i] - 1)

    x = floats(-1, 4)
    repair(x, 1)
    assert x.tolist() == [0, 4]
    assert "sqrt(-1)" in failure(repair, x, 0)


def test_no_other_with_is_taken():
    @ti.kernel
    def run():
        with np.errstate():
            pass

    with pytest.raises(ti.TaichiSyntaxError, match=r"except as 'with ti.allow_nan\(\):'"):
        run()


def test_constants_serial_code_and_inner_loops():
    @ti.kernel
    def constant() -> float:
        zero = 0.0
        return zero / zero

    @ti.kernel
    def grow(x: Array):
        for I in ti.grouped(x):
            for step in range(10, 1000, 10):
                x[I] *= x[I]

    assert "0 / 0 makes nan" in failure(constant)
    x = np.ones((3, 2), np.float64)
    x[2, 1] = 2
    text = failure(grow, x)
    assert "makes inf in f64" in text and "I[0] = 2, I[1] = 1, step = 100\n" in text


def test_a_fault_in_an_inner_sum_has_its_own_iteration():
    @ti.kernel
    def product(a: Array, x: Array, y: Array):
        for i in y:
            total = 0.0
            for j, k in ti.ndrange(a.shape[1], a.shape[2]):
                if k != 3:
                    total += a[i, j, k] * x[k]
            y[i] = total

    a, x, y = np.ones((3, 9, 50), np.float32), np.ones(50, np.float32), floats(0, 0, 0)
    a[0, 1, 1], a[1, 4, 40], a[2, 2, 20] = NAN, INF, 3e38
    product(a, x, y)
    assert np.isnan(y[0]) and y[1:].tolist() == [INF, np.float32(3e38)]
    x[40] = 0
    assert re.search(r"inf \* 0 makes nan.*i = 1, j = 4, k = 40\n", failure(product, a, x, y), re.S)
    x[40], a[2, 7, 9] = 1, 3e38
    assert re.search(r"\+ 3e\+38 makes inf.*i = 2, j = 7, k = 9\n", failure(product, a, x, y), re.S)


def test_a_power_overflows_only_if_its_value_does():
    @ti.kernel
    def power(x: float, n: int) -> float:
        return x**n

    assert power(2, 127) == 2.0**127
    assert "makes inf" in failure(power, 2, 128)


def test_a_fault_is_heard_of_before_the_index_that_it_spoils():
    @ti.kernel
    def deposit(x: Array, grid: Array):
        for p in x:
            grid[int(x[p] / abs(x[p])) + 1] += 1

    assert "0 / 0" in failure(deposit, floats(1, 0, -1), np.zeros(3, np.int32))


def test_sums_that_overflow():
    @ti.kernel
    def own(x: Array):
        for i in x:
            x[i] += 3e38

    @ti.kernel
    def total(x: Array) -> float:
        s = 0.0
        for i in x:
            s += x[i]
        return s

    @ti.kernel
    def scatter(x: Array, bins: Array):
        for i in x:
            bins[i % 3] += x[i]

    assert re.search(r"3e\+38 \+ 3e\+38 makes inf.*i = 1\n", failure(own, floats(0, 3e38)), re.S)
    assert total(floats(3e38, 1, 2)) == np.float32(3e38)
    assert total(floats(INF, 1)) == INF
    assert math.isnan(total(floats(NAN, 1)))
    assert place_of(total, "s +=") in failure(total, floats(3e38, 1, 3e38))
    assert "makes nan" in failure(total, floats(INF, 1, -INF))
    text = failure(scatter, floats(1, 3e38, 1, 1, 3e38), floats(0, 0, 0))
    assert "the sum in 'bins' at [1] makes inf in f32" in text


def test_gradient_kernels():
    x = ti.Vector.field(2, float, 20, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    x.fill(1)
    x[13] = [0, 0]

    @ti.func
    def length(v):
        return ti.sqrt(v.dot(v))

    @ti.kernel
    def careless():
        for p in x:
            loss[None] += length(x[p])

    @ti.kernel
    def careful():
        for p in x:
            loss[None] += ti.select(x[p].any(), length(x[p]), 0)

    def differentiate(kernel):
        with ti.ad.Tape(loss):
            kernel()

    differentiate(careful)
    assert np.isfinite(x.grad.to_numpy()).all()
    text = failure(differentiate, careless)
    for part in (place_of(length, "sqrt"), place_of(careless, "+="), "p = 13\n", "careless.grad"):
        assert part in text


def test_checks_keep_lanes_reductions_and_bits(python, tmp_path):
    source = """
        import os
        import numpy as np
        import liangyi as ti

        ti.init(check_nan=os.environ["CHECK"] == "on", cpu_max_num_threads=1, lanes=8)
        x, grid, total = ti.field(float, 1000), ti.field(float, 16), ti.field(float, ())

        @ti.kernel
        def step():
            for i in x:
                x[i] = ti.sqrt(x[i] * x[i] + 0.1) * 1.1 + ti.random()
                total[None] = total[None] + x[i]
                grid[int(x[i])] += x[i] * 0.3

        step()
        np.save(os.environ["CHECK"], x.to_numpy())
    """
    on, off = (
        python(source, "-m", "liangyi", "explain", "program.py", env={"CHECK": each}).stdout
        for each in ("on", "off")
    )
    assert (np.load(tmp_path / "on.npy") == np.load(tmp_path / "off.npy")).all()
    assert "8 lanes" in off and "private copy" in off
    assert {line for line in off.splitlines() if "fused" not in line} <= set(on.splitlines())


def test_the_option_reaches_the_disk_cache_and_lines_may_move(python):
    source = """
        import os
        import liangyi as ti

        ti.init(check_nan=os.environ["CHECK"] == "1", log_level="debug")
        {}
        @ti.func
        def root(x):
            return ti.sqrt(x)

        @ti.kernel
        def run(x: float) -> float:
            return root(x)

        try:
            print(run(-1))
        except ti.TaichiAssertionError as error:
            print(error)
    """

    def run(check, gap=""):
        done = python(source.format(gap), env={"CHECK": check})
        assert "is not stored" not in done.stderr
        return done.stdout

    assert run("0") == "nan\n"
    assert re.findall(r"line (\d+)", run("1")) == ["9", "13"]
    assert re.findall(r"line (\d+)", run("1", "\n\n")) == ["11", "15"]
    assert run("0") == "nan\n"
