"""`break` and `continue` under a run-time condition, in a loop that is unrolled."""

import numpy as np
import pytest

import liangyi as ti


@ti.pyfunc
def first_past(n):
    found = -1
    for k in ti.static(range(5)):
        if k * k > n:
            found = k
            break
    return found


@ti.pyfunc
def nested(n):
    total = 0
    for a in ti.static(range(4)):
        if (n >> a) & 1:
            continue
        for b in ti.static(range(3)):
            if (n + b) % 4 == 0:
                break
            total = 3 * total + b
            for c in range(n % 3):
                if c == b:
                    break
                total += 1
        if total > 40:
            break
        else:
            total += a
    return total


@ti.pyfunc
def static_break_after_a_continue(n):
    total = 0
    for k in ti.static(range(5)):
        total += 1
        if n % 5 > k:
            continue
        total += 10 * k
        if ti.static(k >= 1):
            break
    return total


@ti.pyfunc
def return_after_an_exit(n):
    for k in ti.static(range(3)):
        if n % 7 == k:
            break
        if n % 4 > k:
            continue
        return 10 * k
    return -1


@ti.pyfunc
def both_arms_leave(n):
    total = 0
    for k in ti.static(range(4)):
        total += k + 1
        if n > 3 * k:
            continue
        else:
            break
    return total


@pytest.mark.parametrize(
    "function",
    [first_past, nested, static_break_after_a_continue, return_after_an_exit, both_arms_leave],
    ids=lambda function: function.__name__,
)
def test_it_does_what_python_does(function):
    @ti.kernel
    def apply(out: ti.types.ndarray()):
        for n in out:
            out[n] = function(n)

    out = np.zeros(40, np.int32)
    apply(out)
    assert out.tolist() == [function(n) for n in range(40)]


def test_it_skips_the_parallel_loops_that_follow():
    x = ti.field(int, 100)

    @ti.kernel
    def passes(count: int):
        for k in ti.static(range(4)):
            if k == count:
                break
            if k == 1:
                continue
            for i in x:
                x[i] += 10**k
            if ti.static(k == 3):
                return
        x[0] = -1

    for count, expected in (0, [-1, 0]), (3, [-1, 101]), (9, [1101, 1101]):
        x.fill(0)
        passes(count)
        assert [x[0], x[99]] == expected


def test_a_python_list_cannot_tell_whether_the_loop_was_left():
    @ti.kernel
    def count(n: int) -> int:
        found = []
        for k in ti.static(range(3)):
            if k == n:
                break
            found.append(k)
        return len(found)

    @ti.kernel
    def add_up(n: int) -> int:
        total = 0
        for k in ti.static(range(3)):
            terms = [k]
            if k == n:
                continue
            terms.append(10)
            total += sum(terms)
        return total

    with pytest.raises(ti.TaichiSyntaxError, match="changes a Python list"):
        count(1)
    assert add_up(1) == 22
