"""The causes of speed on CUDA, in the PTX and in what the stand-in driver sees."""

import importlib
import re

import numpy as np
import pytest

import liangyi as ti
from liangyi.bench.apps.catalogue import GROUPS
from ptxas import ARCHITECTURES, PTXAS

pytestmark = pytest.mark.only_on("cuda")
Array = ti.types.ndarray()
SIZE = 20_000


@pytest.fixture
def ptx_of(gpu, cuda_stand_in, assembler):
    def run(kernel, *arguments):
        kernel(*arguments)
        (ptx,) = cuda_stand_in.take_modules()
        assembler.check([ptx])
        return ptx

    return run


def accesses(ptx):
    """The loads and stores of global memory, without their types."""
    return re.findall(r"\b((?:ld|st)\.global(?:\.nc)?(?:\.v\d)?)\.", ptx)


def test_streams_over_fields_move_sixteen_bytes_at_a_time(ptx_of, cuda_stand_in):
    x, y = ti.field(ti.f32, (100, 200)), ti.field(ti.f32, (100, 200))

    @ti.kernel
    def fill():
        for i in ti.grouped(x):
            x[i] = 2

    @ti.kernel
    def copy():
        for i, j in x:
            y[i, j] = x[i, j]

    @ti.kernel
    def saxpy(a: float):
        for i, j in x:
            y[i, j] += a * x[i, j]

    assert accesses(ptx_of(fill)) == ["st.global.v4"]
    assert accesses(ptx_of(copy)) == ["ld.global.nc.v4", "st.global.v4"]
    ptx = ptx_of(saxpy, 3)
    assert accesses(ptx) == ["ld.global.nc.v4", "ld.global.v4", "st.global.v4"]
    assert (ptx.count("fma."), ptx.count("div.")) == (4, 0)
    assert (cuda_stand_in["last blocks"], cuda_stand_in["last threads"]) == (40, 128)
    assert set(y.to_numpy().flat) == {8}


def test_only_an_aligned_array_is_read_wide(ptx_of):
    @ti.kernel
    def double(a: Array):
        for i in a:
            a[i] *= 2

    a = ti.ndarray(ti.f32, SIZE)
    assert accesses(ptx_of(double, a))[:2] == ["ld.global.v4", "st.global.v4"]
    assert accesses(ptx_of(double, np.ones(SIZE, np.float32)[1:])) == ["ld.global", "st.global"]


@pytest.mark.parametrize(
    ("columns", "used", "is_wide"), [(24, 24, True), (24, 23, True), (23, 23, False)]
)
def test_the_rows_of_an_array_are_read_wide_if_each_is_aligned(ptx_of, columns, used, is_wide):
    @ti.kernel
    def double(to: Array, source: Array):
        for i, j in to:
            to[i, j] = 2 * source[i, j]

    source = np.arange(50 * columns, dtype=np.float32).reshape(50, columns)
    to = np.zeros_like(source)
    found = accesses(ptx_of(double, to[:, :used], source))
    assert {"ld.global.nc.v4", "st.global.v4"} <= set(found) if is_wide else "v" not in str(found)
    assert np.array_equal(to[:, :used], 2 * source[:, :used])
    assert not to[:, used:].any()


