"""Each mistake raises Taichi's class, underlines the expression at fault and says what to do."""

import linecache
import math
import textwrap

import numpy as np
import pytest

import liangyi as ti
from liangyi._base.errors import TaichiIndexError as Index

Comp, Syntax = ti.TaichiCompilationError, ti.TaichiSyntaxError
Name, Type = ti.TaichiNameError, ti.TaichiTypeError

PRELUDE = """\
@ti.func
def f(a, v: ti.math.vec2 = ti.Vector([0, 0])):
    return a

@ti.kernel
def other():
    pass

@ti.kernel
def kernel(n: int, y: ti.types.ndarray()){result}:
    t = n * 0.5
    v = ti.Vector([t, t, t])
    m = ti.Matrix([[t, t], [t, t]])
    s = ti.Struct(mass=t)
"""

# The body, in which «» marks what is underlined; the class; words of the message.
MISTAKES = [
    ("a = «speeed» + 1", Name, "did you mean 'speed'"),
    ("if n:\n    a = 1\nb = «a»", Name, "before the block"),
    ("a = «v.cross(v, v)»", Type, "do not fit cross(other)"),
    ("for i in «ti.root»:\n    pass", Type, "no axes to loop over"),
    ("a = «v.nrom»()", Comp, "did you mean 'norm'"),
    ("a = «s.mas»", Comp, "did you mean 'mass'"),
    ("a = «v.w»", Syntax, "no entry 'w'"),
    ("a = «v.m»", Comp, "has no .m"),
    ("«x[0, 1]» = 1", Index, "'x' has 1 axis but got 2 indices"),
    ("a = «points[0, 1]»", Index, "as in points[i][j]"),
    ("a = «y[0]»[1]", Index, "y[i, j] and not y[i][j]"),
    ("a = «x[0][1]»", Index, "an element of 'x' is a scalar"),
    ("a = «speed[0]»", Index, "write speed[None]"),
    ("a = «m[0]»", Index, "m[i, :] for a row"),
    ("a = «v[3]»", Index, "out of range"),
    ("for i in x:\n    x[i] = «v[3]»", Index, "out of range"),
    ("a = «peek(speed)»", Comp, "make the function or the property a @ti.func"),
    ("a = «v[-1]»", Syntax, "write 2"),
    ("a = «y[-1, 0]»", Syntax, "negative"),
    ("a = «x[t]»", Type, "must be an integer"),
    ("a = «x[1:2]»", Syntax, "cannot be sliced"),
    ("a = «v[:n]»", Comp, "known at compile time"),
    ("a = «[t, t][n]»", Comp, "make it a ti.Vector"),
    ("a = «array[n]»", Comp, "ti.types.ndarray()"),
    ("a = «held[0]»", Comp, "ti.types.ndarray()"),
    ("a = «v + v.xy»", Type, "a vector of 3 and a vector of 2"),
    ("a = «m * v.xy»", Type, "write '@'"),
    ("a = «m @ v»", Comp, "cannot multiply"),
    ("a = «v.transpose()»", Comp, "outer_product"),
    ("a = «v.inverse()»", Comp, "square matrix"),
    ("a = «t & 1»", Type, "needs integers"),
    ("a = «t and n»", Type, "x != 0"),
    ("a = «ti.sin(n)»", Type, "float(x)"),
    ("a = «n ** -1»", RuntimeError, "make the base a float"),
    ("a = «s + 1»", Type, "unsupported operand"),
    ("a = «t + x»", Type, "whole field"),
    ("a = «n + 2**31»", Type, "ti.u32(2147483648)"),
    ("a = «ti.u8(256)»", Type, "does not fit"),
    ("a = «ti.i32(1.5)»", Type, "ti.cast"),
    ("a = «ti.f32(v)»", Syntax, "ti.cast"),
    ("a = «ti.bit_cast(t, ti.i64)»", Type, "one size"),
    ("a = «ti.math.vec3(t, t)»", Comp, "2 entries"),
    ("a = «ti.Matrix.zero(float, 10**5, 10**5)»", Comp, "use a field"),
    ("a = «ti.Vector([v, t])»", Type, "no vector or matrix"),
    ("a = «math.sin(t)»", Type, "use ti.sin"),
    ("a = «np.sqrt(t)»", Type, "use ti.sqrt"),
    ("a = «np.linalg.norm(v)»", Type, "use a.norm()"),
    ("a = «round(t)»", Type, "use ti.round"),
    ("a = «branching(t)»", Type, "@ti.func"),
    ("a = «failing()»", Comp, "KeyError: 'lost'"),
    ("a = «t is t»", Syntax, "use '=='"),
    ("a = «n in [1, 2]»", Syntax, "compile-time"),
    ("a = «1 if v > 0 else 2»", Syntax, "ti.select"),
    ("«a = 'text'»", Type, "a string"),
    ("«a = x»", Type, "ti.static"),
    ("«v = m»", Type, "cannot assign a 2x2 matrix"),
    ("«t = v»", Type, "cannot assign a vector"),
    ("«s = t»", Type, "its members: mass"),
    ("«n» = 1", Syntax, "parameter 'n'"),
    ("«LIMIT» += 1", Syntax, "fixed at compile time"),
    ("k = ti.static(1)\n«k = 2»", Syntax, "fixed at compile time"),
    ("k = ti.static(1)\n«k» = ti.static(2)", Syntax, "already has a meaning"),
    ("«a, b» = v", Syntax, "3 values into 2"),
    ("«a, b» = t", Syntax, "a single value"),
    ("«a, b = m»", Comp, "take its rows"),
    ("«t: ti.i32 = 1»", Syntax, "already has the type f32"),
    ("«a: ti.i32»", Syntax, "needs a name and a value"),
    ("«ti.atomic_add(t + 1, 1)»", Syntax, "cannot be assigned"),
    ("«ti.atomic_add(t, v)»", Type, "cannot assign"),
    ("if «t»:\n    pass", Type, "x != 0"),
    ("if «speed»:\n    pass", Type, "whole field"),
    ("a = «speed == 0»", Type, "whole field"),
    ("a = «not speed»", Type, "whole field"),
    ("a = «speed and n»", Type, "whole field"),
    ("a = «s == s»", Type, "one of its members"),
    ("while «v > 0»:\n    pass", Type, ".any()"),
    ("assert «t»", Type, "integer condition"),
    ("assert n, «t»", Syntax, "must be text"),
    ("a = «ti.static(n)»", Comp, "ti.template()"),
    ("«ti.static_assert(LIMIT < 0, 'too big')»", Comp, "too big"),
    ("«ti.static_assert(n)»", Type, "use 'assert'"),
    ("a = [k for k in range(3) if «n > k»]", Comp, "compile time"),
    ("for i in ti.static(«range(n)»):\n    pass", Type, "compile time"),
    ("for i in «[1, 2]»:\n    pass", Comp, "ti.static"),
    ("for i in «v»:\n    pass", Comp, "range(v.n)"),
    ("for i in «range(0, 4, 0)»:\n    pass", Syntax, "cannot be zero"),
    ("for i in «ti.ndrange(t)»:\n    pass", Type, "must be integers"),
    ("for i in «ti.grouped(ti.static(x))»:\n    pass", Syntax, "goes outside"),
    ("for «i» in y:\n    pass", Syntax, "ti.grouped"),
    ("for «t» in range(3):\n    pass", Syntax, "already a variable"),
    ("for i in x:\n    «break»", Syntax, "serialize=True"),
    ("for i in x:\n    «return»", Syntax, "serialize=True"),
    ("«for i in x:»\n    pass\nelse:\n    pass", Syntax, "'else'"),
    ("«return 1»", Syntax, "needs a return annotation"),
    ("«f()»", Syntax, "needs a value for 'a'"),
    ("«f(1, v.xy, 3)»", Syntax, "takes 2 arguments"),
    ("«f(1, b=2)»", Syntax, "no parameter 'b'"),
    ("«f(1, v)»", Syntax, "vector(2, f32)"),
    ("«other()»", Syntax, "make the one called a @ti.func"),
    ("«x.to_numpy()»", Comp, "only in Python scope"),
    ("«print(f'{t:d}')»", Type, "does not fit f32"),
    ("«print(f'{t:^8}')»", RuntimeError, "is not a format"),
    ("print(«'{} {}'.format(t)»)", Syntax, "no argument"),
    ("print(«'{}'.format(t, t)»)", Syntax, "no field"),
    ("«print(t, file=None)»", Comp, "no option 'file'"),
    ("a = «lambda: 1»", Syntax, "@ti.func"),
    ("a = sum«(k for k in v)»", Syntax, "square brackets"),
    ("«try:»\n    pass\nfinally:\n    pass", Syntax, "'try' is not supported"),
    ("«raise ValueError»", Syntax, "assert"),
    ("«import os»", Syntax, "'import' is not supported"),
]


