"""Neighbouring loops of one kernel become one, where that cannot be told and saves a trip."""

import numpy as np
import pytest

import liangyi as ti

N = 1000


@pytest.fixture
def fields(compiled):
    made = [ti.field(ti.f32, N) for _ in range(3)]
    for k, field in enumerate(made):
        field.from_numpy(np.arange(N, dtype=np.float32) + k)
    return made


def reasons(compiled, kind):
    return [r.subject for loop in compiled.loops for r in loop.remarks if r.kind.name == kind]


def test_what_was_just_stored_is_not_loaded_again(compiled, fields):
    x, y, z = fields

    @ti.kernel
    def chain(weight: float) -> float:
        for i in x:
            y[i] = 2 * x[i]
        twice = 2 * weight
        for i in x:
            z[i] = y[i] + twice
        top = 0.0
        for i in x:
            top = ti.max(top, z[i])
        return top

    assert chain(3) == 2 * (N - 1) + 6
    assert np.array_equal(y.to_numpy(), 2 * x.to_numpy())
    assert len(reasons(compiled, "fused")) >= 1
    assert not any("vread" in line and "y" in line.split() for line in compiled.lines())


def test_a_read_at_an_offset_is_left_to_bands(compiled, fields):
    x, y, z = fields

    @ti.kernel
    def chain():
        for i in x:
            y[i] = 2 * x[i]
        for i in x:
            z[i] = y[(i + 1) % N]

    chain()
    assert np.array_equal(z.to_numpy(), np.roll(2 * x.to_numpy(), -1))
    [reason] = reasons(compiled, "unfused")
    assert "'y' in different iterations" in reason
    assert len(reasons(compiled, "bandable")) == 2


def test_a_total_is_whole_before_it_is_read(compiled, fields):
    x, y, _ = fields
    top = ti.field(ti.f32, ())

    @ti.kernel
    def normalise():
        for i in x:
            ti.atomic_max(top[None], x[i])
        for i in x:
            y[i] = x[i] - top[None]

    normalise()
    assert y[0] == 1 - N and not reasons(compiled, "fused")


def test_a_loop_after_an_error_does_not_start(compiled, fields):
    x, y, z = fields

    @ti.kernel
    def chain(shift: int):
        for i in x:
            y[i + shift] = x[i]
        for i in x:
            z[i] = -x[i]

    with pytest.raises(ti.TaichiAssertionError):
        chain(1)
    assert z[5] == 7 and "may raise an error" in reasons(compiled, "unfused")[0]


def test_named_loops_stay_apart_for_the_profiler(compiled, fields):
    x, y, _ = fields

    @ti.kernel
    def chain():
        ti.loop_config(name="double")
        for i in x:
            x[i] *= 2
        for i in x:
            y[i] = x[i]

    chain()
    assert len(compiled.loops) == 2


def test_each_loop_says_why_it_has_no_bands(compiled, fields):
    x, y, _ = fields
    count, total = ti.field(int, ()), ti.field(float, ())

    @ti.kernel
    def awkward():
        for i in x:
            total[None] += x[i]
        for i in range(count[None]):
            y[i % N] = 1
        for i in range(10):
            while x[i] > 1:
                x[i] /= 2

    awkward()
    summed, _, endless = reasons(compiled, "unbanded")
    assert "add to an element of 'total'" in summed and "inner loop" in endless
