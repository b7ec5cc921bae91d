"""Why gradients are fast."""

import ctypes
import sys

import numpy as np
import pytest

import liangyi as ti


def fields(*shapes):
    return [ti.field(float, shape, needs_grad=True) for shape in shapes]


def test_the_gradient_of_a_layer_is_vector_code_with_no_atomic_for_each_element(compiled):
    x, y, gain, loss = fields(4096, 4096, (), ())

    @ti.kernel
    def layer():
        for i in x:
            y[i] = ti.tanh(gain[None] * x[i])
            loss[None] += y[i] ** 2

    layer.grad()
    assert compiled.loop.lanes > 1
    assert compiled.remarks("reduction") == {"gain.grad"}
    assert compiled.remarks("atomic", "gather", "per_lane") == set()


def test_the_gradient_of_a_gather_goes_to_private_copies(compiled):
    (table, y), where = fields(64, 4096), ti.field(int, 4096)

    @ti.kernel
    def look_up():
        for i in y:
            y[i] = ti.sin(table[where[i]])

    look_up.grad()
    assert (compiled.remarks("private_copy"), compiled.remarks("atomic")) == ({"table.grad"}, set())


@pytest.mark.parametrize("nested", [False, True])
def test_the_gradient_of_all_pairs_has_no_update_for_each_lane(nested, compiled):
    x, loss = ti.Vector.field(3, float, 256, needs_grad=True), *fields(())

    @ti.kernel
    def pairs():
        for i, j in ti.ndrange(256, 256):
            loss[None] += (x[i] - x[j]).norm_sqr()

    @ti.kernel
    def rows():
        for i in x:
            for j in range(256):
                loss[None] += (x[i] - x[j]).norm_sqr()

    points = np.random.default_rng(0).random((256, 3), np.float32)
    x.from_numpy(points)
    loss.grad[None] = 1
    (rows if nested else pairs).grad()
    np.testing.assert_allclose(x.grad.to_numpy(), 1024 * (points - points.mean(0)), atol=1e-2)
    assert compiled.loop.lanes > 1 and compiled.remarks("per_lane", "atomic") == set()


def test_a_sum_keeps_no_history_and_a_recurrence_a_fixed_amount(compiled):
    x, y = fields(64, 64)

    @ti.kernel
    def total(n: int):
        for i in y:
            s = 0.0
            for k in range(n):
                s += ti.sin(x[i] * k)
            y[i] = s * s

    @ti.kernel
    def recur(n: int):
        for i in y:
            s = 0.0
            for k in range(n):
                s += ti.sin(x[i] * s)
            y[i] = s

    total.grad(5)
    assert "get" not in compiled.ops()
    recur.grad(5)
    assert "get" in compiled.ops() and compiled.loop.lanes > 1


def test_a_tape_is_recorded_and_replayed_without_python(compiled):
    x, loss = fields(8, ())

    @ti.kernel
    def add(i: int):
        loss[None] += x[i % 8] ** 2

    def python_calls(launches):
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            with ti.ad.Tape(loss):
                for i in range(launches):
                    add(i)
        finally:
            sys.setprofile(None)
        return events.count("call")

    python_calls(1)
    assert python_calls(500) < python_calls(1) + 100


@pytest.mark.parametrize("form", ["two axes", "nested, with tested edges", "frames", "array"])
def test_the_gradient_of_a_stencil_gathers(form, compiled):
    n = 70
    u, weights = fields((2, n, n), (n, n))
    result = u if form == "frames" else fields((2, n, n))[0]

    @ti.func
    def around(u: ti.template(), t, i, j):
        return u[t, i - 1, j] * u[t, i + 1, j] + weights[i, j] * (u[t, i, j - 1] - u[t, i, j + 1])

    @ti.kernel
    def step(t: int):
        if ti.static(form.startswith("nested")):
            for i in range(n):
                for j in range(n):
                    if 0 < i < n - 1 and 0 < j < n - 1:
                        result[t + 1, i, j] = around(u, t, i, j)
        else:
            for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
                result[t + 1, i, j] = around(u, t, i, j)

    @ti.kernel
    def step_array(u: ti.types.ndarray()):
        for i, j in ti.ndrange((1, u.shape[1] - 1), (1, u.shape[2] - 1)):
            result[1, i, j] = around(u, 0, i, j)

    values, seeds = np.random.default_rng(0).random((2, 2, n, n), np.float32)
    seeds[0] = 0
    if form == "array":
        u = ti.ndarray(float, (2, n, n), needs_grad=True)
    u.from_numpy(values), weights.from_numpy(values[1]), result.grad.from_numpy(seeds)
    step_array.grad(u) if form == "array" else step.grad(0)

    expected, inner = np.zeros((n, n)), np.s_[1:-1, 1:-1]
    seed = seeds[1][inner]
    expected[:-2, 1:-1] += seed * values[0, 2:, 1:-1]
    expected[2:, 1:-1] += seed * values[0, :-2, 1:-1]
    expected[1:-1, :-2] += seed * values[1][inner]
    expected[1:-1, 2:] -= seed * values[1][inner]
    np.testing.assert_allclose(u.grad.to_numpy()[0], expected, atol=1e-5)
    assert not result.grad.to_numpy()[1][inner].any()
    for loop in compiled.loops:
        assert loop.lanes > 1 and loop.tier.name == "independent"
        assert not {r.kind.name for r in loop.remarks} & {"atomic", "private_copy", "per_lane"}


def test_the_gradient_of_an_indexed_vector_grows_as_the_vector_does(compiled):
    def instructions(n):
        x, y = fields(64, 64)

        @ti.kernel
        def shuffle():
            for i in x:
                u = ti.Vector([x[i] * k for k in range(n)])
                for j in range(int(x[0]), n):
                    u[j] = u[j * 7 % n] * x[i]
                y[i] = u.sum()

        shuffle.grad()
        assert compiled.ops().count("select") < 100
        return len(compiled.ops())

    assert instructions(300) < 3 * instructions(100)


def test_only_what_was_touched_is_cleared(compiled):
    frames, loss, unused = fields((64, 1024), (), 1 << 16)

    @ti.kernel
    def add_row(t: int):
        for i in range(1024):
            loss[None] += frames[t, i]

    @ti.kernel
    def spoil():
        frames.grad[60, 0] = 1

    def address(field):
        """Unlike a view, this does not make the library give up counting on what it knows."""

        @ti.kernel
        def find() -> ti.u64:
            return ti.get_addr(field, [0] * ti.static(len(field.shape)))

        return ctypes.c_float.from_address(find())

    markers = address(frames.grad), address(unused.grad)
    for marker in markers:
        marker.value = 7
    for t in 5, 6, 7:
        with ti.ad.Tape(loss):
            add_row(t)
    assert [marker.value for marker in markers] == [7, 7]
    assert frames.grad.to_numpy()[1:].sum(1).nonzero()[0].tolist() == [6]
    view = np.asarray(unused.grad)
    for write in spoil, lambda: add_row.grad(40), lambda: frames.grad.fill(1), lambda: view.fill(1):
        ti.ad.clear_all_gradients()
        loss.grad[None] = 1
        write()
        ti.ad.clear_all_gradients()
        assert not frames.grad.to_numpy()[1:].any() and not view.any()
