"""What a profile says of loops and lines, and the forms in which it says it."""

import contextlib
import json
import os
import runpy
import shutil
import signal
import textwrap
from collections import defaultdict
from pathlib import Path

import made_up
import numpy as np
import pytest

import liangyi as ti


@pytest.fixture(autouse=True)
def _on_the_made_up_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    made_up.remember()
    ti.init(arch=ti.cpu, offline_cache=False)
    yield
    ti.reset()


def figures_of(profile):
    profile.write_json("profile.json")
    return json.loads(Path("profile.json").read_text())


def loops_of(profile, name):
    (kernel,) = [each for each in figures_of(profile)["kernels"] if each["name"] == name]
    return [loop for loop in kernel["loops"] if loop["is_parallel"]]


def text_of(place):
    return Path(place["file"]).read_text().splitlines()[place["line"] - 1].strip()


# It runs for a set processor time, so it gets its samples on a busy machine too.
SHADING = """
    import time
    import liangyi as ti
    ti.init(arch=ti.cpu, cpu_max_num_threads=2)
    x, y = ti.field(float, 1 << 14), ti.field(float, 1 << 14)

    @ti.func
    def settle(v, rounds):
        for _ in range(rounds):
            v = ti.math.mix(ti.sin(v), ti.exp(-v), 0.5)  # </td><script>window.obeyed = 1</script>
        return v

    @ti.kernel
    def shade(rounds: int):
        for i in x:
            near = settle(x[i] + i, rounds)
            if rounds < 0:
                near = ti.tan(near)
            far = settle(near, 30 * rounds)
            y[i] = far

    shade(2)
    start = time.thread_time()
    while time.thread_time() < start + 0.2:
        shade(2)
        y.to_numpy()
    for k in range(200_000):
        x[k % 64] = k
"""


def run_shading():
    Path("shading.py").write_text(textwrap.dedent(SHADING))
    with ti.profile("shading.py", show=False) as profile:
        runpy.run_path(str(Path("shading.py").resolve()))
    return profile


@pytest.mark.parametrize("runs", [1, 2], ids=["compiled", "from the disk cache"])
def test_time_goes_to_the_line_through_the_call_that_inlined_it(runs):
    for _ in range(runs):
        profile = run_shading()
    (loop,) = loops_of(profile, "shade")
    shares = {
        tuple(text_of(place).partition(" ")[0] for place in [*line["callers"], line]): (
            line["seconds"] / loop["seconds"]
        )
        for line in loop["lines"]
    }
    assert loop["samples"] >= 30
    assert shares["far",] >= shares["far", "v"] > 0.5 > shares.get(("near", "v"), 0)
    assert all(len(chain) <= 2 for chain in shares)  # `mix` counts as its caller's line.
    never_run = [line for line in loop["lines"] if "ti.tan" in text_of(line)]
    assert sum(line["seconds"] for line in never_run) == 0
    assert sum(line["own_seconds"] for line in loop["lines"]) == pytest.approx(loop["seconds"])


