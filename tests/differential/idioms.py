"""Loops of the shapes that single optimisations look for, and near misses of each.

A large random program seldom has a search, a recurrence or a transposition by chance.
"""

import random

from .case import Array, Case
from .nests import narrow, products, sorts, wavefronts
from .scope import Scope
from .statements import indented
from .uneven import choices, sieve, walks


def generate(seed, among=None):
    rng = random.Random(seed)
    idioms = (search, inner_updates, recurrence, stencil, stencil, red_black, totals)
    rarer = (strips, awkward, awkward, awkward, batches, choices, *(sieve, walks) * 2)
    idiom = rng.choice(among or idioms * 3 + rarer)
    if among is None and seed % 7 == 3:
        idiom = rng.choice((products, products, wavefronts, wavefronts, sorts, narrow))
    n, m = rng.choice((1, 3, 6, 10, 18)), rng.choice((1, 4, 8, 10, 19, 32))
    if rng.random() < 0.15:
        n, m = rng.choice(((2, 70), (3, 130), (40, 6)))
    if idiom is strips:
        n, m = rng.choice((127, 128, 131, 145)), rng.choice((5, 5, 9))
    if idiom is awkward:  # On both sides of the length up to which loops run in order.
        n, m = rng.choice((40, 513, 530, 530)), rng.choice((2, 3))
    sizes = {"n": n, "m": m, "k": rng.randint(0, 3)}
    spell = Scope(sizes=rng.choice(({}, sizes))).spelling
    lines = idiom(rng, spell(n, rng), spell(m, rng))
    source = "\n".join(["@ti.kernel", "def main():", *indented(lines)]) + "\n"
    kind = rng.choice(("numpy", "numpy", "field", "field", "ndarray", "interleaved", "fortran"))
    dtype = "i32" if idiom is search else rng.choice(("i32", "i32", "f32", "i64", "f64", "u8"))
    element = rng.choice(((), (), (), (2,), (3,), (4,))) if idiom in (stencil, strips) else ()
    shapes = {"a": (n + 4, m + 4), "b": (n + 4, m + 4), "t": (m + 4, n + 4), "row": (n + 4,)}
    shapes |= {"flat": ((n + 4) * m,), "flag": (1,)}
    arrays = tuple(
        Array(name, dtype, shape, kind, element, values="small")
        for name, shape in shapes.items()
        if f" {name}[" in source.replace("(", " ")
    )
    scalars = tuple((name, "i32", value) for name, value in sizes.items())
    return Case(source, arrays, scalars, fast_math=rng.random() < 0.6)


def _perhaps(rng, lines, chance=0.3):
    test = rng.choice(("(i + j) % 3 != 0", "j > 1", "k > 1", "i != j", "j % 8 < k"))
    return [f"if {test}:", *indented(lines)] if rng.random() < chance else lines


def _grid(rng, n, m, body):
    """Over `i` and `j`, as one loop or as two."""
    first = rng.choice((0, 0, 1))
    if rng.random() < 0.7:
        return [f"for i, j in ti.ndrange({n}, ({first}, {m})):", *indented(body)]
    return [f"for i in range({n}):", *indented([f"for j in range({first}, {m}):", *indented(body)])]


def search(rng, n, m):
    found = rng.choice(("v % d == 0", "v // d < 5", "ti.raw_mod(v, d) == k", "d % v > 20"))
    on_exit = rng.choice((["r = d"], ["r = 0"], ["r = r * 2 + d"], ["r += 1", "s = 7"]))
    each_pass = rng.choice(([], [], ["s += 3"], ["s -= 1"], ["s += d"], ["s += k"]))
    body = [f"if {found}:", *indented([*on_exit, "break"])]
    body = rng.choice((body + each_pass, each_pass + body))
    first, end = rng.choice((-3, 0, 2, 2)), rng.choice(("v", "v // 4", m, "16", "33", "i - 2"))
    loop = [f"for d in range({first}, {end}):", *indented(body)]
    if rng.random() < 0.4:
        test = rng.choice(("d * d <= v", f"d < {end}"))
        loop = [f"d = {first}", f"while {test}:", *indented([*body, f"d += {rng.choice((1, 2))}"])]
        loop += ["r += 100 * d"]
    start = [f"v = i * {rng.choice((1, 37, 101, -7))} + 2", "r = -1", "s = i"]
    return [f"for i in range({n}):", *indented([*start, *loop, "row[i] = r + 1000 * s"])]


