"""The applications compute what Taichi does, and `liangyi bench apps` and `report` say so truly."""

import importlib
import json
import re
import runpy
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from liangyi.bench.apps import record
from liangyi.bench.apps.agreement import disagreement, fault_in
from liangyi.bench.apps.catalogue import APPS, GROUPS
from liangyi.bench.apps.program import Program
from liangyi.bench.apps.record import AppResult, Measurement, Record
from liangyi.bench.apps.runner import source_for
from liangyi.bench.worker.application import Application

RECORDING = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "record_app_results.py"))
BRIEFLY = ("--scale=0.001", "--rounds=2", "--seconds=0.002")


def check_against_taichi(app, library):
    module, function = source_for(app, library).rsplit(".", 1)
    prepare = getattr(importlib.import_module(module), function)
    program = prepare(**app.arguments_at(RECORDING["SCALE"]))
    expected = np.load(RECORDING["FILE"])[app.name]
    assert fault_in(expected) is None
    for _ in range(2 if program.reset else 1):  # A reset must restore all the state.
        if program.reset:
            program.reset()
        for _ in range(app.steps):
            program.run()
        assert disagreement(app, RECORDING["sample"](program.result()), expected) is None


@pytest.mark.parametrize("name", [name for name, app in APPS.items() if not app.needs])
def test_results_equal_taichis(name):
    ti.init(arch=ti.cpu, unrolling_limit=0)
    check_against_taichi(APPS[name], "liangyi")


@pytest.mark.interop
def test_the_launch_on_tensors():
    from liangyi.bench.apps.programs.launches import six_arguments

    ti.init(arch=ti.cpu)
    program = six_arguments(tensors=True)
    program.run()
    assert program.result().tolist() == [5 * i + 15 for i in range(16)]


@pytest.mark.long
@pytest.mark.parametrize("library", ["numba", "warp", "numpy"])
def test_the_versions_for_peers_equal_taichis(library):
    module = pytest.importorskip(library)
    if library == "warp":
        module.set_device("cpu")
    for app in APPS.values():
        if source_for(app, library):
            check_against_taichi(app, library)


def test_enough_applications_have_versions_for_peers():
    counts = [sum(bool(source_for(app, p)) for app in GROUPS["core"]) for p in ("numba", "warp")]
    assert counts == [13, 7]


def test_scale_multiplies_the_numbers_of_cells_and_particles():
    assert APPS["mpm_3d"].arguments_at(8) == {"particles": 8 * 65536, "cells": 128}
    assert APPS["julia"].arguments_at(0.25) == {"side": 512}


def test_agreement():
    theirs = np.linspace(-2, 1, 1000)
    ours = theirs + 1e-4
    assert disagreement(APPS["nbody"], ours, theirs) is None
    ours[:5] = 7
    assert "5 of 1,000 values differ" in disagreement(APPS["nbody"], ours, theirs)
    assert disagreement(APPS["julia"], ours, theirs) is None
    ours[5] = np.nan
    assert disagreement(APPS["julia"], ours, theirs)
    assert "shapes" in disagreement(APPS["julia"], theirs[1:], theirs)
    assert disagreement(APPS["image_filter"], np.uint8([1]), np.uint8([2]))
    assert fault_in(ours) and fault_in(0 * theirs) and not fault_in(theirs)


def test_only_whole_episodes_are_timed_and_resets_are_not(monkeypatch):
    clock, log = [0.0], []

    def taking(seconds, name):
        return lambda: (log.append(name), clock.__setitem__(0, clock[0] + seconds))

    program = Program(taking(2, "run"), list, taking(100, "reset"))
    monkeypatch.setattr(record, "prepare", lambda: program, raising=False)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    application = Application(f"{record.__name__}.prepare", {}, steps=3, sync=list)
    assert application.seconds_per_run(budget=150) == 2
    assert log == ["reset", "run", "run", "run"] * 2


@pytest.fixture
def bare_python(tmp_path):
    """A Python that has NumPy, a Numba that only interprets, and no Liangyi."""
    site = tmp_path / "site"
    (site / "numba-0.1.dist-info").mkdir(parents=True)
    (site / "numba-0.1.dist-info/METADATA").write_text("Name: numba\nVersion: 0.1\n")
    (site / "numba.py").write_text(
        "from numpy import float32\nprange = range\nget_num_threads = lambda: 1\n"
        "njit = lambda **options: lambda function: function\n"
    )
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (site / path.name).symlink_to(path)
    python = tmp_path / "bare python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{site}" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    assert subprocess.run([python, "-c", "import liangyi"], capture_output=True).returncode == 1
    return python


