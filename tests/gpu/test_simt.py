"""`ti.simt`: shared arrays, barriers, and what the lanes of a subgroup do together."""

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs

pytestmark = pytest.mark.filterwarnings("ignore:.*is plain Python")

Array = ti.types.ndarray()
block, warp, subgroup = ti.simt.block, ti.simt.warp, ti.simt.subgroup
VALUES = np.random.default_rng(5).integers(1, 50, 128).astype(np.int32)


def on_lanes(*functions, values=VALUES):
    """Each `function(value, index)` of 128 threads."""

    @ti.kernel
    def run(source: Array, results: Array):
        ti.loop_config(block_dim=64)
        for i in range(128):
            for k, function in ti.static(enumerate(functions)):
                results[k, i] = function(source[i], i)

    results = np.zeros((len(functions), 128), values.dtype)
    run(values, results)
    return results


def test_a_block_reverses_vectors_through_shared_memory(gpu):
    count = ti.field(int, ())

    @ti.kernel
    def reverse(a: Array):
        ti.loop_config(block_dim=64)
        for i in range(count[None]):  # Unknown to the host, so blocks make several passes.
            tile = block.SharedArray((8, 8), ti.math.ivec2)
            t = block.thread_idx()
            tile[t // 8, t % 8] = [a[i], i % 64 - t]
            block.sync()
            other = tile[7 - t // 8, 7 - t % 8]
            a[i] = other[0] + other[1]

    a = np.arange(64 * 40, dtype=np.int32)
    count[None] = len(a)
    reverse(a)
    assert np.array_equal(a, np.arange(len(a)).reshape(-1, 64)[:, ::-1].ravel())


def test_atomics_on_shared_memory(gpu):
    @ti.kernel
    def sums(a: Array, out: Array):
        ti.loop_config(block_dim=32)
        for i in a:
            total = block.SharedArray(1, ti.f32)
            if i % 32 == 0:
                total[0] = 0
            block.sync()
            total[0] += a[i]
            block.mem_sync()
            block.sync()
            out[i] = total[0] + ti.global_thread_idx() % 32

    a = VALUES[: 100 if gpu == "cuda" else 128]  # Only CUDA lets threads miss a barrier.
    out = np.zeros(len(a), np.float32)
    sums(a.astype(np.float32), out)
    assert out.tolist() == [a[i - i % 32 :][:32].sum() + i % 32 for i in range(len(a))]


@pytest.mark.only_on("cuda", "vulkan")
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_subgroups(gpu, dtype):
    size = _core.device_of(programs.current()).subgroup_size
    groups = VALUES.astype(dtype).reshape(-1, size)
    lane = np.arange(size)
    cases = [
        (lambda x, i: subgroup.reduce_add(x), groups.sum(1, keepdims=True)),
        (lambda x, i: subgroup.reduce_max(x), groups.max(1, keepdims=True)),
        (lambda x, i: subgroup.inclusive_add(x), groups.cumsum(1)),
        (lambda x, i: subgroup.inclusive_min(x), np.minimum.accumulate(groups, 1)),
        (lambda x, i: subgroup.exclusive_add(x), groups.cumsum(1) - groups),
        (lambda x, i: subgroup.broadcast(x, 3), groups[:, 3:4]),
        (lambda x, i: subgroup.broadcast_first(x), groups[:, :1]),
        (lambda x, i: subgroup.shuffle(x, size - 1 - i % size), groups[:, ::-1]),
        (lambda x, i: subgroup.shuffle_xor(x, 2), groups[:, lane ^ 2]),
        (lambda x, i: subgroup.shuffle_up(x, 2), groups[:, np.where(lane < 2, lane, lane - 2)]),
        (lambda x, i: subgroup.shuffle_down(x, 1), groups[:, np.minimum(lane + 1, size - 1)]),
        (lambda x, i: subgroup.invocation_id() + subgroup.group_size(), lane + size),
        (lambda x, i: subgroup.elect(), lane == 0),
        (lambda x, i: subgroup.all_true(x > 2), (groups > 2).all(1, keepdims=True)),
        (lambda x, i: subgroup.any_true(x > 47), (groups > 47).any(1, keepdims=True)),
        (lambda x, i: subgroup.all_equal(i // size) + 2 * subgroup.all_equal(i), 1),
    ]
    found = on_lanes(*(function for function, _ in cases), values=groups.ravel())
    for k, (_, wanted) in enumerate(cases):
        assert np.array_equal(found[k], np.broadcast_to(wanted, groups.shape).ravel()), k


@pytest.mark.only_on("cuda", "vulkan")
def test_only_the_active_lanes_of_a_subgroup_take_part(gpu):
    @ti.kernel
    def odd_sums(a: Array, out: Array):
        for i in a:
            if a[i] % 2:
                subgroup.barrier()
                subgroup.memory_barrier()
                out[i] = 1000 * subgroup.reduce_add(a[i]) + subgroup.exclusive_add(1)

    out = np.zeros(128, np.int32)
    odd_sums(VALUES, out)
    groups = VALUES.reshape(-1, _core.device_of(programs.current()).subgroup_size)
    odd = groups % 2
    wanted = odd * (1000 * (groups * odd).sum(1, keepdims=True) + odd.cumsum(1) - 1)
    assert np.array_equal(out, wanted.ravel())


@pytest.mark.only_on("cuda")
def test_warps_and_counting_barriers(gpu):
    full = 0xFFFFFFFF
    warps, blocks, lane = VALUES.reshape(4, 32), VALUES.reshape(2, 64), np.arange(32)

    def bits(flags):
        return (flags.astype(np.int64) << lane).sum(-1).astype(np.int32)

    cases = [
        (lambda x, i: warp.shfl_sync_i32(full, x, 5), warps[:, 5:6]),
        (lambda x, i: warp.shfl_up_f32(-1, x, 3), warps[:, np.where(lane < 3, lane, lane - 3)]),
        (lambda x, i: warp.shfl_down_i32(full, x, 16), warps[:, lane | 16]),
        (lambda x, i: warp.shfl_xor_i32(warp.active_mask(), x, 1), warps[:, lane ^ 1]),
        (lambda x, i: warp.ballot(x > 25), bits(warps > 25)[:, None]),
        (lambda x, i: warp.all_nonzero(full, x > 1), (warps > 1).all(1, keepdims=True)),
        (lambda x, i: warp.any_nonzero(full, x == 49), (warps == 49).any(1, keepdims=True)),
        (lambda x, i: warp.unique(full, i < 40), np.array([[1], [0], [1], [1]])),
        (lambda x, i: warp.match_any(full, x), bits(warps[:, :, None] == warps[:, None, :])),
        (lambda x, i: warp.match_all(full, i // 48), np.array([[-1], [0], [-1], [-1]])),
        (lambda x, i: block.sync_count_nonzero(x > 25), (blocks > 25).sum(1).repeat(2)[:, None]),
        (lambda x, i: block.sync_all_nonzero(i != 70), np.array([[1], [1], [0], [0]])),
        (lambda x, i: block.sync_any_nonzero(i == 70), np.array([[0], [0], [1], [1]])),
        (lambda x, i: (warp.sync(full), ti.simt.grid.memfence(), x)[2], warps),
    ]
    found = on_lanes(*(function for function, _ in cases))
    for k, (_, wanted) in enumerate(cases):
        assert np.array_equal(found[k], np.broadcast_to(wanted, warps.shape).ravel()), k


@pytest.mark.only_on("cuda")
def test_more_shared_memory_than_a_block_gets_unasked(gpu):
    @ti.kernel
    def ends() -> int:
        total = 0
        for i in range(128):
            large = block.SharedArray(15000, ti.i32)
            large[14999 - i] = i
            block.sync()
            total += large[14872 + i]
        return total

    assert ends() == sum(range(128))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda i: block.SharedArray(i, ti.f32), "compile-time integers"),
        (lambda i: block.SharedArray((4, 0), ti.f32), "positive"),
        (lambda i: block.SharedArray((2**40, 2**40), ti.f32), "no device has room"),
        (lambda i: ti.atomic_add(block.SharedArray(2**20, ti.i32)[i], 1), "4194304 bytes"),
        (lambda i: ti.block_local(3), "takes fields"),
    ],
)
def test_mistakes(gpu, mistake, words):
    @ti.kernel
    def wrong():
        for i in range(4):
            mistake(i)

    with pytest.raises(ti.TaichiCompilationError, match=words) as caught:
        wrong()
    assert "test_simt.py" in str(caught.value)


def test_a_block_too_large_for_the_device_is_refused_when_its_size_shows(gpu):
    @ti.kernel
    def wide():
        ti.loop_config(block_dim=5000)
        for _ in range(5000):
            block.sync()

    with pytest.raises(ti.TaichiCompilationError, match="block_dim is 5000"):
        wide()


@pytest.mark.only_on("cpu", "vulkan")
def test_what_a_back_end_lacks_is_refused_by_name(gpu):
    with pytest.raises(ti.TaichiCompilationError, match=r"ti\.simt\.warp\.ballot needs CUDA"):
        on_lanes(lambda x, i: warp.ballot(x))
    if gpu == "cpu":
        with pytest.raises(ti.TaichiCompilationError, match=r"ti\.simt\.block\.sync needs a GPU"):
            on_lanes(lambda x, i: block.sync())


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("block_dim", [64, 40])
def test_a_ballot_has_the_lanes_that_the_source_brings_to_it(gpu, block_dim):
    @ti.kernel
    def count(passes: Array, out: Array):
        ti.loop_config(block_dim=block_dim)
        for i in passes:
            for k in range(passes[i]):
                if i % 3 == k:
                    continue
                out[k, i] = ti.math.popcnt(warp.ballot(1))
            left = passes[i]
            while left > 0:
                left -= 1
            out[3, i] = ti.math.popcnt(warp.active_mask())  # They have all met again.

    passes = np.random.default_rng(0).integers(0, 4, 100, np.int32)
    out = np.zeros((4, 100), np.int32)
    count(passes, out)
    i = np.arange(100)
    warps = i // block_dim * 2 + i % block_dim // 32
    for k, row in enumerate(out):
        arrives = (passes > k) & (i % 3 != k) | (k == 3)
        assert row.tolist() == (arrives * np.bincount(warps, arrives)[warps]).tolist()
