"""Kernels among Python threads, forks and faults."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import liangyi as ti


def test_kernels_run_in_forked_workers(python):
    source = """
        import multiprocessing
        import numpy as np
        import liangyi as ti

        ti.init(arch=ti.cpu, cpu_max_num_threads=2, always_share=True)

        @ti.kernel
        def stripe(out: ti.types.ndarray(), period: ti.i32):
            for i in out:
                out[i] = i % period

        def job(period):
            # The children compile too: the parent has seen only i32.
            out = np.zeros(300_000, dtype=np.int64 if period == 7 else np.int32)
            stripe(out, period)
            return int(out.sum())

        before = job(3)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            forked = pool.map_async(job, [5, 7]).get(timeout=120)
        print([before, *forked, job(11)])
    """
    expected = [int((np.arange(300_000) % period).sum()) for period in (3, 5, 7, 11)]
    assert python(source).stdout == f"{expected}\n"


def test_forking_while_another_thread_compiles_and_launches(python):
    source = """
        import itertools, os, signal, threading
        import numpy as np
        import liangyi as ti

        ti.init(cpu_max_num_threads=2, always_share=True, offline_cache=False)

        @ti.kernel
        def total(a: ti.types.ndarray(), k: ti.template()) -> int:
            s = 0
            for i in a:
                s += a[i] * k
            return s

        ones = np.ones(100_000, np.int32)
        done = threading.Event()

        def churn():
            for k in itertools.count(100):
                assert total(ones, k) == k * ones.size
                if done.is_set():
                    return

        other = threading.Thread(target=churn)
        other.start()
        statuses = set()
        for k in range(20):
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                os._exit(total(ones, k) != k * ones.size)
            statuses.add(os.waitpid(child, 0)[1])
        done.set()
        print(statuses)
    """
    assert python(source).stdout == "{0}\n"


def test_threads_compile_and_launch_at_once():
    ti.init(cpu_max_num_threads=3, always_share=True)
    start = threading.Barrier(4)

    @ti.kernel
    def histogram(keys: ti.types.ndarray(), counts: ti.types.ndarray(), weight: ti.template()):
        for i in keys:
            counts[keys[i]] += weight

    def work(seed):
        keys = np.random.default_rng(seed).integers(0, 50, 40_000, dtype=np.int32)
        start.wait()
        for weight in (1, 2, 3 + seed) * 10:
            counts = np.zeros(50, np.int32)
            histogram(keys, counts, weight)
            np.testing.assert_array_equal(counts, weight * np.bincount(keys))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_memory_fault_names_the_kernel_and_the_process_goes_on(python):
    source = """
        import numpy as np
        import liangyi as ti

        ti.init(default_ip=ti.i64, cpu_max_num_threads=2, always_share=True, trust_indices=True)

        @ti.kernel
        def stray(a: ti.types.ndarray(), n: int) -> int:
            s = 0
            for i in range(n):
                s += a[i * 4096]
            return s

        a = np.ones(4097, np.int64)
        try:
            stray(a, 2**19)
        except ti.TaichiRuntimeError as error:
            print(error)
        print(stray(a, 2))
    """
    *_, place, message, result = python(source).stdout.splitlines()
    assert "kernel 'stray'" in message
    assert 'program.py", line 10' in place
    assert "restart the program" in message
    assert result == "2"


@pytest.mark.parametrize("fast_math", [True, False])
def test_denormals_are_flushed_only_inside_fast_kernels(fast_math):
    ti.init(fast_math=fast_math, cpu_max_num_threads=2, always_share=True)

    @ti.kernel
    def scale(a: ti.types.ndarray(), factor: ti.f32):
        for i in a:
            a[i] *= factor

    smallest = np.finfo(np.float32).smallest_normal
    a = np.full(100_000, smallest)
    scale(a, 0.5)
    half = smallest * np.float32(0.5)
    assert half.view(np.uint32) != 0
    assert (a.view(np.uint32) == (0 if fast_math else half.view(np.uint32))).all()
