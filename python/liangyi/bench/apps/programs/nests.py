"""Nests with reuse, recurrences, and narrow or local data, each written as a textbook would."""

from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

Array: Any = ti.types.ndarray()


def _real(bits: int) -> Any:
    return ti.f64 if bits == 64 else ti.f32


def _noise(shape: tuple[int, ...], seed: int, bits: int = 32) -> np.ndarray:
    return inputs.uniform(shape, -1, 1, seed).astype(f"f{bits // 8}")


def _field(values: np.ndarray) -> Any:
    field = ti.field(float, values.shape)
    field.from_numpy(values)
    return field


def matrix_product(side: int, bits: int = 32) -> Program:
    real = _real(bits)

    @ti.kernel
    def multiply(a: Array, b: Array, c: Array):
        for i in range(c.shape[0]):
            for j in range(c.shape[1]):
                total = ti.cast(0, real)
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                c[i, j] = total

    a, b, c = (_noise((side, side), seed, bits) for seed in range(3))
    return Program(lambda: multiply(a, b, c), c.copy)


def dense_layer(batch: int, width: int, bits: int = 32) -> Program:
    @ti.kernel
    def forward(x: Array, weights: Array, bias: Array, y: Array):
        for sample, unit in ti.ndrange(y.shape[0], y.shape[1]):
            total = bias[unit]
            for k in range(x.shape[1]):
                total += x[sample, k] * weights[unit, k]
            y[sample, unit] = ti.max(total, 0)

    shapes = ((batch, width), (width, width), (width,), (batch, width))
    x, weights, bias, y = (_noise(shape, seed, bits) for seed, shape in enumerate(shapes))
    return Program(lambda: forward(x, weights, bias, y), y.copy)


def convolution(side: int, channels: int, padding: int = 0, bits: int = 32) -> Program:
    real = _real(bits)

    @ti.kernel
    def convolve(x: Array, weights: Array, y: Array):
        for n, o, i, j in ti.ndrange(y.shape[0], y.shape[1], y.shape[2], y.shape[3]):
            total = ti.cast(0, real)
            for c in range(x.shape[1]):
                for p in range(3):
                    for q in range(3):
                        u, v = i + p - padding, j + q - padding
                        if padding == 0 or (0 <= u < x.shape[2] and 0 <= v < x.shape[3]):
                            total += x[n, c, u, v] * weights[o, c, p, q]
            y[n, o, i, j] = total

    given = side + 2 - 2 * padding
    shapes = ((2, channels, given, given), (channels, channels, 3, 3), (2, channels, side, side))
    x, weights, y = (_noise(shape, seed, bits) for seed, shape in enumerate(shapes))
    return Program(lambda: convolve(x, weights, y), y.copy)


def nearest_centre(points: int, centres: int, axes: int) -> Program:
    @ti.kernel
    def measure(x: Array, centre: Array, least: Array):
        for p in least:
            best = 1e30
            for c in range(centre.shape[0]):
                distance = 0.0
                for k in range(x.shape[1]):
                    distance += (x[p, k] - centre[c, k]) ** 2
                best = ti.min(best, distance)
            least[p] = best

    x, centre, least = _noise((points, axes), 0), _noise((centres, axes), 1), _noise((points,), 2)
    return Program(lambda: measure(x, centre, least), least.copy)


def common_subsequence(length: int) -> Program:
    first, second = (ti.field(int, length) for _ in range(2))
    table = ti.field(int, (length + 1, length + 1))

    @ti.kernel
    def fill():
        ti.loop_config(serialize=True)
        for i in range(1, length + 1):
            for j in range(1, length + 1):
                match = ti.select(first[i - 1] == second[j - 1], 1, 0)
                table[i, j] = ti.max(table[i - 1, j - 1] + match, table[i - 1, j], table[i, j - 1])

    for text, letters in zip((first, second), inputs.random_bytes(2, length) % 4, strict=True):
        text.from_numpy(letters.astype(np.int32))
    return Program(fill, table.to_numpy)


def gauss_seidel(side: int) -> Program:
    u, source = ti.field(float, (side, side)), _field(inputs.bordered_noise(side))

    @ti.kernel
    def sweep():
        ti.loop_config(serialize=True)
        for i in range(1, side - 1):
            for j in range(1, side - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                u[i, j] = 0.25 * (around - source[i, j])

    return Program(sweep, u.to_numpy, lambda: u.fill(0))


def tridiagonal(side: int) -> Program:
    shape = (side, side)
    diagonal, right = _field(_noise(shape, 0) + 4), _field(_noise(shape, 1))
    upper, x = (ti.field(float, shape) for _ in range(2))

    @ti.kernel
    def solve():
        for i in range(side):
            upper[i, 0] = 1 / diagonal[i, 0]
            x[i, 0] = right[i, 0] / diagonal[i, 0]
            for j in range(1, side):
                upper[i, j] = 1 / (diagonal[i, j] - upper[i, j - 1])
                x[i, j] = (right[i, j] - x[i, j - 1]) * upper[i, j]
            for back in range(1, side):
                j = side - 1 - back
                x[i, j] -= upper[i, j] * x[i, j + 1]

    return Program(solve, x.to_numpy)


def byte_blur(side: int) -> Program:
    @ti.kernel
    def blur(source: Array, target: Array):
        for i, j in ti.ndrange(target.shape[0], target.shape[1]):
            total = 0
            for p, q in ti.static(ti.ndrange(3, 3)):
                total += ti.cast(source[i + p, j + q], ti.i32)
            target[i, j] = ti.cast(total // 9, ti.u8)

    photo, blurred = inputs.random_bytes(side + 2, side + 2), inputs.random_bytes(side, side)
    return Program(lambda: blur(photo, blurred), blurred.copy)


def median_filter(side: int) -> Program:
    source, target = _field(_noise((side + 2, side + 2), 0)), ti.field(float, (side, side))

    @ti.kernel
    def smooth():
        for i, j in target:
            window = ti.Vector.zero(float, 9)
            for p, q in ti.ndrange(3, 3):
                window[3 * p + q] = source[i + p, j + q]
            for done in range(8):
                for k in range(8 - done):
                    if window[k] > window[k + 1]:
                        window[k], window[k + 1] = window[k + 1], window[k]
            target[i, j] = window[4]

    return Program(smooth, target.to_numpy)
