"""Cases that once went wrong, by what they check."""

from .case import Array, Case

CASES = {
    "a target too large to copy is updated with atomics": Case(
        """
@ti.kernel
def main():
    for i in range(100):
        a[i // 4] += i
""",
        (Array("a", "i32", (26,), kind="vast"),),
    ),
}
