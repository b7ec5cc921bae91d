"""Holds the CPU back end to the machine's limits, to ISPC, and to good manners.

python benchmarks/cpu_targets.py [roofs] [ispc] [scaling] [sharing]
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import math
import multiprocessing
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import liangyi as ti
from liangyi._roofline import machine
from liangyi._roofline.roofs import Work
from liangyi.bench.apps import inputs
from liangyi.bench.apps.agreement import disagreement
from liangyi.bench.apps.catalogue import APPS
from liangyi.bench.apps.program import Program
from liangyi.bench.worker.application import peak_memory

Grid = ti.types.ndarray(ti.f32, 2)
ISPC_TARGETS = ("avx2-i32x8", "avx2-i32x16")
# The work of each grows as its size does.
LINEAR_APPS = ("sphere_tracer", "mpm_2d", "sph", "lbm_2d", "conjugate_gradients", "sparse_stencil")


@ti.kernel
def fill(y: Grid):
    for i, j in y:
        y[i, j] = 1


@ti.kernel
def copy(y: Grid, x: Grid):
    for i, j in y:
        y[i, j] = x[i, j]


@ti.kernel
def saxpy(y: Grid, x: Grid):
    for i, j in y:
        y[i, j] += 2 * x[i, j]


@ti.kernel
def add_up(x: Grid) -> float:
    total = 0.0
    for i, j in x:
        total += x[i, j]
    return total


@ti.kernel
def stencil(y: Grid, x: Grid):
    for i, j in ti.ndrange((1, x.shape[0] - 1), (1, x.shape[1] - 1)):
        y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


@ti.kernel
def multiply_add(y: Grid, factor: float, rounds: int):
    for i, j in y:
        v = y[i, j]
        for _ in range(rounds):
            v = v * factor + 1
        y[i, j] = v


def best_seconds(run: Callable[[], object], calls: int = 12) -> float:
    times = []
    for _ in range(calls + 1):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times[1:])  # The first compiles.


def program_of(name: str, scale: float = 1) -> Program:
    module, function = APPS[name].source.split(".")
    make = getattr(importlib.import_module(f"liangyi.bench.apps.programs.{module}"), function)
    program = make(**APPS[name].arguments_at(scale))
    if program.reset:
        program.reset()
    return program


def roofs() -> Iterator[str]:
    """Best times, on arrays of 128 MiB, against the probe's best; the two take three turns."""
    ti.init(arch=ti.cpu)
    x, y, small = (ti.ndarray(ti.f32, (rows, 4096)) for rows in (8192, 8192, 32))
    values = (inputs.uniform(x.shape, 0, 1) < 0.1).astype(np.float32)
    x.from_numpy(values)
    fill(y), saxpy(y, x), multiply_add(small, 0.5, 100)
    assert np.array_equal(y.to_numpy(), 1 + 2 * values) and add_up(x) == values.sum()
    assert (small.to_numpy() == 2).all()
    copy(y, x), stencil(y, x)
    near = values[:-2, 1:-1] + values[2:, 1:-1] + values[1:-1, :-2] + values[1:-1, 2:]
    values[1:-1, 1:-1] = near
    assert np.array_equal(y.to_numpy(), values)

    size = values.nbytes
    cases = (
        ("fill", lambda: fill(y), Work(written=size)),
        ("copy", lambda: copy(y, x), Work(read=size, written=size)),
        ("saxpy", lambda: saxpy(y, x), Work(read=size, updated=size)),
        ("sum", lambda: add_up(x), Work(read=size)),
        ("stencil", lambda: stencil(y, x), Work(read=size, written=size)),
        ("multiply-add", lambda: multiply_add(small, 0.5, 2000), Work(f32=4000 * 32 * 4096)),
    )
    limits, times = [], []
    for _ in range(3):
        limits.append(machine.remembered(again=True).cpu_roofs())
        times.append([best_seconds(run, 30) for _, run, _ in cases])
    for (name, _, work), seconds in zip(cases, np.min(times, axis=0), strict=True):
        share = min(each.limit(work).seconds for each in limits) / seconds
        rate = (work.flops or work.bytes_moved) / seconds / 1e9
        yield f"{name}: {rate:.1f} {'GFLOP/s' if work.flops else 'GB/s'}, {share:.0%} of the roof"


