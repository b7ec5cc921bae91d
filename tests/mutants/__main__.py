import collections
import faulthandler
import resource
import sys
import warnings

import liangyi as ti
from mutants import corpus
from mutants.judge import verdict_on
from mutants.mutate import mutant

SECONDS_FOR_ONE = 120


def main(first, end):
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for seed in range(first, end):
        if seed == first or seed % 100 == 0:
            ti.init(offline_cache=False, log_level=ti.ERROR, debug=seed // 100 % 4 == 3)
            names = corpus.surroundings()
        print(f"\rseed {seed} ", end="", file=sys.stderr, flush=True)  # For a crash or a hang.
        faulthandler.dump_traceback_later(SECONDS_FOR_ONE, exit=True)
        source = mutant(seed)
        verdict, details = verdict_on(source, names)
        counts[verdict] += 1
        if verdict == "failed":
            print(f"--- seed {seed}\n{source}\n{details}\n")
    print(
        *(f"{counts[verdict]} {verdict}" for verdict in ("refused", "compiled", "failed")), sep=", "
    )
    return 1 if counts["failed"] else 0


sys.exit(main(*map(int, sys.argv[1:])))
