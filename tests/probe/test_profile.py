"""`liangyi profile`: what it counts, and what it makes of the counts."""

import json
import textwrap
from pathlib import Path

import made_up
import numpy as np
import pytest
from test_probe import STAND_IN, report
from test_probe_files import Page

import liangyi as ti
from liangyi._roofline import machine
from liangyi._roofline.estimate import estimate
from liangyi._roofline.profile import analyse
from liangyi._roofline.recording import Copies, Launches, Place, Recorder, Recording, Task, Traffic
from liangyi._roofline.roofs import Work
from liangyi.cli import main
from liangyi.runtime import inspection


@pytest.fixture(autouse=True)
def _on_the_made_up_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    made_up.remember()


class Profiling:
    """Records from now on. `kernel` ends that."""

    def __init__(self, monkeypatch):
        self._recorder = Recorder()
        watcher = inspection.Watcher([], note_program=self._recorder.note_program)
        monkeypatch.setattr(inspection, "_override", watcher)
        self._running = self._recorder.running()
        self._running.__enter__()
        ti.init(arch=ti.cpu, offline_cache=False)

    def end(self):
        if self._running:
            self._running.__exit__(None, None, None)
            self._running = None
        return analyse("test", self._recorder.recording)

    def kernel(self, function):
        (found,) = [each for each in self.end().kernels if each.name == function.__name__]
        return found

    def counts(self, function):
        """The work, and which of its counts are estimates."""
        found = self.kernel(function)
        return found.work, "bytes" * found.estimates_bytes + "flops" * found.estimates_flops


@pytest.fixture
def profiling(monkeypatch):
    started = Profiling(monkeypatch)
    yield started
    started.end()
    ti.reset()


def test_streams_are_counted_exactly(profiling):
    x, y = ti.field(ti.f32, 1000), ti.field(ti.f32, 1000)
    v = ti.Vector.field(3, ti.f64, (10, 20))

    @ti.kernel
    def saxpy(a: ti.f32):
        for i in x:
            y[i] += a * a * x[i]  # a * a is done once.

    @ti.kernel
    def components():
        for i, j in v:
            v[i, j].z = v[i, j].x * v[i, j].y

    for _ in range(3):
        saxpy(2)
    components()
    assert profiling.counts(saxpy) == (Work(read=12_000, updated=12_000, f32=3 * 2001), "")
    assert profiling.kernel(saxpy).calls == 3
    assert profiling.counts(components) == (Work(read=3200, written=1600, f64=200), "")


def test_lengths_come_from_each_launch(profiling):
    length = ti.field(ti.i32, ())
    out = ti.field(ti.f32, 500)

    @ti.kernel
    def total(a: ti.types.ndarray(), first: ti.i32) -> ti.f32:
        s = 0.0
        for i in range(first, a.shape[0]):
            s += a[i]
        return s

    @ti.kernel
    def prefix():
        for i in range(length[None]):
            out[i] = 1

    launches = [(100, 0), (100, 0), (700, 0), (100, 60), (100, 500), (0, 0)] * 4
    for size, first in launches:
        assert total(np.ones(size, np.float32), first) == max(size - first, 0)
    for count in range(40):
        length[None] = count
        prefix()
    assert profiling.counts(total) == (Work(read=4 * 4 * 940, f32=4 * 940), "")
    assert profiling.counts(prefix) == (Work(read=4 * 40, written=4 * sum(range(40))), "")


