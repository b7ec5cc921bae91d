"""Long runs, which must leave memory flat and answers right. Each has a short form too."""

import gc
import subprocess
import sys
import textwrap
import time

import pytest

import liangyi as ti
from liangyi._base import programs


def sizes(short, long):
    return pytest.mark.parametrize("size", [short, pytest.param(long, marks=pytest.mark.long)])


MEASURE = """
import gc, os

def holdings():
    gc.collect()
    files, threads = (len(os.listdir(f"/proc/self/{what}")) for what in ("fd", "task"))
    with open("/proc/self/statm") as statm, open("/proc/self/maps") as maps:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024
        return resident, len(maps.readlines()), files, threads

for k in range(SIZE):
    if k == SIZE // 5:
        before = holdings()
    once(k)
print(*(after - earlier for after, earlier in zip(holdings(), before)))
"""


@pytest.fixture
def soak(python):
    """Calls the source's `once(k)` many times. After the first fifth, nothing may pile up."""

    def run(source, size):
        prelude = f"import numpy as np\nimport liangyi as ti\nSIZE = {size}\n"
        done = python(prelude + textwrap.dedent(source) + MEASURE, env={"LIANGYI_VERIFY": "0"})
        kilobytes, mappings, files, threads = map(int, done.stdout.split())
        print(f"{size:,} rounds: {kilobytes:+} KiB, {mappings:+} mappings")
        assert kilobytes < 4096
        assert mappings < 16
        assert max(files, threads) <= 0

    return run


@sizes(200_000, 10_000_000)
def test_launches(size, soak):
    source = """
        ti.init()
        x, ones = ti.field(ti.i32, 16), np.ones(16, np.int32)

        @ti.kernel
        def add(field: ti.template(), array: ti.types.ndarray(), k: int) -> ti.math.ivec2:
            for i in field:
                field[i] += array[i]
            return [field[3], k]

        @ti.kernel
        def count(field: ti.template(), array: ti.types.ndarray()) -> int:
            for i in field:
                field[i] += array[i]
            return field[3]

        def once(k):
            assert (count(x, ones) if k % 100 else add(x, ones, k).x) == k + 1
    """
    soak(source, size)


@sizes(40, 1000)
def test_init_and_reset(size, soak):
    source = """
        @ti.kernel
        def total(x: ti.template()) -> int:
            s = 0
            for i in x:
                s += x[i]
            return s

        def once(k):
            ti.init(cpu_max_num_threads=3, always_share=True, offline_cache=k % 2 == 0)
            x = ti.field(ti.i32, 100_000)
            x.fill(k)
            assert total(x) == 100_000 * k
            ti.reset()
    """
    soak(source, size)


@sizes(100, 5000)
def test_kernels_made_and_dropped(size, soak):
    source = """
        ti.init(offline_cache=False)

        def once(k):
            tree, x = ti.FieldsBuilder(), ti.field(ti.i32)
            tree.dense(ti.i, 50_000).place(x)
            tree.finalize()

            @ti.kernel
            def fill() -> int:
                for i in x:
                    x[i] = i + k
                return x[7]

            assert fill() == 7 + k
            gc.collect(0)
    """
    soak(source, size)


def test_the_code_of_dropped_kernels_is_freed():
    ti.init(offline_cache=False)

    def made(k):
        @ti.kernel
        def constant() -> int:
            return k

        assert constant() == k
        return constant

    kept = made(-1)
    for k in range(300):
        made(k)
        gc.collect(1)
    assert programs.current().executable_count < 100
    assert kept() == -1


