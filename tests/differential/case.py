"""A program to test: the source of a kernel called `main`, and the data that it gets."""

import math
import zlib
from dataclasses import dataclass, fields

import numpy as np

DTYPES = {"u1": np.dtype(bool)} | {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind in "iuf"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}

ARGUMENT_KINDS = ("numpy", "strided", "reversed", "fortran", "vast", "ndarray")
FIELD_KINDS = ("field", "soa", "interleaved", "transposed", "blocked")
# A loop over any other kind visits its elements in an order that is not promised.
ROW_MAJOR_KINDS = ("numpy", "ndarray", "field", "soa", "interleaved")


@dataclass(frozen=True)
class Array:
    name: str
    dtype: str
    shape: tuple[int, ...]
    kind: str = "numpy"
    element: tuple[int, ...] = ()
    # "any", "small" (whole numbers below 8), "zero", or for indices "shuffled" and "repeating".
    values: str = "any"
    # The name of an earlier one-axis NumPy array and an offset, to be a view of it.
    inside: tuple[str, int] | None = None
    # The reference cannot predict its contents, but every configuration must agree on them.
    opaque: bool = False

    def __repr__(self):
        changed = (f.name for f in fields(self)[3:] if getattr(self, f.name) != f.default)
        options = "".join(f", {name}={getattr(self, name)!r}" for name in changed)
        return f"Array({self.name!r}, {self.dtype!r}, {self.shape}{options})"

    @property
    def is_argument(self):
        return self.kind in ARGUMENT_KINDS

    def initial(self):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        dtype, count = DTYPES[self.dtype], math.prod(self.shape + self.element)
        if self.values == "zero":
            data = np.zeros(count)
        elif self.values == "shuffled":
            data = rng.permutation(count)
        elif self.values == "repeating":
            # Few enough repeats that some groups of lanes have none.
            data = rng.permutation(count)
            data = np.where(rng.random(count) < 0.08, np.roll(data, rng.integers(1, 6)), data)
        elif self.values == "small" or self.dtype == "u1":
            data = rng.integers(0, 2 if self.dtype == "u1" else 8, count)
        elif dtype.kind == "f":
            odd = rng.choice([0, -0.0, 1, np.inf, -np.inf, np.nan], count)
            data = np.where(rng.random(count) < 0.04, odd, rng.normal(0, 8, count))
        else:
            wild = rng.integers(-(2**63), 2**63, count)
            data = np.where(rng.random(count) < 0.3, wild, rng.integers(-9, 20, count))
        return data.astype(dtype).reshape(self.shape + self.element)


@dataclass(frozen=True)
class Case:
    """`source` defines `main`, whose parameters are the scalars and then the array arguments.

    It leaves them out, as `def main():`. Fields are globals.
    """

    source: str
    arrays: tuple[Array, ...]
    scalars: tuple[tuple[str, str, int | float], ...] = ()  # Name, type and value.
    fast_math: bool = False
    # It has nothing that fast maths may fuse or regroup, so its floats need not stay whole.
    rounds_as_written: bool = False
    may_stray: bool = False  # Otherwise an index out of range is a fault of the generator.

    def __repr__(self):
        arrays = "".join(f"        {array!r},\n" for array in self.arrays)
        return (
            f'Case(\n    """\n{self.source.strip()}\n""",\n    (\n{arrays}    ),\n'
            f"    {self.scalars},\n    fast_math={self.fast_math},\n"
            f"    rounds_as_written={self.rounds_as_written},\n"
            f"    may_stray={self.may_stray},\n)"
        )
