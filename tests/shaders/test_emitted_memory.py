"""Accesses of every width, on devices that have them and on those that build them from words."""

import functools

import numpy as np
import pytest

import liangyi as ti
from liangyi.runtime import inspection
from liangyi.runtime.arch import is_extension_supported

GPUS = ["vulkan", "opengl", "metal"]
BACKENDS = ["cc", *GPUS]


def dtype_of(name):
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def has_wide_atomics():
    """Of the drivers that the tests use, those with f64 have them, except in OpenGL."""
    return ti.cfg.arch != ti.opengl and is_extension_supported(ti.cfg.arch, ti.extension.data64)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["i8", "u16", "f16"])
def test_a_narrow_store_leaves_its_neighbours_alone(start, backend, name):
    start(backend)

    @ti.kernel
    def negate_some(a: ti.types.ndarray()):
        for i in a:
            if i % 3 != 0:
                a[i] = -a[i]
        a[0] = 9

    whole = np.arange(1003).astype(dtype_of(name))
    expected = whole.copy()
    expected[1:-1] = np.where(np.arange(1001) % 3 != 0, -whole[1:-1], whole[1:-1])
    expected[1] = 9
    negate_some(whole[1:-1])
    np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["i8", "u16", "i32", "u32", "f16", "f32", "i64", "f64"])
