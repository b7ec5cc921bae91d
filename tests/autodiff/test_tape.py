"""`kernel.grad`, `Tape`, `FwdMode` and custom gradients, on fields and ndarrays."""

import copy
import gc
import inspect
import weakref

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")


@ti.kernel
def square(x: ti.template(), y: ti.template(), factor: float = 1.0):
    for i in x:
        y[i] = factor * x[i] ** 2


@ti.kernel
def add_up(y: ti.template(), loss: ti.template()):
    for i in y:
        loss[None] += y[i]


def values(field):
    return field.to_numpy().tolist()


def test_grad_adds_to_inputs_and_clears_what_was_assigned(field):
    x, y, loss = field([1.0, 2.0]), field(2), field()
    y.grad.fill(1)
    assert square.grad(x, y, factor=3) is None
    assert (values(x.grad), values(y.grad), values(y)) == ([6, 12], [0, 0], [0, 0])
    loss.grad[None] = 2
    add_up.grad(x, loss)
    assert (values(x.grad), loss.grad[None]) == ([8, 14], 2)


def test_a_tape_clears_and_seeds(field):
    x, y, loss = field([1.0, 2.0]), field(2), field(5.0)
    for clear, expected in (True, [2, 4]), (True, [2, 4]), (False, [4, 8]):
        with ti.ad.Tape(loss, clear_gradients=clear):
            square(x, y)
            add_up(y, loss)
        assert (loss[None], loss.grad[None], values(x.grad)) == (5, 1, expected)
    ti.ad.clear_all_gradients()
    assert values(x.grad) == [0, 0]


def test_a_tape_keeps_the_values_of_arguments(field):
    x, loss = field([1.0, 1.0]), field()

    @ti.kernel
    def project(along: ti.math.vec2):
        loss[None] += along.dot(ti.Vector([x[0], x[1]]))

    along = ti.Vector([1.0, 2.0])
    with ti.ad.Tape(loss):
        project(along)
        along[0] = 10
        project(along)
    assert values(x.grad) == [11, 4]


def test_misuse_of_a_tape(field):
    loss = field()
    for bad, reason in [
        (None, "must be a scalar field"),
        (field(2), "one number"),
        (ti.field(float, ()), "no gradient"),
        (ti.ndarray(float, 1), "no gradient"),
    ]:
        with pytest.raises(RuntimeError, match=reason), ti.ad.Tape(bad):
            pass
    with ti.ad.Tape(loss) as tape, pytest.raises(AssertionError, match="cannot be opened inside"):
        ti.ad.Tape(loss).__enter__()
    with pytest.raises(AssertionError, match="has been used"), tape:
        pass
    with pytest.raises(AssertionError, match="not recording"):
        tape.grad()
    with pytest.raises(ti.TaichiRuntimeError, match="has come since its call"), ti.ad.Tape(loss):
        add_up(field(2), loss)
        builder = ti.FieldsBuilder()
        builder.dense(ti.i, 1).place(ti.field(float))
        builder.finalize().destroy()


def test_a_block_that_raises_runs_no_gradient_and_keeps_nothing(field):
    x, loss = ti.ndarray(float, 2, needs_grad=True), field()

    @ti.kernel
    def first(x: ti.types.ndarray()):
        loss[None] += x[0]

    with pytest.raises(KeyError), ti.ad.Tape(loss):
        first(x)
        raise KeyError
    first(x)
    assert (values(x.grad), loss.grad[None]) == ([0, 0], 0)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_insert(field):
    x, y, loss = field([1.0, 2.0]), field(2), field()
    square(x, y)
    with ti.ad.Tape(loss) as tape:
        tape.insert(square, (x, y))
        add_up(y, loss)
    assert values(x.grad) == [2, 4]


def test_transfers_are_differentiated(field, agree):
    x, middle, y = field([1.0, 2.0]), field(2), field(2)

    def run():
        square(x, middle)
        y.copy_from(middle)
        middle.fill(1)
        add(middle, y)
        square(x, middle)
        middle.from_numpy(np.ones(2))
        add(middle, y)

    @ti.kernel
    def add(a: ti.template(), b: ti.template()):
        for i in a:
            b[i] += a[i]

    agree(run, x, y)


@pytest.mark.parametrize("layout", ["lazy", "apart", "together", "structs"])
def test_layouts(layout, field):
    x = ti.Vector.field(3, float)
    if layout == "lazy":
        ti.root.dense(ti.i, 2).dense(ti.i, 2).place(x)
        ti.root.lazy_grad()
    elif layout == "structs":
        x = ti.Struct.field({"a": float, "x": ti.math.vec3}, shape=4, needs_grad=True).x
    else:
        whole, scattered = (x, x.grad) if layout == "apart" else (x.grad, x)
        ti.root.dense(ti.i, 4).place(whole)
        for k in range(3):
            ti.root.dense(ti.i, 4).place(scattered.get_scalar_field(k))
    loss = field()
    x.from_numpy(np.arange(12.0).reshape(4, 3))

    @ti.kernel
    def pick():
        for i in x:
            loss[None] += x[i][i % 3] * x[i][0]

    with ti.ad.Tape(loss):
        pick()
    assert values(x.grad) == [[0, 0, 0], [4, 3, 0], [8, 0, 6], [18, 0, 0]]


