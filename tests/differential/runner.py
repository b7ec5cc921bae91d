"""Runs a case as compiled code, in a child process, and compares it with the reference."""

import contextlib
import ctypes
import dataclasses
import io
import mmap
import multiprocessing
import re
import runpy
import signal
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

import liangyi as ti
from liangyi import _core

from .reference import Outcome, evaluate

SECONDS_FOR_A_CASE = 120
GPUS = ("cuda", "vulkan", "opengl", "metal")
STATED_LIMITS = "cannot run arithmetic on f64|has no 64-bit atomics"  # Of shaders.
CANARY = 0xA5
NO_RESERVE = 0x4000  # MAP_NORESERVE


class Configuration(NamedTuple):
    """Options for `ti.init`. Another back end adds its own to `CONFIGURATIONS`."""

    lanes: int
    threads: int
    arch: str = "cpu"
    checks_bounds: bool = False
    cache_bytes: int = 0  # At 1, every store that can bypasses the caches.
    instruction_set: str = "native"
    schedule_seed: int = 0  # Unless it is 0, schedules are drawn from it and the case's source.
    drops_writes: bool = False
    tier: str = "compiled"
    interprets: bool = False  # The frontend IR is run as it is, with no pass between.
    checks_faults: bool = False  # NaN and races.

    @property
    def refused_strays(self):
        return (
            {"read", "write"} if self.checks_bounds else set() if self.drops_writes else {"write"}
        )


FRONTEND = Configuration(0, 1, tier="interpreted", interprets=True)
CHECKED = Configuration(0, 2, tier="interpreted", checks_faults=True)
CONFIGURATIONS = (
    *(Configuration(lanes, threads) for lanes in (1, 0, 4, 8, 16) for threads in (1, 2, 5)),
    Configuration(2, 2),
    Configuration(32, 1),
    Configuration(64, 2),
    Configuration(0, 2, cache_bytes=1),
    Configuration(4, 1, cache_bytes=1),
    Configuration(8, 1, checks_bounds=True),
    *(Configuration(0, 2, instruction_set=name) for name in _core.instruction_sets()),
    *(
        Configuration(0, 1, cache_bytes=1, instruction_set=name)
        for name in _core.instruction_sets()
    ),
    Configuration(0, 1, schedule_seed=1),
    Configuration(0, 2, schedule_seed=2),
    Configuration(0, 2, cache_bytes=1, schedule_seed=3),
    Configuration(0, 5, schedule_seed=4),
    *(Configuration(lanes, 2, tier="interpreted") for lanes in (0, 1, 4)),
    Configuration(0, 1, cache_bytes=1, schedule_seed=5, tier="interpreted"),
    *(Configuration(lanes, 1, tier="taken_over") for lanes in (0, 1)),
    FRONTEND,
    CHECKED,
)


class Failure(NamedTuple):
    configuration: Configuration
    kind: str  # "wrong", "crash" or the name of an exception.
    detail: str


