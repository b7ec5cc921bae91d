"""Times grid solvers with and without `ti.fuse()`, in turns, and checks that their bits agree.

python benchmarks/fusion.py [--scale S] [--peers PYTHON] [PROGRAM ...]

`--scale` multiplies each side. `--peers` is an interpreter that has Halide and Devito.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import liangyi as ti

#: The fields that hold a program's state, its result first, and one timed run.
Program = tuple[list[Any], Callable[[], None]]
STEPS = 16
TURNS = 7


def jacobi(scale: float) -> Program:
    n = round(4096 * scale)
    u, v = ti.field(ti.f32, (n, n)), ti.field(ti.f32, (n, n))

    @ti.kernel
    def sweep(new: ti.template(), old: ti.template()):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])

    def run() -> None:
        for _ in range(STEPS // 2):
            sweep(v, u)
            sweep(u, v)

    return [u, v], run


def wave(scale: float) -> Program:
    n = round(256 * scale)
    u, v = ti.field(ti.f32, (n, n, n)), ti.field(ti.f32, (n, n, n))

    @ti.kernel
    def advance(other: ti.template(), now: ti.template()):
        for i, j, k in ti.ndrange((1, n - 1), (1, n - 1), (1, n - 1)):
            around = now[i - 1, j, k] + now[i + 1, j, k] + now[i, j - 1, k] + now[i, j + 1, k]
            around += now[i, j, k - 1] + now[i, j, k + 1]
            other[i, j, k] = 1.4 * now[i, j, k] - other[i, j, k] + 0.1 * around

    def run() -> None:
        for _ in range(STEPS // 2):
            advance(v, u)
            advance(u, v)

    return [u, v], run


def maxwell(scale: float) -> Program:
    n = round(176 * scale)
    fields = ex, ey, ez, hx, hy, hz = [ti.field(ti.f32, (n, n, n)) for _ in range(6)]

    @ti.kernel
    def magnetic():
        for i, j, k in ti.ndrange((1, n - 1), (1, n - 1), (1, n - 1)):
            hx[i, j, k] -= 0.5 * (ez[i, j + 1, k] - ez[i, j, k] - ey[i, j, k + 1] + ey[i, j, k])
            hy[i, j, k] -= 0.5 * (ex[i, j, k + 1] - ex[i, j, k] - ez[i + 1, j, k] + ez[i, j, k])
            hz[i, j, k] -= 0.5 * (ey[i + 1, j, k] - ey[i, j, k] - ex[i, j + 1, k] + ex[i, j, k])

    @ti.kernel
    def electric():
        for i, j, k in ti.ndrange((1, n - 1), (1, n - 1), (1, n - 1)):
            ex[i, j, k] += 0.5 * (hz[i, j, k] - hz[i, j - 1, k] - hy[i, j, k] + hy[i, j, k - 1])
            ey[i, j, k] += 0.5 * (hx[i, j, k] - hx[i, j, k - 1] - hz[i, j, k] + hz[i - 1, j, k])
            ez[i, j, k] += 0.5 * (hy[i, j, k] - hy[i - 1, j, k] - hx[i, j, k] + hx[i, j - 1, k])

    def run() -> None:
        for _ in range(STEPS // 2):
            magnetic()
            electric()

    return fields, run


def stable_fluids(scale: float) -> Program:
    n = round(3072 * scale)
    velocity, moved = (ti.Vector.field(2, ti.f32, (n, n)) for _ in range(2))
    source, pressure, relaxed = (ti.field(ti.f32, (n, n)) for _ in range(3))

    @ti.func
    def at(field: ti.template(), i, j):
        return field[ti.max(0, ti.min(n - 1, i)), ti.max(0, ti.min(n - 1, j))]

    @ti.kernel
    def advect():
        for i, j in velocity:
            origin = ti.Vector([i, j]) - velocity[i, j]
            x, y = ti.floor(origin, int)
            s, t = origin - ti.floor(origin)
            low = ti.math.mix(at(velocity, x, y), at(velocity, x + 1, y), s)
            high = ti.math.mix(at(velocity, x, y + 1), at(velocity, x + 1, y + 1), s)
            moved[i, j] = ti.math.mix(low, high, t)

    @ti.kernel
    def diverge():
        for i, j in source:
            across = at(moved, i + 1, j).x - at(moved, i - 1, j).x
            source[i, j] = 0.5 * (across + at(moved, i, j + 1).y - at(moved, i, j - 1).y)

    @ti.kernel
    def relax(new: ti.template(), old: ti.template()):
        for i, j in new:
            around = at(old, i - 1, j) + at(old, i + 1, j) + at(old, i, j - 1) + at(old, i, j + 1)
            new[i, j] = 0.25 * (around - source[i, j])

    @ti.kernel
    def project():
        for i, j in velocity:
            across = at(pressure, i + 1, j) - at(pressure, i - 1, j)
            along = at(pressure, i, j + 1) - at(pressure, i, j - 1)
            velocity[i, j] = moved[i, j] - 0.5 * ti.Vector([across, along])

    def run() -> None:
        advect()
        diverge()
        for _ in range(20):
            relax(relaxed, pressure)
            relax(pressure, relaxed)
        project()

    return [velocity, pressure], run


def lattice_boltzmann(scale: float) -> Program:
    n = round(1536 * scale)
    ways = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    weights = [(4 / 9, 1 / 9, 1 / 36)[abs(x) + abs(y)] for x, y in ways]
    f, g = (ti.Vector.field(9, ti.f32, (n, n), layout=ti.Layout.SOA) for _ in range(2))

    @ti.kernel
    def advance(new: ti.template(), old: ti.template()):
        for i, j in new:
            came = ti.Vector(
                [old[(i - x) % n, (j - y) % n][k] for k, (x, y) in ti.static(enumerate(ways))]
            )
            density = came.sum()
            flow = ti.Matrix(ways).transpose() @ came / density
            for k in ti.static(range(9)):
                along = 3 * flow.dot(ti.Vector(ways[k]))
                calm = weights[k] * density * (1 + along + 0.5 * along**2 - 1.5 * flow.norm_sqr())
                new[i, j][k] = came[k] + 0.9 * (calm - came[k])

    def run() -> None:
        for _ in range(STEPS // 2):
            advance(g, f)
            advance(f, g)

    return [f, g], run


PROGRAMS = {
    each.__name__: each for each in (jacobi, wave, maxwell, stable_fluids, lattice_boltzmann)
}
WITH_PEERS = ("jacobi", "wave", "maxwell")


def time_peers(
    python: str, name: str, start: list[np.ndarray], result: np.ndarray
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), *start, result=result)
        script = Path(__file__).with_name("fusion_peers.py")
        command = [python, script, name, Path(folder, "data.npz"), str(STEPS)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measure(name: str, scale: float, peers: str | None) -> str:
    ti.init(arch=ti.cpu, cpu_tier="compiled")
    fields, run = PROGRAMS[name](scale)
    # Fields that are swapped start alike, so that their edges are the same at each step.
    start = [
        1 + np.random.default_rng(0).random(x.to_numpy().shape, np.float32) / 8 for x in fields
    ]
    times: dict[bool, list[float]] = {False: [], True: []}
    results = {}
    for _ in range(TURNS + 1):
        for is_fused, taken in times.items():
            for field, values in zip(fields, start, strict=True):
                field.from_numpy(values)
            begin = time.perf_counter()
            with ti.fuse() if is_fused else contextlib.nullcontext():
                run()
            taken.append(time.perf_counter() - begin)
            results[is_fused] = fields[0].to_numpy()
        if not np.array_equal(results[False], results[True]):
            raise SystemExit(f"{name}: fusing has changed the result")
    plain, fused = (statistics.median(taken[1:]) for taken in times.values())
    line = f"{name}: {plain * 1e3:.4g} ms, fused {fused * 1e3:.4g} ms, {plain / fused:.2f}x"
    if peers and name in WITH_PEERS:
        for peer, seconds in time_peers(peers, name, start, results[True]).items():
            line += f"; {peer} takes {seconds / fused:.2f}x as long"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    for name in options.programs:
        print(measure(name, options.scale, options.peers), flush=True)


if __name__ == "__main__":
    main()
