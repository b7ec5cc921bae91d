"""`liangyi bench run` and `list`."""

import json
import statistics
from pathlib import Path

import pytest

from liangyi.bench import archs
from liangyi.bench.archs import HOST
from liangyi.bench.errors import BenchError
from liangyi.bench.micro.runner import Runner

SAXPY = ("--arch", HOST, "--plan", "saxpy", "--filter", "field_f32_16KB")
PLANS = """\
import os, time
import liangyi as ti
from liangyi.bench import Case, NotApplicable, Plan

def prepare(way):
    if way == "absent":
        raise NotApplicable("not here")
    if way == "raises":
        1 / 0
    if way == "crashes":
        os._exit(3)
    if way == "hangs":
        time.sleep(1000)
    if way == "lacking":
        raise ti.TaichiCompilationError("File ...\\nthis OpenGL device has no 64-bit atomics")
    x = ti.field(ti.i32, 8)

    @ti.kernel
    def put():
        for i in x:
            x[i] = 5

    return Case(put, x.to_numpy, 6 if way == "wrong" else 5)

WAYS = ["absent", "lacking", "raises", "crashes", "wrong", "fine", "hangs"]
MINE = Plan("mine", {"way": WAYS}, prepare, on_request=["hangs"])
"""

# Liangyi under another name, so that a peer's path is tested where no peer is installed.
STAND_IN = """\
import sys
bench = sys.modules["liangyi.bench"]
del sys.modules["liangyi"]
import liangyi
vars(sys.modules["taichi"]).update({k: v for k, v in vars(liangyi).items() if k != "__name__"})
"""


def read(name, folder="results"):
    return json.loads(Path(folder, "microbenchmarks", HOST, f"{name}.json").read_text())


def test_the_files_have_taichis_layout_and_more(bench):
    done = bench("run", *SAXPY)
    assert done.status == 0, done.err
    assert f"{HOST} saxpy" in done.out

    text = Path("results/_info.json").read_text()
    info = json.loads(text)
    assert text.startswith('{\n    "commit_hash"')
    assert info["suites"] == {"microbenchmarks": {"archs": [HOST]}}
    assert info["format_version"] == 1 and info["machine"]["threads"] >= 1
    assert read("_info") == {
        "saxpy": {
            "name": "saxpy",
            "container": ["field"],
            "dtype": ["f32"],
            "dsize": ["16KB"],
            "get_metric": ["kernel_elapsed_time_ms", "end2end_time_ms"],
        }
    }
    assert len(read("saxpy")) == 2
    for name, case in read("saxpy").items():
        seconds, elements = case["result"] / 1000, 16384 // 12
        assert "_".join(case["tags"]) == name
        assert case["result"] == statistics.median(case["samples"]) > 0
        assert (case["launches"], len(case["samples"])) == (100, 10)
        assert case["spread"] >= 0
        assert case["gb_per_s"] == pytest.approx(12 * elements / seconds / 1e9)
        assert case["gflop_per_s"] == pytest.approx(2 * elements / seconds / 1e9)
        assert case["roof_share"] == pytest.approx(case["gb_per_s"] / 10)
        assert case["roof"] == "memory"

    assert bench("merge").status == 0
    assert bench("compare", "results", "results/results.json").status == 0


def test_a_failure_costs_one_case(bench):
    Path("plans.py").write_text(PLANS)
    done = bench("run", "--arch=cpu", "--plans=plans.py", "--filter=mine,end2end", "--quick")
    assert done.status == 1 and "3 of 6 cases failed" in done.err
    cases = {case["tags"][1]: case for case in read("mine").values()}
    assert [way for way, case in cases.items() if case["result"] is not None] == ["fine"]
    assert cases["absent"]["skipped"] == "not here" and "error" not in cases["absent"]
    assert cases["lacking"]["skipped"] == "this OpenGL device has no 64-bit atomics"
    assert "ZeroDivisionError" in cases["raises"]["error"]
    assert "plans.py, line 9" in cases["raises"]["error"]
    assert "exit status 3" in cases["crashes"]["error"]
    assert "is 5, not 6" in cases["wrong"]["error"]


def test_a_hang_is_cut_short(tmp_path):
    from liangyi.bench.libraries import find
    from liangyi.bench.process import WorkerError

    (tmp_path / "plans.py").write_text(PLANS)
    (library,), _ = find([], [], threads=1, timeout=300)
    with library.worker() as worker:
        worker.ask("start", arch="cpu", threads=1)
        worker._timeout = 0.2
        request = {"tags": ["mine", "hangs", "end2end_time_ms"], "repeats": 1, "budget": None}
        with pytest.raises(WorkerError, match=r"no answer in 0\.2 s"):
            worker.ask("measure_case", plan_files=[f"{tmp_path}/plans.py"], arch="cpu", **request)


