"""Checks the cases of a range of seeds, and prints each failure, shrunk.

cd tests && python -m differential.hunt FIRST END
"""

import argparse
import math
import random
import sys
import time

from .generator import generate
from .runner import CONFIGURATIONS, check
from .scalars import UndefinedError
from .shrinker import shrink


def sample(seed, count):
    """Scalar code on one thread, and `count` other configurations."""
    return (CONFIGURATIONS[0], *random.Random(seed).sample(CONFIGURATIONS[1:], count))


def explain(case, failure):
    """The failure of a smaller case, which is printed so that a test can hold it."""
    # Opaque arrays need the first configuration to be compared with.
    baseline = CONFIGURATIONS[:1] if any(array.opaque for array in case.arrays) else ()
    configurations = tuple(dict.fromkeys((*baseline, failure.configuration)))

    def still_fails(smaller, expected):
        nonlocal failure
        if expected.needs_one_thread and failure.configuration.threads > 1:
            return False
        found = check(smaller, configurations, expected)
        if found is None or found[:2] != failure[:2]:
            return False
        failure = found
        return True

    case = shrink(case, still_fails)
    return f"{failure}\n{case!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--no-shrink", action="store_true", help="only list the failures")
    others = len(CONFIGURATIONS) - 1
    parser.add_argument("--sample", type=int, default=others, help="configurations for each case")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    options = parser.parse_args()
    checked = failed = 0
    deadline = time.monotonic() + options.seconds
    for seed in range(options.first, options.end):
        if time.monotonic() > deadline:
            break
        case = generate(seed)
        try:
            failure = check(case, sample(seed, options.sample))
        except UndefinedError:
            continue
        checked += 1
        if failure:
            failed += 1
            print(
                f"seed {seed}:",
                failure if options.no_shrink else explain(case, failure),
                flush=True,
            )
    print(f"{failed} of {checked} cases failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
