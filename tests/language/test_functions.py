"""`ti.func`, `ti.pyfunc` and `ti.real_func`."""

import math

import numpy as np
import pytest

import liangyi as ti


def test_arguments_are_copies_and_templates_are_references():
    cells = ti.field(int, 2)

    @ti.func
    def bump(copy, reference: ti.template(), by=1):
        copy += by
        reference += copy

    @ti.kernel
    def run() -> tuple[int, int]:
        a, b = 1, 10
        bump(a, b)
        bump(by=5, reference=cells[1], copy=b)
        return a, b

    assert (run(), cells[1]) == ([1, 12], 17)


def test_annotations_cast_scalars_only():
    @ti.func
    def mixed(n: int, v: ti.math.ivec2) -> tuple[int, ti.math.vec2]:
        return n + 0.75, v

    @ti.kernel
    def run(x: float) -> float:
        n, v = mixed(x, ti.Vector([x, x]))
        return n + v.x

    assert run(2.5) == 4.5


def test_early_return():
    out = ti.Vector.field(3, float, 50)

    @ti.func
    def smallest_factor(n):
        if n < 2:
            return 0.5, ti.Vector([0, 0])
        for d in range(2, n):
            if n % d == 0:
                return d, ti.Vector([n // d, 1])
        return n, ti.Vector([1, 0])

    @ti.func
    def root(n):
        k = 0
        while True:
            if k * k >= n:
                return k
            k += 1

    @ti.kernel
    def run():
        for i in out:
            factor, rest = smallest_factor(i)
            out[i] = [factor, rest.x, root(i)]

    def model(n):
        factor = next((d for d in range(2, n + 1) if n % d == 0), 0.5)
        return [factor, n // factor if n > 1 else 0, math.ceil(math.sqrt(n))]

    run()
    assert out.to_numpy().tolist() == [model(n) for n in range(50)]


def test_early_return_of_a_struct():
    @ti.func
    def hit(t):
        if t < 0:
            return ti.Struct(ok=False, t=0.0)
        return ti.Struct(ok=True, t=t)

    @ti.kernel
    def run(t: float) -> float:
        return hit(t).t + 10 * hit(t).ok

    assert (run(-1), run(2)) == (0, 12)


def test_recursion_on_templates_goes_deep():
    @ti.func
    def total(n: ti.template(), x):
        if ti.static(n == 0):
            return x
        else:
            return total(n - 1, x + n)

    @ti.kernel
    def run(x: int) -> int:
        return total(150, x)

    assert run(1) == 1 + sum(range(151))


def test_functions_are_values():
    @ti.func
    def twice(x):
        return 2 * x

    @ti.func
    def compose(f: ti.template(), g: ti.template(), x):
        return f(g(x))

    @ti.func
    def box(n):
        return ti.ndrange(n, n)

    laws = {"double": twice, "root": ti.sqrt}

    @ti.kernel
    def run(f: ti.template(), x: float) -> float:
        total = compose(f, laws["root"], x) + laws["double"](x=x)
        for _ in ti.grouped(box(3)):
            total += 100
        return total

    assert (run(twice, 9), run(ti.sqrt, 16)) == (924, 934)


def test_fields_and_arrays_pass_by_reference():
    x = ti.field(int, 3)

    @ti.func
    def copy(source, target: ti.types.ndarray(ti.i32, ndim=1)):
        for i in range(target.shape[0]):
            target[i] = source[i]

    @ti.kernel
    def run(a: ti.types.ndarray()):
        x.fill(7)
        copy(x, a)

    a = np.zeros(3, np.int32)
    run(a)
    assert a.tolist() == [7, 7, 7]


def test_methods_inheritance_and_operators_of_objects():
    @ti.data_oriented
    class Ring:
        def __init__(self):
            self.cells = ti.field(int, 4)

        @property
        def size(self):
            return self.cells.shape[0]

        @ti.func
        def __getitem__(self, i):
            return self.cells[i % self.size]

        @staticmethod
        @ti.func
        def square(x):
            return x * x

        @ti.func
        def law(self, i):
            return self.square(i)

        @ti.func
        def never_reached(self):
            raise NotImplementedError

        @ti.kernel
        def run(self):
            for i in range(4, 8):
                self[i] = self.law(i)

    class Shifted(Ring):
        @ti.func
        def law(self, i):
            return super().law(i) + 1

    for ring, expected in [(Ring(), [16, 25, 36, 49]), (Shifted(), [17, 26, 37, 50])]:
        ring.run()
        assert ring.cells.to_numpy().tolist() == expected


def test_pyfunc_works_in_both_scopes():
    @ti.pyfunc
    def weigh(v):
        total = 0.0
        for k in ti.static(range(v.n)):
            total += ti.sqrt(v[k])
        return total

    @ti.kernel
    def run(v: ti.math.vec2) -> float:
        return weigh(v)

    assert run(ti.Vector([4, 9])) == weigh(ti.Vector([4, 9])) == 5


def test_plain_python_receives_kernel_values():
    def pair(a, b):
        return ti.Vector([a, math.pi]) * ti.sqrt(b)

    @ti.kernel
    def run(x: float) -> ti.math.vec2:
        return pair(x + 1, x)

    with pytest.warns(SyntaxWarning, match="pair is plain Python"):
        assert run(4).to_list() == pytest.approx([10, 2 * math.pi])


def test_real_func_recurses():
    out = ti.field(int, 20)

    @ti.real_func
    def fibonacci(n: int) -> int:
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    @ti.real_func
    def is_even(n: int) -> bool:
        return True if n == 0 else is_odd(n - 1)

    @ti.real_func
    def is_odd(n: int) -> bool:
        if n == 0:
            return False
        else:
            return is_even(n - 1)

    @ti.kernel
    def run():
        for i in out:
            out[i] = fibonacci(i) * (1 if is_even(i) else -1)

    run()
    expected = [0, 1]
    while len(expected) < 20:
        expected.append(expected[-1] + expected[-2])
    assert out.to_numpy().tolist() == [f * (-1) ** i for i, f in enumerate(expected)]


def test_real_func_takes_and_gives_every_kind_of_value():
    Body = ti.types.struct(mass=float, at=ti.math.vec2)

    @ti.real_func
    def move(
        body: Body, by: ti.math.vec2, scale: ti.template(), log: ti.types.ndarray()
    ) -> tuple[Body, int]:
        body.at += by * scale
        for i in log:
            log[i] += body.mass
        return body, scale

    @ti.kernel
    def run(log: ti.types.ndarray()) -> tuple[float, int]:
        body, a = move(Body(2, [1, 1]), ti.Vector([1, 2]), 3, log)
        moved, b = move(body, body.at, 1, log)
        return moved.at.y + body.at.x, a + b

    log = np.zeros(2, np.float32)
    assert (run(log), log.tolist()) == ([18, 4], [4, 4])


def test_real_func_references():
    total = ti.field(int, ())

    @ti.real_func
    def count_down(n: int, steps: ti.ref(int)):
        if n == 0:
            return
        steps += 1
        count_down(n - 1, steps)

    @ti.real_func
    def add(target: ti.ref(int), amount: int):
        target += amount

    @ti.kernel
    def run():
        for i in range(1000):
            steps = 0
            count_down(i % 5, steps)
            add(total[None], steps)

    run()
    assert total[None] == 2000


def test_the_older_spelling_of_real_func_warns():
    with pytest.warns(DeprecationWarning):

        @ti.experimental.real_func
        def seven() -> int:
            return 7

    @ti.kernel
    def run() -> int:
        return seven()

    assert run() == 7


def variadic(*values):
    pass


def oddly_annotated(x: str):
    pass


def unannotated(x):
    pass


@pytest.mark.parametrize(
    ("decorator", "function"),
    [
        (ti.func, variadic),
        (ti.func, oddly_annotated),
        (ti.func, lambda: 0),
        (ti.real_func, unannotated),
    ],
)
def test_bad_signatures_are_refused_at_decoration(decorator, function):
    with pytest.raises(ti.TaichiSyntaxError):
        decorator(function)


def test_python_cannot_call_a_func():
    with pytest.raises(ti.TaichiSyntaxError, match="only a kernel can call it"):
        ti.func(unannotated)(1)