def test_an_interrupted_run_is_readable_and_resumes(bench, monkeypatch):
    measure, asked = Runner.measure, []

    def interrupted_once(self, tags, *rest):
        asked.append(tags[-1])
        if len(asked) == 2:
            raise KeyboardInterrupt
        return measure(self, tags, *rest)

    monkeypatch.setattr(Runner, "measure", interrupted_once)
    stopped = bench("run", *SAXPY)
    assert stopped.status == 130 and "--resume" in stopped.err
    ((name, first),) = read("saxpy").items()
    assert bench("merge").status == 0

    assert bench("run", "--resume").status == 0
    assert asked == ["kernel_elapsed_time_ms", "end2end_time_ms", "end2end_time_ms"]
    assert len(read("saxpy")) == 2 and read("saxpy")[name] == first

    assert bench("run", "--arch", HOST, "--filter", "saxpy_field_i32_16KB_end2end").status == 0
    assert len(read("saxpy")) == 3 and read("_info")["saxpy"]["dtype"] == ["i32", "f32"]


def test_results_from_elsewhere_are_not_overwritten(bench, write_results):
    folder = write_results("results", {("f32", "16KB"): 1})
    before = {path: path.read_bytes() for path in folder.rglob("*.json")}
    done = bench("run", *SAXPY)
    assert done.status == 1 and "from another machine" in done.err
    assert {path: path.read_bytes() for path in folder.rglob("*.json")} == before


def test_a_peer_gets_a_folder_of_its_own(bench, tmp_path, monkeypatch):
    (tmp_path / "site/taichi-9.9.dist-info").mkdir(parents=True)
    (tmp_path / "site/taichi-9.9.dist-info/METADATA").write_text("Name: taichi\nVersion: 9.9\n")
    (tmp_path / "site/taichi.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    done = bench("run", *SAXPY, "--vs", f"taichi,quadrants={tmp_path}/absent")
    assert done.status == 0, done.err
    assert "Quadrants is skipped: cannot run" in done.err
    assert "geometric mean of 2 cases" in done.out
    assert read("saxpy", "results/peers/taichi").keys() == read("saxpy").keys()
    info = json.loads(Path("results/peers/taichi/_info.json").read_text())
    assert info["library"] == {"name": "taichi", "version": "9.9"}


def test_the_plan_in_the_manual_runs(bench):
    manual = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text()
    Path("plans.py").write_text(manual.split("```python\n")[1].split("```")[0])
    done = bench("run", "--arch", HOST, "--plans", "plans.py", "--filter", "reverse_f64_16KB")
    assert done.status == 0, done.err
    assert all(case["gb_per_s"] > 0 for case in read("reverse").values())


def test_by_default_it_takes_the_archs_that_are_present_and_real(monkeypatch, capsys):
    monkeypatch.setattr(
        archs, "absence", lambda arch, _: "no driver" if arch in ("opengl", "metal") else None
    )
    monkeypatch.setattr(archs, "_device", lambda arch, _: ("Made-up", arch == "vulkan"))
    assert archs.choose([], None) == ([HOST, "cuda", "cc"], {"cuda": "Made-up"})
    assert "--arch vulkan runs it" in capsys.readouterr().err
    assert archs.choose(["vulkan"], None) == (["vulkan"], {"vulkan": "Made-up, a software device"})
    with pytest.raises(BenchError, match="cannot run on opengl: no driver"):
        archs.choose(["cpu", "opengl"], None)


def test_list(bench):
    Path("plans.py").write_text(PLANS)
    listing = bench("list", "--plans", "plans.py").out
    for text in ("saxpy: 64 cases", "mine: 12 cases", "fine (hangs)", "1024² [numba, warp]"):
        assert text in listing
    assert bench("list", "--cases", "--filter", "memcpy_field_i32_4MB_e").out.split() == [
        "memcpy_field_i32_4MB_end2end_time_ms"
    ]


@pytest.mark.parametrize(
    ("words", "plans", "message"),
    [
        ("run --plan saxpi", None, "did you mean saxpy?"),
        ("run --filter nothing", None, "no case has 'nothing'"),
        ("run --with sin", None, "--with takes atomic_and"),
        ("run --arch dx12", None, "--arch takes"),
        ("run --vs numba", None, "--vs takes taichi, quadrants, not 'numba'"),
        ("run --threads 0", None, "not a whole number above 0"),
        ("list --plans plans.py", None, "no file of plans 'plans.py'"),
        ("list --plans plans.py", "x = 1", "defines no plan"),
        ("list --plans plans.py", "\nundefined", "plans.py, line 2: NameError"),
        ("list --plans plans.py", "def (", "plans.py, line 1"),
        ("list --plans plans.py", PLANS.replace('"mine"', '"fill"'), "exists already"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes(bench, words, plans, message):
    if plans:
        Path("plans.py").write_text(plans)
    done = bench(*words.split())
    assert done.status != 0 and message in done.err
    assert not Path("results").exists()
