"""Kernels in PyTorch's autograd."""

import gc
import weakref
from pathlib import Path

import pytest

import liangyi as ti

pytestmark = [pytest.mark.interop, pytest.mark.filterwarnings("error::RuntimeWarning")]
Array = ti.types.ndarray()


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def leaf(torch, *shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


@ti.kernel
def layer(x: Array, w: Array, gain: float, y: Array):
    for i in y:
        total = 0.0
        for j in range(x.shape[0]):
            total += w[i, j] * x[j]
        y[i] = ti.tanh(gain * total)


@ti.kernel
def cumulate(x: Array, partial: Array, total: Array):
    ti.loop_config(serialize=True)
    for i in range(1, x.shape[0]):
        partial[i] = ti.sin(partial[i - 1]) + x[i]
        total[None] += partial[i] * x[i]


def test_gradcheck(torch):
    apply = ti.ad.torch_function(layer)
    x, w = leaf(torch, 5), leaf(torch, 5, 3)
    assert torch.autograd.gradcheck(lambda x, w: apply(x, w.T, gain=0.5, y=x.new_empty(3)), (x, w))


def test_several_outputs_whose_old_contents_count(torch):
    apply = ti.ad.torch_function(cumulate)
    inputs = leaf(torch, 4), leaf(torch, 4), leaf(torch, ())
    assert torch.autograd.gradcheck(lambda x, p, t: apply(x, p.clone(), t.clone()), inputs)
    assert torch.autograd.gradcheck(
        lambda x: apply(x, x.new_ones(4), x.new_zeros(()))[1], inputs[0]
    )


def test_no_gradient_is_counted_twice(torch):
    @ti.kernel
    def product(a: Array, b: Array, out: Array):
        for i in out:
            out[i] = a[i] * b[i]

    apply = ti.ad.torch_function(product)
    x = leaf(torch, 6)
    square = apply(x, x, torch.empty_like(x))
    cube = apply(square, x, torch.empty_like(x))
    assert x.grad is None
    loss = (cube + square).sum()
    for times in (1, 2):
        loss.backward(retain_graph=True)
        torch.testing.assert_close(x.grad, times * (3 * x**2 + 2 * x))


def test_nothing_is_copied(torch):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.add(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    seen = set()
    x, w, y, seed = leaf(torch, 5), leaf(torch, 3, 5), torch.empty(3), torch.ones(3)
    with Log():
        assert ti.ad.torch_function(layer)(x, w, 1.0, y) is y
        torch.autograd.grad(y, (x, w), seed)
    assert "new_zeros" in seen and not seen & {"clone", "copy_", "_to_copy"}
    assert seed.tolist() == [1, 1, 1]


def test_an_input_that_changes_before_backward_is_an_error(torch):
    x, w = leaf(torch, 5) * 1, leaf(torch, 3, 5)
    y = ti.ad.torch_function(layer)(x, w, 1.0, x.new_empty(3))
    y.mul_(2).sum().backward(retain_graph=True)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_random_numbers_are_those_of_each_call(torch):
    @ti.kernel
    def dropout(x: Array, y: Array):
        for i in x:
            y[i] = x[i] if ti.random() < 0.5 else 0

    apply, x = ti.ad.torch_function(dropout), leaf(torch, 64)
    total = apply(x, torch.empty_like(x)) + 2 * apply(x, torch.empty_like(x))
    total.sum().backward()
    torch.testing.assert_close(x.grad, total.detach() / x.detach())


def test_the_graph_is_freed_without_a_collection(torch):
    gc.disable()
    try:
        y = ti.ad.torch_function(layer)(leaf(torch, 5), leaf(torch, 3, 5), 1.0, torch.empty(3))
        reference = weakref.ref(y)
        del y
        assert reference() is None
    finally:
        gc.enable()


def test_misuse(torch):
    @ti.kernel
    def first(x: Array) -> float:
        return x[0]

    with pytest.raises(TypeError, match="takes a kernel"):
        ti.ad.torch_function(print)
    with pytest.raises(TypeError, match="writes to no tensor"):
        ti.ad.torch_function(first)(leaf(torch, 2))


def test_kernel_grad_in_a_function_of_the_users(torch):
    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            x, w = (each.detach().requires_grad_() for each in (x, w))
            y = x.new_zeros(3, requires_grad=True)
            layer(x, w, 1.0, y)
            context.tensors = x, w, y
            return y.detach()

        @staticmethod
        def backward(context, seed):
            x, w, y = context.tensors
            x.grad, w.grad, y.grad = None, None, seed.clone()
            layer.grad(x, w, 1.0, y)
            return x.grad, w.grad

    assert torch.autograd.gradcheck(Layer.apply, (leaf(torch, 5), leaf(torch, 3, 5)))


def test_tensors_on_a_tape_and_in_forward_mode(torch):
    x, w, y = leaf(torch, 5), leaf(torch, 1, 5).detach(), leaf(torch, 1)
    (expected,) = torch.autograd.grad(torch.tanh(w @ x), x)
    with ti.ad.Tape(y, validation=True):
        layer(x, w, 1.0, y)
        assert x.grad is None
    torch.testing.assert_close(x.grad, expected)
    with ti.ad.FwdMode(y, x, seed=[1] * 5):
        layer(x, w, 1.0, y)
    torch.testing.assert_close(y.dual[0], expected.sum())
    assert w.grad is None


def test_the_example_in_the_manual(torch, python):
    manual = (Path(__file__).parents[2] / "docs" / "autodiff.md").read_text()
    example = manual.split("```py\n")[1].split("```")[0]
    assert "assert weights.grad" in example
    python(f"import liangyi as ti\nti.init(arch=ti.cpu)\n{example}")


@ti.kernel
def cube(x: Array, y: Array):
    for i in x:
        y[i] = x[i] ** 3


@ti.kernel
def polar(x: Array, gain: float, shift: ti.math.vec2, radius: Array, angle: Array):
    for i in radius:
        radius[i] = gain * ti.sqrt((x[i, 0] + shift.x) ** 2 + x[i, 1] ** 2)
        angle[i] = ti.atan2(x[i, 1] + shift.y, x[i, 0]) * radius[i]


def check_both_orders(torch, function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)


def test_views_several_outputs_and_learnable_scalars(torch):
    apply = ti.ad.torch_function(polar)

    def function(x, gain, shift):
        both = x.new_zeros(3, 2)
        apply(x, gain, shift, both[:, 0], both[:, 1])
        return both, *apply(x, 2.0, [0, 0], x.new_empty(3), x.new_empty(3))

    check_both_orders(torch, function, leaf(torch, 3, 2), leaf(torch, ()), leaf(torch, 2))


def test_kernels_that_overwrite_their_inputs(torch):
    @ti.kernel
    def smooth(x: Array, y: Array):
        for i in x:
            y[i] = ti.sin(x[i]) * y[i]

    apply, running = ti.ad.torch_function(smooth), ti.ad.torch_function(cumulate)
    check_both_orders(torch, lambda x: apply(*[x.clone()] * 2), leaf(torch, 3))
    check_both_orders(torch, lambda x, y: apply(x, y.clone()), leaf(torch, 3), leaf(torch, 3))
    check_both_orders(torch, lambda x: running(x, x.cos(), x.new_zeros(())), leaf(torch, 4))


@pytest.mark.parametrize("needs_grad", [False, True])
def test_a_scratch_field_that_calls_share(needs_grad, torch):
    scratch, table = ti.field(float, 4, needs_grad=needs_grad), ti.field(float, 4, needs_grad=True)

    @ti.kernel
    def mix(x: Array, y: Array):
        for i in x:
            scratch[i] += x[i] ** 2 * table[i]
        for i in x:
            y[i] = scratch[i] * scratch[(i + 1) % 4]

    def function(a, b):
        results = []
        for number, x in enumerate((a, b)):
            scratch.fill(0)
            table.fill(number + 1)
            results.append(ti.ad.torch_function(mix)(x, torch.empty_like(x)))
        return results[0] * results[1]

    a, b = leaf(torch, 4), leaf(torch, 4)
    check_both_orders(torch, function, a, b)
    table.grad.fill(0)
    total = function(a, b).sum()
    total.backward()
    assert table[0] == 2 and table.grad.to_numpy().sum() == pytest.approx(3 * total.item())
    first = ti.ad.torch_function(mix)(a, torch.empty_like(a))
    with pytest.raises(ti.TaichiRuntimeError, match="what an earlier call left"):
        (first + ti.ad.torch_function(mix)(b, torch.empty_like(b))).sum().backward()


def test_a_gradient_penalty_and_a_third_derivative(torch):
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    value = ti.ad.torch_function(cube)(x, torch.empty_like(x))
    for expected in [3, 12], [6, 12], [6, 6]:
        (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        assert value.tolist() == expected


def test_functional_transforms(torch):
    apply = ti.ad.torch_function(layer)
    x, w = leaf(torch, 4, 5).detach(), leaf(torch, 3, 5).detach()

    def ours(x, w):
        return apply(x, w, 0.5, torch.empty(3, dtype=x.dtype)).square().sum()

    def theirs(x, w):
        return torch.tanh(0.5 * w @ x).square().sum()

    func = torch.func
    for transform in [
        lambda f: func.grad(f, (0, 1))(x[0], w),
        lambda f: func.vmap(f, (0, None))(x, w),
        lambda f: func.vmap(func.grad(f, 1), (1, None))(x.T, w),
        lambda f: func.grad(lambda w: func.vmap(f, (0, None))(x, w).sum())(w),
        lambda f: func.hessian(f)(x[0], w),
    ]:
        torch.testing.assert_close(transform(ours), transform(theirs))


@pytest.mark.filterwarnings("ignore")
def test_inside_a_compiled_graph(torch):
    apply = ti.ad.torch_function(layer)

    def model(x, w, gain):
        return (apply(x.sin(), w, gain, x.new_empty(w.shape[0])) * 2).sum()

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for size, gain in (5, 0.5), (5, 0.7), (6, 0.9):
        x, w = leaf(torch, size), leaf(torch, 3, size)
        ours, theirs = compiled(x, w, gain), 2 * torch.tanh(gain * w @ x.sin()).sum()
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(each, (x, w)) for each in (ours, theirs)))

    table = ti.field(float, 6)
    table.fill(3)

    @ti.kernel
    def scale(x: Array, by: ti.template(), y: Array):
        for i in x:
            y[i] = by[i] * x[i]

    scaled = ti.ad.torch_function(scale)
    compiled = torch.compile(
        lambda x: scaled(2 * x, table, x.new_empty(6)).sum(), backend="aot_eager"
    )
    assert torch.autograd.grad(compiled(x), x)[0].tolist() == [6] * 6


@pytest.mark.parametrize("returns", [True, False])
def test_a_function_of_the_users_counts_each_gradient_once(returns, torch):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            y = torch.zeros_like(x, requires_grad=True)
            cube(x, y)
            context.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(context, seed):
            x, y = context.saved_tensors
            y.grad = seed.contiguous().clone()
            cube.grad(x, y)
            return x.grad if returns else None

    x = leaf(torch, 3)
    for times in 1, 2:
        (Cube.apply(x) + 2 * Cube.apply(x) + x).sum().backward()
        torch.testing.assert_close(x.grad, times * (9 * x**2 + 1).detach())


def test_tensors_that_a_tape_overwrites(torch):
    x, loss = leaf(torch, 3), ti.field(float, (), needs_grad=True)
    batch, scratch = torch.zeros(3).double(), torch.zeros(3).double()

    @ti.kernel
    def add_products(a: Array, b: Array):
        for i in a:
            loss[None] += a[i] * b[i]

    with ti.ad.Tape(loss):
        for value in 1, 2:
            batch.fill_(value)
            cube(x, scratch), cube(scratch, scratch), add_products(scratch, batch)
    torch.testing.assert_close(x.grad, 27 * x.detach() ** 8)
    x.grad, staging = None, ti.ndarray(float, 3)
    with ti.ad.Tape(loss):
        cube(x, scratch)
        for source in x, scratch:
            staging.from_torch(source)
            add_products(staging, batch)
    torch.testing.assert_close(x.grad, 2 + 6 * x.detach() ** 2)
    with pytest.raises(ti.TaichiRuntimeError, match="resized"), ti.ad.Tape(loss):
        add_products(x, batch)
        batch.resize_(1000)
