"""Times what a tape costs, as ratios within one run. docs/autodiff.md has the figures.

python benchmarks/gradients.py long_run stencils vectors
TAICHI=1 PYTHON_WITH_TAICHI benchmarks/gradients.py clearing
"""

import os
import resource
import sys
import time
from collections.abc import Callable

import numpy as np

if os.environ.get("TAICHI"):
    import taichi as ti
else:
    import liangyi as ti

THREADS = int(os.environ.get("THREADS", os.cpu_count() or 1))


def start() -> None:
    ti.init(arch=ti.cpu, offline_cache=False, cpu_max_num_threads=THREADS)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of some runs. On one thread it is CPU time, which a busy machine leaves alone."""
    clock = time.process_time if THREADS == 1 else time.perf_counter
    times = []
    for _ in range(repeats):
        before = clock()
        work()
        ti.sync()
        times.append(clock() - before)
    return min(times)


def long_run(steps: int = int(os.environ.get("STEPS", 10_000))) -> None:
    """An elastic block that is thrown at the floor. No field has an axis for time."""
    start()
    count, cells, dt, stiffness = 8192, 128, 1e-4, 400
    x, v = (ti.Vector.field(2, float, count) for _ in range(2))
    C, F = (ti.Matrix.field(2, 2, float, count) for _ in range(2))
    momentum, mass = ti.Vector.field(2, float, (cells, cells)), ti.field(float, (cells, cells))
    throw = ti.Vector.field(2, float, (), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def launch():
        for p in x:
            x[p] = [0.2 + p // 64 / 320, 0.1 + p % 64 / 320]
            v[p], C[p], F[p] = (
                throw[None],
                ti.Matrix.zero(float, 2, 2),
                ti.Matrix.identity(float, 2),
            )

    @ti.func
    def weights(p):
        base = int(x[p] * cells - 0.5)
        at = x[p] * cells - base
        return base, at, [0.5 * (1.5 - at) ** 2, 0.75 - (at - 1) ** 2, 0.5 * (at - 0.5) ** 2]

    @ti.kernel
    def step():
        for i, j in mass:
            momentum[i, j], mass[i, j] = [0, 0], 0
        for p in x:
            base, at, w = weights(p)
            F[p] = (ti.Matrix.identity(float, 2) + dt * C[p]) @ F[p]
            turn, J = ti.polar_decompose(F[p])[0], F[p].determinant()
            stress = 2 * (F[p] - turn) @ F[p].transpose() + ti.Matrix.identity(float, 2) * J * (
                J - 1
            )
            affine = C[p] - 4 * dt * cells**2 * stiffness * stress
            for i, j in ti.static(ti.ndrange(3, 3)):
                weight, offset = w[i].x * w[j].y, (ti.Vector([i, j]) - at) / cells
                momentum[base + ti.Vector([i, j])] += weight * (v[p] + affine @ offset)
                mass[base + ti.Vector([i, j])] += weight
        for i, j in mass:
            if mass[i, j] > 0:
                velocity = momentum[i, j] / mass[i, j] - ti.Vector([0, 9.8 * dt])
                for axis, at in ti.static(enumerate((i, j))):
                    if (at < 3 and velocity[axis] < 0) or (at > cells - 4 and velocity[axis] > 0):
                        velocity[axis] = 0
                momentum[i, j] = velocity
        for p in x:
            base, at, w = weights(p)
            velocity, gradient = ti.Vector.zero(float, 2), ti.Matrix.zero(float, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                part = w[i].x * w[j].y * momentum[base + ti.Vector([i, j])]
                velocity += part
                gradient += 4 * cells * part.outer_product(ti.Vector([i, j]) - at)
            v[p], C[p] = velocity, gradient
            x[p] += dt * velocity

    @ti.kernel
    def measure():
        for p in x:
            loss[None] += x[p].x / count

    def run(length: int = steps) -> None:
        loss[None] = 0
        launch()
        for _ in range(length):
            step()
        measure()

    def differentiate(length: int = steps, **options: int) -> ti.ad.Tape:
        with ti.ad.Tape(loss, **options) as tape:
            run(length)
        return tape

    throw[None] = [0.2, 0]
    run(1), differentiate(2), differentiate(20, memory_budget=1)  # To compile.
    forward = seconds(run)
    before, tapes = loss[None], []
    both = seconds(lambda: tapes.append(differentiate()))
    slope = throw.grad[None][0]
    throw[None] = [0.22, 0]
    forward = min(forward, seconds(run))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{steps:,} steps: forward {forward:.2f} s, with the gradient {both:.2f} s", end=" ")
    print(f"({both / forward:.2f}x); the process peaked at {peak:.0f} MiB; {tapes[0].usage}")
    print(f"slope {slope:.4f}; by a finite difference {(loss[None] - before) / 0.02:.4f}")


def stencils() -> None:
    for size, edges in (256, "inner"), (2048, "inner"), (2048, "tested"):
        start()
        u, result = (ti.field(float, (size, size), needs_grad=True) for _ in range(2))

        @ti.kernel
        def laplacian(u: ti.template(), result: ti.template(), n: ti.template(), e: ti.template()):
            for i, j in ti.ndrange((e, n - e), (e, n - e)):
                if e or (0 < i < n - 1 and 0 < j < n - 1):
                    result[i, j] = (
                        u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                    )

        arguments = u, result, size, int(edges == "inner")
        for each in u, result, u.grad, result.grad:
            each.fill(1)
        forward = seconds(lambda: laplacian(*arguments), 40)  # noqa: B023
        backward = seconds(lambda: laplacian.grad(*arguments), 40)  # noqa: B023
        print(f"5-point stencil, {size}², {edges} edges: forward {forward * 1e6:.0f} µs,", end=" ")
        print(f"gradient {backward * 1e6:.0f} µs ({backward / forward:.1f}x)")


def clearing() -> None:
    """An empty tape, after one that used all frames of four interleaved fields, or a quarter."""
    start()
    frames, count = 256, 4096
    x, v = ti.Vector.field(2, float), ti.Vector.field(2, float)
    C, F = ti.Matrix.field(2, 2, float), ti.Matrix.field(2, 2, float)
    loss = ti.field(float)
    ti.root.dense(ti.i, frames).dense(ti.j, count).place(x, v, C, F)
    ti.root.place(loss)
    ti.root.lazy_grad()

    @ti.kernel
    def measure(used: int):
        for t, p in ti.ndrange(used, count):
            loss[None] += x[t, p].sum() + v[t, p].sum() + C[t, p].sum() + F[t, p].sum()

    def clear() -> None:
        with ti.ad.Tape(loss):
            pass

    for used in frames, frames // 4:
        times = []
        for _ in range(6):
            with ti.ad.Tape(loss):
                measure(used)
            times.append(seconds(clear))
            assert x.grad[0, 0][0] == F.grad[used - 1, count - 1][1, 1] == 0
        print(f"clearing after {used} of {frames} frames: {min(times) * 1e3:.1f} ms")


def vectors() -> None:
    for length in 30, 100, 300, 1000:
        start()
        x, y = (ti.field(float, 64, needs_grad=True) for _ in range(2))

        @ti.kernel
        def shuffle(x: ti.template(), y: ti.template(), n: ti.template()):
            for i in x:
                u = ti.Vector([x[i] * k for k in range(n)])
                for j in range(int(x[0]), n):
                    u[j] = u[j * 7 % n] * x[i]
                y[i] = u.sum()

        x.from_numpy(np.zeros(64, np.float32))
        first_call = seconds(lambda: shuffle.grad(x, y, length))  # noqa: B023
        print(f"an indexed vector of {length}: its gradient compiles in {first_call * 1e3:.0f} ms")


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (long_run, stencils, clearing, vectors)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
