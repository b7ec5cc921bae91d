"""Saving a field of 1 GiB beside `numpy.save`, with and without waiting for the disk.

python benchmarks/checkpoints.py [FOLDER]
"""

import os
import resource
import sys
import tempfile
import time

import numpy as np

import liangyi as ti


def main() -> None:
    ti.init()
    x = ti.field(ti.f32, (2**14, 2**14))
    view = x.to_numpy(copy=False)
    np.random.default_rng(0).random(out=view, dtype=np.float32)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = []
    with tempfile.TemporaryDirectory(dir=(sys.argv[1:] or ["."])[0]) as folder:
        ours, theirs = os.path.join(folder, "a.npz"), os.path.join(folder, "b.npy")
        for turn in range(4):
            start = time.perf_counter()
            ti.checkpoint.save(ours, x=x)
            saved = time.perf_counter() - start
            if turn == 3:
                growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024
                assert np.array_equal(np.load(ours)["x"], view)
            os.remove(ours)
            start = time.perf_counter()
            with open(theirs, "wb") as file:
                np.save(file, view)
                file.flush()
                written = time.perf_counter() - start
                os.fsync(file.fileno())
            times.append((saved, written, time.perf_counter() - start))
            os.remove(theirs)
    saved, written, synced = np.median(times, axis=0)
    print(f"{saved:.2f} s, and {growth:.0f} MiB more memory")
    print(
        f"{saved / written:.2f} times numpy.save, and {saved / synced:.2f} times that with a sync"
    )


if __name__ == "__main__":
    main()
