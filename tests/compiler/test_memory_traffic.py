"""What keeps loops from moving more memory than they must."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


def random(*shape):
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def with_cache_of(size):
    ti.init(arch=ti.cpu, cpu_max_num_threads=2, offline_cache=False, cpu_cache_bytes=size)


@pytest.mark.parametrize(("cache_bytes", "streams"), [(2**16, True), (2**20, False)])
def test_a_field_that_outgrows_the_caches_is_stored_past_them(compiled, cache_bytes, streams):
    with_cache_of(cache_bytes)
    x, y = ti.field(ti.f32, 50_000), ti.Vector.field(3, ti.f32, 50_000)
    x.from_numpy(random(50_000))

    @ti.kernel
    def spread():
        for i in x:
            y[i] = [x[i], 1, 2]

    spread()
    np.testing.assert_array_equal(y.to_numpy().T, np.broadcast_arrays(random(50_000), 1, 2))
    assert compiled.remarks("streamed") == ({"y"} if streams else set())
    assert ("!nontemporal" in compiled.stages["llvm"]) == streams
    assert ("sfence" in compiled.stages["llvm"]) == streams


@pytest.mark.parametrize("shift", range(0, 17, 3))
def test_streaming_starts_anywhere_in_a_cache_line(compiled, shift):
    with_cache_of(1024)
    source, room = random(40, 203), np.zeros(40 * 203 + 20, np.float32)
    target = room[shift : shift + source.size].reshape(source.shape)

    @ti.kernel
    def inner_part(source: Array, target: Array):
        for i, j in ti.ndrange(40, (1, 202)):
            target[i, j] = source[i, j]

    inner_part(source, target)
    np.testing.assert_array_equal(target[:, 1:-1], source[:, 1:-1])
    assert np.count_nonzero(room) == 40 * 201
    assert compiled.remarks("streamed") == {"target"}


def test_an_array_that_the_loop_reads_is_not_streamed(compiled):
    with_cache_of(1024)

    @ti.kernel
    def double(a: Array):
        for i in a:
            a[i] *= 2

    double(random(5000))
    assert not compiled.remarks("streamed")


@pytest.mark.parametrize("threads", [2, 7])
def test_a_stencil_that_scatters_needs_no_copies(compiled, threads):
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, offline_cache=False, always_share=True)
    x = np.random.default_rng(0).integers(0, 9, (300, 90), dtype=np.int32)
    y, expected = np.zeros((304, 91), np.int32), np.zeros((304, 91), np.int32)

    @ti.kernel
    def deposit(x: Array, y: Array):
        for i, j in x:
            y[i, j] += x[i, j]
            y[i + 4, j + 1] -= 2 * x[i, j]

    for _ in range(50):
        deposit(x, y)
    expected[:300, :90] += 50 * x
    expected[4:, 1:] -= 100 * x
    np.testing.assert_array_equal(y, expected)
    assert (compiled.remarks("banded"), compiled.remarks("private_copy", "atomic")) == (
        {"y"},
        set(),
    )


def test_a_masked_update_of_a_private_copy_reads_only_its_own_frame(compiled):
    ti.init(arch=ti.cpu, cpu_max_num_threads=4, offline_cache=False, always_share=True)
    frames = np.zeros((40_000, 3, 50, 3), np.float32)

    @ti.kernel
    def deposit(frames: ti.types.ndarray(ti.math.vec3), frame: ti.i32):
        for i, j in ti.ndrange(3, 49):
            if j % 3 == 0:
                frames[frame, i, j] += 1
                frames[frame, i, j + 1] += 2

    for _ in range(200):
        deposit(frames, 39_999)
    assert frames[-1].sum() == 200 * 3 * 17 * 9


@pytest.mark.parametrize("rows", [127, 200])
def test_a_transposition_goes_by_strips_of_rows(compiled, rows):
    a, turned = random(333, rows), np.zeros((rows, 333), np.float32)

    @ti.kernel
    def transpose(a: Array, turned: Array):
        for i, j in turned:
            turned[i, j] = a[j, i]

    @ti.kernel
    def copy(a: Array, same: Array):
        for i, j in same:
            same[i, j] = a[i, j]

    copy(turned.copy(), turned)
    plain = compiled.ops().count("for")
    transpose(a, turned)
    np.testing.assert_array_equal(turned, a.T)
    assert compiled.ops().count("for") == plain + 2
