"""The one command for a real GPU, run outside the checkout on a software driver."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOL = str(ROOT / "tools/check_gpu.py")


def test_every_step_runs_and_keeps_its_output(python, tmp_path):
    done = python("", TOOL, "--arch", "vulkan", "--brief", "--minutes", "60", "--vs", "")
    assert done.stdout.endswith("==> passed: doctor, tests, random, probe, targets, apps, micro\n")
    kept = {log.stem: log.read_text() for log in tmp_path.glob("gpu-results/*.log")}
    assert "llvmpipe" in kept["doctor"]
    assert " passed" in kept["tests"]
    assert "as vulkan code" in kept["random"] and "device/launch" in kept["probe"]
    assert "saxpy" in kept["targets"] and "saxpy" in kept["micro"]
    record = json.loads((tmp_path / "gpu-results/apps.json").read_text())
    assert list(record["apps"]) == ["mpm_2d"]


def test_a_step_that_fails_is_named(python):
    arguments = ("--arch", "vulkan", "--only", "apps", "doctor", "--vs", "nothing")
    done = python("", TOOL, *arguments, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "==> failed: apps")


def test_a_step_that_runs_out_of_time_is_named(python, tmp_path):
    done = python("", TOOL, "--arch", "vulkan", "--only", "apps", "--minutes", "0.02", check=False)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "==> cut short: apps")
    summary = json.loads((tmp_path / "gpu-results/summary.json").read_text())
    assert summary["apps"]["outcome"] == "cut short"


def test_a_missing_device_is_a_failure(python):
    hidden = {"TI_ENABLE_CUDA": "1", "LIANGYI_CUDA_DRIVER": "absent.so"}
    done = python("", TOOL, env=hidden, check=False)
    assert done.returncode == 1
    assert "no NVIDIA driver" in done.stderr and "nothing was checked" in done.stdout


def test_the_tests_of_a_back_end_need_only_pytest(python):
    program = f"""
        import sys, pytest
        sys.modules.update(dict.fromkeys(["scipy", "plyfile", "bokeh", "matplotlib"]))
        sys.exit(pytest.main(["-q", "--co", "--backend", "cuda", {str(ROOT / "tests")!r}]))
    """
    listed = python(program).stdout
    for folder in ("gpu", "cuda", "language", "sparse", "autodiff"):
        assert f"tests/{folder}/" in listed
