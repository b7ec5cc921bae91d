"""`liangyi-probe` and `liangyi probe`: flags, cases, files and devices."""

import csv
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from liangyi._roofline import machine
from liangyi.cli import main

ROOT = Path(__file__).parents[2]
THREADS = len(os.sched_getaffinity(0))
BRIEFLY = ["--runs", "2", "--warmup-ms", "0"]
ONE_CASE = ["--device", "cpu", "--filter", "fma/f32/1t", *BRIEFLY]
NO_DEVICE = {"LIANGYI_CUDA_DRIVER": "absent.so", "VK_ICD_FILENAMES": "absent.json"}
STAND_IN = NO_DEVICE | {"LIANGYI_CUDA_DRIVER": str(ROOT / "build/dev/lib/libcuda_stand_in.so")}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def probe(*flags, status=0, env=None):
    done = subprocess.run(
        [machine.PROGRAM, *flags], capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(*flags, env=None):
    """The JSON of a run, with what it printed under "table"."""
    table = probe(*flags, *BRIEFLY, "--json", "out.json", env=env).stdout
    return json.loads(Path("out.json").read_text()) | {"table": table}


def rows_of(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_default_cases_of_the_cpu():
    names = set(probe("--device", "cpu", "--list").stdout.split())
    every = max(int(name.rpartition("/")[2][:-1]) for name in names)
    assert {f"cpu/fma/{kind}/{n}t" for kind in ("f32", "f64") for n in (1, every)} <= names
    for size in ("64KB", "1MB", "16MB", "256MB"):
        assert f"cpu/latency/{size}/1t" in names
        for access in ("read", "write", "copy"):
            assert f"cpu/bandwidth/{access}/cold/{size}/1t" in names
            assert f"cpu/bandwidth/{access}/warm/{size}/{every}t" in names
    assert {"cpu/scaling/fma/1t", f"cpu/scaling/fma/{every}t"} <= names


def test_flags_choose_cases():
    flags = ["--list", "--device=cpu", "--threads", "1", "--size", "24", "100"]
    assert probe(*flags, "--filter", "latency", "--filter", "f64").stdout.split() == [
        "cpu/fma/f64/1t",
        *(f"cpu/latency/{size}KB/1t" for size in (24, 32, 64, 100)),
    ]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--device gpu", "--device takes cpu, device, transfer or all, not 'gpu'"),
        ("--size 64", "--size takes MIN_KB MAX_KB"),
        ("--size 64 --list", "--size takes MIN_KB MAX_KB"),
        ("--size 64 8", "--size takes the smaller size first"),
        ("--size 0 8", "--size takes a whole number from 1 to"),
        ("--size 1 1MB", "not '1MB'"),
        ("--threads 0", "--threads takes a whole number"),
        ("--threads 8000", f"--threads is 8000, but this process may use only {THREADS} CPUs"),
        ("--runs 2.5", "--runs takes a whole number from 1 to 100000, not '2.5'"),
        ("--runs 99999999999999999999", "--runs takes a whole number"),
        ("--warmup-ms -1", "--warmup-ms takes a whole number from 0"),
        ("--filter nothing", "--filter matches no case"),
        ("--filter=", "--filter takes a value that is not empty"),
        ("--overlap=yes", "--overlap takes no value"),
        ("--fast", "there is no flag '--fast'"),
        ("--json", "--json takes FILE"),
        ("--json absent/out.json", "--json cannot write 'absent/out.json': No such file"),
        ("--output .", "--output cannot write '.': Is a directory"),
        ("--output both --json ./both", "--output and --json both name 'both'"),
    ],
)
def test_a_bad_value_is_refused_by_name_before_any_work(flags, complaint):
    done = probe("--device", "cpu", *flags.split(), status=2)
    assert complaint in done.stderr
    assert (done.stdout, os.listdir()) == ("", [])


