"""Deep recursion, and what happens past the end of the stack."""

import os
import resource
import threading

import pytest

import liangyi as ti

DEPTH = 100_000


@ti.real_func
def chain(n: ti.i32, shows: ti.template()) -> ti.i32:
    if n == 0:
        return 0
    if ti.static(shows):
        print(end="")
    kept = ti.Vector([n * k for k in range(1, 41)])  # It makes each frame large.
    below = chain(n - 1, shows)
    return (3 * below + kept[below % 40]) % 1000003


def expected(depth):
    value = 0
    for n in range(1, depth + 1):
        value = (3 * value + n * (value % 40 + 1)) % 1000003
    return value


@ti.kernel
def fill(out: ti.types.ndarray(), n: int, shows: ti.template()):
    for i in range(chain(n, False) * 0 + out.shape[0]):
        out[i] = chain(n, shows)


@pytest.mark.parametrize("arch", [ti.cpu, ti.cc], ids=str)
def test_a_hundred_thousand_deep_on_every_thread(arch):
    ti.init(arch=arch, cpu_max_num_threads=2, always_share=True)
    out = ti.ndarray(int, 20)
    threading.stack_size(256 << 10)
    try:
        fill(out, 1, False)
        caller = threading.Thread(target=fill, args=(out, DEPTH, False))
        caller.start()
    finally:
        threading.stack_size(0)
    caller.join()
    assert out.to_numpy().tolist() == [expected(DEPTH)] * 20


@pytest.mark.parametrize("shows", [False, True], ids=["silent", "printing"])
def test_past_the_stack_the_error_says_how_to_get_more(shows):
    @ti.kernel
    def once(n: int) -> int:
        return chain(n, shows)

    ti.init(cpu_stack_limit=1 << 20)
    for _ in range(2):
        message = r"(?s)test_recursion\.py.*'once'.*too deep.*1 MiB.*cpu_stack_limit=4194304"
        with pytest.raises(ti.TaichiRuntimeError, match=message):
            once(DEPTH)
        assert once(100) == expected(100)
    ti.init(cpu_stack_limit=64 << 20)
    assert once(DEPTH) == expected(DEPTH)


def test_the_error_comes_also_once_a_library_has_taken_over_faults(python):
    program = """
        import faulthandler
        import liangyi as ti

        ti.init(cpu_stack_limit=1 << 20)
        faulthandler.enable()

        @ti.real_func
        def endless(n: ti.i32) -> ti.i32:
            return endless(n + 1) * 3 % 7

        @ti.kernel
        def start() -> int:
            return endless(0)

        try:
            start()
        except ti.TaichiRuntimeError as error:
            print(error)
    """
    done = python(program)
    assert "too deep" in done.stdout and "Segmentation" not in done.stderr


def test_an_endless_recursion_gives_its_memory_back():
    def resident_bytes():
        with open("/proc/self/statm") as numbers:
            return int(numbers.read().split()[1]) * resource.getpagesize()

    ti.init(cpu_max_num_threads=1)
    out = ti.ndarray(int, 1)
    fill(out, 1, False)
    before = resident_bytes()
    with pytest.raises(ti.TaichiRuntimeError, match="256 MiB"):
        fill(out, -1, False)
    assert resident_bytes() - before < 64 << 20


def test_a_forked_child_recurses_too():
    ti.init(cpu_max_num_threads=1)
    out = ti.ndarray(int, 1)
    fill(out, 10, False)
    if (child := os.fork()) == 0:
        try:
            fill(out, DEPTH, False)
        finally:
            os._exit(out[0] != expected(DEPTH))
    assert os.waitpid(child, 0)[1] == 0
