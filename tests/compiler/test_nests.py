"""Tiles, wavefronts, blocks along rows, narrow lanes and sorted local arrays keep their answers."""

import re

import numpy as np
import pytest

import liangyi as ti
from liangyi.cli.explain import describe_loops

Array = ti.types.ndarray()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32) - np.float32(0.5)


def explained(compiled):
    return "\n".join(describe_loops(compiled.loops))


def exact_start(**options):
    """With each operation rounded as written, NumPy can say what every bit must be."""
    ti.init(arch=ti.cpu, cpu_max_num_threads=2, offline_cache=False, fast_math=False, **options)


def product_in_order(a, b):
    total = np.zeros((len(a), b.shape[1]), a.dtype)
    for k in range(len(b)):
        total += a[:, k, None] * b[k]
    return total


@ti.kernel
def multiply(a: Array, b: Array, c: Array):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


# More rows than a strip has, more terms than a panel, and a last tile that is not full.
@pytest.mark.parametrize(("rows", "terms", "columns"), [(271, 603, 37), (8, 0, 8), (9, 7, 70)])
def test_a_product_runs_in_tiles_and_each_sum_keeps_its_order(compiled, rows, terms, columns):
    exact_start()
    a, b, c = noise(rows, terms), noise(terms, columns, seed=1), noise(rows, columns)
    multiply(a, b, c)
    assert np.array_equal(c, product_in_order(a, b))
    assert len(compiled.loops) == 1 and "runs in tiles" in explained(compiled)


def test_the_rows_of_a_tile_share_each_vector_that_they_read(compiled):
    multiply(noise(16, 16), noise(16, 16), noise(16, 16))
    rows = int(re.search(r" tile (\d+)", compiled.loop.schedule)[1])
    ops = " ".join(op.split(".")[0] for op in compiled.ops())
    bodies = [part.split("yield")[0].split() for part in ops.split("for ")]
    sums = [body for body in bodies if "get" in body and "read" in body]
    assert rows >= 4 and sums and "gather" not in ops
    for body in sums:
        assert body.count("splat") == rows * body.count("get") and "vread" not in body


def test_a_launch_with_one_row_takes_a_variant_without_tiles(compiled):
    a, b, c = noise(1, 40), noise(40, 40), noise(1, 40)
    multiply(a, b, c)
    assert np.allclose(c, a @ b, atol=1e-5)
    assert [" tile " in loop.schedule for loop in compiled.loops] == [True, False]


