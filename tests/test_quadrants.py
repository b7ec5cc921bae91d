"""Programs that say `import quadrants`."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

import liangyi as qd
from liangyi.compat.quadrants import dispatch

Flag = qd.types.NDArray[qd.i32, 0]


@pytest.fixture(autouse=True)
def _init():
    qd.init(offline_cache=False, src_ll_cache=False, print_non_pure=False)


def test_run_answers_to_quadrants_here_and_in_children(python, tmp_path):
    (tmp_path / "site/quadrants").mkdir(parents=True)
    (tmp_path / "site/quadrants/__init__.py").write_text("")
    env = {"PYTHONPATH": str(tmp_path / "site"), "QD_DEFAULT_FP": "64"}
    source = """
        import builtins, subprocess, sys
        import liangyi
        liangyi.init()
        print(liangyi.cfg.default_fp)

        import quadrants as qd
        from quadrants.lang import impl
        from quadrants._kernels import tensor_to_ext_arr

        qd.init(arch=qd.cpu)
        qd.lang._template_mapper.__builtins__["__debug__"] = False
        qd._logging.warn = qd._logging._get_logging(qd._logging.WARN)
        qd._logging.warn("{} apples", 3)
        print(qd is liangyi, impl.current_cfg().default_fp, vars(builtins)["__debug__"], flush=True)
        subprocess.run([sys.executable, "-c", "import quadrants.math as m; print(m.__name__)"])
    """
    done = python(source, "-m", "liangyi", "run", "program.py", env=env)
    assert done.stdout == "f32\nTrue f64 True\nliangyi.math\n"
    assert "warning: 3 apples" in done.stderr
    mixed = python("import quadrants, liangyi; liangyi.compat.install()", check=False, env=env)
    assert "Quadrants has been imported already" in mixed.stderr


def test_its_names_stay_out_of_the_language():
    assert qd.QuadrantsSyntaxError is qd.TaichiSyntaxError
    assert qd.lang.impl.get_max_shared_memory_bytes(is_lowerbound_ok=True) == 0
    assert {"perf_dispatch", "graph_do_while", "QuadrantsSyntaxError"}.isdisjoint(dir(qd))


def test_shared_memory_of_a_gpu(gpu):
    size = qd.lang.impl.get_max_shared_memory_bytes(is_lowerbound_ok=False)

    @qd.kernel
    def use(count: qd.Template, out: qd.types.NDArray):
        qd.loop_config(block_dim=32)
        for i in range(32):
            pad = qd.simt.block.SharedArray((count,), qd.i32)
            pad[count - 1 - i] = i
            qd.simt.block.sync()
            out[i] = pad[count - 32 + i]

    out = np.zeros(32, np.int32)
    use(size // 4, out)
    assert out.tolist() == list(range(31, -1, -1))


@pytest.mark.parametrize("options", [{}, {"fastcache": True}, {"gpu_graph": True, "pure": False}])
def test_options_of_a_kernel(options):
    @qd.data_oriented
    class Counter:
        start = 1

        @qd.kernel(**options)
        def after(self, n: int) -> int:
            return self.start + n

    assert Counter().after(2) == 3


def test_copying_out():
    for source, copy, layout in [
        (qd.field(qd.i32, ()), qd._kernels.tensor_to_ext_arr, ()),
        (qd.ndarray(qd.i32, (2, 3)), qd._kernels.ndarray_to_ext_arr, ()),
        (qd.Vector.field(3, qd.i32, 2), qd._kernels.matrix_to_ext_arr, (True,)),
        (qd.Matrix.ndarray(3, 1, qd.i32, 2), qd._kernels.ndarray_matrix_to_ext_arr, (1, False)),
    ]:
        target = source.to_numpy()
        wanted = np.arange(1, target.size + 1).reshape(target.shape)
        source.from_numpy(wanted)
        copy(source, target, *layout)
        assert (target == wanted).all()
        with pytest.raises(ValueError, match="cannot copy the shape"):
            copy(source, np.zeros(7), *layout)


@pytest.mark.parametrize("rounds", [1, 4])
def test_do_while_repeats_its_parallel_loops_and_nothing_else(rounds):
    qd.init(kernel_profiler=True)  # Its parts share one function, but no entry of the disk cache.

    @qd.kernel(gpu_graph=True)
    def relax(x: qd.types.ndarray(), left: Flag, step: int = 10) -> int:
        """A docstring."""
        n = x.shape[0] - 1
        x[n] += 1
        while qd.graph_do_while(
            left  # A comment.
        ):
            qd.loop_config(name="inner")
            for i in range(n):
                x[i] += step
            left[None] -= 1
        x[n] += 100
        return x[0]

    x, left = np.zeros(3, np.int32), qd.ndarray(qd.i32, ())
    left.fill(rounds)
    assert relax(x, left=left) == 10 * rounds
    assert x.tolist() == [10 * rounds, 10 * rounds, 101]
    assert qd.profiler.query_kernel_profiler_info("relax.*inner_range_for").counter == rounds


def test_do_while_runs_once_before_it_looks_and_takes_a_member():
    @dataclasses.dataclass
    class Search:
        going: Flag
        tries: qd.types.ndarray()

    @qd.kernel(gpu_graph=True)
    def look(search: Search):
        while qd.graph_do_while(search.going):
            search.tries[0] += 1

    search = Search(np.zeros((), np.int32), np.zeros(1, np.int32))
    look(search)
    assert search.tries[0] == 1


def test_mistakes_with_do_while():
    def plain(flag: Flag):
        while qd.graph_do_while(flag):
            flag[None] = 0

    def nested(flag: Flag):
        for _ in range(2):
            while qd.graph_do_while(flag):
                flag[None] = 0

    def computed(flag: Flag):
        while qd.graph_do_while(flag[None] > 0):
            flag[None] = 0

    def carried(flag: Flag):
        count = 0
        while qd.graph_do_while(flag):
            count += 1
            flag[None] = count < 3

    def stale(flag: Flag):
        first = flag[None]
        while qd.graph_do_while(flag):
            flag[None] = first - 1

    def left(flag: Flag):
        while qd.graph_do_while(flag):
            if flag[None] > 0:
                break

    for function, words in [
        (plain, "gpu_graph=True"),
        (nested, "outside all other"),
        (computed, "must be a parameter"),
        (carried, "cannot live across"),
        (stale, "cannot live across"),
        (left, "only its flag"),
    ]:
        with pytest.raises(qd.QuadrantsSyntaxError, match=f"(?s)in {function.__name__}.*{words}"):
            qd.kernel(function, gpu_graph=function is not plain)(qd.ndarray(qd.i32, ()))


@pytest.fixture
def contest(monkeypatch):
    """Makes a dispatcher whose implementations take the times given, on a made-up clock."""
    now = [0.0]
    monkeypatch.setattr(dispatch, "perf_counter", lambda: now[0])

    def make(**options):
        @qd.perf_dispatch(get_geometry_hash=lambda a, b, data=None: (a, b, data), **options)
        def solve(a, b, data=None): ...

        @solve.register(is_compatible=lambda a, b, data=None: a > 0)
        def first(a, b, data=None):
            now[0] += a
            return "a"

        @solve.register(is_compatible=lambda a, b, data=None: b > 0)
        def second(a, b, data=None):
            now[0] += b
            return "b"

        return solve

    return make


def calls(solve, count, *args):
    return "".join(solve(*args) for _ in range(count))


def test_dispatch_times_each_geometry_and_then_keeps_to_the_fastest(contest):
    solve = contest(warmup=1, active=1, repeat_after_seconds=0)
    assert calls(solve, 7, 2, 1) == "ababbbb"
    assert calls(solve, 7, 1, 2) == "ababaaa"
    assert calls(solve, 2, 2, 1) == "bb"
    assert calls(solve, 3, 5, 0) == "aaa"
    with pytest.raises(qd.QuadrantsRuntimeError, match=r"none of the 2 .* solve"):
        solve(0, 0)
    with pytest.raises(qd.QuadrantsSyntaxError, match="must have its parameters"):
        solve.register(lambda b, a: None)


def test_dispatch_chooses_again(contest):
    assert calls(contest(warmup=0, repeat_after_count=3, repeat_after_seconds=0), 8, 2, 1) == (
        "abbbbabb"
    )
    assert calls(contest(warmup=0, repeat_after_seconds=1.5), 7, 2, 1) == "abbbabb"


def test_dispatch_is_not_by_time_when_deterministic(contest):
    qd.init(deterministic=True)
    assert calls(contest(warmup=0), 4, 2, 1) == "aaaa"


def test_dispatch_keeps_no_argument(contest):
    solve, data = contest(), qd.ndarray(qd.f32, 1)
    reference = weakref.ref(data)
    solve(1, 1, data)
    del data
    gc.collect()
    assert reference() is None
