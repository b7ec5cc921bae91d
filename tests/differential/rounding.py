"""Arithmetic on any floats, under fast maths, that must still come out as it is written."""

import random

from .case import Array, Case
from .statements import indented


def generate(seed):
    rng = random.Random(seed)
    dtype = rng.choice(("f32", "f32", "f64"))
    count = rng.choice((5, 37, 70, 600))
    lines = rng.choice((formulas, formulas, formulas, serial_sum, extremes, shared_updates))(
        rng, dtype, count
    )
    source = "\n".join(["@ti.kernel", "def main():", *indented(lines)]) + "\n"
    kind = rng.choice(("numpy", "field"))
    arrays = (
        *(Array(name, dtype, (count,), kind) for name in ("a", "b", "out")),
        Array("n", "i32", (count,), kind),
    )
    scalars = (("given", dtype, rng.choice((7, 41, 0.1, -3.3))),)
    return Case(source, arrays, scalars, fast_math=True, rounds_as_written=True)


def _leaf(rng, dtype):
    constant = f"ti.{dtype}({rng.choice((3.0, 7.0, 41.0, 49.0, 0.1, 1.0, 0.25, -6.0))})"
    return rng.choice(("a[i]", "a[i]", "b[i]", f"ti.cast(i, ti.{dtype})", "given", constant))


def _formula(rng, dtype, depth):
    if depth == 0:
        return _leaf(rng, dtype)
    x, y, z = _formula(rng, dtype, depth - 1), _leaf(rng, dtype), _leaf(rng, dtype)
    # The sign of a zero is open, so no divisor may show it.
    return rng.choice((
        f"({x} / ti.abs({y}))",
        f"({x} / ti.abs({y}) - {z} / ti.abs({y}))",
        f"ti.ceil({x} / ti.abs({y}))",
        f"({x} * {y} - {y} * {x})",
        f"({x} * {y} - {z} * {_leaf(rng, dtype)})",
        f"({z} - {x} * {y})",
        f"({x} % {y})",
        f"({x} // ti.abs({y}))",
        f"ti.sqrt({x})",
    ))  # fmt: skip


def formulas(rng, dtype, count):
    return [f"for i in range({count}):", f"    out[i] = {_formula(rng, dtype, rng.randint(1, 3))}"]


def serial_sum(rng, dtype, count):
    target = rng.choice(("s", "out[0]"))
    term = f"ti.min(ti.max({_leaf(rng, dtype)} - a[i], -99), 99)"
    loop = [f"for i in range({count}):", f"    {target} {rng.choice('+-')}= {term}"]
    head = ["s = given", "out[0] = given", "ti.loop_config(serialize=True)"]
    return [*head, *loop, "out[1] = s"]


def extremes(rng, dtype, count):
    target = rng.choice(("s", "out[0]", "out[i % 3]", "out[i // 2]"))
    update = f"ti.atomic_{rng.choice(('min', 'max'))}({target}, {_formula(rng, dtype, 1)})"
    return ["s = given", f"for i in range({count}):", f"    {update}", "out[4] = s"]


def shared_updates(rng, dtype, count):
    target = rng.choice(("s", "n[0]", "n[i % 3]", "n[i // 2]", "n[i]"))
    update = rng.choice(("*= 2 * i + 1", "<<= ti.cast(i % 41 == 0, ti.i32)"))
    return ["s = 3", f"for i in range({count}):", f"    {target} {update}", "n[4] = s"]