def test_a_function_that_stays_a_call_and_a_serial_loop_are_sampled():
    @ti.real_func
    def collatz(n: ti.i64) -> int:
        steps = 0
        if n > 1:
            steps = 1 + collatz(n // 2 if n % 2 == 0 else 3 * n + 1)
        return steps

    @ti.kernel
    def longest(limit: int) -> int:
        most = 0
        ti.loop_config(serialize=True)
        for n in range(limit):
            most = ti.max(most, collatz(n))
        return most

    with ti.profile(show=False) as profile:
        assert longest(300_000) == 442
    (loop,) = figures_of(profile)["kernels"][0]["loops"]
    inside = [line for line in loop["lines"] if "most" not in text_of(line)]
    assert not loop["is_parallel"] and sum(line["seconds"] for line in inside) > loop["seconds"] / 2


@pytest.mark.parametrize("period", [1, 2, 4])
def test_live_lanes_are_counted_in_the_code_that_runs(period):
    flags, x = ti.field(int, 4096), ti.field(float, 4096)
    flags.from_numpy((np.arange(4096) % period == 0).astype(np.int32))

    @ti.kernel
    def some():
        ti.loop_config(lanes=4)
        for i in x:
            if flags[i]:
                x[i] = ti.exp(ti.sin(x[i] + 1))

    with ti.profile(show=False) as profile:
        some()
    (loop,) = loops_of(profile, "some")
    live = {text_of(line)[:4]: line["live_lanes"] for line in loop["lines"]}
    assert loop["lanes"] == 4 and live["x[i]"] == pytest.approx(1 / period)
    assert 1 / period <= loop["live_lanes"] < 1 / period + 0.15


def test_lanes_that_leave_a_loop_early_are_idle():
    ti.init(arch=ti.cpu, offline_cache=False, deterministic=True)
    rounds, x = ti.field(int, 64), ti.field(float, 64)
    rounds.from_numpy(np.tile(np.array([100, 50, 25, 25], np.int32), 16))

    @ti.kernel
    def uneven():
        ti.loop_config(lanes=4)
        for i in x:
            v = x[i]
            for _ in range(rounds[i]):
                v = ti.cos(v)
            x[i] = v

    with ti.profile(show=False) as profile:
        uneven()
    assert loops_of(profile, "uneven")[0]["live_lanes"] == pytest.approx(0.5, abs=0.02)


def test_each_loop_has_its_own_accesses_and_roof():
    index, x, y = ti.field(int, 8192), ti.field(float, 8192), ti.field(float, 8192)
    taken = ti.field(int, 8192)
    index.from_numpy(np.random.default_rng(0).permutation(8192).astype(np.int32))

    @ti.kernel
    def three():
        ti.loop_config(lanes=4)
        for i in x:
            value = x[index[i]]
            y[index[i]] = value
        for i in x:
            x[i] = ti.sin(ti.exp(ti.cos(ti.tanh(y[i]))))
        for i in x:
            y[i] = ti.atomic_add(taken[index[i]], 1)

    with ti.profile(show=False) as profile:
        three()
    shuffle, compute, count = loops_of(profile, "three")

    def accesses(loop):
        return {(each["kind"], each["subject"], text_of(each)) for each in loop["accesses"]}

    assert accesses(shuffle) >= {
        ("gather", "x", "value = x[index[i]]"),
        ("scatter", "y", "y[index[i]] = value"),
    }
    assert accesses(compute) == set() and compute["live_lanes"] == 1
    if ti.cfg.cpu_max_num_threads > 1:
        assert ("atomic", "taken", "y[i] = ti.atomic_add(taken[index[i]], 1)") in accesses(count)
    assert (shuffle["bound"], compute["bound"]) == ("memory", "compute")
    # The made-up machine's peak is 50 GFLOP/s a thread, on at most 2 threads.
    flops = figures_of(profile)["kernels"][0]["work"]["f32"]
    peak = 5e10 * min(ti.cfg.cpu_max_num_threads, 2)
    assert compute["share_of_roof"] * compute["seconds"] == pytest.approx(flops / peak)


def test_one_long_iteration_shows_as_one_busy_thread():
    ti.init(arch=ti.cpu, offline_cache=False, cpu_max_num_threads=2, always_share=True)
    x = ti.field(float, 1024)

    @ti.kernel
    def lopsided(rounds: int):
        for i in x:
            for _ in range(rounds if i == 700 else 1):
                x[i] = ti.cos(x[i])

    with ti.profile(show=False) as profile:
        lopsided(5_000_000)
    (loop,) = loops_of(profile, "lopsided")
    busiest, *others = sorted(loop["seconds_by_thread"], reverse=True)
    assert sum(others) < busiest <= loop["seconds"] and "busy threads" in str(profile)


def test_a_profile_changes_no_bit_and_leaves_nothing_behind():
    def simulate(surround):
        ti.init(arch=ti.cpu, offline_cache=False, deterministic=True, random_seed=3)
        x = ti.field(float, 10_001)

        @ti.kernel
        def step() -> float:
            total = 0.0
            for i in x:
                while x[i] < 3:
                    x[i] += ti.random()
                total += x[i]
                x[i] -= 2
            return total

        totals = [step()]
        with surround() as profile:
            totals += [step() for _ in range(6)]
        return [*totals, step()], profile

    totals, profile = simulate(lambda: ti.profile(show=False))
    assert totals == simulate(contextlib.nullcontext)[0]
    assert [kernel["calls"] for kernel in figures_of(profile)["kernels"]] == [6]
    assert ti.Field.from_numpy.__name__ == "from_numpy"


def test_a_program_keeps_its_own_profiling_signal(python):
    source = """
        import signal
        import liangyi as ti
        calls = []
        signal.signal(signal.SIGPROF, lambda *_: calls.append(1))
        ti.init()
        @ti.kernel
        def spin() -> float:
            v = 0.0
            while v < 1e7:
                v += 1
            return v
        with ti.profile(show=False) as profile:
            spin()
        assert calls == []
        signal.raise_signal(signal.SIGPROF)
        assert calls == [1] and "spin, serial code" in str(profile)
    """
    python(source)


def test_a_launch_that_is_interrupted_has_its_lines(python):
    source = """
        import signal
        import liangyi as ti
        ti.init()
        @ti.kernel
        def spin(limit: float) -> float:
            v = 0.0
            while v < limit:
                v = ti.cos(v)
            return v
        spin(0)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        spin(2)
    """
    done = python(source, "-m", "liangyi", "profile", "program.py", check=False)
    assert done.returncode == 128 + signal.SIGINT and "v = ti.cos(v)" in done.stdout


def test_a_profile_is_refused_inside_another_and_is_not_ready_early(capsys):
    with ti.profile("nothing") as profile:
        with pytest.raises(RuntimeError, match="inside another"), ti.profile():
            pass
        with pytest.raises(RuntimeError, match="only after"):
            str(profile)
    assert "No kernel was launched." in capsys.readouterr().out


def test_the_text_ends_with_the_advice_and_the_trace_nests(python):
    flags = ["--trace", "trace.json", "--json", "out.json"]
    report = python(SHADING, "-m", "liangyi", "profile", "program.py", *flags).stdout
    lines, _, changes = report.partition("Changes most likely to pay")
    assert "Python between launches" in lines and "\n  program.py:10 " in lines
    assert len([line for line in changes.splitlines() if "may save" in line]) <= 3

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    tracks = defaultdict(list)
    for each in events:
        if each["ph"] == "X":
            start = round(1000 * each["ts"])
            tracks[names[each["tid"]]].append((start, start + round(1000 * each["dur"]), each))
    for slices in tracks.values():  # Perfetto drops a slice that only partly overlaps another.
        ends = []
        for start, end, _ in sorted(slices, key=lambda each: (each[0], -each[1])):
            ends = [each for each in ends if each > start]
            assert 0 <= start <= end <= min(ends, default=end)
            ends.append(end)
    launches = [each for *_, each in tracks["launches"] if each["cat"] == "launch"]
    (kernel,) = json.loads(Path("out.json").read_text())["kernels"]
    assert len(launches) == kernel["calls"] == len(tracks["copies"]) + 1
    assert launches[-1]["args"]["line"].endswith("program.py:25")
    assert "shade: loop at line 15" in {each["name"] for *_, each in tracks["launches"]}
    assert tracks["Python"] and tracks["compiling"]


@pytest.mark.interop
def test_the_page_in_a_browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    profile = run_shading()
    profile.write_html("profile.html")
    address = Path("profile.html").resolve().as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert requests == [address] and page.evaluate("window.obeyed") is None

        def bar_of(code):
            bars = page.locator(".source tr", has_text=code).locator(".bar i")
            return [bar.bounding_box()["width"] for bar in bars.all()]

        (own, _), (_, called) = bar_of("<script>window.obeyed"), bar_of("far = settle")
        assert own > 40 and called > 40 and bar_of("ti.tan") == []
        assert "shade:15" in page.locator("figure svg[role=img]").text_content()
        if page.locator(".advice a").count():
            page.locator(".advice a").first.click()
            assert page.locator(".source :target").inner_text() == "change 1"
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_notebook_shows_it_inline_for_kernels_that_have_run_before(tmp_path):
    from jupyter_client import KernelManager

    cells = [
        """
        import liangyi as ti
        ti.init()
        x = ti.field(float, 1000)
        @ti.kernel
        def advance():
            for i in x:
                x[i] += ti.sin(0.1 * i)
        advance()
        """,
        "with ti.profile():\n    advance()",
    ]
    manager = KernelManager(transport="ipc", connection_file=str(tmp_path / "kernel.json"))
    manager.ip = str(tmp_path / "k")
    manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        for cell in map(textwrap.dedent, cells):
            reply = client.execute_interactive(cell, output_hook=messages.append, timeout=300)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (shown,) = [each["content"]["data"] for each in messages if each["msg_type"] == "display_data"]
    assert "x[i] += ti.sin(0.1 * i)" in shown["text/html"] and "<body" not in shown["text/html"]
