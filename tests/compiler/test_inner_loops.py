"""What leaves an inner loop, to be done once, must give the answers that it gave inside."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize("update", [ti.atomic_min, ti.atomic_max, ti.atomic_add])
def test_an_update_that_never_runs_touches_no_element(compiled, update, dtype):
    @ti.kernel
    def gather(values: Array, places: Array, out: Array):
        for i in places:
            place = places[i]
            for j in range(values.shape[0]):
                if place < out.shape[0]:
                    update(out[place], values[j])

    out = np.full(3, 4, dtype)
    gather(np.array([2, 9], dtype), np.array([1, 10**9], np.int32), out)
    assert out.tolist() == [4, {ti.atomic_min: 2, ti.atomic_max: 9, ti.atomic_add: 15}[update], 4]


@ti.func
def through_a_branch(x, by, k):
    quotient = 0.0
    if x[k] > 0:
        quotient = x[k] / by + x[0]
    return int(quotient)


@ti.func
def through_a_loop(x, by, k):
    quotient = 0.0
    for j in range(k + 1):
        quotient = ti.max(quotient, x[j] / by)
    return int(quotient)


@ti.func
def through_a_table(x, by, k):
    table = ti.Vector.zero(ti.f32, 24)
    table[k % 24] = x[k] / by
    return int(table[int(x[k]) // 41 % 24])


@ti.func
def compared(x, by, k):
    return k - (x[k] / by < k)


@pytest.mark.parametrize("step", [through_a_branch, through_a_loop, through_a_table, compared])
def test_a_whole_quotient_stays_whole_where_it_decides_a_step(compiled, step):
    @ti.kernel
    def cells(x: ti.template(), by: ti.f32, out: Array):
        ti.loop_config(serialize=True)
        for k in range(out.shape[0]):
            out[k] = step(x, by, k)

    x, out = ti.field(ti.f32, 64), np.zeros(64, np.int32)
    x.from_numpy(np.arange(64, dtype=np.float32) * 41)
    cells(x, 41, out)
    np.testing.assert_array_equal(out, np.arange(64))


@pytest.mark.parametrize(("dtype", "real"), [(np.float32, ti.f32), (np.float64, ti.f64)])
def test_a_fixed_divisor_may_have_any_size(compiled, dtype, real):
    @ti.kernel
    def divide(x: Array, by: real, out: Array):
        ti.loop_config(serialize=True)
        for k in range(x.shape[0]):
            out[k] = x[k] / by

    most, least = np.finfo(dtype).max, np.finfo(dtype).tiny
    x = np.array([most / 2, -most / 5, 64, 0, np.inf, np.nan] * 20, dtype)
    for by in (most, -most / 3, most / 17, 3, least, 0, np.inf):
        out = np.zeros_like(x)
        divide(x, by, out)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(out, x / dtype(by), rtol=4 * np.finfo(dtype).eps)