class _Fenced:
    """A NumPy array among canaries, with one end against a page that cannot be touched."""

    def __init__(self, data, kind, fence_after):
        gaps = 2 if kind == "strided" else 1
        size, page = data.nbytes * gaps, mmap.PAGESIZE
        room = (size // page + 2) * page
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for fence in (0, page + room):
            address = ctypes.c_void_p(memory.ctypes.data + fence)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        self.bytes = memory[page:-page]
        self.bytes[:] = CANARY
        flat = (self.bytes[-size:] if fence_after else self.bytes[:size]).view(data.dtype)[::gaps]
        self.array = flat.reshape(data.shape, order="F" if kind == "fortran" else "C")
        if kind == "reversed":
            self.array = self.array[::-1]
        self.array[...] = data

    def check_canaries(self):
        """Overwrites the array."""
        self.array[..., None].view(np.uint8)[...] = CANARY
        assert (self.bytes == CANARY).all(), "a write landed outside an array"


def _vast(data):
    """A copy whose rows lie so far apart that offsets need 64 bits. Little of it is ever mapped."""
    row = max(2**32 // max(len(data) - 1, 1), data[0].size) * data.itemsize
    memory = mmap.mmap(-1, row * (len(data) - 1) + data.nbytes, mmap.MAP_PRIVATE | NO_RESERVE)
    array = np.ndarray(data.shape, data.dtype, memory, strides=(row, *data.strides[1:]))
    array[...] = data
    return array


def _make_field(array, dtype):
    """The field, and any neighbours that share its memory and must stay zero."""

    def declare(**options):
        if array.element:
            return ti.Vector.field(*array.element, dtype, **options)
        return ti.field(dtype, **options)

    axes = ti.axes(*range(len(array.shape)))
    if array.kind == "soa" and array.element:
        return declare(shape=array.shape, layout=ti.Layout.SOA), []
    if array.kind == "transposed":
        return declare(shape=array.shape, order="ijkl"[: len(array.shape)][::-1]), []
    if array.kind == "interleaved":
        field, neighbour = declare(), ti.field(dtype)
        ti.root.dense(axes, array.shape).place(field, neighbour)
        return field, [neighbour]
    if array.kind == "quantised":
        field, word = ti.field(ti.types.quant.int(32)), ti.BitpackedFields(32)
        word.place(field)
        ti.root.dense(axes, array.shape).place(word)
        return field, []
    if array.kind in ("blocked", "sparse"):
        field = declare()
        block = [next(size for size in (8, 4, 3, 2, 1) if n % size == 0) for n in array.shape]
        blocks = [n // size for n, size in zip(array.shape, block, strict=True)]
        outer = ti.root.pointer if array.kind == "sparse" else ti.root.dense
        outer(axes, blocks).dense(axes, block).place(field)
        return field, []
    return declare(shape=array.shape), []


def module_source(case):
    """The case as a module, which lacks only its fields."""
    parameters = [f"{name}: ti.{dtype}" for name, dtype, _ in case.scalars]
    for array in case.arrays:
        element = f"ti.{array.dtype}"
        if array.element:
            element = f"ti.types.vector({array.element[0]}, {element})"
        if array.is_argument:
            parameters.append(f"{array.name}: ti.types.ndarray({element}, {len(array.shape)})")
    source = case.source.replace("def main()", f"def main({', '.join(parameters)})")
    return f"import liangyi as ti\n{source}"


def start(case, configuration):
    seed = configuration.schedule_seed
    ti.init(
        arch=getattr(ti, configuration.arch),
        lanes=configuration.lanes,
        cpu_max_num_threads=configuration.threads,
        fast_math=case.fast_math,
        check_out_of_bound=configuration.checks_bounds,
        drop_out_of_bound_writes=configuration.drops_writes,
        always_share=True,
        cpu_cache_bytes=configuration.cache_bytes,
        cpu_instruction_set=configuration.instruction_set,
        schedule_seed=seed and zlib.crc32(case.source.encode(), seed),
        cpu_tier=configuration.tier,
        interpret=configuration.interprets,
        check_nan=configuration.checks_faults,
        check_races=configuration.checks_faults,
        verify=True,
        offline_cache=False,
        log_level="error",
        enable_fallback=False,
    )


def run(case, path, fence_after=True):
    """`path` holds the case's `module_source`."""
    data, fenced, neighbours = {}, {}, []
    for array in case.arrays:
        dtype = getattr(ti, array.dtype)
        if array.inside:
            data[array.name] = data[array.inside[0]][array.inside[1] :]
        elif array.kind == "ndarray":
            element = ti.types.vector(*array.element, dtype) if array.element else dtype
            data[array.name] = ti.ndarray(element, array.shape)
        elif array.kind == "vast":
            data[array.name] = _vast(array.initial())
        elif array.is_argument:
            fenced[array.name] = _Fenced(array.initial(), array.kind, fence_after)
            data[array.name] = fenced[array.name].array
        else:
            data[array.name], more = _make_field(array, dtype)
            neighbours += more
    for array in case.arrays:
        if not isinstance(data[array.name], np.ndarray):
            data[array.name].from_numpy(array.initial())

    main = runpy.run_path(str(path), data)["main"]
    arguments = [data[array.name] for array in case.arrays if array.is_argument]
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            result = main(*(value for _, _, value in case.scalars), *arguments)
            ti.sync()
        arrays = {
            k: v.copy() if isinstance(v, np.ndarray) else v.to_numpy() for k, v in data.items()
        }
    finally:
        for array in fenced.values():
            array.check_canaries()
        assert not any(field.to_numpy().any() for field in neighbours), "a write hit another field"
    return Outcome(arrays, result, printed.getvalue())


def difference(expected, found):
    """Describes the first one, if any. All NaNs count as equal, and so do the two zeros."""
    for name, wanted in expected.arrays.items():
        got = found.arrays[name]
        wrong = np.argwhere((wanted != got) & ((wanted == wanted) | (got == got)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            return f"{name}{list(at)} is {got[at]}, not {wanted[at]} ({len(wrong)} elements differ)"
    for what in ("result", "printed"):
        wanted, got = getattr(expected, what), getattr(found, what)
        if wanted != got and (wanted == wanted or got == got):
            return f"{what} is {got!r}, not {wanted!r}"
    return None


def _in_any_order(outcome):
    return dataclasses.replace(outcome, printed=sorted(outcome.printed.splitlines()))


def fitting(configurations, expected):
    """Those under which the case has one answer."""
    fit = [c for c in configurations if not (c.arch in GPUS and expected.order_matters)]
    if expected.needs_one_thread:
        fit = [c._replace(threads=1) for c in fit]
    return list(dict.fromkeys(fit))


def compare(case, expected, configurations, path, announce=lambda configuration: None):
    """The first failure, or None. It runs in this process."""
    path.write_text(module_source(case))
    opaque = [array.name for array in case.arrays if array.opaque]
    unknown = set(opaque)
    for configuration in configurations:
        announce(configuration)
        must_raise = expected.strays & configuration.refused_strays
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                start(case, configuration)
                found = run(case, path, fence_after=configuration.threads != 2)
        except Exception as error:
            if expected.divides_by_zero and "integer division by zero" in str(error):
                continue
            if must_raise and "is out of bounds for" in str(error):
                continue
            if configuration.checks_faults and re.search(" makes (nan|inf) in ", str(error)):
                continue
            if expected.order_matters and "two iterations race on" in str(error):
                continue
            if case.may_stray and isinstance(error, ti.TaichiCompilationError):
                # The access need not run, and the reference sees only those that do.
                if "whenever this runs" in str(error):
                    continue
            if configuration.arch in GPUS and re.search(STATED_LIMITS, str(error)):
                continue
            return Failure(configuration, type(error).__name__, str(error))
        if expected.divides_by_zero:
            return Failure(configuration, "wrong", "a division by zero went unreported")
        if must_raise:
            return Failure(configuration, "wrong", "an index out of range went unreported")
        wanted = expected
        if configuration.arch in GPUS:  # Its own functions differ from ours.
            found.arrays.update({name: expected.arrays[name] for name in opaque})
            wanted, found = _in_any_order(expected), _in_any_order(found)
        elif configuration.instruction_set == "sse4":  # Without FMA, so do ours.
            found.arrays.update({name: expected.arrays[name] for name in opaque})
        else:  # The first configuration sets these for the others.
            expected.arrays.update({name: found.arrays[name] for name in unknown})
            unknown = ()
        if detail := difference(wanted, found):
            return Failure(configuration, "wrong", detail)
    return None


def limit_time():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(SECONDS_FOR_A_CASE)


def _compare(case, expected, configurations, path, parent):
    limit_time()
    parent.send(compare(case, expected, configurations, path, parent.send))


def check(case, configurations=CONFIGURATIONS, expected=None):
    """The first failure, or None. Raises UndefinedError for a case with no single answer."""
    expected = expected or evaluate(case)
    if not (configurations := fitting(configurations, expected)):
        return None
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.py")
        child = context.Process(
            target=_compare, args=(case, expected, configurations, path, sender)
        )
        child.start()
        sender.close()
        latest = configurations[0]
        with contextlib.suppress(EOFError):
            while isinstance(latest, Configuration):
                latest = receiver.recv()
        child.join()
    if isinstance(latest, Configuration):
        return Failure(latest, "crash", f"exit status {child.exitcode}")
    return latest
