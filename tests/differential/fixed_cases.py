"""Cases that once went wrong, or that random ones seldom reach, by what they check."""

from .case import Array, Case

LINE = Array("a", "i32", (90,))
GRID = Array("a", "i32", (24, 24))
COLUMNS = Array("b", "i32", (24, 24), kind="transposed")  # Draws the lanes to the first axis.
SCALARS = (("zero", "i32", 0), ("two", "i32", 2), ("row", "i32", 8))


def nest(*lines, arrays):
    """Each line lies inside the one before."""
    body = "".join("    " * depth + line + "\n" for depth, line in enumerate(lines, 1))
    return Case(f"@ti.kernel\ndef main():\n{body}", arrays, SCALARS)


CASES = {
    "a recurrence along one axis overtakes no dependence along another": nest(
        "for i, j in ti.ndrange(5, 5):", "a[j] = a[i]", arrays=(LINE,)
    ),
    "a target too large to copy is updated with atomics": nest(
        "for i in range(100):", "a[i // 4] += i", arrays=(Array("a", "i32", (26,), kind="vast"),)
    ),
    "one store in an inner loop collides across iterations": nest(
        "for i in range(24):", "for j in range(24):", "a[i + j] = b[i, j]", arrays=(LINE, COLUMNS)
    ),
    "rows overlap by one element": nest(
        "for i in range(9):",
        "for j in range(9):",
        "a[i * row + j] = a[i * row + j] * 3 + b[i, j]",
        arrays=(LINE, COLUMNS),
    ),
}
CASES |= {
    f"{guard} with a neighbour at {distance}": nest(
        "for i in range(4, 80):", f"if {guard}:", f"a[i] = a[i - {distance}] * 3", arrays=(LINE,)
    )
    for guard in ("i % 2 == zero", "i % 3 != 0", "i & 2 == 0", "(2 * i) % 2 == 0")
    for distance in ("1", "2", "two")
}
CASES |= {
    f"red-black ordering with a neighbour at {neighbour}": nest(
        "for i, j in ti.ndrange((2, 22), (2, 22)):",
        "if (i + j) % 2 == 0:",
        f"a[i, j] = a[{neighbour}] * 3 + b[i, j]",
        arrays=(GRID, COLUMNS),
    )
    for neighbour in ("i, j - 1", "i, j - 2", "i - 1, j + 1", "j, i")
}
