"""Idioms whose lanes part ways, for which the compiler has queues, and near misses of each."""

from .statements import indented

WHOLE = "ti.cast({}, ti.i32)"


def _under(test, lines):
    return [f"if {test}:", *indented(lines)]


def sieve(rng, n, m):
    """Tests many entries, in a nest of loops, and works on some."""
    forms = ["s += v * 2"] * 3 + ["s -= a[i, j]", "u = ti.max(u, v)", "u += b[c, j]", "s = v - s"]
    forms += ["b[i, j] = v", "t[j, 0] += v", "t[j, 0] += 1", "t[0, i] += v", "a[c, j] += 1"]
    forms += ["u += s", "s += c", "b[i, ti.atomic_add(count, 1) % 4] = v", "print(i, j)"]
    work = [rng.choice(forms) for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.2:
        work = ["for again in range(k):", *indented(work)]
    work = [f"if b[{n} + 3, j] != 7:", *indented(work)] if rng.random() < 0.3 else work
    work = [f"v += b[{n} + 2, j]", *work]
    test = rng.choice(("v > 3", "v < 7", "v > a[i, 0]", "v + c > 4", "v > 2 and j != i", "v > s"))
    body = ["v = a[c, j]", *_under(test, work)]
    if rng.random() < 0.3:
        body = ["v = a[c, j]", *_under(test, ["continue"]), *work]
    body = _under("j != i", body) if rng.random() < 0.3 else body
    body += rng.choice([[]] * 8 + [["u += 1"], ["b[i, 0] = j"]])
    first = rng.choice(("0", "0", WHOLE.format("a[c, 1]")))
    end = rng.choice((m, m, f"ti.min({m}, 3 * {WHOLE.format('a[c, 0]')})"))
    nest = [f"for j in range({first}, {end}):", *indented(body)]
    nest = _under("c != 1", nest) if rng.random() < 0.3 else nest
    nest += rng.choice([[]] * 6 + [["u += 1"], ["s += 1"], _under("s > 40", ["break"])])
    nest = [f"for c in range({rng.choice(('k', 'k + 1', '5', '1'))}):", *indented(nest)]
    if rng.random() < 0.3:
        nest = [f"for _ in range({rng.choice(('k', '5'))}):", *indented(nest)]
    lines = ["s = a[i, 0]", "u = a[i, 1]", "count = 0", *nest, "row[i] = s + 3 * u"]
    head = ["ti.loop_config(serialize=True)"] if rng.random() < 0.1 else []
    return [*head, f"for i in range({n}):", *indented(lines)]


def walks(rng, n, m):
    """Each iteration makes its own number of steps, and keeps values of several types."""
    steps = ["s = (s * 3 + p) % 11", "wide += s", "small += ti.u8(200)", "odd = not odd"]
    steps += [
        "half = 1 - half",
        "s += k + i",
        "t[s % 4, 0] += 1",
        "b[i, j] += 1",
        "table[s % 3] += 1",
    ]
    steps += [f"s += {WHOLE.format('a[i, p % 4]')}", f"s += {WHOLE.format('a[k, 1]')}"]

    def loop(depth, index):
        body = [rng.choice(steps) for _ in range(rng.randint(1, 3))]
        if depth < 1 and rng.random() < 0.4:
            body.insert(rng.randint(0, 1), "\n".join(loop(depth + 1, "q")))
        if rng.random() < 0.5:
            leave = _under(f"s % 5 == {rng.randint(0, 4)}", [rng.choice(("break", "continue"))])
            body.insert(rng.randint(0, len(body)), "\n".join(leave))
        body = "\n".join(body).splitlines()
        length = rng.choice(("length", "length", "6", "k"))
        if rng.random() < 0.3:
            return [
                f"{index} = 0",
                f"while {index} < {length}:",
                *indented([f"{index} += 1", *body]),
            ]
        first, step = rng.choice(("0", "0", "j % 3", "k")), rng.choice((1, 1, 2))
        return [f"for {index} in range({first}, {length}, {step}):", *indented(body)]

    walk = loop(0, "p")
    if rng.random() < 0.4:
        walk = _under("a[i, j] > 2", walk) + rng.choice(([], ["else:", "    s += 100"]))
    if rng.random() < 0.3:
        walk += ["if s % 2 == 0:", *indented(["s += 1", "t[0, 1] += 2"])]
    start = [
        f"length = {WHOLE.format('a[i, j]')}",
        "s = i + 2 * j",
        "wide = ti.cast(j, ti.i64) << 33",
    ]
    start += ["small = ti.cast(j, ti.u8)", "odd = j % 2 == 1", "half = ti.cast(j % 2, ti.f16)"]
    start += ["table = ti.Vector([0, 1, 2])"]
    total = f"s + wide % 7 + small + odd + {WHOLE.format('half')} + table[1]"
    lines = [*start, *walk, f"b[i, j] += ({total}) % 100"]
    return [f"for i, j in ti.ndrange({n}, {m}):", *indented(lines)]


def choices(rng, n, m):
    """Reads one of two neighbours, or from a table that registers can hold."""
    side = rng.choice(("(2 if {} else 0)", WHOLE, f"2 * {WHOLE}", "ti.select({}, k, 1)"))
    test = rng.choice(("a[i, j] > 3", "j % 5 == k", "a[i, j] < k"))
    picked = WHOLE.format("a[i, j]")
    reads = [f"a[i, j + {side.format(test)}]", f"a[i + {side.format(test)}, j]"]
    reads += [f"a[i, j + 1 if {test} else j + 3]", f"row[{picked} % ({n} + 4)]"]
    reads += [f"t[{picked} % 4, j % 5]"]
    body = [f"b[i, j] = {' + '.join(rng.sample(reads, 2))}"]
    body = _under("(i + j) % 3 != 0", body) if rng.random() < 0.4 else body
    return [f"for i, j in ti.ndrange({n}, {m}):", *indented(body)]
