"""Checks the cases of a range of seeds, and prints each failure, shrunk.

cd tests && python -m differential.hunt FIRST END
"""

import argparse
import collections
import contextlib
import math
import multiprocessing
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from . import generator, runner, strays
from .reference import evaluate
from .runner import CONFIGURATIONS, Configuration, Failure, check
from .scalars import UndefinedError
from .shrinker import shrink

CASES_FOR_A_CHILD = 500


def _baseline(case):
    """Opaque arrays need the first configuration to be compared with."""
    return CONFIGURATIONS[:1] if any(array.opaque for array in case.arrays) else ()


def explain(case, failure):
    """The failure of a smaller case, which is printed so that a test can hold it."""
    configurations = (*_baseline(case), failure.configuration)

    def still_fails(smaller, expected):
        nonlocal failure
        if failure.configuration not in runner.fitting(configurations, expected):
            return False
        found = check(smaller, configurations, expected)
        if found is None or found[:2] != failure[:2]:
            return False
        failure = found
        return True

    case = shrink(case, still_fails)
    return f"{failure}\n{case!r}"


def _check_seeds(seeds, choose, generate, parent):
    """Tells the parent of each run before it starts, and of each case's end."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            runner.limit_time()
            case = generate(seed)
            try:
                expected = evaluate(case)
            except UndefinedError:
                continue
            configurations = runner.fitting(choose(seed, case), expected)
            path = Path(folder, f"case{seed}.py")
            announce = partial(lambda seed, configuration: parent.send((seed, configuration)), seed)
            parent.send((seed, runner.compare(case, expected, configurations, path, announce)))


def events(seeds, choose, generate):
    """Yields a seed with each configuration that it runs under, and then with any failure.

    A child checks many cases, since starting one costs more than most cases do.
    """
    context = multiprocessing.get_context("fork")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        batch, seeds = seeds[:CASES_FOR_A_CHILD], seeds[CASES_FOR_A_CHILD:]
        arguments = (batch, choose, generate, sender)
        child = context.Process(target=_check_seeds, args=arguments, daemon=True)
        child.start()
        sender.close()
        seed, latest = batch[0], None
        with contextlib.suppress(EOFError):
            while True:
                seed, latest = receiver.recv()
                yield seed, latest
        child.join()
        if child.exitcode != 0:
            if not isinstance(latest, Configuration):
                raise RuntimeError(f"making or evaluating a case failed, from seed {seed} on")
            yield seed, Failure(latest, "crash", f"exit status {child.exitcode}")
            seeds = range(seed + 1, seeds.stop)


def _kind(configuration):
    if configuration.arch != "cpu":
        return configuration.arch
    return "scalar" if configuration.lanes == 1 else "vector"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--no-shrink", action="store_true", help="only list the failures")
    everything = len(CONFIGURATIONS)
    parser.add_argument("--sample", type=int, default=everything, help="configurations a case")
    parser.add_argument("--arch", help="run on this back end, and not on the CPU's own")
    parser.add_argument("--tier", help="run every configuration with this cpu_tier")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    parser.add_argument("--wild", action="store_true", help="let indices leave their arrays")
    options = parser.parse_args()
    generate = (strays if options.wild else generator).generate

    def choose(seed, case):
        rng = random.Random(seed)
        chosen = [*_baseline(case), *rng.sample(CONFIGURATIONS, options.sample)]
        if options.tier:
            chosen = [each._replace(tier=options.tier) for each in chosen]
        if options.arch:
            chosen = [Configuration(0, 2, options.arch)]
        if options.wild:  # Only a call that does not raise has its whole answer compared.
            return [
                each._replace(drops_writes=not each.checks_bounds and rng.random() < 0.6)
                for each in chosen
            ]
        return chosen

    checked, failed = collections.defaultdict(set), 0
    deadline = time.monotonic() + options.seconds
    for seed, event in events(range(options.first, options.end), choose, generate):
        if isinstance(event, Configuration):
            if time.monotonic() > deadline:
                break
            checked[_kind(event)].add(seed)
        elif event:
            failed += 1
            report = event if options.no_shrink else explain(generate(seed), event)
            print(f"seed {seed}: {report}", flush=True)
    counts = ", ".join(f"{len(seeds)} as {kind} code" for kind, seeds in checked.items())
    print(f"{failed} of {len(set().union(*checked.values()))} cases failed; {counts}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