def inner_updates(rng, n, m):
    targets = ("row[i]", "row[i]", "row[i + 1]", "row[k]", "b[i, 0]", "b[i, k]", "b[i, j]")
    forms = ("{} += a[i, j]",) * 4 + ("{} -= a[k, j]", "ti.atomic_max({}, a[i, j])", "a[i, j] = {}")
    body = []
    for _ in range(rng.randint(1, 3)):
        body += _perhaps(rng, [rng.choice(forms).format(rng.choice(targets))])
    body += ["if a[i, j] > 6:", "    break"] if rng.random() < 0.2 else []
    loop = [f"for j in range({rng.choice((0, 0, 'i', 'k'))}, {m}):", *indented(body)]
    if rng.random() < 0.2:
        loop = [f"for again in range({rng.choice(('k', '5'))}):", *indented(loop)]
    head = ["ti.loop_config(serialize=True)"] if rng.random() < 0.15 else []
    before = rng.choice(([], [], ["row[i] = 1"]))
    return [*head, f"for i in range({n}):", *indented(before + loop)]


def recurrence(rng, n, m):
    column = rng.choice(("j + {}", "j + {}", f"{m} - j + {{}}", "j + k // 2 + {}"))

    def element():
        return f"a[i + {rng.choice((0, 1, 1, 1))}, {column.format(rng.choice((0, 1, 1, 2)))}]"

    body = []
    for _ in range(rng.choice((1, 1, 2))):
        body += _perhaps(rng, [f"{element()} = ti.min({element()} + b[i, j], 50) - 1"], 0.15)
    body += rng.choice(([], [], [f"b[i, j] = {element()}"], ["if b[i, j] > 6:", "    break"]))
    loop = [f"for j in range({rng.choice((0, 0, 'k', 'i'))}, {m}):", *indented(body)]
    head = ["ti.loop_config(serialize=True)"] if rng.random() < 0.5 else []
    return [*head, f"for i in range({n}):", *indented(loop)]


def stencil(rng, n, m):
    """Scatters to neighbours, fills, or works in place against one row and one column."""

    def near(array):
        row = rng.choice(("i + {}",) * 6 + (f"{n} - i + {{}}", "i // 2 + {}", "{}"))
        column = rng.choice(("j + {}",) * 6 + ("k", "{}"))
        return f"{array}[{row.format(rng.randint(0, 3))}, {column.format(rng.randint(0, 3))}]"

    kind = rng.choice(("scatter", "scatter", "fill", "in_place"))
    if kind == "fill":
        body = _perhaps(rng, [f"b[i, j + {rng.randint(0, 4)}] = {near('a')} + 1"])
    elif kind == "in_place":
        other = rng.choice(("a[i, k] + a[k, j]", "a[i, j + k]", f"a[i, {m} - 1]", "a[k, k]"))
        body = _perhaps(rng, [f"a[i, j] = ti.min(a[i, j] + 1, {other})"])
    else:
        updates = [[f"{near('b')} += a[i, j]"] for _ in range(rng.randint(1, 4))]
        body = [line for update in updates for line in _perhaps(rng, update, 0.15)]
        if rng.random() < 0.2:
            body = ["for d in range(-2, 3):", "    b[i + d + 2, j] += a[i, j]"]
    return _grid(rng, n, m, body)


def strips(rng, n, m):
    product = ["for d in range(k + 1):", "    b[i, j] += a[i, d] * a[d, j]"]
    bodies = (["b[i, j] = t[j, i]"], ["t[j + 1, i] = a[i, j]"], ["b[i, j] += t[j, i + k]"], product)
    body = _perhaps(rng, rng.choice(bodies))
    return [f"for i, j in ti.ndrange(({rng.randint(0, 2)}, {n}), {m}):", *indented(body)]


