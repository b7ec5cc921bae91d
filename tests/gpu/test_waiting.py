"""Only a loop that may wait for another thread goes past the caches, and such loops work."""

import re

import numpy as np
import pytest

import liangyi as ti
from liangyi.runtime import inspection

Array = ti.types.ndarray()
COUNT = 64


@ti.func
def search_a_list(links, own, flags, i):
    node = i
    while links[node] != 0:
        node = links[node]
    flags[node] = 1


@ti.func
def halve_its_own(links, own, flags, i):
    while own[i, 0] > 1:
        own[i, 0] //= 2
    flags[links[i]] = 1


@ti.func
def count_down_its_own(links, own, flags, i):
    while own[i, 0] > 0:
        if own[i, 1] % 2:
            own[i, 0] -= 1
        own[i, 1] += 1


@ti.func
def sort_its_row(links, own, flags, i):
    j = 3
    while j > 0 and own[i, j - 1] > own[i, j]:
        own[i, j - 1], own[i, j] = own[i, j], own[i, j - 1]
        j -= 1


@ti.func
def gather_along_a_list(links, own, flags, i):
    node = i
    while node != 0:
        own[i, 0] += flags[node]
        node = links[node]
    flags[i] = 1


@ti.func
def poll(links, own, flags, i):
    flags[0] = 1
    while flags[links[i] * links[0]] == 0:
        pass
    own[i, 0] = 1


@ti.func
def poll_a_few_times(links, own, flags, i):
    for _ in range(100):
        if flags[links[i]] != 0:
            break
        own[i, 0] += 1
    flags[i] = 1


@ti.func
def poll_in_an_inner_loop(links, own, flags, i):
    flags[i] = 1
    seen = 0
    while seen == 0:
        for k in range(links[i] + i + 1):
            if flags[k] != 0:
                seen = 1
    own[i, 0] = seen


@ti.func
def poll_through_memory(links, own, flags, i):
    flags[i] = 1
    while own[i, links[0]] != 0:
        if flags[i // (links[0] + 1)] != 0:
            own[i, links[0] * 2] = 0


@ti.func
def poll_through_a_variable(links, own, flags, i):
    flags[i] = 1
    seen = ti.Vector([0, 0, 0])
    while seen[links[0] * 2] == 0:
        seen[links[0]] = flags[i // (links[0] + 1)]
    own[i, 0] = seen[1]


@ti.func
def poll_a_pass_ahead(links, own, flags, i):
    flags[i] = 1
    older, newer = 0, 0
    while older == 0:
        older, newer = newer, flags[i // (links[0] + 1)]
        own[i, 0] += 1


PLAIN = [search_a_list, halve_its_own, count_down_its_own, sort_its_row, gather_along_a_list]
WAITING = [
    poll, poll_a_few_times, poll_in_an_inner_loop, poll_through_memory, poll_through_a_variable,
    poll_a_pass_ahead,
]  # fmt: skip
FRESH_LOAD = {
    "cuda": r"ld\.volatile",
    "vulkan": "volatile",
    "opengl": "volatile",
    "metal": "atomicOr",
}


@pytest.mark.parametrize("body", PLAIN + WAITING, ids=lambda body: body.__name__)
def test_only_a_loop_that_waits_has_fresh_loads(gpu, monkeypatch, body):
    code = []
    watcher = inspection.Watcher(["ptx", "glsl"], lambda kernel, stage, text: code.append(text))
    monkeypatch.setattr(inspection, "_override", watcher)
    ti.init(offline_cache=False)
    links, own, flags = (ti.field(int, shape) for shape in (COUNT, (COUNT, 4), COUNT))

    @ti.kernel
    def run():
        for i in range(COUNT):
            body(links, own, flags, i)
        links[0] = 0  # What another task writes is waited for by none.

    links.from_numpy(np.arange(COUNT, dtype=np.int32) // 2)
    own.fill(9)
    run()
    ti.sync()
    assert bool(re.search(FRESH_LOAD[gpu], code[-1])) == (body in WAITING)


@pytest.mark.parametrize("dtype", [ti.u8, ti.i32, ti.f32, ti.i64])
@pytest.mark.parametrize("is_shared", [False, True])
def test_threads_take_turns_by_a_flag(gpu, dtype, is_shared):
    field, order = ti.field(dtype, 1), ti.field(int, 4)

    @ti.func
    def take_turn(turn: ti.template(), i):
        is_done = i >= 4  # So those that wait are in one subgroup on any device.
        while not is_done:
            if turn[0] == 3 - i:
                order[i] = int(turn[0]) + 1
                turn[0] = ti.cast(4 - i, dtype)
                is_done = True

    @ti.kernel
    def run():
        ti.loop_config(block_dim=32)
        for i in range(32):
            if ti.static(is_shared):
                shared = ti.simt.block.SharedArray(1, dtype)
                shared[0] = ti.cast(0, dtype)
                ti.simt.block.sync()
                take_turn(shared, i)
            else:
                take_turn(field, i)

    run()
    assert order.to_numpy().tolist() == [4, 3, 2, 1]


def test_a_spin_lock_loses_no_update(gpu):
    lock, total = ti.field(int, ()), ti.field(int, ())

    @ti.kernel
    def run():
        ti.loop_config(block_dim=128)  # One block, as Mesa would not wait long for another.
        for i in range(100):
            is_done = False
            while not is_done:
                if ti.atomic_or(lock[None], 1) == 0:
                    total[None] = total[None] + i
                    ti.simt.grid.memfence()
                    ti.atomic_and(lock[None], 0)
                    is_done = True

    run()
    assert total[None] == sum(range(100))