@pytest.mark.parametrize("columns", [132, 260])
def test_a_thread_of_a_stencil_takes_four_points(ptx_of, columns):
    u, v = ti.field(ti.f32, (40, columns)), ti.field(ti.f32, (40, columns))

    @ti.kernel
    def sweep():
        for i, j in ti.ndrange((1, 39), (1, columns - 1)):
            v[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - u[i, j]

    x = np.random.default_rng(0).integers(0, 100, u.shape).astype(np.float32)
    u.from_numpy(x)
    found = accesses(ptx_of(sweep))
    groups = found[: found.index("st.global.v4")]
    assert sorted(groups) == ["ld.global.nc"] * 2 + ["ld.global.nc.v4"] * 3
    inside = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - x[1:-1, 1:-1]
    assert np.array_equal(v.to_numpy(), np.pad(inside, 1))


@pytest.mark.parametrize("end", [0, 2, 3, 4, 5, 9, 12])
def test_a_short_row_has_only_ends(ptx_of, end):
    @ti.kernel
    def count(a: Array, end: int):
        for i, j in ti.ndrange(a.shape[0], (1, end)):
            a[i, j] += 1

    a, expected = ti.ndarray(ti.f32, (3, 12)), np.zeros((3, 12))
    assert "st.global.v4" in accesses(ptx_of(count, a, end))
    expected[:, 1:end] = 1
    assert np.array_equal(a.to_numpy(), expected)


def test_the_components_of_a_vector_move_together(ptx_of):
    v = ti.Vector.field(4, ti.f32, 100)

    @ti.kernel
    def turn():
        for i in v:
            v[i] = v[i].wxyz

    assert accesses(ptx_of(turn)) == ["ld.global.v4", "st.global.v4"]


def test_a_sum_costs_one_atomic_a_block(ptx_of, cuda_stand_in):
    a, total = ti.ndarray(ti.f32, SIZE), ti.field(ti.f32, ())

    @ti.kernel
    def add_up(a: Array):
        for i in a:
            total[None] += a[i]

    a.fill(1)
    before = cuda_stand_in["atomics"]
    ptx = ptx_of(add_up, a)
    assert total[None] == SIZE
    assert accesses(ptx)[0] == "ld.global.nc.v4"
    assert ptx.count("shfl.sync") == 5
    # As many blocks as the device runs at once.
    assert cuda_stand_in["atomics"] - before == cuda_stand_in["last blocks"] == 8


def test_a_grid_is_no_larger_than_pays(gpu, cuda_stand_in):
    x, total = ti.field(ti.i32, 300_000), ti.field(ti.i32, ())

    @ti.kernel
    def fill():
        for i in x:
            x[i] = 1

    @ti.kernel
    def add_up():
        ti.loop_config(block_dim=8)
        for i in range(5000):
            total[None] += x[60 * i]

    # The stand-in has two multiprocessors, each for 512 threads or 32 blocks.
    fill()
    assert cuda_stand_in["last blocks"] == 32 * 1024 // 128
    add_up()
    assert (cuda_stand_in["last blocks"], total[None]) == (2 * 32, 5000)


def test_a_block_local_scatter_sends_each_cell_once(gpu, cuda_stand_in):
    x, grid = ti.field(ti.f32, (64, 64)), ti.field(ti.f32, (66, 66))

    @ti.kernel
    def scatter(is_local: ti.template()):
        if ti.static(is_local):
            ti.block_local(grid)
        for i, j in x:
            for di, dj in ti.static(ti.ndrange(3, 3)):
                grid[i + di, j + dj] += x[i, j]

    def atomics(is_local):
        before = cuda_stand_in["atomics"]
        scatter(is_local), ti.sync()
        return cuda_stand_in["atomics"] - before

    x.fill(1)
    assert (atomics(False), atomics(True)) == (9 * 64 * 64, 32 * 10 * 18)


@pytest.mark.parametrize("block_dim", [256, 288])
def test_only_a_large_block_limits_its_registers(ptx_of, block_dim):
    @ti.kernel
    def fill(a: Array):
        ti.loop_config(block_dim=block_dim)
        for i in a:
            a[i] = 1

    assert (f".maxntid {block_dim}" in ptx_of(fill, ti.ndarray(ti.i32, 9))) == (block_dim > 256)


@pytest.mark.parametrize("fast_math", [True, False])
def test_fast_maths_uses_the_hardware(ptx_of, fast_math):
    ti.init(fast_math=fast_math, offline_cache=False)

    @ti.kernel
    def mix(a: Array):
        for i in a:
            x = a[i]
            a[i] = ti.sin(x) + ti.cos(x) + ti.exp(x) / ti.sqrt(x) + ti.log(x) * ti.rsqrt(x)

    x = np.linspace(0.5, 3, 50, dtype=np.float32)
    a = x.copy()
    quick = set(re.findall(r"(\w+)\.(?:approx|full)", ptx_of(mix, a)))
    assert quick == ({"ex2", "lg2", "rsqrt"} if fast_math else set())
    assert np.allclose(a, np.sin(x) + np.cos(x) + (np.exp(x) + np.log(x)) / np.sqrt(x), rtol=1e-5)


@pytest.mark.parametrize("fast_math", [True, False])
def test_no_f32_function_needs_f64(ptx_of, fast_math):
    ti.init(fast_math=fast_math, offline_cache=False)

    @ti.kernel
    def everything(a: Array, n: int):
        for i in a:
            x = a[i]
            angles = ti.sin(x) + ti.tan(x) + ti.asin(x) + ti.acos(x) + ti.atan2(x, 2.0)
            powers = x**x + ti.exp(x) + ti.log(x) + ti.tanh(x) + ti.sqrt(x) + ti.round(x)
            singular = ti.svd(ti.Matrix([[x, 1, 0], [2, x, 1], [0, 3, x]]))[1].trace()
            a[i] = angles + powers + singular + x % 0.3 + x // 0.3 + i // n + ti.randn()

    assert ".f64" not in ptx_of(everything, np.full(4, 0.5, np.float32), 3)


def test_many_threads_wipe_a_block(gpu, cuda_stand_in):
    x = ti.field(ti.i32)
    blocks = ti.root.pointer(ti.i, 4)
    blocks.dense(ti.i, 1000).place(x)
    x[1500] = 7
    cuda_stand_in.take_modules()
    blocks.deactivate_all()
    x[1000] = 1
    assert x.to_numpy().sum() == 1
    assert re.search(r"add\.s32\s+%r\d+, %r\d+, 128;", cuda_stand_in.take_modules()[0])


def test_a_launch_neither_waits_nor_allocates(gpu, cuda_stand_in):
    a, x, sparse = ti.ndarray(ti.i32, 64), ti.field(ti.i32, 64), ti.field(ti.i32)
    ti.root.pointer(ti.i, 64).dense(ti.i, 4).place(sparse)

    @ti.kernel
    def step(a: Array):
        first = x[0] + 1  # This crosses tasks, in the scratch buffer.
        for i in a:
            x[i] = a[i] + first
            sparse[i % first] = 1  # Both the remainder and the activation may fail.

    step(a)
    before = [cuda_stand_in[name] for name in ("waits", "allocations", "launches")]
    for _ in range(50):
        step(a)
    after = [cuda_stand_in[name] for name in ("waits", "allocations", "launches")]
    assert np.subtract(after, before).tolist() == [0, 0, 100]
    assert x[63] == 51


@pytest.mark.parametrize("capability", ["70", "86", "120"])
def test_each_generation_gets_code_that_it_can_run(capability, cuda_stand_in, python):
    program = """
        import liangyi as ti
        ti.init(ti.cuda, enable_fallback=False, print_kernel_asm=True)

        @ti.kernel
        def total() -> ti.f64:
            result = ti.f64(0)
            for i in range(1000):
                result += ti.f16(i % 4)
            return result

        assert total() == 1500
    """
    ptx = python(program, env={"STAND_IN_CAPABILITY": capability}).stdout
    assert f".target sm_{ {'70': 70, '86': 80, '120': 90}[capability] }\n" in ptx


APPLICATIONS = [
    app for group in ("core", "everyday", "sparse") for app in GROUPS[group] if app.name != "launch"
]
QUICK = ("julia", "mpm_2d", "svd")


@pytest.mark.skipif(PTXAS is None, reason="it needs ptxas")
@pytest.mark.parametrize(
    "app",
    [
        pytest.param(app, id=app.name, marks=() if app.name in QUICK else pytest.mark.long)
        for app in APPLICATIONS
    ],
)
def test_applications_keep_to_registers(app, gpu, cuda_stand_in, assembler):
    module, _, function = f"liangyi.bench.apps.programs.{app.source}".rpartition(".")
    program = getattr(importlib.import_module(module), function)(**app.arguments_at(1e-3))
    if program.reset:
        program.reset()
    program.run()
    assert np.isfinite(program.result()).all()
    modules = cuda_stand_in.take_modules()
    assert {assembler.local_bytes(ptx, each) for ptx in modules for each in ARCHITECTURES} == {0}