def awkward(rng, n, m):
    """One statement that may race, and that does for some values of `k` and of the data."""
    inner, rare = f"for j in range({m}):", rng.choice(("i % 50 == 7", "a[i, 0] > 6", "k > 2"))
    other = rng.choice((f"{n} + k", f"{n} + k", "(i * 7) % 40", "i"))
    cursor = [f"at = {rng.choice(('0', '0', 'k // 3'))}", inner, "    if a[i, j] > 2:"]
    run = rng.choice((f"i * {m}", f"i * {m}", f"({n} - i) * {m}", f"i // 2 * {m}"))
    fill = rng.choice(("= a[i, j]", "+= a[i, j]", f"= flat[{run}] + j"))
    bodies = (
        [*cursor, f"        flat[{run} + at] {fill}", "        at += 1"],
        ["row[i] = 1", inner, f"    if {rare}:", f"        row[{other}] += a[i, j]", "row[i] += 2"],
        [f"if {rare}:", f"    row[{other}] += a[i, 0]", "row[i] = row[i] * 2 + 1"],
        [
            "if flag[0] != 9:",
            "    b[i, 0] = a[i, 1]",
            "    if k > 2 and i > 30:",
            "        flag[0] = 9",
        ],
        [inner, "    b[i, j] += 1", f"    if {rare} and i < 9:", "        print(i, j)"],
        [inner, "    row[(i + j) % 9] += a[i, j]", "if k > 2:", "    row[i % 9] = 0"],
    )
    return [f"for i in range({n}):", *indented(rng.choice(bodies))]


def batches(rng, n, m):
    """Rows depend on one another through an index from memory, and perhaps columns too."""
    parent = rng.choice((f"ti.cast(b[i, 0], ti.i32) % {n}", "ti.max(i - k, 0)"))
    column = rng.choice(("j", "j", "j", "j + k"))
    return _grid(rng, n, m, _perhaps(rng, [f"a[i, j] = ti.min(a[{parent}, {column}] + 1, 60)"]))


def red_black(rng, n, m):
    is_clamped = rng.random() < 0.5

    def wrapped(index, extent):
        step = rng.choice((0, 0, 1, -1, 1, -1, 2))
        if step and is_clamped:
            low, high = rng.choice((0, 0, 0, 1)), rng.choice((1, 1, 1, 2))
            return f"ti.max(ti.min({index} + {step}, {extent} - {high}), {low})"
        return f"({index} + {step}) % {extent}" if step else index

    reads = [f"a[{wrapped('i', n)}, {wrapped('j', m)}]" for _ in range(rng.randint(1, 2))]
    if rng.random() < 0.6 and not is_clamped:
        reads = [f"a[(i + 1) % {n}, j]", f"a[i, (j - 1) % {m}]"]
    test = f"(i + j) % {rng.choice((2, 2, 2, 3))} == {rng.choice(('0', 'k % 2'))}"
    return _grid(rng, n, m, [f"if {test}:", f"    a[i, j] = ti.min({' + '.join(reads)}, 60) + 1"])


def totals(rng, n, m):
    forms = ["s += a[i, j]"] * 4 + ["s -= a[i, j]", "s = ti.max(s, a[i, j])", "s = a[i, j] - s"]
    forms += ["s = a[i, j]", "b[i, j] = s", "u += s", "u = ti.min(u, a[i, j])", "u += a[i, j]"]
    body = []
    for _ in range(rng.randint(1, 3)):
        lines = [rng.choice(forms)]
        if rng.random() < 0.15:
            lines = ["for again in range(k):", *indented(lines)]
        if rng.random() < 0.15:
            test = rng.choice(("a[i, j] > 3", "s > 9"))
            lines = [f"if {test}:", *indented(lines), "else:", f"    {rng.choice(forms)}"]
        body += _perhaps(rng, lines, 0.5)
    end = rng.choice((m, m, f"ti.min({m}, 3 * ti.cast(a[i, 0], ti.i32))"))
    loop = [f"for j in range({end}):", *indented(body)]
    lines = ["s = a[i, 0]", "u = a[i, 1]", *loop, "row[i] = s", "t[0, i] = u"]
    return [f"for i in range({n}):", *indented(lines)]
