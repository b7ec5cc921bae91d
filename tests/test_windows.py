"""The probe and exported kernels for Windows, under Wine. tools/test_windows.sh runs these."""

import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

import liangyi as ti
from liangyi import export

BUILD = os.environ.get("LIANGYI_WINDOWS_BUILD")
pytestmark = pytest.mark.skipif(not BUILD, reason="tools/test_windows.sh sets up Wine")

MAIN = r"""
#include <stdio.h>
#include "kernels.h"

enum { N = 300000, BINS = 7 };
static float x[N];
static int32_t counts[BINS];

int main(void) {
  liangyi_context* context = liangyi_open(3);
  liangyi_array values = liangyi_1d(x, LIANGYI_F32, N);
  int64_t total = 0;
  for (int i = 0; i < N; ++i) x[i] = (float)(i % BINS) + 0.5f;
  liangyi_array bins = liangyi_1d(counts, LIANGYI_I32, BINS);
  int status = kernels_count(context, values, bins, 2.5, -3, &total);
  printf("%d %d %d %d\n", status, counts[0], counts[BINS - 1], (int)total);
  status = kernels_count(context, values, liangyi_1d(counts, LIANGYI_I32, 2), 0, 0, NULL);
  printf("%d\n", status);
  liangyi_close(context);
  return 0;
}
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@ti.kernel
def count(
    x: ti.types.ndarray(ti.f32, 1), counts: ti.types.ndarray(ti.i32, 1), a: ti.f64, b: ti.i64
) -> ti.i64:
    total = b
    for i in x:
        counts[int(ti.floor(x[i]))] += 1
        total += int(ti.sin(x[i]) > 0)
    pages = ti.Vector.zero(ti.f64, 600)  # A frame of over a page must be probed.
    pages[counts[0] % 600] = a
    print("half of", b, "and", pages[counts[1] % 600 + 1])
    return total


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "compiler"),
    [
        ({"system": "windows"}, ["gcc", "-std=c99"]),
        ({"system": "windows", "cpu": "x86-64"}, ["g++"]),
        ({"format": "c"}, ["gcc", "-std=c99"]),
    ],
    ids=["object", "oldest object in C++", "source"],
)
def test_exported_kernels(tmp_path, options, compiler):
    ti.init()
    export.write(count, tmp_path, **options)
    (tmp_path / "main.c").write_text(MAIN)
    program, *flags = compiler
    flags += ["-static", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(f"x86_64-w64-mingw32-{program}-posix", *flags, *tmp_path.glob("*.[co]"), cwd=tmp_path)
    positive = sum(i % 7 in (0, 1, 2, 6) for i in range(300_000))
    assert run("wine", "a.exe", cwd=tmp_path).splitlines() == [
        "half of -3 and 2.500000000000",
        f"0 42858 42857 {positive - 3}",
        "7",
    ]


def test_the_probe_measures_and_writes_its_files(tmp_path):
    probe = Path(BUILD, "src/probe/liangyi-probe.exe")
    flags = ["--size", "8", "16", "--runs", "2", "--warmup-ms", "1", "--device", "cpu"]
    for _ in ("written", "written again"):
        run("wine", probe, *flags, "--json", "probe.json", "--output", "probe.csv", cwd=tmp_path)
    report = json.loads((tmp_path / "probe.json").read_text())
    assert "Windows" in json.dumps(report)
    assert {result["status"] for result in report["results"]} == {"ok"}
    with open(tmp_path / "probe.csv") as file:
        assert len(list(csv.DictReader(file))) == 2 * len(report["results"])
