"""Idioms for tiles, wavefronts, local arrays and narrow integers, and near misses of each."""

from .statements import indented

WHOLE = "ti.cast({}, ti.i32)"


def _under(test, lines):
    return [f"if {test}:", *indented(lines)]


def _loop(index, bounds, lines):
    return [f"for {index} in range({bounds}):", *indented(lines)]


def _sum_of_products(rng, length):
    by_row = rng.choice(("a[i, p + {q}]", "t[p + {q}, i]", "a[i, p + {q}]", "a[i, 1]"))
    by_lane = rng.choice(("a[p + {q}, j]", "t[j, p + {q}]", "t[j + {q}, p]", "a[i + {q}, j]"))
    if rng.random() < 0.2:
        by_lane = f"({by_lane} if j + p > 2 else a[0, 0])"
    forms = ["s += {x} * {y}"] * 4 + ["s = ti.max(s, {x} - {y})", "u += {y}", "s = {x} + {y} - s"]
    forms += ["u = ti.min(u, {x} * {y} + s)", "wide += ti.cast({x} > {y}, ti.i64) << 33"]
    has_inner = rng.random() < 0.35
    reads = {"x": by_row, "y": by_lane}
    reads = {name: read.format(q="q" if has_inner else 0) for name, read in reads.items()}
    body = [rng.choice(forms).format(**reads) for _ in range(rng.randint(1, 2))]
    if rng.random() < 0.3:
        body = _under(rng.choice(("p != j", "p != k", "p != i", "a[i, p] > 2")), body)
        body += rng.choice(([], ["else:", "    u += t[j, p]"]))
    if has_inner:
        body = _loop("q", rng.choice(("2", "k % 3", "k % 2 + 1", "p % 2", "i % 2")), body)
    body += rng.choice([[]] * 12 + [_under("s > 50", ["break"]), ["b[i, j] += 1"]])
    bounds = rng.choice((length,) * 4 + (f"k, {length}", f"j % 2, {length}", f"i % 2, {length}"))
    return _loop("p", bounds, body)


def products(rng, n, m):
    """Sums over what rows and columns share, with the rows on an axis or in an inner loop."""
    length = f"ti.min({n}, {m}) + {rng.choice(('2', 'k % 3'))}"
    start = [f"s = {rng.choice(('a[0, 0]', 'a[i, j]', 'b[i, j]', 'a[k, j] + a[i, 1]'))}"]
    start += ["u = a[1, 1]", "wide = ti.cast(i, ti.i64)"]
    start = rng.choice([[]] * 5 + [["b[i, j] = 1"]]) + start
    sums = _sum_of_products(rng, length)
    if rng.random() < 0.3:
        sums += rng.choice(([], ["u += s"], ["b[i, j] = s"])) + _sum_of_products(rng, length)
    total = f"{WHOLE.format('s')} + 2 * {WHOLE.format('u')} + {WHOLE.format('wide % 7')}"
    form = rng.random()
    if form < 0.3:
        keep = rng.choice((_under("v < best", ["best = v", "at = i"]), ["best = (best + v) % 9"]))
        body = [*start, *sums, f"v = {total}", *keep]
        lines = ["best = 99", "at = 0", *_loop("i", n, body), "b[0, j] = best % 50 + at"]
        return _loop("j", m, lines)
    end = rng.choice(["b[i, j] = ({}) % 100"] * 4 + ["row[i] += ({}) % 5", "row[0] += ({}) % 2"])
    body = [*start, *sums, end.format(total)]
    if form < 0.55:
        return _loop("i", n, _loop("j", m, body))
    return [f"for i, j in ti.ndrange(({rng.choice((0, 0, 1))}, {n}), {m}):", *indented(body)]


def wavefronts(rng, n, m):
    """Each element follows from neighbours that come before it, or after it, on both axes."""

    def near():
        return f"a[i + {rng.choice((-1, -1, -1, 0, 0, -2, 1))}, j + {rng.randint(-2, 2)}]"

    others = ["b[i, j]", "row[i]", "t[j, 0]", "s", "a[i, j - 1]", "a[i, j - 1]"]
    others += rng.choice([[]] * 4 + [["a[i - 1, 2]", "a[i - 1, j - k % 2]", "a[1, j]"]])
    reads = [near() for _ in range(rng.randint(0, 2))] + rng.sample(others, 2)
    body = [f"v = {WHOLE.format(' + '.join(reads))} % 13"]
    writes = ["a[i, j] = v"] * 5 + ["a[i, j] += v % 3", f"{near()} = v", f"{near()} += 1"]
    writes += ["b[i, j] = v", "s = (s + v) % 7", "best = ti.max(best, v + i)"]
    for write in rng.sample(writes, rng.randint(1, 3)):
        body += _under("v % 3 != 0", [write]) if rng.random() < 0.15 else [write]
    columns = _loop("j", f"2, {m} + 2", body)
    if rng.random() < 0.25:
        columns = _loop("r", m, [f"j = {m} + 1 - r", *body])
    edges = [[]] * 6 + [
        ["a[i, 1] = i"],
        [f"s = {WHOLE.format('a[i - 1, 3]')}"],
        ["a[i + 1, 3] = 1"],
    ]
    before, after = rng.choice(edges), rng.choice([*edges, ["row[i] = s"]])
    rows = _loop("i", f"2, {n} + 2", ["s = i", *before, *columns, *after])
    if rng.random() < 0.25 and "best" not in "".join(body):
        return rows
    nest = ["best = 0", *rows, "row[0] = best"]
    return rng.choice(
        (_loop("_", "1", nest), [nest[0], "ti.loop_config(serialize=True)", *nest[1:]])
    )


