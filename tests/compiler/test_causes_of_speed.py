"""What makes common loops fast, checked in the IR that they become."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
DIVISIONS = {"div", "floor_div", "mod", "rem"}


def random(*shape):
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def field_of(values, **options):
    field = ti.field(ti.f32, values.shape, **options)
    field.from_numpy(values)
    return field


@pytest.mark.parametrize("order", ["ij", "ji"])
def test_stencil_has_no_gather_and_no_division_per_element(compiled, order):
    values = random(45, 70)
    u, v = field_of(values, order=order), field_of(0 * values, order=order)

    @ti.kernel
    def blur():
        for i, j in ti.ndrange((1, 44), (1, 69)):
            v[i, j] = u[i - 1, j] + u[i, j + 1]

    blur()
    np.testing.assert_array_equal(v.to_numpy()[1:-1, 1:-1], values[:-2, 1:-1] + values[1:-1, 2:])
    ops = compiled.ops()
    assert "vread" in ops
    assert not compiled.remarks("gather", "scatter")
    assert not DIVISIONS & set(ops[ops.index("while") :])


def test_lanes_run_along_the_contiguous_inner_loop(compiled):
    a, sums = random(30, 77), np.zeros(30, np.float32)

    @ti.kernel
    def row_sums(a: Array, sums: Array):
        for i in range(a.shape[0]):
            total = 0.0
            for j in range(a.shape[1]):
                total += a[i, j]
            sums[i] = total

    row_sums(a, sums)
    np.testing.assert_allclose(sums, a.sum(axis=1), rtol=1e-6)
    assert compiled.loop.lanes > 1
    assert compiled.loop.lane_loop.line == compiled.loop.where.line + 2
    assert "gather" not in compiled.ops()


def test_lanes_stay_outside_when_that_is_contiguous(compiled):
    a, sums = random(77, 30), np.zeros(30, np.float32)

    @ti.kernel
    def column_sums(a: Array, sums: Array):
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                sums[j] += a[i, j]

    column_sums(a, sums)
    np.testing.assert_allclose(sums, a.sum(axis=0), rtol=1e-5)
    assert compiled.loop.lane_loop.line == compiled.loop.where.line
    assert not compiled.remarks("gather", "atomic")


def test_serial_loop_gets_lanes(compiled):
    a = np.arange(1000, dtype=np.int32)

    @ti.kernel
    def largest(a: Array) -> int:
        best = 0
        ti.loop_config(serialize=True)
        for i in range(a.shape[0]):
            best = max(best, a[i] % 321)
        return best

    assert largest(a) == 320
    assert "vread" in compiled.ops()


@pytest.mark.parametrize("n", [2, 3, 4, 9])
def test_vector_elements_move_in_one_access(compiled, n):
    values = random(101, n)
    x = ti.Vector.field(n, ti.f32, 101)
    x.from_numpy(values)

    @ti.kernel
    def double():
        for i in x:
            x[i] *= 2

    double()
    np.testing.assert_array_equal(x.to_numpy(), 2 * values)
    ops = compiled.ops()
    assert "gather" not in ops
    assert 1 <= ops.count("vread") == ops.count("vwrite") <= 2  # With the tail.


def test_short_last_axis_does_not_get_the_lanes(compiled):
    a = random(101, 3)
    expected = a + np.arange(3)

    @ti.kernel
    def shift(a: Array):
        for i, j in a:
            a[i, j] += j

    shift(a)
    np.testing.assert_array_equal(a, expected.astype(np.float32))
    assert compiled.loop.lanes >= 4
    assert not compiled.remarks("gather", "scatter")


def test_wrapped_and_clamped_indices_take_several_loads_only_at_the_edges(compiled):
    values = random(100)
    u, v = field_of(values), field_of(values)

    @ti.kernel
    def neighbours():
        for i in u:
            v[i] = u[(i + 1) % 100] + u[max(i - 1, 0)]

    neighbours()
    np.testing.assert_array_equal(v.to_numpy(), np.roll(values, -1) + np.r_[values[0], values[:-1]])
    ops = compiled.ops()
    assert 0 < ops.count("while") == ops.count("if.unlikely") < ops.count("vread")
    assert "gather" not in ops


def test_sum_has_one_atomic_for_a_chunk(compiled):
    a = np.arange(300_001, dtype=np.int32) % 7

    @ti.kernel
    def total(a: Array) -> int:
        result = 0
        for i in a:
            result += a[i]
        return result

    assert total(a) == a.sum()
    ops = compiled.ops()
    assert ops.count("modify.add") == 1
    assert ops.index("modify.add") > ops.index("reduce.add")
    assert compiled.remarks("reduction")
    assert not compiled.remarks("atomic")


def test_scatter_goes_through_private_copies_of_one_frame(compiled):
    cells = np.random.default_rng(0).integers(0, 50, 200_000, dtype=np.int32)
    grid = np.zeros((3, 51), np.int32)

    @ti.kernel
    def deposit(grid: Array, cells: Array, frame: int):
        for p in cells:
            grid[frame, cells[p]] += 2
            grid[frame, cells[p] + 1] += 1

    deposit(grid, cells, 1)
    counts = np.bincount(cells, minlength=51)
    np.testing.assert_array_equal(grid, [0 * counts, 2 * counts + np.roll(counts, 1), 0 * counts])
    assert compiled.remarks("private_copy") == {"grid"}
    assert "modify.add" not in compiled.ops()


def test_update_whose_result_is_used_stays_atomic(compiled):
    cells = np.random.default_rng(0).integers(0, 50, 200_000, dtype=np.int32)
    counts, ranks = np.zeros(50, np.int32), np.zeros_like(cells)

    @ti.kernel
    def rank(counts: Array, cells: Array, ranks: Array):
        for p in cells:
            ranks[p] = ti.atomic_add(counts[cells[p]], 1)

    rank(counts, cells, ranks)
    np.testing.assert_array_equal(counts, np.bincount(cells))
    np.testing.assert_array_equal(np.sort(ranks[cells == 7]), np.arange(counts[7]))
    assert compiled.remarks("atomic") == {"counts"}


def test_counter_stays_uniform_under_a_varying_break(compiled):
    table, found = np.arange(50, dtype=np.int32) ** 2, np.zeros(333, np.int32)

    @ti.kernel
    def search(table: Array, found: Array):
        for i in found:
            for k in range(table.shape[0]):
                if table[k] >= i:
                    found[i] = k
                    break

    search(table, found)
    np.testing.assert_array_equal(found, np.searchsorted(table, np.arange(333)))
    assert compiled.loop.lanes > 1
    assert "read" in compiled.ops()
    assert "gather" not in compiled.ops()


def test_early_return_leaves_later_loops_parallel(compiled):
    a = np.zeros(100, np.int32)

    @ti.kernel
    def number(a: Array, skip: int):
        if skip:
            return
        for i in a:
            a[i] = i

    number(a, 1)
    assert not a.any()
    number(a, 0)
    np.testing.assert_array_equal(a, np.arange(100))
    assert compiled.loop.lanes > 1


def test_explain_names_a_gather_by_its_line(compiled):
    a, picks, out = random(64), np.arange(64, dtype=np.int32)[::-1].copy(), random(64)

    @ti.kernel
    def pick(a: Array, picks: Array, out: Array):
        for i in out:
            out[i] = a[picks[i]]

    pick(a, picks, out)
    np.testing.assert_array_equal(out, a[::-1])
    [remark] = [remark for remark in compiled.loop.remarks if remark.kind.name == "gather"]
    assert remark.subject == "a"
    assert remark.where.line == compiled.loop.where.line + 1


def test_while_counter_stays_uniform_under_a_varying_break(compiled):
    divisors, prime = np.arange(100, dtype=np.int32), np.zeros(500, np.int32)

    @ti.kernel
    def sieve(divisors: Array, prime: Array):
        for i in prime:
            k = 2
            prime[i] = i > 1
            while k * k <= i:
                if i % divisors[k] == 0:
                    prime[i] = 0
                    break
                k += 1

    sieve(divisors, prime)
    assert prime.sum() == 95
    assert "gather" not in compiled.ops()


def test_ragged_loop_of_gathers_takes_no_lanes_across_its_rows(compiled):
    starts = np.array([0, 3, 3, 10, 12], np.int32)
    columns, x, y = np.arange(12, dtype=np.int32) % 5, random(5), random(4)

    @ti.kernel
    def multiply(starts: Array, columns: Array, x: Array, y: Array):
        for row in y:
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += x[columns[k]]
            y[row] = total

    multiply(starts, columns, x, y)
    rows = np.split(x[columns], starts[1:-1])
    np.testing.assert_allclose(y, [row.sum() for row in rows], rtol=1e-6)
    assert compiled.loop.lane_loop.line == compiled.loop.where.line + 2


def test_an_iterations_own_element_is_read_once_before_its_inner_loop(compiled):
    x, pull = field_of(random(50)), field_of(0 * random(50))

    @ti.kernel
    def attract(n: ti.i32):
        for i in x:
            total = 0.0
            for j in range(n):
                if j != i:
                    total = 0.5 * total + x[j] - x[i]
            pull[i] = total

    attract(1)
    ops = compiled.ops()
    assert "vread" not in ops[len(ops) - ops[::-1].index("for") :]
    np.testing.assert_allclose(pull.to_numpy(), x[0] - x.to_numpy(), rtol=1e-6)


def test_a_load_that_may_be_out_of_range_stays_under_its_condition(compiled):
    a = random(40)

    @ti.kernel
    def guarded(a: Array, far: ti.i32, n: ti.i32) -> ti.f32:
        total = 0.0
        for i in a:
            for _ in range(n):
                total += a[i + far]
            for j in range(100):
                if j < n:
                    total += a[far]
        return total

    assert guarded(a, 1 << 29, 0) == 0


@pytest.mark.parametrize("length", [0, 3, 17, 40, 64, 131])
def test_the_interior_of_a_loop_has_no_clamps_wraps_or_edge_tests(compiled, length):
    a, out = random(length), np.zeros(length, np.float32)

    @ti.kernel
    def smooth(a: Array, out: Array, shift: ti.i32):
        n = a.shape[0]
        for i in range(n):
            total = a[(i + shift) % n]
            for d in range(-3, 4):
                total = 0.5 * total + a[ti.min(ti.max(i + d, 0), n - 1)]
            if 20 < i <= n - 3:
                total += 10
            out[i] = total

    for shift in (1, -19, 2**31 - 50):
        smooth(a, out, shift)
        i = np.arange(length, dtype=np.int32)
        expected = a[(i + np.int32(shift)) % max(length, 1)]
        for d in range(-3, 4):
            expected = expected / 2 + a[np.clip(i + d, 0, length - 1)]
        np.testing.assert_allclose(out, expected + 10 * ((i > 20) & (i <= length - 3)), rtol=1e-6)
    ops = compiled.ops()
    interior = ops[len(ops) - ops[::-1].index("for") :]
    assert "vread" in interior
    assert not {"min", "max", "mod", "any"} & set(interior)


def test_a_stencil_that_scatters_vectors_updates_them_whole(compiled):
    force = ti.Vector.field(3, ti.f32, 200)
    pull = field_of(random(200))

    @ti.kernel
    def springs():
        for i in range(199):
            force[i] += pull[i] * ti.Vector([1, 2, 3])
            force[i + 1] -= pull[i] * ti.Vector([1, 2, 3])

    springs()
    expected = np.diff(pull.to_numpy()[:199], prepend=0, append=0)[:, None] * [1, 2, 3]
    np.testing.assert_allclose(force.to_numpy(), expected, atol=1e-6)
    assert not compiled.remarks("per_lane", "atomic")
    assert compiled.ops().count("vwrite") in (2, 4)  # The tail may be a second copy.


def test_a_chain_of_multiply_adds_gets_registers_enough_to_hide_its_latency(compiled):
    x = field_of(random(1024))

    @ti.kernel
    def settle(chains: ti.template(), rounds: ti.i32):
        for i in x:
            v = ti.Vector([x[i] + c for c in ti.static(range(chains))])
            for _ in range(rounds):
                v = v * 0.5 + 0.25
            x[i] = v.sum()

    settle(1, 60)
    one = compiled.loop.lanes
    settle(6, 60)
    np.testing.assert_allclose(x.to_numpy(), 3)
    assert one >= 32 and one > compiled.loop.lanes


def test_an_element_that_an_inner_loop_updates_is_updated_once_after_it(compiled):
    x, pull = field_of(random(50)), field_of(np.ones(50, np.float32))

    @ti.kernel
    def attract(n: ti.i32):
        for i in x:
            for j in range(n):
                if j != i:
                    pull[i] += ti.abs(x[j] - x[i])

    attract(5)
    values = x.to_numpy()
    np.testing.assert_allclose(pull.to_numpy(), 1 + abs(values[:, None] - values[:5]).sum(1), 1e-6)
    assert not {"vwrite", "modify.add.fast.plain"} & set(compiled.innermost_loop())


def test_a_sum_under_a_condition_takes_the_lanes_along_its_row(compiled):
    a, sums = random(30, 77), np.zeros(30, np.float32)

    @ti.kernel
    def large_parts(a: Array, sums: Array):
        for i in sums:
            total = 0.0
            for j in range(a.shape[1]):
                if a[i, j] > 0.5:
                    total += ti.exp(a[i, j])
            sums[i] = total

    large_parts(a, sums)
    np.testing.assert_allclose(sums, (np.exp(a) * (a > 0.5)).sum(axis=1), rtol=1e-5)
    assert compiled.loop.lane_loop.line == compiled.loop.where.line + 2
    assert not compiled.remarks("gather")


def test_a_sum_for_each_row_is_kept_in_registers(compiled):
    a, sums = random(30, 77), np.zeros(30, np.float32)

    @ti.kernel
    def row_sums(a: Array, sums: Array):
        for i, j in a:
            sums[i] += a[i, j]

    row_sums(a, sums)
    np.testing.assert_allclose(sums, a.sum(axis=1), rtol=1e-5)
    assert compiled.remarks("reduction") == {"sums"}


def test_a_recurrence_does_not_reload_what_it_has_stored(compiled):
    a = np.ones(100, np.float32)

    @ti.kernel
    def filter_in_place(a: Array):
        ti.loop_config(serialize=True)
        for i in range(1, a.shape[0]):
            a[i] = a[i - 1] + 2

    filter_in_place(a)
    np.testing.assert_array_equal(a, 1 + 2 * np.arange(100))
    assert "write" in compiled.innermost_loop()
    assert "read" not in compiled.innermost_loop()


@pytest.mark.parametrize(("side", "is_proved"), [(64, True), (63, False)])
def test_a_periodic_chequerboard_is_independent_when_its_side_is_even(compiled, side, is_proved):
    spin = ti.field(ti.i32, (side, side))

    @ti.kernel
    def flip(colour: ti.i32):
        for i, j in spin:
            if (i + j) % 2 == colour:
                spin[i, j] = 1 + spin[(i + 1) % side, j] + spin[i, (j - 1) % side]

    flip(0)
    assert (compiled.loop.tier.name == "independent") == is_proved
    assert spin[2, 2] == 1


def test_a_loop_that_fails_its_launch_test_tests_each_group_and_has_a_scalar_copy(compiled):
    distance = np.random.default_rng(0).integers(1, 99, (70, 70), dtype=np.int32)
    expected = distance.copy()

    @ti.kernel
    def relax(d: Array, via: ti.i32):
        for i, j in d:
            d[i, j] = ti.min(d[i, j], d[i, via] + d[via, j])

    for via in range(70):
        relax(distance, via)
        expected = np.minimum(expected, expected[:, via, None] + expected[via])
    np.testing.assert_array_equal(distance, expected)
    assert {"write", "vwrite"} <= set(compiled.ops())
    assert compiled.ops().count("if.unlikely") == 2


def test_a_tiny_scalar_body_is_unrolled(compiled):
    data = np.random.default_rng(0).integers(0, 256, 100_003, dtype=np.uint8)
    bins = np.zeros(256, np.int32)

    @ti.kernel
    def count(data: Array, bins: Array):
        for i in data:
            bins[int(data[i])] += 1

    count(data, bins)
    np.testing.assert_array_equal(bins, np.bincount(data))
    assert compiled.ops().count("write") == 8 + 1


def test_an_update_that_other_iterations_only_read_needs_no_atomic(compiled):
    v = field_of(np.ones(300, np.float32))

    @ti.kernel
    def drag():
        ti.loop_config(unordered=True)
        for i in range(1, 300):
            v[i] += v[i - 1]

    drag()
    np.testing.assert_array_equal(v.to_numpy(), np.arange(1, 301))
    assert compiled.loop.tier.name == "sequential"
    assert not compiled.remarks("atomic")


def test_a_loop_reuses_what_its_condition_has_computed(compiled):
    reached = field_of(np.zeros(40, np.float32))

    @ti.func
    def gap(x, wall):
        return ti.sqrt((wall - x) ** 2) / 2

    @ti.kernel
    def march():
        for i in reached:
            x, steps = 0.0, 0
            while steps < 100 and gap(x, i) > 1e-4 and x < 50:
                x += gap(x, i)
                steps += 1
            reached[i] = x

    march()
    np.testing.assert_allclose(reached.to_numpy(), np.arange(40), atol=1e-3)
    assert compiled.ops().count("sqrt.fast") == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_quotients_share_one_division_and_keep_their_bits(compiled, dtype):
    @ti.kernel
    def scale(x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in y:
            a, b, c = x[0, i] / y[i], x[1, i] / y[i], x[2, i] / y[i]
            out[0, i], out[1, i], out[2, i] = a, b, c
            out[3, i] = ti.sqrt(ti.sqrt(ti.sqrt(y[i])))  # It keeps the divider busy.

    bits = np.dtype(dtype).str.replace("f", "u")
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, np.iinfo(bits).max, (4, 400_000), bits).view(dtype)
    numbers[~(abs(numbers) >= np.finfo(dtype).tiny)] = -0.0
    x, y = numbers[:3], numbers[3]
    x[1:] = np.ldexp(np.frexp(x[1:])[0], np.frexp(x[0])[1])
    # Lanes of like size go together, or one in nearly every group would take the cold path.
    order = np.lexsort((abs(x[0]), np.frexp(y)[1] // 16))
    x, y, out = np.ascontiguousarray(x[:, order]), y[order], np.empty(numbers.shape, dtype)
    scale(x, y, out)
    out = out[:3]
    with np.errstate(all="ignore"):
        expected = x / y
    counts = (abs(expected) > np.finfo(dtype).tiny) | (x == 0) & (y != 0)
    assert np.array_equal(out[counts].view(bits), expected[counts].view(bits))
    assert "fma" in compiled.ops()


@pytest.mark.filterwarnings("ignore:.*is plain Python")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: 2.0**x + 10**x,
        lambda x, n: x**n + 2.0**n,
        lambda x, n: 2**n + n**n,
        lambda x, n: ti.erf(x) + ti.erfc(x) + ti.cbrt(x) + ti.asinh(x) + ti.log10(x),
        lambda x, n: abs(ti.sqrt(ti.complex64(x, n)) / ti.complex64(n, x)),
    ],
    ids=["constant base", "integer exponent", "integers", "functions", "complex"],
)
def test_powers_and_functions_are_vector_code(compiled, function):
    x, n = ti.field(float, 1000), ti.field(int, 1000)

    @ti.kernel
    def apply():
        for i in x:
            x[i] = function(x[i], n[i])

    apply()
    assert compiled.loop.lanes > 1
    assert not {"each_lane", "in_order", "call"} & set(compiled.ops())
