"""Recursion on every back end. In a shader it becomes a loop with a stack."""

import numpy as np
import pytest

import liangyi as ti


def test_two_calls_keep_what_lies_between_them():
    @ti.real_func
    def fibonacci(n: int) -> int:
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    @ti.kernel
    def run(out: ti.types.ndarray()):
        for i in out:
            out[i] = fibonacci(i) - 100 * fibonacci(i // 2)

    out, numbers = np.zeros(12, np.int32), [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
    run(out)
    assert out.tolist() == [numbers[i] - 100 * numbers[i // 2] for i in range(12)]


def test_functions_call_one_another_from_loops_and_keep_their_local_arrays():
    def python_outer(n, seed):
        table, total = [seed + k for k in range(3)], 0.5
        for k in range(0, 2 * n, 2):
            table[k % 3] += python_inner(n - 1, seed + k)
            if table[k % 3] % 7 == 0:
                break
            total += 0.25
        return total, table[n % 3]

    def python_inner(n, seed):
        result = 1
        while n > 0:
            n -= 2
            total, entry = python_outer(n + 1, seed + result)
            result += entry + int(4 * total)
        return result

    @ti.real_func
    def outer(n: int, seed: int) -> tuple[float, int]:
        table, total = ti.Vector([seed + k for k in range(3)]), 0.5
        for k in range(0, 2 * n, 2):
            table[k % 3] += inner(n - 1, seed + k)
            if table[k % 3] % 7 == 0:
                break
            total += 0.25
        return total, table[n % 3]

    @ti.real_func
    def inner(levels: int, seed: int) -> int:
        n, result = levels, 1
        while n > 0:
            n -= 2
            total, entry = outer(n + 1, seed + result)
            result += entry + int(4 * total)
        return result

    @ti.kernel
    def run(out: ti.types.ndarray()):
        for n, seed in out:
            out[n, seed] = inner(n, seed)

    out = np.zeros((7, 5), np.int32)
    run(out)
    assert out.tolist() == [[python_inner(n, seed) for seed in range(5)] for n in range(7)]


def test_writes_come_in_the_order_of_the_calls():
    order, count = ti.field(int, 15), ti.field(int, ())

    @ti.real_func
    def visit(node: int):
        if node < 16:
            visit(2 * node)
            order[ti.atomic_add(count[None], 1)] = node
            visit(2 * node + 1)

    @ti.kernel
    def run():
        visit(1)

    run()
    assert order.to_numpy().tolist() == [8, 4, 9, 2, 10, 5, 11, 1, 12, 6, 13, 3, 14, 7, 15]


def test_a_shader_has_room_for_128_calls():
    @ti.real_func
    def triangle(n: int) -> int:
        if n == 1:
            return 1
        return triangle(n - 1) + n

    @ti.kernel
    def run(n: int) -> int:
        return triangle(n)

    if ti.cfg.arch in (ti.vulkan, ti.opengl, ti.metal):
        with pytest.raises(AssertionError, match="'triangle' recurses more than 128"):
            run(129)
    assert run(128) == 128 * 129 // 2
