"""Runs random cases on Liangyi and on the Taichi wheel, and accounts for each difference.

cd tests && python -m differential.against_taichi PYTHON_WITH_TAICHI FIRST END
"""

import argparse
import collections
import contextlib
import pickle
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from . import runner, scalars
from .generator import generate
from .reference import evaluate
from .scalars import UndefinedError
from .shrinker import shrink

SAME = "the same"
OURS = runner.Configuration(0, 1)
WIDER = {"i8": "i32", "u8": "u32", "i16": "i32", "u16": "u32", "f16": "f32"}
# Found with --shrink. They hold for as long as the generator gives these seeds the same cases.
STUDIED = {
    648: "Taichi's != is false for a NaN that the kernel computes",
    1464: "Taichi does not wrap a power of integer constants that overflows",
}


class Taichi:
    def __init__(self, python):
        self.command = [python, "-m", "differential.taichi_worker"]
        self.worker = None

    def run(self, case, optimises):
        """The outcome, or as text why there is none."""
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        if self.worker is None:
            self.worker = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=quiet)
        with contextlib.suppress(EOFError, BrokenPipeError):
            pickle.dump((case, optimises), self.worker.stdin)
            self.worker.stdin.flush()
            return pickle.load(self.worker.stdout)
        status, self.worker = self.worker.wait(), None
        return f"crash with status {status}"


def plain(case):
    """Without the views of NumPy arrays that Taichi refuses."""
    arrays = tuple(
        replace(array, kind="numpy") if array.is_argument and array.kind != "ndarray" else array
        for array in case.arrays
    )
    return replace(case, arrays=arrays, fast_math=False)


def fault(taichi, case, expected, optimises=True):
    """How Taichi departs from the reference, apart from printing and from its own functions."""
    found = taichi.run(case, optimises)
    if isinstance(found, str):
        return found
    found.arrays |= {
        array.name: expected.arrays[array.name] for array in case.arrays if array.opaque
    }
    detail = runner.difference(expected, replace(found, printed=expected.printed))
    return detail and f"wrong: {detail}"


def divides_by_zero(case):
    divisors = []

    def watching(divide):
        return lambda a, b: (divisors.append(b), divide(a, b))[1]

    names = ("floor_div", "mod", "raw_div", "raw_mod")
    with mock.patch.dict(scalars.BINARY, {name: watching(scalars.BINARY[name]) for name in names}):
        evaluate(case)
    return 0 in divisors


def widened(case):
    return replace(
        case,
        source=re.sub(r"\b[iuf](8|16)\b", lambda name: WIDER[name[0]], case.source),
        arrays=tuple(replace(a, dtype=WIDER.get(a.dtype, a.dtype)) for a in case.arrays),
        scalars=tuple((name, WIDER.get(dtype, dtype), x) for name, dtype, x in case.scalars),
    )


def tamed(case):
    """With small whole numbers for its data, and so no NaN or infinity to start from."""
    arrays = (replace(a, values="small") if a.values == "any" else a for a in case.arrays)
    return replace(case, arrays=tuple(arrays))


def agrees(taichi, case):
    """Even with Taichi's optimiser off, which has faults of its own."""
    try:
        return not fault(taichi, case, evaluate(case), optimises=False)
    except UndefinedError:
        return False


def verdict(taichi, case, expected):
    """A cause counts only if the case has it, or if taking it away makes the two agree."""
    found = fault(taichi, case, expected)
    if not found:
        return SAME
    if found.startswith("Taichi"):
        return f"Taichi refuses it: {found.partition(': ')[2]}"
    if divides_by_zero(case):
        return "an integer is divided by zero, which Taichi leaves undefined"
    if found.startswith(("crash", "RuntimeError")):
        return "Taichi crashes, or reports an internal error"
    if agrees(taichi, case):
        return "Taichi agrees once its optimiser is off"
    if (wide := widened(case)) != case and agrees(taichi, wide):
        return "Taichi agrees once 8-bit and 16-bit types are widened"
    if agrees(taichi, tamed(wide)):
        return "Taichi agrees once the data has no NaN, infinity or huge integer"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--shrink", action="store_true", help="cut down what is not explained")
    options = parser.parse_args()
    taichi, verdicts = Taichi(options.python), collections.Counter()

    def is_unexplained(smaller, outcome):
        return (fault(taichi, smaller, outcome, optimises=False) or "").startswith("wrong")

    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.end):
            case = plain(generate(seed))
            try:
                expected = evaluate(case)
            except UndefinedError:
                continue
            failure = runner.compare(case, expected, [OURS], Path(folder, f"case{seed}.py"))
            assert failure is None, f"seed {seed}: {failure}"
            found = verdict(taichi, case, expected) or STUDIED.get(seed)
            if found is None:
                case = shrink(case, is_unexplained) if options.shrink else case
                print(f"seed {seed}: {fault(taichi, case, evaluate(case))}", flush=True)
                print(f"{case!r}\n" if options.shrink else "", end="")
            verdicts[found or "unexplained"] += 1
    for reason, count in verdicts.most_common():
        print(f"{count:6} {reason}")
    return int("unexplained" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
