"""Without a tape, a gradient that would be wrong gets a warning or an error, with the line."""

import inspect
import warnings

import numpy as np
import pytest

import liangyi as ti


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel)
    return first + next(k for k, line in enumerate(lines) if text in line)


def test_overwritten_inputs_draw_a_warning(field):
    x, y = field([1.0, 2.0]), field(2)

    @ti.kernel
    def in_place():
        for i in x:
            x[i] = ti.sin(x[i])

    @ti.kernel
    def in_a_later_loop():
        for i in x:
            y[i] = x[i] ** 2
        for j in x:
            x[j] = 0

    @ti.kernel
    def in_each_pass(n: int = 5):
        for i in x:
            for _ in range(n):
                y[i] += x[i]
                x[i] = y[i] * y[i]

    for kernel, text in (
        (in_place, "x[i] ="),
        (in_a_later_loop, "x[j] ="),
        (in_each_pass, "y[i] +="),
    ):
        with pytest.warns(RuntimeWarning, match=f"gradient of '{kernel.__name__}' will be") as seen:
            kernel.grad()
        assert [(w.filename, w.lineno) for w in seen] == [(__file__, line_of(kernel, text))]


def test_right_programs_draw_none(field):
    x, y, frames = field([1.0, 2.0]), field(2), field((3, 2))

    @ti.kernel
    def step(t: int):
        for i in x:
            frames[t + 1, i] = ti.sin(frames[t, i])
            x[i] = 2 * x[i]
        for i in x:
            if t > 0:
                frames[0, i] = y[i] ** 2
            else:
                y[i] = 1

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        step.grad(0)
    assert seen == []


def test_what_cannot_be_undone_is_refused(field):
    x, y, count = field([1.0, 2.0]), field(2), ti.field(int, ())

    @ti.kernel
    def compacts():
        for i in x:
            y[ti.atomic_add(count[None], 1)] = x[i]

    @ti.kernel
    def multiplies():
        for i in x:
            ti.atomic_mul(y[0], x[i])

    @ti.kernel
    def races():
        total = 0.0
        for i in x:
            total += x[i]
            y[i] = total

    for kernel, text, reason in [
        (compacts, "atomic_add", "what this update of 'count' returned"),
        (multiplies, "atomic_mul", "overwrites the value of 'y'"),
        (races, "y[i] =", "other iterations of this parallel loop are changing"),
    ]:
        with pytest.raises(
            RuntimeError, match=f"cannot differentiate '{kernel.__name__}'"
        ) as error:
            kernel.grad()
        assert reason in str(error.value) and f"line {line_of(kernel, text)}" in str(error.value)

    y[0] = 3
    with ti.ad.FwdMode(y, x, seed=[1, 1]):
        multiplies()
    assert (y[0], y.dual[0]) == (6, 9)


def test_grad_check(field, capsys):
    x, y, loss = field([1.0, 2.0]), field(2), field()
    weights = np.array([1.0, 3.0])

    @ti.kernel
    def weigh(weights: ti.types.ndarray()):
        for i in x:
            y[i] += weights[i] * x[i] * (1 + ti.random())

    @ti.kernel
    def add_up():
        for i in y:
            loss[None] += y[i] ** 2

    with ti.ad.Tape(loss, grad_check=[x]):
        weigh(weights)
        add_up()
    assert capsys.readouterr().out.count("agrees with finite differences") == 1
    assert x.to_numpy().tolist() == [1, 2]
    assert loss[None] == pytest.approx(np.sum(y.to_numpy() ** 2))

    with pytest.raises(AssertionError, match="gives the slope 0"), ti.ad.Tape(loss, grad_check=[x]):
        ti.ad.no_grad(weigh)(weights)
        add_up()
    with pytest.raises(AssertionError, match="f64"), ti.ad.Tape(field((), ti.f32), grad_check=[x]):
        pass