# The largest filter does not fit a panel.
@pytest.mark.parametrize("size", [3, 70])
def test_a_padded_convolution_has_its_channels_as_rows(compiled, size):
    @ti.kernel
    def convolve(x: Array, w: Array, y: Array):
        for o, i, j in y:
            total = 0
            for c, p, q in ti.ndrange(w.shape[1], w.shape[2], w.shape[3]):
                u, v = i + p - 1, j + q - 1
                if 0 <= u < x.shape[1] and 0 <= v < x.shape[2]:
                    total += x[c, u, v] * w[o, c, p, q]
            y[o, i, j] = total

    rng = np.random.default_rng(0)
    x, w = (rng.integers(0, 9, shape, np.int32) for shape in ((2, 3, 41), (9, 2, size, size)))
    y = np.zeros((9, 3, 41), np.int32)
    convolve(x, w, y)
    padded = np.pad(x, ((0, 0), (1, size - 2), (1, size - 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    assert np.array_equal(y, np.einsum("cijpq,ocpq->oij", windows, w))
    assert "axis 2 strips 0 tile" in compiled.loops[0].schedule
    assert len(compiled.loops) == (1 if size == 3 else 2)


def test_a_search_for_the_nearest_centre_tiles_its_inner_loop(compiled):
    @ti.kernel
    def assign(x: Array, centres: Array, nearest: Array):
        for i in nearest:
            least, at = 1e30, -1
            for c in range(centres.shape[0]):
                distance = 0.0
                for k in range(x.shape[1]):
                    distance += (x[i, k] - centres[c, k]) ** 2
                if distance < least:
                    least, at = distance, c
            nearest[i] = at

    x, centres = np.round(4 * noise(50, 9)), np.round(4 * noise(300, 9, seed=1))
    nearest = np.zeros(50, np.int32)
    assign(x, centres, nearest)
    assert np.array_equal(nearest, ((x[:, None] - centres) ** 2).sum(2).argmin(1))
    assert "rows_of 1" in compiled.loop.schedule


def test_explain_says_why_a_nest_has_no_tiles(compiled):
    @ti.kernel
    def triangular(a: Array, b: Array, c: Array):
        for i, j in c:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
                if total > 1:
                    break
            c[i, j] = total

    triangular(noise(9, 9), noise(9, 9), noise(9, 9))
    assert re.search(r"line \d+: this loop has no tiles, since .* left early", explained(compiled))


@ti.kernel
def relax(u: Array, serialize: ti.template()):
    ti.loop_config(serialize=serialize)
    for i, j in ti.ndrange((1, u.shape[0]), (1, u.shape[1] - 2)):
        u[i, j] = 0.3 * (u[i - 1, j + 2] + u[i, j - 1] - u[i - 1, j - 1]) + u[i, j]


@pytest.mark.parametrize("serialize", [True, False])
def test_a_recurrence_on_two_axes_is_a_wavefront(compiled, serialize):
    exact_start()
    for shape in ((20, 301), (9, 12), (3, 400)):
        u = noise(*shape)
        expected = u.copy()
        for i, j in np.ndindex(shape[0], shape[1] - 2):
            if i and j:
                around = expected[i - 1, j + 2] + expected[i, j - 1] - expected[i - 1, j - 1]
                expected[i, j] += np.float32(0.3) * around
        relax(u, serialize)
        assert np.array_equal(u, expected)
    assert "a wavefront: rows are lanes" in explained(compiled)
    assert re.search(r"= gather \((f32x\d+, ){3}", compiled.stages["deep"])


@ti.kernel
def common_length(table: Array, a: Array, b: Array) -> int:
    ti.loop_config(serialize=True)
    for i in range(1, table.shape[0]):
        for j in range(1, table.shape[1]):
            matched = table[i - 1, j - 1] + (a[i] == b[j])
            table[i, j] = ti.max(matched, table[i - 1, j], table[i, j - 1])
    return table[table.shape[0] - 1, table.shape[1] - 1]


@pytest.mark.parametrize("tier", ["compiled", "interpreted"])
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_share_a_wavefront_by_panels(compiled, threads, tier):
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, offline_cache=False, cpu_tier=tier)
    for rows, columns in ((203, 1500), (70, 1031), (9, 12), (1, 600)):
        a, b = (np.random.default_rng(n).integers(0, 4, n, np.int32) for n in (rows, columns))
        table, expected = np.zeros((2, rows, columns), np.int32)
        for i in range(1, rows):
            best = np.maximum(expected[i - 1, :-1] + (a[i] == b[1:]), expected[i - 1, 1:])
            expected[i, 1:] = np.maximum.accumulate(best)
        assert common_length(table, a, b) == expected[-1, -1]
        assert np.array_equal(table, expected)
    assert "threads follow one another" in explained(compiled)
    assert "a wavefront: rows are lanes" in explained(compiled)


def test_sweeps_in_order_give_the_same_bits_on_any_threads(compiled):
    def sweep_on(threads):
        ti.init(arch=ti.cpu, cpu_max_num_threads=threads, offline_cache=False)
        u = ti.field(ti.f32, (300, 1100))
        u.from_numpy(noise(300, 1100))

        @ti.kernel
        def sweep():
            ti.loop_config(serialize=True)
            for i, j in ti.ndrange((1, 299), (1, 1099)):
                u[i, j] = 0.3 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

        for _ in range(3):
            sweep()
        return u.to_numpy()

    assert np.array_equal(sweep_on(1), sweep_on(3))
    assert "threads follow one another" in explained(compiled)


def test_a_wavefront_that_reads_up_and_to_the_right_has_one_thread(compiled):
    relax(noise(100, 1000), False)
    assert "in order, on one thread" in explained(compiled)


def test_an_error_in_one_panel_stops_the_threads_behind_it(compiled):
    @ti.kernel
    def spread(u: Array, counts: Array):
        for i, j in ti.ndrange((1, u.shape[0]), (1, u.shape[1])):
            u[i, j] = u[i - 1, j] + u[i, j - 1]
            counts[i, j] = 1

    with pytest.raises(ti.TaichiRuntimeError, match="counts"):
        spread(np.ones((400, 1000), np.int32), np.zeros((100, 1000), np.int32))


def test_a_dependence_at_no_fixed_distance_is_no_wavefront(compiled):
    @ti.kernel
    def chase(u: Array, reach: int):
        for i, j in ti.ndrange((1, u.shape[0]), (1, 200)):
            u[i, j] = u[i - 1, j] + u[i, j - 1] + u[i - 1, j + reach]

    chase(np.zeros((9, 400), np.int32), 150)
    assert "this is no wavefront, since" in explained(compiled)


def test_rows_that_are_recurrences_move_several_elements_at_a_time(compiled):
    @ti.kernel
    def there_and_back(a: Array):
        for i in range(a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i, j - 1]
            for j in range(a.shape[1] - 2, -1, -1):
                a[i, j] = a[i, j] ^ a[i, j + 1]

    a = np.random.default_rng(0).integers(0, 99, (21, 45), np.int32)
    expected = np.bitwise_xor.accumulate(a.cumsum(1)[:, ::-1], 1)[:, ::-1]
    there_and_back(a)
    assert np.array_equal(a, expected)
    assert explained(compiled).count("steps of this loop at a time") == 2
    assert len(re.findall(r"= gather \((?:i32x\d+, ){3}", compiled.stages["deep"])) >= 2


@pytest.mark.parametrize("weight", [28, 29])  # Nine bytes times 29 overflow 16 bits.
def test_bytes_are_summed_in_16_bits_where_they_fit(compiled, weight):
    @ti.kernel
    def blur(a: Array, b: Array, weight: ti.template()):
        for i in b:
            total = 0
            for k in ti.static(range(9)):
                total += ti.i32(a[i + k]) * weight
            b[i] = ti.u8(total // 261)

    a = np.random.default_rng(0).choice(np.uint8([255, 255, 255, 254, 3]), 500)
    b = np.zeros(492, np.uint8)
    blur(a, b, weight)
    assert np.array_equal(b, np.convolve(a.astype(int), [weight] * 9, "valid") // 261)
    assert ("floor_div u16x" in compiled.stages["deep"]) == (weight == 28)


def test_narrow_values_get_more_lanes(compiled):
    @ti.kernel
    def brighter(a: Array, b: Array):
        for i in a:
            a[i] = ti.max(a[i], b[i])

    for dtype in (np.int32, np.int16):
        a, b = np.random.default_rng(0).integers(0, 99, (2, 203), dtype)
        expected = np.maximum(a, b)
        brighter(a, b)
        assert np.array_equal(a, expected)
    assert compiled.loops[1].lanes == 2 * compiled.loops[0].lanes


@ti.func
def by_swaps(w):
    for done in range(8):
        for k in range(8 - done):
            if w[k] > w[k + 1]:
                w[k], w[k + 1] = w[k + 1], w[k]
    return w


@ti.func
def by_insertion(w):
    for end in range(1, 9):
        key, k = w[end], end - 1
        while k >= 0 and w[k] > key:
            w[k + 1] = w[k]
            k -= 1
        w[k + 1] = key
    return w


@ti.func
def by_selection(w):
    for first in range(8):
        least = first
        for k in range(first + 1, 9):
            if w[k] < w[least]:
                least = k
        w[first], w[least] = w[least], w[first]
    return w


@pytest.mark.parametrize("sort", [by_swaps, by_insertion, by_selection])
def test_a_sorted_local_array_stays_in_registers(compiled, sort):
    @ti.kernel
    def sort_windows(a: Array, ranks: Array):
        for i in range(ranks.shape[0]):
            window = ti.Vector.zero(float, 9)
            for k in range(9):
                window[k] = a[i + k]
            window = sort(window)
            for k in range(9):
                ranks[i, k] = window[k]

    a, ranks = np.round(9 * noise(108)), noise(100, 9)
    sort_windows(a, ranks)
    assert np.array_equal(ranks, np.sort(np.lib.stride_tricks.sliding_window_view(a, 9)))
    assert not {"get", "set"} & set(compiled.ops())