def test_data_that_is_used_again_counts_once(profiling):
    history = ti.field(ti.f32, (50, 400))

    @ti.kernel
    def multiply(a: ti.types.ndarray(), b: ti.types.ndarray(), c: ti.types.ndarray(), depth: int):
        for i, j in c:
            s = ti.f64(0)
            for k in range(depth):
                s += a[i, k] * b[k, j]
            c[i, j] = s

    @ti.kernel
    def diffuse(t: int):
        for i in range(1, 399):
            history[t + 1, i] = history[t, i - 1] + history[t, i] + history[t, i + 1]

    @ti.kernel
    def halve(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in b:
            b[i] = a[2 * i] + a[2 * i + 1]

    multiply(np.ones((20, 99)), np.ones((99, 30)), np.ones((20, 30)), 40)
    diffuse(7)
    halve(np.ones(5000), np.ones(100))
    assert profiling.counts(multiply) == (
        Work(read=8 * (20 + 30) * 40, written=8 * 600, f64=2 * 600 * 40),
        "",
    )
    assert profiling.counts(diffuse) == (Work(read=4 * 398, written=4 * 398, f32=2 * 398), "bytes")
    assert profiling.kernel(halve).work == Work(read=1600, written=800, f64=100)


def test_branches_and_open_loops_have_their_real_counts(profiling):
    start = np.random.default_rng(0).uniform(0, 100, 999)

    @ti.kernel
    def shrink(x: ti.types.ndarray(), passes: ti.types.ndarray(), large: ti.types.ndarray()):
        for i in x:
            value, count = x[i], 0
            while value > 1:
                value *= 0.5
                count += 1
            passes[i] = count
            if count > 5:
                large[i] = value + value * value

    @ti.kernel
    def triangle(x: ti.types.ndarray(), limit: int) -> ti.f64:
        s = ti.f64(0)
        for i in range(100):
            for j in range(i):
                if j == limit:
                    break
                s += x[j]
        return s

    passes, large = np.zeros(999, np.int32), np.zeros(999)
    shrink(start, passes, large)
    assert (passes == np.maximum(np.ceil(np.log2(start)), 0)).all()
    assert triangle(np.ones(100), 30) == (additions := sum(min(i, 30) for i in range(100)))

    taken = np.count_nonzero(large)
    work, marks = profiling.counts(shrink)
    assert (work.read, work.written, marks) == (8 * 999, 4 * 999 + 8 * taken, "")
    # A halving that is cheap enough is also done, and dropped, on the pass that ends its loop.
    assert work.f64 - 2 * taken in (passes.sum(), passes.sum() + 999)
    assert profiling.kernel(shrink).is_slowed_by_counting
    assert profiling.kernel(triangle).work.f64 == additions


def test_only_some_launches_count_inside_loops(profiling):
    x = ti.field(ti.f32, 256)

    @ti.kernel
    def by_data():
        for i in x:
            if x[i] < 1000:
                x[i] += 1

    @ti.kernel
    def by_index(limit: int):
        for i in x:
            if i * i < limit:
                x[i] *= 2

    for _ in range(50):
        by_data()
    assert (x.to_numpy() == 50).all()
    for _ in range(50):
        by_index(100)

    def counted(function):
        records = profiling.kernel(function).records
        return sum(each.launches for each in records if each.is_slowed_by_counting)

    assert profiling.counts(by_data) == (Work(updated=50 * 1024, f32=50 * 256), "bytesflops")
    assert (counted(by_data), profiling.kernel(by_data).is_slowed_by_counting) == (5, False)
    assert profiling.counts(by_index) == (Work(updated=50 * 40, f32=50 * 10), "")
    assert counted(by_index) == 1


def test_library_functions_and_gathers_are_estimates(profiling):
    @ti.kernel
    def look_up(table: ti.types.ndarray(), keys: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in keys:
            out[i] = ti.sin(table[keys[i]])

    look_up(
        np.ones(16, np.float32), np.arange(1000, dtype=np.int32) % 16, np.ones(1000, np.float32)
    )
    assert profiling.counts(look_up) == (Work(read=4064, written=4000, f32=16_000), "bytesflops")


def test_recursion_is_counted(profiling):
    @ti.real_func
    def leaves(n: ti.i32) -> ti.f32:
        if n < 2:
            return 1.0
        return leaves(n - 1) + leaves(n - 2)

    @ti.kernel
    def grow(n: ti.i32) -> ti.f32:
        return leaves(n)

    assert grow(10) == 89
    assert profiling.kernel(grow).work.f32 == 88


def test_sparse_fields_count_their_active_cells(profiling):
    x = ti.field(ti.f64)
    ti.root.pointer(ti.i, 1000).dense(ti.i, 16).place(x)

    @ti.kernel
    def double():
        for i in x:
            x[i] *= 3

    x[5] = x[900] = 1
    double()
    assert (x[5], x[900], x[100]) == (3, 3, 0)
    assert profiling.kernel(double).work.f64 == 32


@pytest.mark.parametrize("options", [{}, {"always_share": True}, {"debug": True}], ids=str)
def test_counting_changes_no_result(profiling, monkeypatch, capsys, options):
    def simulate():
        ti.init(arch=ti.cpu, offline_cache=False, random_seed=3, **options)
        bins, loss = ti.field(ti.i32, 64), ti.field(ti.f32, (), needs_grad=True)
        x = ti.field(ti.f32, 2000, needs_grad=True)

        @ti.kernel
        def step(n: int) -> tuple[ti.i32, ti.i32]:
            if n == 0:
                return -1, -1
            table = ti.Vector([0, 0, 0])
            for i in range(n):
                while x[i] < 1:
                    x[i] += ti.random()
                bins[int(x[i] * 20)] += 1
                table[i % 3] += 1
            print("done", n)
            return table[n % 3], bins[25]

        @ti.kernel
        def measure():
            for i in x:
                if x[i] > 1.5:
                    loss[None] += x[i] ** 2

        results = [step(n) for n in (0, 700, 2000)]
        with ti.ad.Tape(loss):
            measure()
        return (
            results,
            bins.to_numpy().tolist(),
            x.grad.to_numpy().tolist(),
            capsys.readouterr().out,
        )

    profiled = simulate()
    assert len({each.name for each in profiling.end().kernels}) >= 3
    monkeypatch.setattr(inspection, "_override", None)
    assert profiled == simulate()


def test_traffic_between_python_and_kernels(profiling):
    v = ti.Vector.field(2, ti.f32, 100)
    other = ti.Vector.field(2, ti.f32, 100)
    ours = ti.ndarray(ti.f32, 100)

    @ti.kernel
    def mix(a: ti.types.ndarray(), b: ti.types.ndarray(), c: ti.types.ndarray()):
        for i in range(100):
            c[i] = a[i] + b[i] + v[i].x

    v.from_numpy(np.ones((100, 2)))
    v.fill(2)
    other.copy_from(v)
    for _ in range(3):
        mix(np.ones(300, np.float32), ours, np.ones(100, np.float32))
        assert v[0].x + ours[1] + ours[2] == 2
    ours[0] = 1
    ours.to_numpy()

    recording = profiling.end().recording
    (record,) = recording.launches
    assert record.host_arrays == {"to_device": (3, 3 * 1200), "to_host": (3, 3 * 400)}
    assert record.everything == {"to_device": (9, 9 * 400), "to_host": (3, 3 * 400)}
    sizes = {way: (each.copies, each.bytes) for way, each in recording.array_traffic.items()}
    assert sizes == {"to_device": (1, 800), "to_host": (1, 400)}
    assert recording.element_rounds == {"to_host": 3, "to_device": 1}


def launches(seconds, work, calls=1, iterations=1e6, other=0, **more):
    """Made-up totals, from the time and the work of one call."""
    total = Work(*(calls * part for part in vars(work).values()))
    nothing = {"to_device": Copies(), "to_host": Copies()}
    everything = {
        "to_device": Copies(calls, total.read + total.updated),
        "to_host": Copies(calls, total.written + total.updated),
    }
    defaults = {
        "kernel": "k",
        "place": Place("cpu", 2),
        "tasks_in_launch": 1,
        "has_results": False,
        "why_uncounted": "",
        "estimates_bytes": False,
        "estimates_flops": False,
        "is_slowed_by_counting": False,
        "host_arrays": nothing,
        "everything": everything,
    }
    return Launches(
        launches=calls,
        seconds=calls * seconds,
        tasks=[Task(total, calls * iterations, calls * other)],
        working_set=work.bytes_touched,
        **(defaults | more),
    )


def profile_of(*records, **more):
    return analyse("test", Recording(launches=list(records), cpu_launch_seconds=2e-7, **more))


@pytest.mark.parametrize(
    ("record", "share", "bound"),
    [
        (launches(0.1, Work(read=1e9, f32=1e9)), 0.5, "memory"),
        (launches(1e-5, Work(read=1e6), calls=1000), 0.5, "memory"),
        (launches(0.1, Work(read=1e9), place=Place("cpu", 1)), 1, "memory"),
        (launches(0.1, Work(read=1e6, f64=1e9)), 0.2, "compute"),
        (launches(0.1, Work(read=1e8), other=1e9), 0.05, "compute"),
        (launches(1e-7, Work(read=200), calls=1000), 0.01, "launches"),
    ],
)
def test_share_and_bound(record, share, bound):
    (kernel,) = profile_of(record).kernels
    assert (kernel.share, kernel.bound) == (pytest.approx(share), bound)


def test_calls_that_counted_are_in_the_time_and_not_in_the_share():
    work = Work(f32=1e9)
    slowed, clean = launches(1, work, is_slowed_by_counting=True), launches(0.02, work, calls=3)
    (kernel,) = profile_of(slowed, clean).kernels
    assert (kernel.calls, kernel.seconds, kernel.share) == pytest.approx((4, 1.06, 0.5))


def estimate_of(*records, **more):
    made_up.remember(made_up.document())
    probe = machine.remembered()
    return estimate(profile_of(*records, **more), probe.device_costs(probe.devices[0]))


GIGABYTE_EACH_WAY = {"to_device": Copies(1, 1e9), "to_host": Copies(1, 1e9)}


@pytest.mark.parametrize(
    ("record", "resident", "verdict"),
    [
        (launches(2, Work(updated=1e6, f32=1e11)), (0.01, 0.02), "pays, even alone"),
        (launches(0.1, Work(updated=1e9)), (0.002, 0.002), "pays if its data stays there"),
        (
            launches(0.1, Work(updated=1e9), host_arrays=GIGABYTE_EACH_WAY),
            (0.202,) * 2,
            "does not pay",
        ),
        (launches(1e-6, Work(updated=1e3), calls=1000), (0.005, 0.005), "does not pay"),
        (launches(0.5, Work(updated=8, f32=1e9), iterations=1), (1, 1), "does not pay"),
        (launches(1e-6, Work(read=1e3), has_results=True), (2e-5, 2e-5), "does not pay"),
    ],
    ids=["arithmetic", "stream", "host arrays", "tiny", "serial", "result"],
)
def test_estimates_for_a_device(record, resident, verdict):
    (kernel,) = estimate_of(record).kernels
    assert (kernel.resident, kernel.verdict) == (pytest.approx(resident, rel=0.02), verdict)


def test_copies_that_python_asks_for_can_undo_the_gain():
    stream = launches(0.1, Work(updated=1e9), calls=10)
    assert estimate_of(stream).verdict == "pays"
    traffic = {"to_device": Traffic(), "to_host": Traffic(copies=20, bytes=2e10, seconds=0.5)}
    result = estimate_of(stream, array_traffic=traffic, element_rounds={"to_host": 1000})
    assert (result.here, result.there.best) == pytest.approx((1.5, 0.02 + 2 + 0.01), rel=1e-3)
    assert result.verdict == "does not pay"


PROGRAM = """
    import sys

    import taichi as ti

    ti.init(arch=getattr(ti, sys.argv[1]), enable_fallback=False)
    x = ti.field(float, 4096)

    @ti.kernel
    def settle():
        for i in range(1, 4096):  # <script>
            x[i] = x[i - 1] * 0.5

    @ti.kernel
    def scale(a: ti.types.ndarray()):
        for i in a:
            if a[i] >= 0:
                a[i] *= 2

    print("the program's own output")
    data = x.to_numpy()
    for _ in range(5):
        settle()
        scale(data)
"""


def profile(python, *flags, ending="", arch="cpu", check=True):
    source = textwrap.dedent(PROGRAM) + ending
    command = ["-m", "liangyi", "profile", "program.py", *flags, "--", arch]
    return python(source, *command, check=check)


def test_the_command(python):
    Path("gpu.json").write_text(json.dumps(made_up.document()))
    flags = ["--html", "out.html", "--json", "out.json", "--machine", "gpu.json"]
    done = profile(python, *flags, ending="import os; os.chdir('/')")
    assert done.stderr == "the program's own output\n"

    figures = json.loads(Path("out.json").read_text())
    kernels = {kernel["name"]: kernel for kernel in figures["kernels"]}
    assert kernels["settle"]["work"]["f32"] == 5 * 4095
    assert kernels["scale"]["work"] == vars(Work(updated=5 * 16384, f32=5 * 4096))
    assert figures["copies"]["to_host"]["bytes"] == 16384
    assert {kernel["name"] for kernel in figures["estimates"][0]["kernels"]} == set(kernels)
    for kernel in kernels.values():
        assert kernel["calls"] == 5 and kernel["seconds"] > 0 and kernel["compile_seconds"] > 0
        assert len(kernel["findings"]) == 1

    row = next(line.split() for line in done.stdout.splitlines() if line.startswith("scale"))
    assert (row[1], row[6:10]) == ("5", ["~164", "kB", "~20.5", "k"])
    page = Page(Path("out.html"))
    assert "script" not in dict(page.tags) and "svg" in dict(page.tags)
    for text in (done.stdout, "".join(page.texts)):
        assert "for i in range(1, 4096):  # <script>" in text
        assert "iterations run in order" in text
        assert "Estimates for Made-up GPU (cuda:0)" in text
        assert "copies to and from arrays" in text


def test_kernels_of_one_name_have_a_row_each(python):
    source = """\
        import liangyi as ti
        ti.init()
        x = ti.field(float, 1000, needs_grad=True)

        @ti.kernel
        def step():
            for i in x:
                x[i] = 1
        step()

        @ti.kernel
        def step(y: ti.template()):
            for i in range(10):
                y[i + 10] = 2 * y[i]
        step(x)
        step(ti.field(float, 20))
        step.grad(x)
    """
    done = python(source, "-m", "liangyi", "profile", "program.py", "--json", "out.json")
    kernels = json.loads(Path("out.json").read_text())["kernels"]
    calls = {(kernel["name"], kernel["line"]): kernel["calls"] for kernel in kernels}
    assert calls == {("step", 5): 1, ("step", 11): 2, ("step.grad", 11): 1}
    assert all(kernel["compile_seconds"] > 0 for kernel in kernels)
    assert "kernel step at program.py:11\n  program.py:13: for i in range(10)" in done.stdout
    assert "kernel step.grad\n" in done.stdout and "#" not in done.stdout


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("1 / 0", 1),
        ("sys.exit(7)", 7),
        ("raise KeyboardInterrupt", 130),
    ],
    ids=["exception", "exit", "interrupt"],
)
def test_a_program_that_ends_badly_still_has_its_profile(python, ending, status):
    done = profile(python, "--kernel", "scale", ending=ending, check=False)
    assert done.returncode == status, done.stderr
    assert "kernel scale" in done.stdout and "settle" not in done.stdout


