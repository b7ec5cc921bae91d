"""The checks of `debug` and `check_nan` leave a loop the schedule that it has without them."""

import re

PROGRAM = """
    import os
    import liangyi as ti

    ti.init(**dict.fromkeys(os.environ["CHECK"].split(), True), cpu_max_num_threads=2)
    x, y, bins = ti.field(int, (90, 90)), ti.field(int, (90, 90)), ti.field(int, 16)

    @ti.kernel
    def run():
        for i, j in ti.ndrange((1, 89), (1, 89)):
            y[i, j] = x[i + 1, j] * x[i, j - 1]
        for i, j in x:
            steps = 0
            while y[i, j] >> steps > 0:
                steps += 1
            x[i, j] = steps
        for i, j in x:
            bins[x[i, j] & 15] += 1
        for i, j in x:
            bins[y[i, j] & 15] = bins[y[i, j] & 15] + 1

    @ti.kernel
    def add_rows(a: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in sums:
            total = a[i, 0]
            for j in range(a.shape[1]):
                total += a[i, j]
            sums[i] = total

    run()
    for dtype in (int, float):
        add_rows(ti.ndarray(dtype, (90, 90)), ti.ndarray(dtype, 90))
"""


def test_loops_keep_their_lanes_and_private_copies(python):
    def lines(check):
        done = python(PROGRAM, "-m", "liangyi", "explain", "program.py", env={"CHECK": check})
        text = re.sub(r"\d+ lanes", "lanes", done.stdout)
        return [line for line in text.splitlines() if "fused" not in line]

    plain, checked = lines(""), lines("debug check_nan")
    assert sum("through a private copy" in line for line in plain) == 2
    assert sum("inner" in line for line in plain) == 1, plain  # Both types get the same report.
    assert set(plain) <= set(checked)
    assert {line for line in checked if "lanes" in line} == {
        line for line in plain if "lanes" in line
    }
