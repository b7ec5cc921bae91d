"""Device memory of the real PyTorch, CuPy, Numba and JAX. These need a GPU, and `--hardware`.

A stream is kept busy before each hand-over, so that a missing wait gives a wrong number.
"""

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.only_on("cuda")
Array = ti.types.ndarray()
LENGTH = 1 << 20
BUSY_CYCLES = 50_000_000


@pytest.fixture
def library(request, gpu, monkeypatch):
    if not request.config.getoption("hardware"):
        pytest.skip("it needs a real GPU")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip


@pytest.fixture
def torch(library):
    return library("torch")


@pytest.fixture(params=["default stream", "side stream"])
def on_stream(request, torch):
    side = request.param == "side stream"
    with torch.cuda.stream(torch.cuda.Stream() if side else torch.cuda.default_stream()):
        yield
    torch.cuda.synchronize()


@ti.kernel
def add(to: Array, source: Array):
    for i in to:
        to[i] += source[i]


@ti.kernel
def slowly_add_one(x: ti.template(), rounds: int):
    for i in x:
        state = ti.u32(i + 1)
        for _ in range(rounds):
            state = (state ^ (state >> 7)) * ti.u32(2654435761)
        x[i] += state != 0


def test_tensors_are_used_in_place_and_in_order(torch, on_stream):
    to, source = (torch.zeros(LENGTH, device="cuda") for _ in range(2))
    for _ in range(3):
        torch.cuda._sleep(BUSY_CYCLES)
        source.fill_(2)
        add(to, source)
        source.fill_(1000)
        to *= 2
    assert to.unique().tolist() == [28]


def test_strided_tensors(torch):
    whole = torch.arange(24.0, device="cuda").reshape(4, 6)
    add(whole[:, 1], whole[:, 4])
    assert whole[:, 1].tolist() == [5, 17, 29, 41]


def test_a_view_stays_in_order_with_later_kernels(torch, on_stream):
    x = ti.field(ti.i32, LENGTH)
    view = x.to_torch(copy=False)
    for _ in range(3):
        slowly_add_one(x, 20_000)
        view *= 2
        torch.cuda._sleep(BUSY_CYCLES)
        view += 1
    assert np.unique(x.to_numpy()).tolist() == [21]


def test_copies_from_and_to_tensors(torch, on_stream):
    x = ti.Vector.field(3, ti.f32, 1000, layout=ti.Layout.SOA)
    torch.cuda._sleep(BUSY_CYCLES)
    source = torch.arange(3000, device="cuda").reshape(1000, 3)
    for tensor in (source.float(), source.double(), source):
        x.fill(0)
        x.from_torch(tensor)
        assert torch.equal(x.to_torch(device="cuda"), source.float())


def test_dlpack_shares_a_field_with_torch(torch, on_stream):
    x = ti.field(ti.i32, LENGTH)
    slowly_add_one(x, 20_000)
    view = torch.from_dlpack(x)
    assert view.is_cuda and view.unique().tolist() == [1]
    torch.cuda._sleep(BUSY_CYCLES)
    view[5] = 9
    assert x[5] == 9


def test_autograd_through_a_kernel(torch, on_stream):
    @ti.kernel
    def cube(x: Array, y: Array):
        for i in x:
            y[i] = x[i] ** 3

    x = torch.tensor([1.0, 2.0, 3.0], device="cuda", requires_grad=True)
    ti.ad.torch_function(cube)(x, torch.empty_like(x)).sum().backward()
    assert x.grad.tolist() == [3, 12, 27]


def test_cupy_on_a_stream_of_its_own(library):
    cupy = library("cupy")
    x = ti.field(ti.i32, LENGTH)
    with cupy.cuda.Stream(non_blocking=True):
        to, source = cupy.zeros(LENGTH, "f4"), cupy.full(LENGTH, 2, "f4")
        add(to, source)
        assert float((to * 2).mean()) == 4
        slowly_add_one(x, 20_000)
        for view in (cupy.asarray(x), cupy.from_dlpack(x)):
            assert int(view.sum()) == LENGTH
        x.from_numpy(cupy.full(LENGTH, 7, "i4"))
        assert int(view.sum()) == 7 * LENGTH


def test_numba_device_arrays(library):
    cuda = library("numba.cuda")
    stream = cuda.stream()
    to, source = (cuda.to_device(np.full(LENGTH, k, np.float32), stream) for k in (40, 2))
    add(to, source)
    result = to.copy_to_host(stream=stream)
    stream.synchronize()
    assert np.unique(result).tolist() == [42]


def test_jax_arrays_are_read_and_never_written(library):
    jnp = library("jax.numpy")
    source, total = jnp.arange(8.0), ti.ndarray(ti.f32, 8)
    add(total, source)
    assert jnp.from_dlpack(total).tolist() == list(range(8))
    with pytest.raises(ValueError, match="read-only"):
        add(source, total)
