"""Slow programs, each with the repair that `liangyi profile` advises, and what that gains.

    python benchmarks/slow_programs.py [--overhead] [--one-thread] [NAME...]

Each runs whole, compiling included, and the best of three counts. With --overhead it is instead run
with and without a profile, on a warm disk cache. A comment marks the line that the advice names,
which tests/probe/test_advice.py checks.
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import liangyi as ti


def column_major_reads(size: int, is_repaired: bool) -> Any:
    n = 32 * size
    x = ti.field(float, (n, n), order="ji" if is_repaired else None)
    y = ti.field(float, (n, n))
    x.from_numpy(np.arange(n * n, dtype=np.float32).reshape(n, n) % 7)

    @ti.kernel
    def add_transposed():
        for i, j in y:
            y[i, j] += x[j, i]  # advice: stride

    for _ in range(size):
        add_transposed()
    return y.to_numpy()


def one_member_of_many(size: int, is_repaired: bool) -> Any:
    members = {"age": float, "position": ti.math.vec3, "stress": ti.types.vector(12, float)}
    layout = ti.Layout.SOA if is_repaired else ti.Layout.AOS
    particles = ti.Struct.field(members, shape=16384 * size, layout=layout)

    @ti.kernel
    def grow_older():
        for p in particles:
            particles[p].age += 0.5  # advice: stride

    for _ in range(3 * size):
        grow_older()
    return particles.age.to_numpy()


def relaxation_in_place(size: int, is_repaired: bool) -> Any:
    """Both converge to one solution. The repair needs more sweeps to get there."""
    n = 16384 * size
    x, y, source = (ti.field(float, n) for _ in range(3))
    source.from_numpy(np.arange(n, dtype=np.float32) % 5)

    @ti.kernel
    def sweep():
        for i in range(1, n - 1):
            x[i] = source[i] + 0.25 * ti.sin(x[i - 1] + x[i + 1])  # advice: order

    @ti.kernel
    def sweep_into(old: ti.template(), new: ti.template()):
        for i in range(1, n - 1):
            new[i] = source[i] + 0.25 * ti.sin(old[i - 1] + old[i + 1])

    for _ in range(15):
        if is_repaired:
            sweep_into(x, y)
            sweep_into(y, x)
        else:
            sweep()
    return x.to_numpy()


def steps_inside_the_kernel(size: int, is_repaired: bool) -> Any:
    x = ti.field(float, 8192 * size)
    x.fill(1)

    @ti.kernel
    def run(steps: int):
        step = 0
        while step < steps:
            for i in x:  # advice: serial
                x[i] = ti.cos(x[i])
            step += 1

    @ti.kernel
    def one_step():
        for i in x:
            x[i] = ti.cos(x[i])

    if is_repaired:
        for _ in range(400):
            one_step()
    else:
        run(400)
    return x.to_numpy()


def short_outer_loop(size: int, is_repaired: bool) -> Any:
    x = ti.field(float, (1, 16384 * size))
    x.fill(1)

    @ti.func
    def settle(value):
        for _ in range(20):
            value = ti.cos(value)
        return value

    @ti.kernel
    def nested(batches: int):
        for b in range(batches):  # advice: threads
            for i in range(x.shape[1]):
                x[b, i] = settle(x[b, i])

    @ti.kernel
    def joined(batches: int):
        for b, i in ti.ndrange(batches, x.shape[1]):
            x[b, i] = settle(x[b, i])

    for _ in range(size // 2):
        (joined if is_repaired else nested)(1)
    return x.to_numpy()


def scattered_work(size: int, is_repaired: bool) -> Any:
    n = 4096 * size
    is_hard = np.arange(n) % 16 == 0
    order = np.argsort(is_hard, kind="stable") if is_repaired else np.arange(n)
    hard, x = ti.field(int, n), ti.field(float, n)
    hard.from_numpy(is_hard[order].astype(np.int32))
    x.from_numpy(np.linspace(0, 1, n, dtype=np.float32)[order])

    @ti.kernel
    def refine():
        for i in x:
            v = x[i]
            if hard[i]:
                v = ti.sin(ti.exp(ti.sin(ti.exp(ti.sin(v)))))  # advice: lanes
            x[i] = v

    for _ in range(4 * size):
        refine()
    return x.to_numpy()[np.argsort(order)]


def sum_in_f64(size: int, is_repaired: bool) -> Any:
    ti.init(default_fp=ti.f32 if is_repaired else ti.f64, **OPTIONS)
    n = 256 * size
    x, potential = ti.field(ti.f32, n), ti.field(ti.f32, n)
    x.from_numpy(np.linspace(0, 1, n, dtype=np.float32))

    @ti.kernel
    def add_up():
        for i in x:
            total = ti.cast(0, float)
            for j in range(n):
                d = x[i] - x[j]
                total += ti.rsqrt(d * d + 0.01)  # advice: f64
            potential[i] = ti.f32(total)

    for _ in range(4):
        add_up()
    return potential.to_numpy()


def number_as_template(size: int, is_repaired: bool) -> Any:
    x = ti.field(float, 1024 * size)

    @ti.kernel
    def shift(by: ti.template()):  # advice: compiles
        for i in x:
            x[i] += ti.sin(by + i)

    @ti.kernel
    def shift_by(by: float):
        for i in x:
            x[i] += ti.sin(by + i)

    for k in range(6 + size // 2):
        (shift_by if is_repaired else shift)(0.5 * k)
    return x.to_numpy()


def chain_of_passes(size: int, is_repaired: bool) -> Any:
    a, b, c = (ti.field(float, (64 * size, 2048)) for _ in range(3))
    a.fill(1)

    @ti.kernel
    def mix(x: ti.template(), y: ti.template(), z: ti.template()):
        for i, j in z:
            z[i, j] = 0.5 * x[i, j] + 0.25 * y[i, j] + 0.125

    with ti.fuse() if is_repaired else contextlib.nullcontext():
        for x, y, z in [(a, b, c), (c, a, b), (b, c, a)] * size:
            mix(x, y, z)  # advice: fuse
    return a.to_numpy()


def copy_at_every_step(size: int, is_repaired: bool) -> Any:
    x = ti.field(float, (32 * size, 1024))

    @ti.kernel
    def heat():
        for i, j in x:
            x[i, j] += 0.5

    history = []
    for _ in range(8 * size):
        heat()
        history.append(x.to_numpy(copy=not is_repaired)[3, 4])  # advice: copies
    return history


def loop_in_python(size: int, is_repaired: bool) -> Any:
    n = 32768 * size
    x = ti.field(float, n)

    @ti.kernel
    def set_up():
        for i in x:
            x[i] = i % 9

    if is_repaired:
        set_up()
    else:
        for i in range(n):
            x[i] = i % 9  # advice: elements
    return x.to_numpy()


def launch_for_each_element(size: int, is_repaired: bool) -> Any:
    n = 8192 * size
    x = ti.field(float, n)

    @ti.kernel
    def set_one(i: int):
        x[i] = ti.sqrt(i)

    @ti.kernel
    def set_all():
        for i in x:
            x[i] = ti.sqrt(i)

    if is_repaired:
        set_all()
    else:
        for i in range(n):
            set_one(i)  # advice: launches
    return x.to_numpy()


Program = Callable[[int, bool], Any]
PROGRAMS: list[Program] = [
    column_major_reads,
    one_member_of_many,
    relaxation_in_place,
    steps_inside_the_kernel,
    short_outer_loop,
    scattered_work,
    sum_in_f64,
    number_as_template,
    chain_of_passes,
    copy_at_every_step,
    loop_in_python,
    launch_for_each_element,
]
OPTIONS: dict[str, Any] = {"offline_cache": False}  # Of ti.init.
SIZE = 64


class Run(NamedTuple):
    seconds: float
    result: Any


def run(program: Program, is_repaired: bool) -> Run:
    ti.init(**OPTIONS)
    clock = time.process_time if OPTIONS.get("cpu_max_num_threads") == 1 else time.perf_counter
    start = clock()
    result = program(SIZE, is_repaired)
    return Run(clock() - start, result)


def profiled(program: Program, is_repaired: bool) -> Run:
    with ti.profile(show=False):
        return run(program, is_repaired)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--overhead", action="store_true")
    parser.add_argument("--one-thread", action="store_true", help="and count processor time")
    options = parser.parse_args()
    if options.one_thread:
        OPTIONS.update(cpu_max_num_threads=1)
    with tempfile.TemporaryDirectory() as cache:
        if options.overhead:
            OPTIONS.update(offline_cache=True, offline_cache_file_path=cache)
        for program in PROGRAMS:
            if options.names and program.__name__ not in options.names:
                continue
            pairs = [
                (profiled(program, False), run(program, False))
                if options.overhead
                else (run(program, False), run(program, True))
                for _ in range(3 + options.overhead)
            ]
            np.testing.assert_allclose(*(each.result for each in pairs[0]), rtol=1e-3, atol=1e-3)
            slow, fast = (min(each.seconds for each in side) for side in zip(*pairs, strict=True))
            print(
                f"{program.__name__:26}{slow:8.3f} s {fast:8.3f} s {slow / fast:8.2f}x", flush=True
            )


if __name__ == "__main__":
    main()