def panels(rng, n, m):
    """Wavefronts with nothing between their two loops, most of which threads can share."""

    def near():
        up, left = rng.choice((1, 1, 2, 0, -1)), rng.choice((0, 0, 1, 2, -1))
        return f"a[i - {up}, j - {left if up >= 0 else -left}]"

    reads = [near(), near(), rng.choice(("a[i, j - 1]", "a[i, j + 1]", "b[i, j]", "row[i]"))]
    body = [f"v = {WHOLE.format(' + '.join(reads))} % 13"]
    writes = ["a[i, j] = v"] * 4 + ["a[i, j] += v % 3", f"{near()} = v", "row[i] += v"]
    for write in rng.sample(writes, rng.randint(1, 2)):
        body += _under("v % 3 != 0", [write]) if rng.random() < 0.15 else [write]
    rows = _loop("i", f"2, {n} + 2", _loop("j", f"2, {m} + 2", body))
    return ["ti.loop_config(serialize=True)", *rows]


def _swap(first, second):
    return [f"held = w[{first}]", f"w[{first}] = w[{second}]", f"w[{second}] = held"]


def sorts(rng, n, m):
    """Sorts or searches a local array."""
    size = rng.choice((3, 5, 9))
    bubble = _loop("q", f"{size - 1} - p", _under("w[q] > w[q + 1]", _swap("q", "q + 1")))
    shift = ["w[q + 1] = w[q]", "q -= 1"]
    shifts = (
        ["while q >= 0 and w[q] > key:", *indented(shift)],
        ["while q >= 0:", *indented([*_under("w[q] <= key", ["break"]), *shift])],
    )
    insertion = ["key = w[p]", "q = p - 1", *rng.choice(shifts), "w[q + 1] = key"]
    lower = _under("w[q] < w[low]", ["low = q", *rng.choice(([], [], ["w[q] += 1"]))])
    selection = ["low = p", *_loop("q", f"p + 1, {size}", lower), *_swap("p", "low")]
    halve = ["mid = (at + high) // 2", *_under("w[mid] < 5", ["at = mid + 1"]), "else:"]
    steps = [
        _loop("p", rng.choice((size, size, "k")), bubble),
        _loop("p", f"1, {size}", insertion),
        _loop("p", rng.choice((size, size // 2 + 1)), selection),
        _loop("p", f"{size - 1}, -1, -1", _under("w[p] > 4", ["at = p", "break"])),
        _loop("p", f"0, {size}, 2", _under("w[p] >= w[at]", ["at = p", "w[at] -= 1"])),
        [f"high = {size - 1}", "while at < high:", *indented([*halve, "    high = mid"])],
    ]
    fill = _loop("p", size, [f"w[p] = {WHOLE.format('a[i + p // 3, j + p % 3]')}"])
    body = [f"w = ti.Vector({[0] * size})", "at = 0", *fill]
    for step in rng.sample(steps, rng.randint(1, 2)):
        body += _loop("again", "k", step) if rng.random() < 0.15 else step
    body += [f"b[i, j] = (w[{size // 2}] + 3 * w[at] + 7 * w[0] + at) % 100"]
    return [f"for i, j in ti.ndrange({n}, {m}):", *indented(body)]


def narrow(rng, n, m):
    """From 8 or 16 bits to 8 or 16 bits, through values that 16 bits may or may not hold."""
    types = ("ti.u8", "ti.u8", "ti.u8", "ti.i8", "ti.i16", "ti.u16")

    def term(depth):
        if depth == 0:
            bits = (
                f"{WHOLE.format(f'a[i, j + {rng.randint(0, 3)}]')} * {rng.choice((51, 7281))} + j"
            )
            return WHOLE.format(f"ti.cast({bits}, {rng.choice(types)})")
        forms = ["({x} + {y})", "({x} - {y})", "({x} * {y})", "({x} * {c})", "({x} ^ {y})"]
        forms += ["ti.min({x}, {c})", "ti.max({x}, {y})", "ti.abs({x} - {y})", "({x} >> {s})"]
        forms += ["({x} << {s})", "({x} // {c})", "({x} % {c})", "ti.raw_div({x}, {c})", "(-{x})"]
        forms += ["ti.select({x} < {y}, {c}, k)", "({x} + k)"]
        constant = rng.choice((3, 9, 127, 255, 257, 32767, 32768, 70000))
        x, y = term(depth - 1), term(rng.randrange(depth))
        return rng.choice(forms).format(x=x, y=y, c=constant, s=rng.choice((1, 4, 8, 15, 16)))

    result = WHOLE.format(f"ti.cast({term(rng.randint(1, 3))}, {rng.choice(types)})")
    return [f"for i, j in ti.ndrange({n}, {m}):", f"    b[i, j] = {result} % 127"]