def test_every_kind_of_cpu_case_runs_and_is_reported():
    done = report("--device", "cpu", "--size", "16", "16", "--threads", str(min(THREADS, 2)))
    results = done["results"]
    assert {r["group"] for r in results} == {"fma", "bandwidth", "latency", "scaling"}
    for r in results:
        assert (r["status"], len(r["samples"])) == ("ok", 2)
        assert r["median"] == pytest.approx(statistics.median(r["samples"]))
        assert r["mean"] == pytest.approx(statistics.mean(r["samples"]))
        assert r["sd"] == pytest.approx(statistics.stdev(r["samples"]))
        assert r["noisy"] == (r["sd"] > 0.1 * r["mean"])
        (line,) = [line for line in done["table"].splitlines() if line.startswith(r["name"] + " ")]
        assert float(line.split()[1]) == pytest.approx(r["median"], rel=1e-3, abs=1e-4)
        assert (r["unit"] in line, "noisy" in line) == (True, r["noisy"])
    for heading in ("frequency", "governor", "free of", "CPUs busy"):
        assert heading in done["table"].partition("median")[0]
    assert machine.load("out.json").cpu_roofs().peak["f32"] > 0


def test_the_widest_instructions_are_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    known = {"avx512f": "AVX-512", "avx2": "AVX2", "avx": "AVX,", "sse2": "SSE2", "asimd": "NEON"}
    widest = next(name for flag, name in known.items() if flag in flags)
    assert report(*ONE_CASE)["host"]["instructions"].startswith(widest)


def test_a_busy_process_is_named():
    shutil.copy("/bin/sh", "odd) name")
    with subprocess.Popen(["./odd) name", "-c", "while :; do :; done"]) as busy:
        try:
            # On a crowded machine it may get too little time in one fifth of a second.
            looks = (report(*ONE_CASE)["host"]["busy_processes"] for _ in range(30))
            found = next(each for seen in looks for each in seen if each["pid"] == busy.pid)
        finally:
            busy.kill()
    assert found["name"] == "odd) name"


def test_csv_is_appended_under_one_header():
    first = report(*ONE_CASE, "--output", "log.csv")["results"][0]
    probe("--device", "device", "--filter", "launch", "--output", "log.csv", env=NO_DEVICE)
    measured, skipped = rows_of("log.csv")
    assert (measured["case"], measured["unit"]) == ("cpu/fma/f32/1t", "GFLOP/s")
    assert float(measured["median"]) == first["median"]
    assert list(map(float, measured["samples"].split())) == first["samples"]
    assert (skipped["status"], skipped["median"], skipped["samples"]) == ("skipped", "", "")
    assert skipped["reason"].startswith("no device: CUDA:")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.rstrip(b"\n"),
        lambda text: text.replace(b"format,time", b'"format","time"'),
    ],
    ids=["windows", "unfinished line", "quoted header"],
)
def test_csv_that_a_spreadsheet_saved_is_continued(resave):
    probe(*ONE_CASE, "--output", "log.csv")
    saved = resave(Path("log.csv").read_bytes())
    Path("log.csv").write_bytes(saved)
    probe(*ONE_CASE, "--output", "log.csv")
    content = Path("log.csv").read_bytes()
    assert content.startswith(saved) and content.count(b"\r") in (0, 3)
    assert [row["case"] for row in rows_of("log.csv")] == ["cpu/fma/f32/1t"] * 2


@pytest.mark.parametrize("content", ["name,score\nx,1\n", "\n\nnotes", "format;time;host\n"])
def test_csv_with_other_columns_is_left_untouched(content):
    Path("other.csv").write_text(content)
    done = probe(*ONE_CASE, "--output", "other.csv", "--json", "out.json", status=2)
    assert "--output cannot append to 'other.csv'" in done.stderr
    assert (Path("other.csv").read_text(), os.listdir()) == (content, ["other.csv"])


def test_a_report_that_is_written_again_stays_private():
    Path("out.json").touch(0o600)
    probe(*ONE_CASE, "--json", "out.json")
    assert json.loads(Path("out.json").read_text())["results"]
    assert Path("out.json").stat().st_mode & 0o777 == 0o600