def compile_ispc(target: str, folder: str) -> ctypes.CDLL:
    source, stem = Path(__file__).with_name("divergent.ispc"), f"{folder}/{target}"
    options = ["-O3", "--opt=fast-math", "--pic", "--woff", f"--target={target}"]
    subprocess.run(["ispc", *options, source, "-o", f"{stem}.o"], check=True)
    subprocess.run(["cc", "-shared", f"{stem}.o", "-o", f"{stem}.so"], check=True)
    return ctypes.CDLL(f"{stem}.so")


def ispc() -> Iterator[str]:
    """One thread each, against the better of ISPC's two widths."""
    if shutil.which("ispc") is None:
        yield "ispc is not on the path"
        return
    ti.init(arch=ti.cpu, cpu_max_num_threads=1)
    spheres = np.array([[*c, r, *colour, kind] for c, r, colour, kind in inputs.SPHERES], "f4")
    cases: dict[str, tuple[tuple[int, ...], list[Any]]] = {
        "julia": ((1024, 1024), []),
        "sphere_tracer": ((1024, 1024), []),
        "path_tracer": ((512, 512, 3), [spheres.ctypes, len(spheres), 4]),
        "sin_exp_chain": ((2**20,), [inputs.uniform(2**20, 0, 1).ctypes]),
    }
    with tempfile.TemporaryDirectory() as folder:
        libraries = [compile_ispc(target, folder) for target in ISPC_TARGETS]
    for name, (shape, more) in cases.items():
        ours, out = program_of(name), np.zeros(shape, np.float32)
        own, peer = best_seconds(ours.run, 8), math.inf
        for library in libraries:
            run = partial(library[name], out.ctypes, shape[0], *more)
            peer = min(peer, best_seconds(run, 8))
            theirs = inputs.tile_means(out) if name == "path_tracer" else out
            assert not (fault := disagreement(APPS[name], ours.result(), theirs)), fault
        yield f"{name}: {own * 1e3:.1f} ms, {own / peer:.2f} times ISPC's"


def in_new_processes(jobs: list[Callable[[], Any]]) -> list[Any]:
    with ProcessPoolExecutor(len(jobs), multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def cost_of(name: str, scale: float) -> tuple[float, int]:
    """Seconds, and the memory beyond that of an idle program."""
    ti.init(arch=ti.cpu)
    fill(ti.ndarray(ti.f32, (1, 1)))
    idle = peak_memory()
    seconds = best_seconds(program_of(name, scale).run, 3)
    return seconds, peak_memory() - idle


def scaling() -> Iterator[str]:
    """At ten times the default size."""
    for name in LINEAR_APPS:
        small, large = (in_new_processes([partial(cost_of, name, scale)])[0] for scale in (1, 10))
        seconds, memory = np.divide(large, small)
        yield f"{name}: {seconds:.1f} times the time, and {memory:.1f} times the memory"


def sweeps_a_second(start: float) -> tuple[float, float]:
    """Also the processor time that the program takes in the idle half second afterwards."""
    ti.init(arch=ti.cpu)
    sweep, count = program_of("red_black").run, 0
    sweep()
    time.sleep(max(start - time.time(), 0))
    while time.time() < start + 1:
        sweep()
        count += 1
    time.sleep(0.02)  # The system is slow to book the time of a thread that is still running.
    before = time.process_time()
    time.sleep(0.5)
    return count, time.process_time() - before


def sharing() -> Iterator[str]:
    """Short launches on all cores, from one program and from two at once."""
    ((alone, idle),) = in_new_processes([partial(sweeps_a_second, time.time() + 1)])
    both = in_new_processes([partial(sweeps_a_second, time.time() + 1)] * 2)
    yield f"an idle half second takes {idle * 1e3:.2f} ms of the processors"
    shares = " and ".join(f"{count / alone:.0%}" for count, _ in both)
    yield f"two programs reach {shares} of the speed of one"


def main() -> None:
    parts = {part.__name__: part for part in (roofs, ispc, scaling, sharing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in names:
        print(f"{name}: {parts[name].__doc__}")
        for line in parts[name]():
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