def test_peers_run_under_their_own_python(bench, bare_python):
    peers = f"numba={bare_python},warp={bare_python}"
    done = bench("apps", "launch", "svd", *BRIEFLY, "--vs", peers)
    assert done.status == 0, done.err
    assert "Warp is skipped: it is not installed" in done.err
    saved = record.load(Path("results"))
    assert saved.peers == ["numba"] and list(saved.apps["svd"].libraries) == ["liangyi"]
    for measurement in saved.apps["launch"].libraries.values():
        counts = {figure: len(samples) for figure, samples in measurement.samples.items()}
        assert counts == {"start_up": 1, "first_call": 1, "peak_memory": 1, "run": 2}
    assert re.search(r"Geometric mean .*x over 1", done.out)
    assert done.out.startswith(bench("report").out)

    stand_in = Path("site/numba.py")
    stand_in.write_text(stand_in.read_text() + "float32 = lambda value: value + 1\n")
    done = bench("apps", "launch", *BRIEFLY, "--vs", f"numba={bare_python}")
    assert done.status == 1 and "launch on Numba differs: 15 of 16" in done.err
    assert "differs" in done.out and "x)" not in done.out
    assert "1 compared" in bench("compare", "results/apps.previous.json", "results").out


def test_liangyi_is_not_taken_for_taichi(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ti.__file__).parent / "compat" / "shim"))
    done = bench("apps", "launch", *BRIEFLY, "--vs", "taichi")
    assert done.status == 0 and "Taichi is skipped" in done.err and "No peer ran" in done.out


def test_a_warm_cache_is_filled_by_an_earlier_process(tmp_path):
    from liangyi.bench.libraries import find

    (library,), _ = find([], [], threads=1, timeout=300)
    with library.worker() as worker:
        worker.ask("start", arch="cpu", threads=1, cache=str(tmp_path / "cache"))
        request = {"arguments": {}, "steps": 1, "needs": None, "result": f"{tmp_path}/result"}
        worker.ask("prepare_app", source=source_for(APPS["launch"], "liangyi"), **request)
        worker.ask("finish")
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.fixture
def made_up(tmp_path):
    def app(title, group, ours, theirs, status="ok"):
        def measured(seconds, status):
            samples = {"run": [seconds] * 3, "first_call": [1.0], "peak_memory": [2**26]}
            return Measurement(status, "", samples)

        libraries = {"liangyi": measured(ours, "ok"), "taichi": measured(theirs, status)}
        return AppResult(title, group, "run", libraries)

    apps = {
        "a": app("<b>One</b> | & more", "core", 0.001, 0.002),
        "b": app("Two", "core", 0.001, 0.008),
        "c": app("Wrong", "core", 0.001, 1.0, "differs"),
        "d": app("Outside", "basics", 0.001, 1.0),
    }
    versions = {"liangyi": "1", "taichi": "2"}
    Record("0" * 40, "2024-01-01", {}, {}, versions, 0.5, apps).save(tmp_path / "apps.json")
    return tmp_path / "apps.json"


def test_the_report_replaces_its_part_of_a_page(bench, made_up):
    page = Path("page.md")
    page.write_text("Before\n<!-- results: begin -->\nstale\n<!-- results: end -->\nAfter\n")
    for _ in range(2):
        assert bench("report", made_up, "--page", page).status == 0
    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("-->\nAfter\n") and "stale" not in text
    assert text.count(r"| \<b\>One\</b\> \| \& more | 1.00 ms | 2.00 ms (2.0x) |") == 1
    assert "| Wrong | 1.00 ms | differs |" in text
    assert "| Geometric mean |  | 4.0x over 2 |" in text
    assert "Other programs took 50%" in text and "(page.svg)" in text

    chart = list(ET.parse("page.svg").getroot())
    places = {shape.text: float(shape.get("x")) for shape in chart if shape.text}
    assert "<b>One</b> | & more" in places and "Outside" not in places
    marks = [shape.get("d") for shape in chart if shape.get("stroke") == "white"][1:]
    assert [float(d[1:].split()[0]) for d in marks] == [places[x] for x in ("2x", "8x", "4x")]


def test_mistakes(bench, made_up):
    Path("page.md").write_text("Mine")
    assert "needs the lines" in bench("report", made_up, "--page", "page.md").err
    assert Path("page.md").read_text() == "Mine"
    assert "did you mean julia?" in bench("apps", "julio").err
    assert "above 0" in bench("apps", "--scale", "nan").err
    assert "results is missing" in bench("report").err

    content = json.loads(made_up.read_text())
    content["apps"]["b"]["libraries"]["taichi"]["samples"]["run"][1] = "fast"
    made_up.write_text(json.dumps(content))
    assert "apps.json is damaged: a sample of b must be a number" in bench("report", made_up).err
