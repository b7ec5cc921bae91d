"""In `ti.fuse()`, pointwise kernels become one, and a repeated sequence becomes a graph."""

import numpy as np
import pytest

import liangyi as ti
from liangyi._base import programs

N = 200
Array = ti.types.ndarray(ti.f32, 1)


@ti.kernel
def scale(y: Array, x: Array, factor: float):
    for i in y:
        y[i] = factor * x[i]


@ti.kernel
def add(y: Array, x: Array):
    for i in y:
        y[i] += x[i]


@ti.kernel
def jitter(y: Array):
    for i in y:
        y[i] += ti.random()


@ti.kernel
def rotate(y: Array, x: Array):
    for i in y:
        y[i] = x[i + 1 if i + 1 < y.shape[0] else 0]


def arrays():
    made = [ti.ndarray(ti.f32, N) for _ in range(3)]
    for seed, array in enumerate(made):
        array.from_numpy(np.random.default_rng(seed).random(N, np.float32))
    return made


def mixed_steps():
    x, y, z = arrays()
    seen = []
    for step in range(4):
        scale(y, x, 0.3 + step)
        add(z, y)
        jitter(z)
        rotate(x, z)
        add(x, x)
        seen.append(y[step])
        x, y = y, x
    return [seen, *(array.to_numpy().tolist() for array in (x, y, z))]


def test_fusing_changes_no_bit(gpu):
    expected = mixed_steps()
    apart = programs.current().executable_count
    ti.init(offline_cache=False, fuse_launches=True)
    assert mixed_steps() == expected
    assert programs.current().executable_count > apart


def test_an_array_that_is_passed_twice_is_one_array(gpu):
    @ti.kernel
    def slope(y: Array, here: Array, there: Array):
        for i in y:
            y[i] = there[i + 1 if i + 1 < y.shape[0] else 0] - here[i]

    x, y, _ = arrays()
    expected = np.roll(x.to_numpy(), -1) - x.to_numpy()
    with ti.fuse():
        slope(y, x, x), scale(x, y, 1)
    assert np.array_equal(x.to_numpy(), expected)


def test_fields_of_one_buffer_and_other_ranges_stay_right(gpu):
    a, b = ti.field(int, N), ti.field(int, N)

    @ti.kernel
    def count(x: ti.template(), y: ti.template(), end: int):
        for i in range(end):
            if 0 <= i < N:
                x[i] += y[i] + 1

    with ti.fuse():
        count(a, b, N), count(b, a, N), count(a, b, 10), count(a, a, N)
    assert (a[0], b[0], a[10], b[10]) == (9, 2, 3, 2)


@pytest.mark.only_on("cuda")
def test_a_pointwise_chain_is_one_launch(gpu, cuda_stand_in):
    x, y, z = arrays()
    ti.sync(), add(x, y), add(y, z)  # Uploads.
    before = cuda_stand_in["launches"]
    with ti.fuse():
        scale(y, x, 2), add(z, y), add(x, z)
    assert cuda_stand_in["launches"] - before == 1


@pytest.mark.only_on("cuda")
def test_a_sequence_that_repeats_is_one_graph(gpu, cuda_stand_in):
    x, y, z = arrays()
    expected = np.roll(x.to_numpy(), -18)

    def step(x):
        with ti.fuse():
            for _ in range(3):
                rotate(y, x), rotate(x, y)

    step(x)
    cuda_stand_in.take_calls()
    updates = cuda_stand_in["graph updates"]
    step(x), step(x)
    assert cuda_stand_in.take_calls() == [("graph", 0)] * 2
    assert cuda_stand_in["graph updates"] == updates
    other = np.roll(z.to_numpy(), -6)
    step(z)
    assert np.array_equal(x.to_numpy(), expected) and np.array_equal(z.to_numpy(), other)


@pytest.mark.only_on("cuda")
def test_no_launch_waits_on_memory_that_another_library_has(gpu, cuda_stand_in):
    x, y, _ = arrays()
    with ti.fuse():
        add(x, y)
        cuda_stand_in.take_calls()
        x.__cuda_array_interface__
        assert ("launch", 0) in cuda_stand_in.take_calls()
        add(x, y)
        assert ("launch", 0) in cuda_stand_in.take_calls()
