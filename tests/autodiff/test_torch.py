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
