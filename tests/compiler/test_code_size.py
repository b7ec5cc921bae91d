"""Code grows with the source, and not with what calls and long vectors expand to."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


def size(compiled, stage="deep"):
    return len(compiled.stages[stage].splitlines())


def doubling(depth, leaf):
    """A function that comes to 2^depth calls of `leaf`."""
    if depth == 0:
        return leaf
    inner = doubling(depth - 1, leaf)

    @ti.real_func
    def twice(x: ti.u32, i: int) -> ti.u32:
        return inner(inner(x, i) ^ ti.u32(depth), i)

    return twice


def doubled(depth, x, leaf):
    if depth == 0:
        return leaf(x)
    return doubled(depth - 1, doubled(depth - 1, x, leaf) ^ np.uint32(depth), leaf)


@pytest.mark.parametrize("lanes", [0, 1])
def test_levels_of_real_functions_add_to_the_code_and_keep_their_lanes(compiled, lanes):
    ti.init(lanes=lanes, offline_cache=False)
    table = ti.field(ti.u32, 37)
    table.from_numpy(np.arange(37, dtype=np.uint32) * 7)

    @ti.real_func
    def mix(x: ti.u32, i: int) -> ti.u32:
        if x % 3 == 0:
            x2 = x + table[i]
            return x2
        return x * ti.u32(5) + ti.u32(1)

    @ti.kernel
    def apply(x: Array, function: ti.template()):
        for i in x:
            if i % 5 != 0:
                x[i] = function(x[i], i)

    sizes = []
    for depth in (6, 12):
        x = np.arange(37, dtype=np.uint32)
        offsets = x * np.uint32(7)
        expected = doubled(depth, x, lambda v: np.where(v % 3 == 0, v + offsets, v * 5 + 1))
        expected[::5] = x[::5]
        apply(x, doubling(depth, mix))
        assert x.tolist() == expected.tolist()
        sizes.append(size(compiled))
    assert sizes[1] < 3 * sizes[0]
    assert (compiled.loop.lanes > 1) == (lanes == 0)
    assert "each_lane" not in compiled.ops()


def test_a_function_with_effects_stays_a_call_only_as_a_last_resort(compiled):
    hits = ti.field(int, 4)

    @ti.real_func
    def count(x: ti.u32, i: int) -> ti.u32:
        hits[i % 4] += 1
        return x + ti.u32(1)

    @ti.kernel
    def apply(function: ti.template()):
        for i in range(8):
            function(ti.u32(i), i)

    apply(doubling(3, count))
    assert "call" not in compiled.ops()
    apply(doubling(16, count))
    assert size(compiled) < 20_000
    assert hits.to_numpy().tolist() == [2 * (2**3 + 2**16)] * 4


def test_a_function_that_takes_part_in_a_reduction_is_inlined(compiled):
    total = ti.field(ti.u32, ())

    @ti.real_func
    def add(x: ti.u32, i: int) -> ti.u32:
        total[None] = total[None] + ti.u32(i)
        return x

    deep = doubling(10, add)

    @ti.kernel
    def apply():
        for i in range(3000):
            deep(ti.u32(0), i)

    apply()
    assert "call" not in compiled.ops()
    assert total[None] == sum(range(3000)) * 2**10 % 2**32


@ti.func
def noise(x, y):
    total = 0.0
    for k in ti.static(range(1, 9)):
        total += ti.sin(k * x + y) * ti.exp(-k * y)
        if total > 1:
            total = ti.log(total)
    return total


@ti.kernel
def layers(x: Array, out: Array, uses: ti.template()):
    for i in x:
        for k in ti.static(range(uses)):
            out[k, i] = noise(x[i] + k + 1, x[i] * (k + 2))


@pytest.mark.parametrize("lanes", [0, 1])
def test_a_large_func_is_compiled_once_and_keeps_its_bits(compiled, lanes):
    ti.init(lanes=lanes, offline_cache=False)
    x = np.linspace(0, 1, 45, dtype=np.float32)
    few, many = np.zeros((2, 10, 45), np.float32)
    layers(x, few, 2)
    inlined = size(compiled)
    assert "function noise" not in compiled.stages["deep"]
    layers(x, many, 10)
    assert "function noise" in compiled.stages["deep"]
    assert size(compiled) < 2 * inlined
    assert few[:2].tobytes() == many[:2].tobytes()
    expected = np.zeros(45)
    for k in range(1, 9):
        expected += np.sin(k * (x + 10) + x * 11) * np.exp(-k * x * 11)
        expected = np.where(expected > 1, np.log(np.abs(expected)), expected)
    assert many[9] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64, ti.u8])
def test_long_vectors_are_moved_in_loops(compiled, dtype):
    def llvm_lines(width):
        rows, copies = (ti.Vector.field(width, dtype, 50) for _ in range(2))

        @ti.kernel
        def move():
            rows.fill(7)
            ti.loop_config(name="apart")  # Only the short vectors' loops would fuse.
            for i in rows:
                rows[i] += ti.Vector(list(range(width))) + i
            for i in rows:
                copies[i] = rows[49 - i]

        move()
        expected = 7 + np.arange(width) + np.arange(50)[::-1, None]
        assert copies.to_numpy().tolist() == expected.astype(dtype.numpy).tolist()
        return size(compiled, "llvm")

    assert llvm_lines(141) < 6 * llvm_lines(14)


def test_a_large_product_is_a_loop_with_the_bits_of_the_unrolled_one(compiled):
    ti.init(fast_math=False, offline_cache=False)

    def product(n):
        a, b, c = (ti.Matrix.field(n, n, float, 3) for _ in range(3))
        data = np.random.default_rng(n).random((2, 3, n, n), np.float32)
        a.from_numpy(data[0])
        b.from_numpy(data[1])

        @ti.kernel
        def multiply():
            for i in c:
                c[i] = a[i] @ b[i]

        multiply()
        expected = sum(data[0][:, :, k, None] * data[1][:, None, k] for k in range(n))
        assert c.to_numpy().tobytes() == expected.tobytes()
        return size(compiled)

    assert product(32) < 5 * product(10)


def test_the_gradient_of_a_large_product():
    ti.init(offline_cache=False)
    a = ti.Matrix.field(12, 12, ti.f64, 2, needs_grad=True)
    loss = ti.field(ti.f64, (), needs_grad=True)
    data = np.random.default_rng(0).random((2, 12, 12))
    a.from_numpy(data)

    @ti.kernel
    def trace():
        for i in a:
            loss[None] += (a[i] @ a[i]).trace()

    with ti.ad.Tape(loss):
        trace()
    assert a.grad.to_numpy() == pytest.approx(2 * data.transpose(0, 2, 1))


def test_the_gradient_of_an_indexed_local_vector_grows_with_its_length(compiled):
    def gradient(n):
        x, y = (ti.field(float, 4, needs_grad=True) for _ in range(2))
        x.fill(0.5)
        y.grad.fill(1)

        @ti.kernel
        def scale():
            for i in x:
                u = ti.Vector([x[i] * q for q in range(n)])
                for j in range(int(x[0]), n):
                    u[j * 7 % n] *= x[i]
                y[i] = u.sum()

        scale.grad()
        assert x.grad.to_numpy().tolist() == [n * (n - 1) / 2] * 4
        return size(compiled)

    assert gradient(300) < 10 * gradient(30)