def test_bad_files_are_refused_before_the_program_runs(capsys):
    Path("program.py").write_text("raise SystemExit(9)")
    Path("cpu.json").write_text(json.dumps(made_up.document(with_device=False)))
    for flags, complaint in [
        (["--machine", "absent.json"], "--machine: absent.json is missing"),
        (["--machine", "cpu.json"], "--machine needs a probe with a device"),
        (["--html", "absent/out.html"], "--html cannot write 'absent/out.html'"),
        (["--json", "program.py"], "--json would overwrite 'program.py'"),
    ]:
        assert main(["profile", "program.py", *flags]) == 1
        assert complaint in capsys.readouterr().err


def test_names_that_the_terminal_cannot_show(python, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    text = json.dumps(made_up.document()).replace("Made-up GPU", r"\u00eb\u001b[2J")
    Path("gpu.json").write_text(text)
    assert r"Estimates for \xeb?[2J (cuda:0)" in profile(python, "--machine", "gpu.json").stdout


def test_a_program_on_a_device(python, monkeypatch):
    for name, value in (STAND_IN | {"TI_ENABLE_CUDA": "1"}).items():
        monkeypatch.setenv(name, value)
    (device,) = report("--filter", "launch/sync")["devices"]
    text = json.dumps(made_up.document()).replace("Made-up GPU", device["name"])
    made_up.remember(json.loads(text), "device")

    done = profile(python, "--json", "out.json", arch="cuda")
    figures = json.loads(Path("out.json").read_text())
    kernels = {kernel["name"]: kernel for kernel in figures["kernels"]}
    assert kernels["settle"]["work"]["f32"] == 5 * 4095
    assert kernels["settle"]["backend"] == "cuda" and kernels["settle"]["share_of_roof"] > 0
    assert kernels["scale"]["work"] == vars(Work(updated=5 * 16384, f32=5 * 4096))
    assert figures["copies"]["to_device"]["bytes"] >= 5 * 16384
    assert "host-device copies" in done.stdout
