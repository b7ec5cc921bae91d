"""Each stated limit refuses clearly, within a cap on memory and on processor time."""

import re
import textwrap

import pytest

GIGABYTES, SECONDS = 2, 60

PROGRAM = """
import resource
import numpy as np
import liangyi as ti

ti.init(cpu_max_num_threads=1)
resource.setrlimit(resource.RLIMIT_DATA, ({gigabytes} << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2)

@ti.kernel
def still_works() -> int:
    return 7

@ti.func
def forever(x):
    return forever(x + 1)

@ti.func
def doubling(x, depth: ti.template()):
    if ti.static(depth == 0):
        return x
    else:
        return doubling(x, depth - 1) + doubling(x + 1, depth - 1)

@ti.real_func
def recursive(n: int) -> int:
    return n if n < 0 else recursive(n + 1) ^ recursive(n + 2)

{attempts}
print(still_works())
"""

ATTEMPT = """
try:
{code}
    print("accepted")
except Exception as error:
    print(type(error).__name__, " ".join(str(error).split()))
"""


def kernel(body):
    return f"@ti.kernel\ndef k(x: float):\n{textwrap.indent(body, '    ')}\nk(1)"


def nested(opening, depth):
    return (
        "".join(" " * k + opening.format(k) + "\n" for k in range(depth)) + " " * depth + "print(x)"
    )


AT_ONCE = [
    (kernel("forever(x)"), r"in forever.*inlined more than 200 deep"),
    (kernel("print(recursive(int(x)))"), r"recursion too deep"),
    (kernel("a = ti.Matrix.zero(float, 10**5, 10**5)"), r"in k.*limit"),
    (kernel("a = ti.Vector.one(float, 10**10)"), r"in k.*limit"),
    (kernel("a = ti.Matrix.identity(float, 10**5)"), r"in k.*limit"),
    (kernel("a = ti.types.matrix(10**5, 10**5, float)(x)"), r"in k.*limit"),
    (kernel("v = ti.Vector.one(float, 2000) * x\na = v.outer_product(v)"), r"in k.*limit"),
    (kernel("a = ti.Matrix.one(float, 130, 130) * x\nb = a @ a"), r"in k.*limit"),
    (kernel("a = " + " + ".join(["x"] * 900) + "\n" + nested("if x > {}:", 90)), r"^accepted"),
    ("ti.field(float, (1,) * 13)", r"12"),
    ("ti.ndarray(float, (1,) * 13)", r"12"),
    ("ti.field(float, (2**31,) * 3)", r"^MemoryError .*2\^63"),
    ("ti.ndarray(float, 2**40)", r"^MemoryError .*\d"),
    ("ti.Matrix.field(10**5, 10**5, float, 1)", r"limit"),
    ("ti.Vector.ndarray(10**10, float, 1)", r"limit"),
    ("ti.linalg.SparseMatrixBuilder(9, 9, 2**31)", r"max_num_triplets must be"),
]

UNROLLED = [
    (kernel("for k in ti.static(range(10**12)):\n    pass"), r"limit of 500,000.*10\*\*12"),
    (kernel("for k in ti.static(ti.ndrange(10**9, 10**9)):\n    pass"), r"limit of 500,000"),
    (kernel("for k in ti.static(ti.grouped(ti.ndrange(10**9))):\n    pass"), r"limit of 500,000"),
    (kernel("a = [k for k in range(10**12)]"), r"limit of 500,000"),
    (kernel("print(doubling(x, 60))"), r"limit of .*real_func"),
    (
        kernel("a = ti.Vector([x] * 99)\nfor k in ti.static(range(10**9)):\n    a = a * a + k"),
        r"limit of 4,000,000 instructions",
    ),
]


@pytest.mark.parametrize(
    "cases", [AT_ONCE, *(pytest.param([case], marks=pytest.mark.long) for case in UNROLLED)]
)
def test_limits(cases, python):
    attempts = "".join(ATTEMPT.format(code=textwrap.indent(code, "    ")) for code, _ in cases)
    source = PROGRAM.format(gigabytes=GIGABYTES, seconds=SECONDS, attempts=attempts)
    *outcomes, last = python(source).stdout.splitlines()
    assert last == "7"
    pairs = zip(cases, outcomes, strict=True)
    assert [(code, said) for (code, expected), said in pairs if not re.search(expected, said)] == []