def branching(value):
    return 1 if value > 0 else 2


def failing():
    raise KeyError("lost")


@pytest.fixture
def compiled(monkeypatch):
    """Compiles and calls a kernel that has the given body."""

    def run(body, result=""):
        text = PRELUDE.format(result=result) + textwrap.indent(body, "    ") + "\n"
        monkeypatch.setitem(linecache.cache, "sim.py", (0, None, text.splitlines(True), "sim.py"))
        names = {"ti": ti, "np": np, "math": math, "branching": branching, "failing": failing}
        names |= {"x": ti.field(float, 4), "points": ti.Vector.field(2, float, 4)}
        names |= {"speed": ti.field(float, ()), "held": ti.ndarray(float, 4)}
        names |= {"array": np.zeros(4), "LIMIT": 3, "peek": lambda field: field[None]}
        exec(compile(text, "sim.py", "exec"), names)
        return names["kernel"](1, np.zeros((2, 2), np.float32))

    return run


@pytest.mark.parametrize(("body", "error", "words"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_mistake(compiled, body, error, words):
    with pytest.raises(error) as raised:
        compiled(body.replace("«", "").replace("»", ""))
    assert error is RuntimeError or type(raised.value) is error
    before, _, rest = body.partition("«")
    line = PRELUDE.count("\n") + 1 + before.count("\n")
    _, place, code, carets, *message = str(raised.value).split("\n")
    assert place == f'File "sim.py", line {line}, in kernel:'
    assert code[carets.index("^") : len(carets)] == rest.partition("»")[0]
    assert words in message[-1]


@pytest.mark.parametrize(
    ("body", "result", "error"),
    [
        ("pass", "int", Syntax),
        ("return", "int", Syntax),
        ("if n:\n    return 1", "int", Syntax),
        ("return v", "float", Comp),
        ("return v", "ti.math.vec2", Comp),
        ("return v", "ti.math.ivec3", Comp),
        ("return s", "ti.types.struct(weight=float)", Comp),
        ("return t, t, t", "tuple[float, float]", Comp),
    ],
)
def test_bad_result(compiled, body, result, error):
    with pytest.raises(error, match=r"sim\.py"):
        compiled(body, f" -> {result}")


def test_the_message_lists_each_call_outermost_first():
    @ti.func
    def inner(é):
        return é + (é << 0.5)

    @ti.kernel
    def outer():
        print("→", inner(1))

    with pytest.raises(Type) as raised:
        outer()
    line = inner.__wrapped__.__code__.co_firstlineno
    assert str(raised.value).split("\n")[1:-1] == [
        f'File "{__file__}", line {line + 6}, in outer:',
        '    print("→", inner(1))',
        "               ^^^^^^^^",
        f'File "{__file__}", line {line + 2}, in inner:',
        "    return é + (é << 0.5)",
        "                ^^^^^^^^",
    ]


def test_returns_of_one_function_must_agree():
    @ti.func
    def shapes(n):
        if n:
            return ti.Vector([1, 2])
        return 0

    @ti.func
    def partial(n):
        if n:
            return 1

    @ti.kernel
    def run(function: ti.template(), n: int):
        function(n)

    with pytest.raises(Type, match="an earlier 'return' gives a vector of 2"):
        run(shapes, 1)
    with pytest.raises(Syntax, match="can end without a 'return'"):
        run(partial, 1)


def test_a_mistake_can_be_put_right_and_full_tracebacks_keep_the_original():
    table = {}

    @ti.kernel
    def run() -> int:
        return table["key"]

    with pytest.raises(Comp, match="KeyError"):
        run()
    ti.init(print_full_traceback=True)
    with pytest.raises(KeyError):
        run()
    table["key"] = 4
    assert run() == 4
