"""Reading results, `liangyi bench merge` and `liangyi bench compare`."""

import json
import re
from pathlib import Path

import pytest

from liangyi.bench import figures
from liangyi.bench.results.reading import read

TIMES = {("f32", "16KB"): 0.25, ("f32", "4MB"): 2.0, ("f64", "16KB"): None, ("f64", "4MB"): 4.0}
PLAN_FILE = "microbenchmarks/cuda/saxpy.json"


def test_merge(bench, write_results):
    write_results("theirs", {("f32", "16KB"): 0.25, ("f32", "4MB"): None})
    done = bench("merge", "-f", "theirs", "--output_path", "new/place")
    assert re.search(r"cuda saxpy +2 +2 +0", done.out)
    text = Path("new/place/results.json").read_text()
    metrics = ["kernel_elapsed_time_ms", "end2end_time_ms"]
    plan = {
        "items": {"dtype": ["f32"], "dsize": ["16KB", "4MB"], "metrics": metrics},
        "results": {
            f"saxpy_f32_16KB_{metric}": {"tags": ["f32", "16KB", metric], "result": time}
            for metric, time in zip(metrics, (0.25, 0.5), strict=True)
        },
    }
    assert text == json.dumps({"microbenchmarks": {"cuda": {"saxpy": plan}}}, indent=4) + "\n"
    assert read(Path("new/place")).merged() == json.loads(text)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252") + b"\r\n\x1a",
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    ],
    ids=["bom", "utf-16", "utf-16-be", "code-page", "sorted"],
)
def test_files_that_were_saved_again(write_results, resave):
    folder = write_results("theirs", TIMES, note="café")
    before = read(folder).merged()
    for path in folder.rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=4, ensure_ascii=False)
        path.write_bytes(resave(text))
    after = read(folder).merged()
    assert after == before
    assert list(after["microbenchmarks"]["cuda"]["saxpy"]["items"]) == ["dtype", "dsize", "metrics"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (PLAN_FILE, None, None, "is missing"),
        ("microbenchmarks/cuda/_info.json", None, None, "is missing"),
        ("_info.json", None, None, "is missing"),
        (PLAN_FILE, ".*", "", "it is empty"),
        (PLAN_FILE, ".*", "[]", "must be an object"),
        (PLAN_FILE, ".*", "[" * 100_000, "nested too deeply"),
        (PLAN_FILE, r"0\.25", "0,25", "line 9, column"),
        (PLAN_FILE, r"0\.25", '"0.25"', "must be a number"),
        (PLAN_FILE, r"0\.25", "NaN", "must be a number"),
        (PLAN_FILE, r"0\.25", "-1", "not negative"),
        (PLAN_FILE, r"0\.25", '0.25, "result": 9', "'result' appears twice"),
        (PLAN_FILE, '"result"', '"time"', "'result' of saxpy_f32_16KB_kernel"),
        (PLAN_FILE, '"f32",', "", "'tags' of saxpy_f32_16KB_kernel"),
        (PLAN_FILE, '"f32",', '"f16",', "no dimension of the plan has"),
        ("_info.json", '"cuda"', '"../cuda"', "cannot be the name of a file"),
        ("_info.json", '"suites"', '"format_version": 2, "suites"', "has format 2"),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_missing_or_damaged_file_is_named(bench, write_results, file, old, new, message):
    path = write_results("theirs", TIMES) / file
    if old is None:
        path.unlink()
    else:
        path.write_text(re.sub(old, new, path.read_text(), count=1, flags=re.S))
    for words in ("merge -f theirs", "compare theirs theirs", "view -f theirs --html page.html"):
        done = bench(*words.split())
        assert done.status == 1 and f"theirs/{file}" in done.err and message in done.err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("factor", "spread", "options", "status", "shown"),
    [
        (1.05, 0.01, [], 0, "1.050 +±2.8%$"),
        (1.3, 0.01, [], 1, "1.300 +±2.8% +slower"),
        (1.3, 0.01, ["--threshold", "50%"], 0, "1.300 +±2.8%$"),
        (1.3, 0.2, [], 0, "1.300 +±56.6% +within noise"),
        (1.3, None, [], 1, "1.300 +unknown +slower"),
        (0.5, 0.01, [], 0, "0.500 +±2.8% +faster"),
        (1.3, 0.01, ["--filter", "16KB"], 0, "2 compared"),
    ],
)
def test_compare(bench, write_results, factor, spread, options, status, shown):
    write_results("a", TIMES, spread=spread)
    write_results("b", TIMES | {("f32", "4MB"): 2.0 * factor}, spread=spread)
    done = bench("compare", "a", "b", *options)
    assert done.status == status
    assert re.search(shown, done.out, re.M), done.out


def test_a_case_that_now_fails_is_a_regression(bench, write_results):
    write_results("a", {("f32", "4MB"): 1})
    write_results("b", {("f32", "4MB"): None}, error="crashed")
    done = bench("compare", "a", "b")
    assert done.status == 1 and "2 failing" in done.out


def test_runs_with_nothing_in_common_do_not_pass(bench, write_results):
    write_results("a", TIMES)
    write_results("b", TIMES, arch="x64")
    done = bench("compare", "a", "b")
    assert done.status == 1 and "no measured case in common" in done.err


def test_figures():
    assert figures.spread([1.0]) is None
    assert figures.spread([9, 10, 10, 11, 1000]) == pytest.approx(0.14826)
    seconds = [2, 0.99999e-3, 1.234e-5, 2e-7]
    assert list(map(figures.duration, seconds)) == ["2.00 s", "1.00 ms", "12.3 µs", "200 ns"]
    assert list(map(figures.times, [0.5, 2.54, 9.99, 1234])) == ["0.50x", "2.5x", "10x", "1,234x"]
