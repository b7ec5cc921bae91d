"""A `ti.func` that yields does what a generator of Python does."""

import numpy as np
import pytest

import liangyi as ti


@ti.func
def pairs(n):
    for i in range(n):
        j = 0
        while j < i:
            yield i, j
            j += 1
        for k in ti.static(range(2)):
            yield i, -1 - k
    yield n, n


@ti.func
def sums_up_to(n, limit):
    for i, j in pairs(n):
        if i + j > limit:
            return
        if j == 1:
            continue
        yield i + j
    yield 100


@ti.func
def first_above(n, level):
    for value in sums_up_to(n, 7):
        if value > level:
            return value
    return -5


@ti.func
def digest(n, stop, skip):
    total = 0
    for value in sums_up_to(n, 7):
        if value == skip:
            continue
        for i, j in pairs(value % 3):
            if j == 0:
                break
            total += i - j
        if value == stop:
            break
        total = (3 * total + value) % 10007
    return total + 10007 * first_above(n, stop)


def test_exits_leave_the_right_loops(monkeypatch):
    @ti.kernel
    def run(out: ti.types.ndarray()):
        for n, stop, skip in out:
            out[n, stop, skip] = digest(n, stop, skip)

    got = np.zeros((8, 9, 5), np.int32)
    run(got)
    for name in "pairs", "sums_up_to", "first_above", "digest":
        monkeypatch.setitem(globals(), name, globals()[name].__wrapped__)
    assert got.ravel().tolist() == [digest(*index) for index in np.ndindex(got.shape)]


def test_a_body_that_always_leaves_an_endless_generator():
    @ti.func
    def naturals():
        n = 3
        while True:
            yield n
            n += 1

    @ti.kernel
    def run(n: int) -> int:
        total = 0
        for k in naturals():
            total += k
            break
        for k in naturals():
            total += 10 * k
            if k == n:
                break
        for i, j in pairs(n):
            return total + 1000 * j
        return 0

    assert run(4) == 73 - 1000


def test_the_body_changes_a_reference_but_not_what_was_yielded():
    @ti.func
    def count_to(limit: ti.template()):
        i = 0
        while i < limit:
            yield i
            i += 1

    @ti.kernel
    def run() -> int:
        limit, digits = 9, 0
        for i in count_to(limit):
            i += 1
            limit -= 1
            digits = 10 * digits + i
        return digits

    assert run() == 12345


def test_the_gradient_passes_through():
    x, loss = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.fill(3)

    @ti.func
    def squares(n):
        for i in range(n):
            yield x[i] ** 2

    @ti.kernel
    def run():
        for n in range(4):
            for square in squares(n):
                loss[None] += square

    with ti.ad.Tape(loss):
        run()
    assert x.grad.to_numpy().tolist() == [18, 12, 6, 0]


def test_mistakes():
    @ti.func
    def gives_and_returns():
        yield 1
        return 2

    @ti.func
    def receives():
        x = yield 1

    def unused():
        pairs(2)

    def unrolled():
        for _ in ti.static(pairs(2)):
            pass

    def yields():
        yield 1

    def returns():
        for _ in gives_and_returns():
            pass

    def sends():
        for _ in receives():
            pass

    def misspelt():
        for value in sums_up_to(2, 2):
            print(valeu)  # noqa: F821

    for body, complaint in [
        (unused, "only as the range"),
        (unrolled, "only a plain 'for'"),
        (yields, "only a @ti.func"),
        (returns, "cannot return a value"),
        (sends, "statement of its own"),
        (misspelt, r"\A\n.*in misspelt:\n.*valeu.*\n.*\nname 'valeu'"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=complaint):
            ti.kernel(body)()
