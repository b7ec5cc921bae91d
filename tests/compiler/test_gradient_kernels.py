"""Why gradients are fast."""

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
