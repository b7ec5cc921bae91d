"""Fits the polynomials and splits the constants that src/math uses.

    python tools/fit_coefficients.py > src/math/coefficients.h

Each fit minimises the largest relative error of the function that it ends up in, by Remez's
exchange on a fine grid. Coefficients are rounded one at a time, and the rest are fitted again to
make up for it. Needs mpmath.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]

mp.prec = 256
GRID_POINTS = 600
PRECISION = {"F32": 24, "F64": 53}


@dataclass(frozen=True)
class Fit:
    """Asks for a polynomial of `count` terms near `target`, with errors scaled by `weight`."""

    meaning: str
    interval: tuple[Real, Real]
    target: Function
    weight: Function
    count: int
    #: How often to fit again. The exchange stalls once rounding is most of the error.
    refits: int = 100


def rounded(x: Real, bits: int, towards_zero: bool = False) -> Real:
    return mp.fadd(x, 0, prec=bits, rounding="d" if towards_zero else "n")


def split(x: Real, *widths: int) -> list[Real]:
    """Parts of the given widths that add up to `x`, all of its sign."""
    parts: list[Real] = []
    for width in widths:
        last = len(parts) == len(widths) - 1
        parts.append(rounded(x - mp.fsum(parts), width, towards_zero=not last))
    return parts


def alternating_peaks(errors: list[Real], level: Real, count: int) -> list[int]:
    """Where `errors` reach `level` with alternating signs, the largest included."""
    large = [i for i, error in enumerate(errors) if abs(error) >= 0.999999 * abs(level)]
    runs = groupby(large, key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(rows: list[list[Real]], targets: list[Real]) -> list[Real]:
    """The `c` that minimises the largest `abs(dot(row, c) - target)`."""
    # Errors alternate only once a factor that the whole basis shares has lost its sign.
    targets = [t * mp.sign(row[0]) for row, t in zip(rows, targets, strict=True)]
    rows = [[entry * mp.sign(row[0]) for entry in row] for row in rows]
    count = len(rows[0]) + 1
    nodes = [int((k + 0.4) * len(rows) / count) for k in range(count)]
    for _ in range(50):
        system = mp.matrix([[*rows[i], (-1) ** k] for k, i in enumerate(nodes)])
        *solution, level = mp.lu_solve(system, [targets[i] for i in nodes])
        errors = [mp.fdot(row, solution) - t for row, t in zip(rows, targets, strict=True)]
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return solution
        nodes = alternating_peaks(errors, level, count)
    raise ArithmeticError("the exchange did not settle")


def solve(fit: Fit, bits: int) -> tuple[list[Real], Real]:
    """Coefficients of `bits` bits, and their largest weighted error."""
    low, high = fit.interval
    angles = (mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    rows = [[fit.weight(x) * x**k for k in range(fit.count)] for x in grid]
    rest = [fit.weight(x) * fit.target(x) for x in grid]
    coefficients = []
    for k in range(fit.count):
        if k <= fit.refits:
            remaining = remez([row[k:] for row in rows], rest)
        coefficient = rounded(remaining.pop(0), bits)
        rest = [t - coefficient * row[k] for row, t in zip(rows, rest, strict=True)]
        coefficients.append(coefficient)
    return coefficients, max(abs(t) for t in rest)


def odd(name: str, f: Function, limit: Real, count: int) -> Fit:
    def ratio(z: Real) -> Real:
        return f(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(
        f"{name} x = x + x^3 P(x^2)",
        (0, limit**2),
        lambda z: (ratio(z) - 1) / z,
        lambda z: z / ratio(z),
        count,
    )


def cosine(limit: Real, count: int) -> Fit:
    return Fit(
        "cos x = 1 + x^2 P(x^2)",
        (0, limit**2),
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        count,
    )


def exponential(count: int) -> Fit:
    limit = mp.ln2 * 0.5001
    return Fit(
        "e^x = 1 + x P(x)",
        (-limit, limit),
        lambda x: mp.expm1(x) / x,
        lambda x: abs(x) / mp.exp(x),
        count,
    )


def exponential_tail(count: int) -> Fit:
    limit = mp.ln2 * 0.5001
    return Fit(
        "e^x - 1 = x + x^2 P(x)",
        (-limit, limit),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: abs(x**2 / mp.expm1(x)),
        count,
    )


def logarithm(meaning: str, known_terms: int, count: int) -> Fit:
    """Fits what follows the first terms of log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + ..."""

    def ratio(z: Real) -> Real:
        return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)

    def tail(z: Real) -> Real:
        known = mp.fsum(2 * z**k / (2 * k + 1) for k in range(known_terms))
        return (ratio(z) - known) / z**known_terms

    limit = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)
    return Fit(meaning, (0, limit**2), tail, lambda z: z**known_terms / ratio(z), count)


def cube_root(count: int) -> Fit:
    return Fit(
        "cbrt(1 + x) = P(x)",
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        lambda x: mp.cbrt(1 + x),
        lambda x: 1 / mp.cbrt(1 + x),
        count,
    )


def error_function(count: int) -> Fit:
    def ratio(z: Real) -> Real:
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(
        "erf x = x + x P(x^2)", (0, 1), lambda z: ratio(z) - 1, lambda z: 1 / ratio(z), count
    )


def error_function_tail(limit: Real, count: int) -> Fit:
    return Fit(
        "erf(1 + x) = 1 - e^P(x)",
        (0, limit - 1),
        lambda x: mp.log(mp.erfc(1 + x)),
        lambda x: mp.erfc(1 + x) / mp.erf(1 + x),
        count,
    )


def complementary_error_function(limit: Real, count: int) -> Fit:
    def factor(v: Real) -> Real:
        u = v + 0.5
        x = 4 / u - 4
        return mp.erfc(x) * mp.exp(x**2) / u

    return Fit(
        "erfc x = e^(-x^2) u (1/4 + P(u - 1/2)), where u = 4 / (x + 4)",
        (4 / (limit + 4) - 0.5, mp.mpf(0.5)),
        lambda v: factor(v) - 0.25,
        lambda v: 1 / factor(v),
        count,
        refits=4,
    )


def fits(f32: bool) -> Iterator[tuple[str, Fit]]:
    # The quadrant of a large f32 comes from a rounded 2/pi, so its remainder may pass pi/4.
    eighth_turn = mp.mpf(0.83 if f32 else 0.786)
    yield "Sin", odd("sin", mp.sin, eighth_turn, 3 if f32 else 6)
    yield "Cos", cosine(eighth_turn, 3 if f32 else 6)
    yield "Tan", odd("tan", mp.tan, eighth_turn, 7 if f32 else 14)
    yield "Asin", odd("asin", mp.asin, mp.mpf(0.5), 5 if f32 else 12)
    yield "Atan", odd("atan", mp.atan, mp.mpf(1), 8 if f32 else 19)
    yield "Exp", exponential(5 if f32 else 11)
    yield "Expm1", exponential_tail(5 if f32 else 10)
    yield "Log", logarithm("log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)", 1, 3 if f32 else 7)
    yield "Cbrt", cube_root(5 if f32 else 11)
    yield "Erf", error_function(7 if f32 else 12)
    yield "ErfTail", error_function_tail(mp.mpf(3.92 if f32 else 5.93), 7 if f32 else 17)
    yield "Erfc", complementary_error_function(mp.mpf(10.1 if f32 else 27.3), 11 if f32 else 22)


def print_array(name: str, comment: str, values: Sequence[str], kind: str = "double") -> None:
    print(f"\n/// {comment}\ninline constexpr std::array<{kind}, {len(values)}> k{name} = {{")
    for start in range(0, len(values), 3):
        print("    " + ", ".join(values[start : start + 3]) + ",")
    print("};")


def print_reals(name: str, comment: str, values: Sequence[Real]) -> None:
    print_array(name, comment, [repr(float(value)) for value in values])


def print_fit(name: str, fit: Fit, bits: int) -> None:
    coefficients, error = solve(fit, bits)
    print_reals(name, f"{fit.meaning}, to 2^{float(mp.log(error, 2)):.1f}.", coefficients)


def main() -> None:
    print("// Written by tools/fit_coefficients.py. Polynomials start with their constant term.")
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n")
    print("namespace ly::math {\n// clang-format off")
    for suffix, bits in PRECISION.items():
        for name, fit in fits(suffix == "F32"):
            print_fit(name + suffix, fit, bits)
        print_reals("HalfPi" + suffix, "pi / 2, in parts.", split(mp.pi / 2, bits, bits, bits))
        comment = "log 2, in parts. Any exponent times the first is exact."
        print_reals("Ln2" + suffix, comment, split(mp.ln2, bits - (8 if bits == 24 else 11), bits))
        print_reals("Log10E" + suffix, "log10(e), in parts.", split(1 / mp.ln10, bits, bits))
        meaning = "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)"
        print_fit("PowLog" + suffix, logarithm(meaning, 2, 3 if bits == 24 else 7), bits)
        print_reals("TwoThirds" + suffix, "2 / 3, in parts.", split(mp.mpf(2) / 3, bits, bits))

    for bits, factor, count in ((24, 12, 3), (53, 20, 3), (53, 26, 1)):
        comment = f"pi / 2, in parts. {factor} bits times any but the last is exact."
        parts = split(mp.pi / 2, *[bits - factor] * count, bits)
        print_reals(f"HalfPiFor{factor}Bits", comment, parts)

    count = 19
    with mp.workprec(64 * count + 64):
        digits = int(mp.ldexp(2 / mp.pi, 64 * count))
    words = [f"0x{digits >> 64 * k & 2**64 - 1:016x}" for k in reversed(range(count + 1))]
    print_array("TwoOverPi", "2 / pi in base 2^64, from its whole part.", words, "std::uint64_t")
    print("\n// clang-format on\n}  // namespace ly::math")


if __name__ == "__main__":
    main()
