"""Runs pickled cases on Taichi, in an interpreter that has it. See `against_taichi`."""

import os
import pickle
import sys
import tempfile
from pathlib import Path

CASES_FOR_A_PROGRAM = 20  # Starting one takes longer than a case does.
OPTIMISATIONS = ("advanced_optimization", "cache_loop_invariant_global_vars", "cfg_optimization")


def main():
    replies = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    import taichi as ti

    sys.modules["liangyi"] = ti
    from . import runner

    with tempfile.TemporaryDirectory() as folder:
        optimises = True
        for number in range(sys.maxsize):
            was_optimising = optimises
            try:
                case, optimises = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            runner.limit_time()
            if number % CASES_FOR_A_PROGRAM == 0 or optimises != was_optimising:
                options = dict.fromkeys(OPTIMISATIONS, optimises)
                ti.init(
                    ti.cpu, cpu_max_num_threads=1, fast_math=False, offline_cache=False, **options
                )
            path = Path(folder, f"case{number}.py")
            path.write_text(runner.module_source(case))
            try:
                reply = runner.run(case, path)
            except Exception as error:
                reply = f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    main()