def test_contended_atomics(start, backend, name):
    start(backend, [name], always_share=True)
    if name.endswith("64") and not has_wide_atomics():
        pytest.skip("the device has no 64-bit atomics")
    values = np.random.default_rng(0).integers(-2, 3, 700).astype(dtype_of(name))
    bins = np.random.default_rng(1).integers(0, 7, 700).astype(np.int32)
    is_integer = name[0] != "f"

    @ti.kernel
    def scatter(values: ti.types.ndarray(), bins: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in values:
            out[0, bins[i]] += values[i]
            ti.atomic_min(out[1, bins[i]], values[i])
            ti.atomic_max(out[2, bins[i]], values[i])
            out[4, 0] += values[i]
            if ti.static(is_integer):
                out[3, bins[i]] ^= values[i]

    out = np.ones((5, 7), values.dtype)
    expected = out.copy()
    for row, how in enumerate([np.add, np.minimum, np.maximum, np.bitwise_xor][: 3 + is_integer]):
        how.at(expected[row], bins, values)
    np.add.at(expected[4], 0 * bins, values)
    scatter(values, bins, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("backend", GPUS)
def test_sums_of_64_bit_integers_carry_on_any_device(start, backend):
    start(backend)
    values = np.random.default_rng(0).integers(-(2**50), 2**50, 700)

    @ti.kernel
    def scatter(values: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in values:
            out[0, i * i % 3] += values[i]
            out[1, i * i % 3] ^= values[i]
            out[0, 2] += values[i]

    out, expected = np.zeros((2, 2, 3), np.int64)
    np.add.at(expected[0], np.arange(700) ** 2 % 3, values)
    np.bitwise_xor.at(expected[1], np.arange(700) ** 2 % 3, values)
    expected[0, 2] = values.sum()
    scatter(values, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("backend", ["vulkan", "metal"])
@pytest.mark.parametrize("name", ["i64", "f32"])
def test_scans_that_a_device_may_lack_skip_inactive_lanes(start, backend, name):
    start(backend)
    group = ti.simt.subgroup

    @ti.kernel
    def scan(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            if i % 4 != 1:
                out[0, i] = group.inclusive_max(a[i])
                out[1, i] = group.exclusive_min(a[i])
                out[2, i] = group.reduce_add(a[i])
                out[3, i] = group.group_size()

    a = (np.random.default_rng(0).integers(-99, 99, 128) << 33).astype(dtype_of(name))
    out = np.zeros((4, 128), a.dtype)
    scan(a, out)
    active = np.arange(128) % 4 != 1
    groups = a[active].reshape(-1, int(out[3, 0]) * 3 // 4)
    largest, least, total, _ = out[:, active].reshape(4, *groups.shape)
    np.testing.assert_array_equal(largest, np.maximum.accumulate(groups, 1))
    np.testing.assert_array_equal(least[:, 1:], np.minimum.accumulate(groups, 1)[:, :-1])
    assert (least[:, 0] == (np.inf if name == "f32" else 2**63 - 1)).all()
    assert (total == groups.sum(1, keepdims=True)).all()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["u8", "i32", "f32"])
def test_each_atomic_sees_its_own_old_value(start, backend, name):
    start(backend, always_share=True)
    counters = ti.field(getattr(ti, name), 3)
    tickets = ti.field(ti.i32, 600)

    @ti.kernel
    def draw():
        for i in tickets:
            tickets[i] = int(ti.atomic_add(counters[i % 3], 1))

    draw()
    assert (np.sort(tickets.to_numpy().reshape(200, 3), axis=0).T == np.arange(200)).all()


@pytest.mark.parametrize("backend", GPUS)
def test_shared_arrays_of_every_kind(start, backend):
    start(backend)
    out = ti.field(ti.f32, (4, 3))

    @ti.kernel
    def per_block():
        ti.loop_config(block_dim=32)
        for i in range(128):
            reals = ti.simt.block.SharedArray((2,), ti.f32)
            small = ti.simt.block.SharedArray((1,), ti.i8)
            if i % 32 == 0:
                reals[0] = 0
                reals[1] = 0
                small[0] = 0
            ti.simt.block.sync()
            reals[0] += i
            ti.atomic_max(reals[1], i)
            small[0] += ti.i8(5)
            ti.simt.block.sync()
            out[i // 32, 0] = reals[0]
            out[i // 32, 1] = reals[1]
            out[i // 32, 2] = small[0]

    per_block()
    blocks = np.arange(128).reshape(4, 32)
    expected = [blocks.sum(axis=1), blocks.max(axis=1), [160 - 256] * 4]
    np.testing.assert_array_equal(out.to_numpy().T, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_reversed_views_reach_below_their_origin(start, backend):
    start(backend)

    @ti.kernel
    def copy(to: ti.types.ndarray(), source: ti.types.ndarray()):
        for i, j in to:
            to[i, j] = source[i, j]

    source = np.arange(35, dtype=np.int16).reshape(5, 7)
    to = np.zeros((5, 7), np.float32)
    copy(to[::-1], source[:, ::-1])
    np.testing.assert_array_equal(to, source[::-1, ::-1])


@pytest.mark.parametrize("backend", GPUS)
def test_transfers_keep_their_order_across_batches(start, backend):
    start(backend)
    large = ti.ndarray(ti.i32, 2_500_001)  # More than two loads of staging memory.
    small = ti.ndarray(ti.i32, 3)
    total = ti.field(ti.i32, 3)

    @ti.kernel
    def add(a: ti.types.ndarray()):
        for i in total:
            total[i] += a[a.shape[0] - 1 - i]

    data = np.arange(2_500_001, dtype=np.int32)
    large.from_numpy(data)
    add(large)
    for step in range(400):
        small.from_numpy(np.full(3, step, np.int32))
        add(small)
    np.testing.assert_array_equal(total.to_numpy(), data[:-4:-1] + sum(range(400)))
    np.testing.assert_array_equal(large.to_numpy(), data)


def test_vulkan_takes_more_arrays_than_it_has_bindings_or_push_constants(start):
    start("vulkan", unrolling_limit=0)
    fields = [ti.field(ti.i32, 5) for _ in range(40)]

    @ti.kernel
    def add(amount: ti.i32):
        for i in range(5):
            for k in ti.static(range(40)):
                fields[k][i] += k * amount

    for amount in range(100):
        add(amount)
    assert [field[4] for field in fields] == [k * 4950 for k in range(40)]


@pytest.mark.parametrize("name", ["i32", "f32", "f64"])
@pytest.mark.parametrize("components", [0, 2, 6])
def test_vulkan_moves_neighbours_together(start, capsys, monkeypatch, name, components):
    watcher = inspection.Watcher(["glsl"], lambda kernel, stage, text: print(text))
    monkeypatch.setattr(inspection, "_override", watcher)
    start("vulkan", [name])
    declare = functools.partial(ti.Vector.field, components) if components else ti.field
    x, y = (declare(getattr(ti, name), 4099) for _ in range(2))

    @ti.kernel
    def scale():
        for i in x:
            y[i] = 3 * x[i]

    data = np.random.default_rng(0).integers(-999, 999, x.to_numpy().shape).astype(dtype_of(name))
    x.from_numpy(data)
    scale()
    np.testing.assert_array_equal(y.to_numpy(), 3 * data)
    shader = capsys.readouterr().out
    has_64_bits = is_extension_supported(ti.vulkan, ti.extension.data64)
    assert ("at_u64vec2(" in shader or "at_uint64_t(" in shader) == has_64_bits


@pytest.mark.parametrize("backend", BACKENDS)
def test_narrow_arguments(start, backend):
    start(backend)

    @ti.kernel
    def mix(a: ti.f16, b: ti.i8, c: ti.u16, flag: ti.u1) -> ti.f32:
        return ti.f32(a) + b + c if flag else 0

    assert mix(-1.5, -100, 65000, True) == 64898.5
