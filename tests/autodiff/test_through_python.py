"""Gradients through what happens between kernels: Python's numbers, NumPy, and other threads."""

import inspect
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")
Array = ti.types.ndarray()
START = [0.3, 0.6, 0.9, 1.2]


@ti.kernel
def sine(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = ti.sin(x[i])


@ti.kernel
def add_up(x: ti.template(), loss: ti.template()):
    for i in x:
        loss[None] += x[i]


@ti.kernel
def scale(x: ti.template(), by: float):
    for i in x:
        x[i] *= by


@ti.kernel
def norm_sqr(x: ti.template()) -> float:
    total = 0.0
    for i in x:
        total += x[i] ** 2
    return total


def together(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_a_loss_that_python_scales(field):
    x, loss = field(START), field()
    with ti.ad.Tape(loss):
        add_up(x, loss)
        loss[None] /= 4
        seen = loss[None]
    assert_allclose(x.grad.to_numpy(), 0.25)
    assert (
        isinstance(seen, float)
        and type(seen * 2) is type(pickle.loads(pickle.dumps(seen))) is float
    )


def test_numbers(field, check):
    x, y = field(START), ti.field(float, 4)

    def run():
        sine(x, y)
        y[0], y[1] = y[1], -(y[0] ** 2) / (1 + x[3]) + 2 ** x[2] % 1.5
        scale(y, 1 / norm_sqr(y) ** 0.5)
        scale(y, max(abs(x[0] - 1), 0.1) + np.exp(x[1]) * ti.sqrt(x[2]) + np.float64(2) * x[0])

    check(run, [x], y)


def test_vectors_and_structs(check):
    x = ti.Vector.field(3, float, 2, needs_grad=True)
    x.from_numpy(np.array([[0.1, 0.5, 0.9], [0.4, -0.3, 0.2]]))
    y = ti.Vector.field(3, float, 2)
    bodies = ti.Struct.field({"mass": float, "id": int, "at": ti.math.vec3}, shape=1)

    @ti.kernel
    def moments() -> tuple[int, ti.math.vec3, float]:
        return 7, x[0] * x[1], x[0].norm()

    @ti.kernel
    def shift(by: ti.math.vec3):
        for i in y:
            y[i] += by * by

    def run():
        y[0] = 2 * x[0] - x[1].normalized()
        y[1] = [x[0].y, 1.0, x[0].dot(x[1])]
        y[1].x *= x[1][2]
        y[0][1:] = x[1][:2]
        _, product, length = moments()
        product[0] = length
        shift(product / length), shift(ti.Vector([length, 0, 1]))
        bodies[0] = {"mass": length, "id": 3, "at": y[0]}
        y[0] += bodies[0].mass * bodies[0].at

    check(run, [x], y)


def test_numpy_arrays(field, check):
    x, y, z = field(START), ti.field(float, 4), ti.ndarray(float, (2, 2))
    weights = np.arange(16.0).reshape(4, 4) / 10

    @ti.kernel
    def square(values: Array):
        for i in values:
            values[i] = values[i] ** 2

    def run():
        kept = x.to_numpy()
        x.fill(0)
        z.from_numpy(np.tanh(weights @ kept - kept.mean()).reshape(2, 2).T)
        mixed = z.to_numpy().ravel()[::-1] * kept.sum(axis=0)
        mixed[1] = kept[0] * 3
        mixed *= 0.5
        square(mixed)
        y.from_numpy((mixed + 1).astype(np.float64))

    check(run, [x], y)


def test_what_python_cannot_differentiate_is_refused_only_if_it_counts(field):
    x, y, loss = field(START), field(4), field()

    def run():
        values = np.cumsum(x.to_numpy())
        y.from_numpy(values)

    line = inspect.getsourcelines(run)[1] + 1
    with ti.ad.Tape(loss):
        run(), add_up(x, loss)
    with pytest.raises(
        ti.TaichiRuntimeError, match=f"line {line}, in run\ncannot differentiate np.cum"
    ):
        with ti.ad.Tape(loss):
            run(), add_up(y, loss)
    with ti.ad.Tape(loss):
        y.from_numpy(np.cumsum(np.array(x.to_numpy())))
        y[0] = float(x[0])
        add_up(y, loss)
    assert not x.grad.to_numpy().any()


def test_a_captured_number_with_a_gradient_is_refused(field):
    x, loss = field(START), field()
    gain = 1.0

    @ti.kernel
    def add_scaled():
        loss[None] += gain * x[0]

    for gain in 2.0, 3.0:
        add_scaled()
    with pytest.raises(ti.TaichiRuntimeError, match="pass it as an argument"), ti.ad.Tape(loss):
        gain = norm_sqr(x)
        add_scaled()


def test_changes_that_no_kernel_makes(field):
    x, loss, out = field(START), field(), np.zeros(4)

    @ti.kernel
    def add_squares(out: Array):
        for i in x:
            out[i] += x[i] ** 2
        for i in x:
            loss[None] += out[i]

    with ti.ad.Tape(loss):
        add_squares(out)
        out[:] = 0
        add_squares(out)
    assert_allclose(x.grad.to_numpy(), 4 * np.array(START))
    with pytest.raises(ti.TaichiRuntimeError, match="'out' that no kernel made"), ti.ad.Tape(loss):
        add_squares(out)
        out *= 2
        add_squares(out)


@pytest.mark.parametrize("reader", ["array", "element", "export", "view"])
def test_python_reads_what_numpy_has_cleared(reader, field):
    x, y, loss = field(START), field(4), field()
    store = ti.field(float, 6000, offset=-3000)
    memory = np.zeros(6000) if reader == "array" else store.to_numpy(copy=False)

    @ti.kernel
    def spread(out: Array):
        for i in x:
            out[4000 + i] = x[i] ** 2

    @ti.kernel
    def add_products():
        for i in x:
            loss[None] += x[i] + y[i]

    with ti.ad.Tape(loss):
        spread(memory)
        memory[4000:4002] = 0
        if reader == "element":
            for i in range(4):
                y[i] = store[1000 + i]
        else:
            y.from_numpy((store.to_numpy() if reader == "export" else memory)[4000:4004])
        add_products()
    assert_allclose(x.grad.to_numpy(), 1 + 2 * np.array(START) * [0, 0, 1, 1])


@pytest.mark.parametrize("made_before", [False, True])
def test_writes_through_a_view_of_a_field(made_before, field):
    weight, data, loss = field(2.0), ti.field(float, 4), field()
    view = data.to_numpy(copy=False) if made_before else None

    @ti.kernel
    def add_products():
        for i in data:
            loss[None] += weight[None] * data[i]

    with ti.ad.Tape(loss):
        for batch in range(1, 4):
            (view if made_before else data.to_numpy(copy=False))[:] = batch
            add_products()
    assert (weight.grad[None], data[0]) == (24, 3)


def test_a_view_of_a_field_as_an_argument(field, check):
    x, y = field(START), ti.field(float, 4)

    @ti.kernel
    def cube(values: Array):
        for i in values:
            values[i] = values[i] ** 3

    def run():
        sine(x, y)
        cube(y.to_numpy(copy=False)), cube(y.to_numpy(copy=False)[1:3])

    check(run, [x], y)


def test_kernels_of_other_threads(field):
    x, loss, spare = field(START), field(), [ti.field(float, 4) for _ in range(3)]

    def job(own):
        sine(x, own)
        for _ in range(30):
            scale(own, 1.0)
        sine(own, own), add_up(own, loss)

    with ti.ad.Tape(loss):
        together(*(lambda own=own: job(own) for own in spare))
    assert_allclose(x.grad.to_numpy(), 3 * np.cos(START) * np.cos(np.sin(START)))


def test_threads_with_tapes_of_their_own(field):
    sets = [(field(START), ti.field(float, 4), field()) for _ in range(2)]
    both_open, errors = threading.Barrier(3), []

    def job(x, y, loss):
        with ti.ad.Tape(loss, clear_gradients=False):
            sine(x, y)
            both_open.wait()
            together(lambda: add_up(y, loss))
            both_open.wait()

    def stranger():
        both_open.wait()
        try:
            add_up(*unknown)
        except ti.TaichiRuntimeError as error:
            errors.append(str(error))
        both_open.wait()

    unknown = field(START), field()
    add_up(*unknown)
    together(*(lambda each=each: job(*each) for each in sets), stranger)
    for x, _, _ in sets:
        assert_allclose(x.grad.to_numpy(), np.cos(START))
    assert "more than one" in errors[0]


def test_threads_within_a_custom_step_are_part_of_it(field):
    x, loss = field(START), field()
    step = ti.ad.grad_replaced(lambda: together(lambda: add_up(x, loss)))
    ti.ad.grad_for(step)(lambda: add_up.grad(x, loss))
    with ti.ad.Tape(loss):
        step()
    assert_allclose(x.grad.to_numpy(), 1)