def test_one_full_file_does_not_cost_the_other():
    done = probe(*ONE_CASE, "--json", "/dev/full", "--output", "log.csv", status=2)
    assert "No space left" in done.stderr
    assert len(rows_of("log.csv")) == 1


def test_an_interruption_keeps_the_results_so_far():
    command = [machine.PROGRAM, "--device", "cpu", "--json", "out.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert re.fullmatch(rb"\[1/\d+\] cpu/bandwidth\n", process.stderr.readline())
        process.send_signal(signal.SIGINT)
        assert b"Interrupted" in process.communicate()[0]
    assert process.returncode == 130
    assert not machine.load("out.json").is_complete


def test_with_no_device_the_cases_are_skipped_with_the_reason():
    results = report("--filter", "device/", "--filter", "transfer/", env=NO_DEVICE)["results"]
    assert {r["kind"] for r in results} == {"device", "transfer"}
    for r in results:
        assert r["status"] == "skipped"
        assert re.match(r"no device: CUDA: .*absent\.so.*; Vulkan: ", r["reason"])


def check_device_cases(device, env):
    done = report(
        "--filter", device, "--filter", "matmul", "--size", "12", "48", "--overlap", env=env
    )
    assert [r["name"] for r in done["results"] if r["status"] != "ok"] == []
    variants = {f"{r['group']}/{r['variant']}" for r in done["results"] if r["device"]}
    assert variants == {
        *("fma/f32", "fma/f64", "fma/f32/serial", "launch/queued", "launch/sync"),
        *("bandwidth/read", "bandwidth/write", "bandwidth/copy", "bandwidth/update"),
        *(f"copy/to_{end}/{kind}" for end in ("device", "host") for kind in ("pinned", "pageable")),
        *("latency/to_device", "latency/to_host", "pipeline/serial", "pipeline/overlapped"),
        *("matmul/32x32", "matmul/64x64"),
    }
    for r in done["results"]:
        if r["group"] == "matmul" and r["device"]:
            assert list(r["phases"]) == ["prepare", "copy in", "compute", "copy out"]
            assert list(map(sum, zip(*r["phases"].values(), strict=True))) == pytest.approx(
                r["samples"]
            )
    assert done["crossovers"][0]["largest_order"] == 64
    loaded = machine.load("out.json")
    assert loaded.device_costs(loaded.devices[0]).queued_launch > 0
    return done


@pytest.fixture
def lavapipe():
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        pytest.skip("Mesa's lavapipe is not installed")
    return NO_DEVICE | {"VK_ICD_FILENAMES": ":".join(map(str, drivers))}


def test_device_cases_on_lavapipe(lavapipe):
    if Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists():
        lavapipe["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
    done = check_device_cases("vulkan:0", lavapipe)
    assert "Validation" not in done["table"]
    assert done["devices"][0]["software"] and "Mesa" in done["devices"][0]["driver"]
    for line in done["table"].splitlines():
        assert ("/vulkan:0" not in line) or "software device" in line


def test_device_cases_on_the_stand_in_for_cuda():
    done = check_device_cases("cuda:0", STAND_IN)
    assert done["devices"][0]["driver"].startswith("CUDA ")


def test_the_default_transfers(lavapipe):
    names = probe("--device", "transfer", "--list", env=lavapipe).stdout.split()
    sizes = [name.split("/")[4] for name in names if "to_host/pageable" in name]
    assert sizes == ["1MB", "16MB", "128MB", "1GB"]
    assert not [name for name in names if "pipeline" in name]


def test_the_program_can_be_copied_alone():
    dynamic = subprocess.check_output(["readelf", "-d", machine.PROGRAM], text=True)
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", dynamic)
    assert "libc" in needed and [n for n in needed if not re.fullmatch("lib[cm]|ld-.*", n)] == []
    shutil.copy(machine.PROGRAM, "copy")
    assert "GFLOP/s" in subprocess.check_output(["./copy", *ONE_CASE], env={}, text=True)


def test_the_static_program_needs_no_library_and_has_the_same_cpu_cases():
    static = machine.PROGRAM.with_name("liangyi-probe-cpu")
    assert not re.search(
        "INTERP|DYNAMIC", subprocess.check_output(["readelf", "-l", static], text=True)
    )
    listing = ["--device", "cpu", "--list"]
    assert subprocess.check_output([static, *listing], text=True) == probe(*listing).stdout
    flags = ["--filter", "fma/f32", "--filter", "device/fma", *BRIEFLY]
    table = " ".join(subprocess.check_output([static, *flags], env={}, text=True).split())
    assert "GFLOP/s" in table and "loads no driver, but liangyi-probe does" in table


def test_the_c_example_of_the_documentation():
    library = ROOT / "build/dev/lib"
    (source,) = re.findall(r"^```c\n(.*?)^```", (ROOT / "docs/probe.md").read_text(), re.M | re.S)
    for name, text in {
        "example": source,
        "embed": (ROOT / "tests/probe/embed.c").read_text(),
    }.items():
        Path(f"{name}.c").write_text(text)
        flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{ROOT}/include", f"-L{library}"]
        link = ["-lliangyi_probe", f"-Wl,-rpath,{library}"]
        subprocess.run(["cc", f"{name}.c", *flags, *link, "-o", name], check=True)
    assert re.fullmatch(
        r"cpu/memset: [\d.]+ GB/s\n", subprocess.check_output(["./example"], text=True)
    )

    done = subprocess.run(
        ["./embed", "--device", "cpu", "--filter", "mine", "--output", "log.csv", *BRIEFLY],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert done.stdout.splitlines()[:6] == [
        "there is already a case 'cpu/mine, \"good\"'",
        "the unit of a case is one of GFLOP/s, GB/s, ns, us, ms, not 'furlongs'",
        "--runs takes a whole number from 1 to 100000, not 'many'",
        "ok 2 |skipped 0 =1+1|failed 0 it computed a wrong result|",
        "set up 3, torn down 2",
        "json",
    ]
    good, skipped, _ = rows_of("log.csv")
    assert (good["case"], skipped["reason"]) == ('cpu/mine, "good"', "'=1+1")


def test_the_command_passes_flags_on_and_draws(capfd):
    assert main(["probe", *ONE_CASE, "--output", "log.csv", "--html", "page.html"]) == 0
    assert "cpu/fma/f32/1t" in capfd.readouterr().out
    assert "cpu/fma/f32/1t" in Path("page.html").read_text()
    assert len(rows_of("log.csv")) == 1
    assert not machine.path_for("cpu").exists()

    assert main(["probe", "--help"]) == 0
    assert re.search("--warmup-ms N.*--html FILE", capfd.readouterr().out, re.S)
    with pytest.raises(SystemExit, match="2"):
        main(["probe", "--runs", "0"])
    assert main(["probe", "--html", "log.csv", "--output", "log.csv"]) == 1
    assert "--html would overwrite 'log.csv'" in capfd.readouterr().err


def test_the_machine_is_probed_once():
    code = "from liangyi._roofline import machine; print(machine.remembered().cpu_roofs().peak)"
    machine.path_for("cpu").parent.mkdir(parents=True)
    machine.path_for("cpu").write_text("{ damaged")
    first, second = (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "measuring this machine" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")

    # A later probe replaces it only if it has all the roofs too.
    whole = json.loads(machine.path_for("cpu").read_text())
    small = [r for r in whole["results"] if r["bytes"] < 2**24]
    for time, results in (("later", whole["results"]), ("latest", small)):
        Path("new.json").write_text(json.dumps(whole | {"time": time, "results": results}))
        machine.remember(machine.load("new.json"))
        assert machine.remembered().time == "later"
