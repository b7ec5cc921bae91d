"""PyTorch, Paddle and JAX, each the real library."""

import contextlib

import numpy as np
import pytest

import liangyi as ti
from test_array_arguments import Array, assign, number, vec3

pytestmark = pytest.mark.interop

NUMBERED = 1000 * np.arange(3)[:, None] + np.arange(4) + 1


@pytest.fixture(autouse=True)
def _init():
    ti.init()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def paddle():
    return pytest.importorskip("paddle")


def test_a_tensor_can_be_an_element(torch):
    v, m = vec3.field(shape=1), ti.Matrix.field(2, 2, int, 1)
    v[0] = torch.tensor([1.0, 2.0, 3.0])
    m[0] = torch.tensor([[1, 2], [3, 4]]).T
    assert (v[0].to_list(), m[0].to_list()) == ([1, 2, 3], [[1, 3], [2, 4]])


def test_torch_tensors_work_in_place(torch):
    whole = torch.zeros(8, 5, dtype=torch.int32)
    number(whole[::2, 1:4].T)
    assert whole[::2, 1:4].T.tolist() == NUMBERED.tolist()
    assert whole.sum() == NUMBERED.sum()
    number(torch.zeros(0, 4, dtype=torch.int32))

    for dtype in (torch.bool, torch.uint8, torch.int64, torch.float16, torch.float64):
        target = torch.zeros(2, 9, dtype=dtype)
        assign(target, torch.ones(1, dtype=dtype).expand(2, 9))
        assert target.all()
    target.resize_(1000)  # A call leaves the tensor its own master.


def test_torch_tensors_that_are_refused(torch):
    source = torch.zeros(2, 2)
    for target, error, words in [
        (torch.zeros(1).expand(2, 2), ValueError, "broadcast"),
        (source.bfloat16(), TypeError, "bfloat16"),
        (source.to_sparse(), ValueError, "cannot share its memory"),
        (torch.zeros(2, 2, dtype=torch.cfloat).conj().imag, ValueError, "resolve_neg"),
    ]:
        with pytest.raises(error, match=f"'target'.*{words}"):
            assign(target, source)


def test_torch_tensors_on_a_device_are_staged(torch):
    class Elsewhere(torch.Tensor):
        is_cpu = False

    whole = torch.arange(10.0)
    elsewhere = whole.as_subclass(Elsewhere)
    assign(elsewhere[2:], elsewhere[1:-1])
    assert whole.tolist() == [0] + [1] * 9


def test_a_forward_call_leaves_grad_unset(torch):
    @ti.kernel
    def cube(src: ti.types.ndarray(ti.f32, 1, needs_grad=False), dst: Array):
        for i in src:
            dst[i] = src[i] * src[i] * src[i]

    @ti.kernel
    def seed(a: Array):
        for i in a:
            a.grad[i] += a[i]

    weights, cubes = torch.tensor([1.0, -2.0, 3.0], requires_grad=True), torch.zeros(3)
    cube(weights, cubes)
    assert (cubes.tolist(), weights.grad) == ([1, -8, 27], None)
    seed(weights)
    assert weights.grad.tolist() == [1, -2, 3]


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_torch_by_value(torch, make):
    x = make(vec3, 4)
    data = torch.arange(12.0).reshape(3, 4).T
    for source in (data, data.bfloat16(), data.long(), data.clone().requires_grad_()):
        x.fill(0)
        x.from_torch(source)
        assert torch.equal(x.to_torch(device="cpu"), data)
    x.from_torch(data > 3)
    assert x.to_torch().sum() == 8
    with pytest.raises(ValueError, match=r"\(3, 4\).*\(4, 3\)"):
        x.from_torch(data.T)

    views = [x.to_torch(copy=False), torch.from_dlpack(x)]
    views[0][1, 2] = 50
    assert x[1][2] == 50
    ti.reset()
    assert views[1][1, 2] == 50


def test_structs_by_value(torch, paddle):
    s = ti.Struct.field({"id": ti.i64, "inner": ti.types.struct(at=vec3)}, shape=2)
    s.from_torch({"id": torch.tensor([1, 2]), "inner": {"at": torch.ones(2, 3)}})
    tensors = s.to_paddle()
    s.fill(0)
    s.from_paddle(tensors)
    assert s.to_torch()["id"].tolist() == [1, 2]
    assert s.to_torch()["inner"]["at"].sum() == 6