def test_a_gradient_of_another_shape_is_refused(field):
    x = ti.field(float)
    ti.root.dense(ti.i, 4).place(x)
    ti.root.dense(ti.i, 2).place(x.grad)
    with pytest.raises(RuntimeError, match="must be placed with the shape"):
        add_up.grad(x, field())


Points = ti.types.ndarray(ti.types.vector(2, ti.f64), 1)


@ti.kernel
def dot(a: Points, b: Points, c: ti.types.ndarray(needs_grad=False), loss: ti.types.ndarray()):
    for i in range(a.shape[0]):
        loss[0] += a[i].dot(b[i]) * c[0]


def test_ndarrays():
    a = ti.Vector.ndarray(2, float, 3, needs_grad=True)
    c, loss = (ti.ndarray(float, 1, needs_grad=True) for _ in range(2))
    a.fill(2)
    c.fill(3)
    with ti.ad.Tape(loss):
        dot(a, np.ones((3, 2)), c, loss)
        dot(a, a, c, loss)
    assert (loss[0], values(a.grad), c.grad[0]) == (108, [[15, 15]] * 3, 0)
    for _ in range(2):
        with ti.ad.FwdMode(loss, a, seed=[1, 0, 0, 0, 0, 1]):
            dot(a, a, c, loss)
        assert loss.dual[0] == 24


def test_a_recurrence_through_one_array_that_is_passed_twice():
    @ti.kernel
    def double(source: ti.types.ndarray(), target: ti.types.ndarray()):
        ti.loop_config(serialize=True)
        for t in range(9):
            target[t + 1] = 2 * source[t]

    a = ti.ndarray(float, 10, needs_grad=True)
    a.grad[9] = 1
    double.grad(a, a)
    assert values(a.grad) == [512] + [0] * 9


def test_methods(field):
    @ti.data_oriented
    class Model:
        def __init__(self):
            self.x, self.y, self.loss = field([3.0]), field(1), field()

        @ti.kernel
        def scale(self, by: float):
            self.y[0] = by * self.x[0]

        @ti.ad.grad_replaced
        def tenfold(self, by, label=None):
            self.scale(by)
            return "result"

        @ti.ad.grad_for(tenfold)
        def tenfold_backward(self, by):
            self.scale.grad(10 * by)

        @ti.ad.no_grad
        @ti.kernel
        def penalise(self):
            self.loss[None] += self.x[0]

    model = Model()
    with ti.ad.Tape(model.loss):
        assert model.tenfold(by=2, label="a") == "result"
        model.penalise()
        add_up(model.y, model.loss)
    assert (model.loss[None], model.x.grad[0]) == (9, 20)
    model.y.grad[0] = 1
    model.tenfold.grad(1)
    assert model.x.grad[0] == 30
    with ti.ad.FwdMode(model.loss, model.x):
        model.tenfold(2)
        model.penalise()
        add_up(model.y, model.loss)
    assert model.loss.dual[None] == 2

    assert model.scale == model.scale != Model().scale and model.scale.__self__ is model
    assert copy.deepcopy([model.scale], {id(model): model})[0] == model.scale
    assert list(inspect.signature(model.scale).parameters) == ["by"]


def test_nested_custom_gradients_are_recorded_once(field):
    calls = []
    inner = ti.ad.grad_replaced(lambda: None)
    ti.ad.grad_for(inner)(lambda: calls.append("inner"))
    x, loss = field([1.0]), field()
    outer = ti.ad.grad_replaced(lambda: (inner(), add_up(x, loss)))
    ti.ad.grad_for(outer)(lambda: calls.append("outer"))
    with ti.ad.Tape(loss):
        outer()
    assert (calls, x.grad[0]) == (["outer"], 0)


def test_misuse_of_custom_gradients(field):
    lone = ti.ad.grad_replaced(lambda: None)
    with pytest.raises(TypeError, match="has no gradient"), ti.ad.Tape(field()):
        lone()
    for primal, reason in (square, "needs @ti.ad"), (ti.ad.no_grad(print), "already"):
        with pytest.raises(RuntimeError, match=reason):
            ti.ad.grad_for(primal)(print)


def test_forward_mode(field):
    x, y, loss = field([1.0, 2.0]), field(2), field(100.0)
    with ti.ad.FwdMode([y, loss], x, seed=[1, 0.1]):
        square(x, y)
        square(x, y)
        add_up(y, loss)
    assert (loss[None], values(y.dual), values(x.dual)) == (105, [2, 0.4], [0, 0])
    add_up(y, loss)
    assert loss.dual[None] == 2.4
    for param, seed, reason in [
        (x, None, "needs a seed"),
        (x, [1], "the seed has 1"),
        (ti.field(float, ()), None, "no dual"),
        (ti.field(int, ()), None, "real numbers"),
    ]:
        with pytest.raises(AssertionError, match=reason), ti.ad.FwdMode(loss, param, seed):
            pass


def test_the_example_lowers_its_loss():
    from liangyi.examples.slingshot import Probes

    probes = Probes()
    losses = [probes.improve() for _ in range(150)]
    assert losses[-1] < losses[0] / 20
