"""Two solvers of Poisson's equation on a square with a zero boundary."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def red_black(side: int) -> Program:
    u, rhs = (ti.field(float, (side, side)) for _ in range(2))

    @ti.kernel
    def smooth(colour: int):
        for i, j in ti.ndrange((1, side - 1), (1, side - 1)):
            if (i + j) % 2 == colour:
                u[i, j] = (rhs[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4

    def sweep() -> None:
        smooth(0)
        smooth(1)

    rhs.from_numpy(inputs.bordered_noise(side))
    return Program(sweep, u.to_numpy, lambda: u.fill(0))


def conjugate_gradients(side: int) -> Program:
    x, r, p, ap = (ti.field(float, (side, side)) for _ in range(4))

    @ti.kernel
    def apply_operator():
        for i, j in ti.ndrange((1, side - 1), (1, side - 1)):
            ap[i, j] = 4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]

    @ti.kernel
    def dot(a: ti.template(), b: ti.template()) -> float:
        total = 0.0
        for i, j in a:
            total += a[i, j] * b[i, j]
        return total

    @ti.kernel
    def descend(alpha: float):
        for i, j in x:
            x[i, j] += alpha * p[i, j]
            r[i, j] -= alpha * ap[i, j]

    @ti.kernel
    def turn(beta: float):
        for i, j in p:
            p[i, j] = r[i, j] + beta * p[i, j]

    rhs = inputs.bordered_noise(side)
    residual = first_residual = float((rhs**2).sum(dtype=float))

    def iterate() -> None:
        nonlocal residual
        apply_operator()
        descend(residual / dot(p, ap))
        before, residual = residual, dot(r, r)
        turn(residual / before)

    def reset() -> None:
        nonlocal residual
        residual = first_residual
        x.fill(0)
        r.from_numpy(rhs)
        p.from_numpy(rhs)

    return Program(iterate, x.to_numpy, reset)