def test_paddle_tensors_work_in_place(paddle):
    grid = paddle.zeros([3, 4], "int32")
    number(grid)
    assert grid.tolist() == NUMBERED.tolist()
    whole = paddle.zeros([5, 3], "int32")
    number(whole[1:].T)
    assert whole.T.tolist() == np.c_[np.zeros(3), NUMBERED].tolist()

    weights, out = paddle.to_tensor([1.0, 2.0], stop_gradient=False), np.zeros(2)
    assign(out, weights)
    assert (out.tolist(), weights.grad) == ([1, 2], None)


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_paddle_by_value(paddle, make):
    x = make(ti.f64, (3, 4))
    for dtype in ("float32", "bfloat16", "int64"):
        x.fill(0)
        x.from_paddle(paddle.to_tensor(NUMBERED % 100).astype(dtype))
        for options in ({}, {"place": paddle.CPUPlace()}, {"device": paddle.CPUPlace()}):
            tensor = x.to_paddle(**options)
            assert (tensor.dtype, tensor.tolist()) == (paddle.float64, (NUMBERED % 100).tolist())
    with pytest.raises(RuntimeError, match="no uint16"):
        make(ti.u16, 1).to_paddle()


def test_jax_arrays_are_read_only():
    jnp = pytest.importorskip("jax.numpy")
    source, out = jnp.asarray(NUMBERED, "int32"), np.zeros((3, 4))
    assign(out, source)
    assert out.tolist() == NUMBERED.tolist()
    with pytest.raises(ValueError, match=r"'grid', but the array is read-only"):
        number(source)
    with pytest.raises(TypeError, match="bfloat16"):
        assign(out, source.astype("bfloat16"))

    x = ti.field(ti.f32, (3, 4))
    x.from_numpy((source % 100).astype("bfloat16"))
    assert jnp.from_dlpack(x).tolist() == (NUMBERED % 100).tolist()


@pytest.mark.parametrize("order", ["liangyi, torch, paddle, jax", "torch, paddle, jax, liangyi"])
def test_all_in_one_process(python, order):
    for library in ("torch", "paddle", "jax"):
        pytest.importorskip(library)
    source = f"""
        import {order}
        import liangyi as ti
        ti.init()

        @ti.kernel
        def add(a: ti.types.ndarray(), b: ti.types.ndarray(), c: ti.types.ndarray()):
            for i in a:
                a[i] = b[i] + c[i]

        out = torch.zeros(100_000)
        add(out, paddle.ones([100_000]), jax.jit(lambda x: 2 * x)(jax.numpy.ones(100_000)))
        print(int(out.sum()))
    """
    assert python(source).stdout.split()[-1] == "300000"


def test_none_is_imported_by_us(python):
    source = """
        import sys, numpy as np, liangyi as ti
        ti.init()
        ti.field(float, 2).from_numpy(np.ones(2))
        print({"torch", "paddle", "jax"} & set(sys.modules))
    """
    assert python(source).stdout.split()[-1] == "set()"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_torch_notices_a_kernel_that_writes_to_a_saved_tensor(is_recorded):
    import torch

    @ti.kernel
    def copy(source: ti.types.ndarray(), target: ti.types.ndarray()):
        for i in target:
            target[i] = source[i]

    weight, read, written = torch.ones(3, requires_grad=True), torch.ones(3), torch.zeros(3)
    safe, spoilt = (weight * read).sum(), (weight * written).sum()
    loss = ti.field(ti.f32, (), needs_grad=True)
    with ti.ad.Tape(loss) if is_recorded else contextlib.nullcontext():
        copy(read, written[:2])
    safe.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spoilt.backward()
    with torch.inference_mode():
        unversioned = torch.zeros(3)
    copy(read, unversioned)
    assert unversioned.tolist() == [1, 1, 1]


def test_paddle_notices_too():
    import paddle

    @ti.kernel
    def double(x: ti.types.ndarray()):
        for i in x:
            x[i] *= 2

    weight, data = paddle.to_tensor([1.0], stop_gradient=False), paddle.to_tensor([1.0])
    loss = (weight * data).sum()
    double(data)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
