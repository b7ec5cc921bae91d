"""Run-time code cannot decide whether, or how often, a Python container changes."""

import pytest

import liangyi as ti

REFUSAL = "changes a Python (list|dict|set)"


@ti.func
def push(items: ti.template()):
    items.append(1)


@ti.func
def push_unless(items: ti.template(), skips):
    if skips:
        return
    items.append(1)


@ti.real_func
def push_when_called(items: ti.template()):
    items.append(1)


def push_in_python(items):
    items += [1]


def refused_kernels():
    @ti.kernel
    def in_a_loop(n: int):
        items = []
        for _ in range(n):
            items.append(1)

    @ti.kernel
    def in_a_while(n: int):
        items = [[1], [2]]
        while n > 0:
            items[0].pop()

    @ti.kernel
    def in_a_branch(n: int):
        items = {"a": 1}
        if n > 0:
            items.update(b=2)

    @ti.kernel
    def in_an_operand(n: int):
        items = [1, 2]
        _ = n > 0 and items.pop()

    @ti.kernel
    def in_a_choice(n: int):
        items = [1, 2]
        _ = items.pop() if n > 0 else 0

    @ti.kernel
    def added_later(n: int):
        rows = []
        rows.append([])
        if n > 0:
            list.append(rows[0], 1)

    @ti.kernel
    def in_a_function(n: int):
        items = []
        if n > 0:
            push(items)

    @ti.kernel
    def after_a_return(n: int):
        items = []
        push_unless(items, n > 0)

    @ti.kernel
    def in_a_real_function(n: int):
        items = []
        push_when_called(items)

    @ti.kernel
    def in_plain_python(n: int):
        items = []
        if n > 0:
            ti.static(push_in_python(items))

    return locals()


@pytest.mark.parametrize("name", refused_kernels())
def test_a_change_under_run_time_control_is_refused(name):
    with pytest.raises(ti.TaichiSyntaxError, match=rf"(?s)test_python_containers.*{REFUSAL}"):
        refused_kernels()[name](1)


def test_a_captured_container_is_left_as_it_was():
    rows, seen = [[3, 1, 2]], {1}

    def remember():
        seen.add(2)

    @ti.kernel
    def direct(n: int):
        for _ in range(n):
            rows[0].sort()

    @ti.kernel
    def indirect(n: int):
        for _ in range(n):
            remember()

    for kernel in (direct, indirect):
        with pytest.raises(ti.TaichiSyntaxError, match=REFUSAL):
            kernel(1)
    assert (rows, seen) == ([[3, 1, 2]], {1})


def test_a_container_may_change_in_the_block_that_made_it():
    @ti.func
    def squares(x):
        if x < 0:
            return 0
        items = []
        for k in ti.static(range(3)):
            items.append(x * k * k)
        return ti.Vector(items).sum()

    @ti.kernel
    def run(n: int) -> int:
        total = 0
        outer = [0]
        for i in range(n):
            items = [squares(i)]
            if ti.static(True):
                push(items)
            total += sum(items)
            outer[0] += 1
        return total + outer[0]

    assert run(4) == 5 * 6 + 4 + 4