@sizes(4, 100)
def test_eight_threads_compile_and_launch(size, python):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import liangyi as ti

        ti.init(cpu_max_num_threads=3, always_share=True)

        @ti.kernel
        def count(values: ti.types.ndarray(), bins: ti.types.ndarray(), period: ti.template()):
            for i in values:
                bins[values[i] % period] += 1

        def work(thread):
            rng = np.random.default_rng(thread)
            for k in range({size}):
                # Some are compiled by one thread alone, and some by several at once.
                period = 2 + k + {size} * thread * (k % 2)
                values = rng.integers(0, 10**6, 20_000, np.int32)
                bins = ti.ndarray(ti.i32, period)
                for _ in range(10):
                    count(values, bins, period)
                expected = 10 * np.bincount(values % period, minlength=period)
                assert (bins.to_numpy() == expected).all()
            return 1

        with ThreadPoolExecutor(8) as pool:
            print(sum(pool.map(work, range(8))))
    """
    assert python(source).stdout == "8\n"


@sizes(8, 200)
def test_ctrl_c_at_any_moment_of_a_first_call(size, python):
    source = f"""
        import random, signal, sys, time
        import numpy as np
        import liangyi as ti

        ti.init(cpu_max_num_threads=2, always_share=True, offline_cache=False)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        recursion_limit = sys.getrecursionlimit()
        x = ti.field(ti.i32, 20_000)

        @ti.func
        def scramble(h, k):
            return (h * 31 + k) % 1009

        @ti.kernel
        def total(salt: ti.template()) -> int:
            s = 0
            for i in x:
                h = i
                for k in ti.static(range(30)):
                    h = scramble(h, k + salt)
                s += h
            return s

        def expected(salt):
            h = np.arange(20_000)
            for k in range(30):
                h = (h * 31 + k + salt) % 1009
            return h.sum()

        total(-1)
        start = time.process_time()
        total(-2)
        usual = time.process_time() - start
        rng, interrupted = random.Random(0), 0
        for salt in range({size}):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-6 + usual * rng.random() ** 3)
                total(salt)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted += 1
            assert total(salt) == expected(salt)
            x[0] = salt  # It is Python scope again.
            assert sys.getrecursionlimit() == recursion_limit
        print(interrupted)
    """
    interrupted = int(python(source).stdout)
    print(f"{interrupted} of {size} first calls were interrupted")
    assert interrupted > size / 3


@sizes(6, 300)
def test_ctrl_c_during_a_long_kernel(size, python):
    source = f"""
        import random, signal
        import numpy as np
        import liangyi as ti

        ti.init(cpu_max_num_threads=2, always_share=True)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        dense, sparse = ti.field(ti.i64, 4096), ti.field(ti.i64)
        blocks = ti.root.pointer(ti.i, 256)
        blocks.dense(ti.i, 16).place(sparse)

        @ti.kernel
        def count(bins: ti.template(), n: ti.i64) -> ti.i64:
            total = ti.i64(0)
            for i in range(n):
                bins[i * i % 4096] += 1
                total += i
            return total

        n, rng = 100_000, random.Random(0)
        expected = np.bincount(np.arange(n) ** 2 % 4096, minlength=4096)
        for k in range(-2, {size}):
            bins = (dense, sparse)[k % 2]
            if k >= 0:
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.005 + 0.02 * rng.random())
                    count(bins, 10**15)  # Days of work.
                except KeyboardInterrupt:
                    print("interrupted")
            dense.fill(0)
            blocks.deactivate_all()
            assert count(bins, n) == n * (n - 1) // 2
            assert np.array_equal(bins.to_numpy(), expected)
    """
    assert python(source).stdout == "interrupted\n" * size


WORKER = """
import sys
import liangyi as ti

@ti.kernel
def affine(x: int, k: ti.template()) -> int:
    return x * k + 1

for turn in range(int(sys.argv[1])):
    # So small a cache is trimmed all the time.
    ti.init(offline_cache_file_path="cache", offline_cache_max_size_of_files=20_000)
    for k in range(24):
        assert affine(turn, k) == turn * k + 1
        print(flush=True)
"""


@sizes(1, 20)
def test_processes_killed_while_sharing_a_cache(size, python, tmp_path):
    python(WORKER, "program.py", "0")
    command = [sys.executable, "program.py", "1000"]
    for turn in range(size):
        workers = [
            subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(3)
        ]
        for k, worker in enumerate(workers):
            with worker:
                worker.stdout.read(1 + (7 * turn + 11 * k) % 30)
                time.sleep(0.0007 * (turn % 10))
                worker.kill()
        assert [worker.returncode for worker in workers] == [-9] * 3
    assert list((tmp_path / "cache").rglob("*.kernel"))
    assert python(WORKER, "program.py", "2").stderr == ""
