"""Which back end a program gets, and the commands that show it."""

import re
from pathlib import Path

import pytest

import liangyi as ti
from liangyi import _core

ROOT = Path(__file__).parents[2]
PROGRAM = """
    import liangyi as ti
    ti.init(arch=ti.cpu)
    x = ti.field(int, 8)

    @ti.kernel
    def count():
        for i in x:
            x[i] = i

    count()
    assert x[7] == 7
"""


def test_a_software_driver_is_used_only_on_request(monkeypatch, cuda_stand_in):
    if not _core.list_devices(_core.Backend.vulkan)[0].is_software:
        pytest.skip("this machine has a GPU")

    def chosen(*arguments, **options):
        ti.init(*arguments, log_level="error", **options)
        return ti.cfg.arch

    assert chosen(ti.vulkan) == ti.cpu
    assert chosen(ti.vulkan, enable_fallback=False) == ti.vulkan
    assert chosen([ti.metal, ti.vulkan, ti.cuda], enable_fallback=False) == ti.cuda
    monkeypatch.setenv("LIANGYI_SOFTWARE_GPU", "1")
    assert chosen([ti.vulkan, ti.cuda]) == ti.vulkan


def test_a_refusal_gives_each_reason():
    with pytest.raises(RuntimeError, match=r"dx12, dx11: .*no such back end\n  cuda: TI_ENABLE"):
        ti.init([ti.dx12, ti.dx11, ti.cuda], enable_fallback=False)


def test_metal_needs_a_mac_or_its_limits(metal):
    with pytest.raises(RuntimeError, match="metal: it needs a Mac; LIANGYI_METAL_LIMITS=1"):
        ti.init(ti.metal, enable_fallback=False)
    metal()
    ti.init(ti.gpu, enable_fallback=False)
    assert ti.cfg.arch == ti.metal


@pytest.mark.parametrize(
    ("stage", "pattern"),
    [("ptx", r"\.entry ly_count_0"), ("glsl", "gl_LocalInvocation"), ("c", r"void run0\(")],
)
def test_ir_shows_a_back_ends_code(stage, pattern, python, cuda_stand_in):
    shown = python(PROGRAM, "-m", "liangyi", "ir", "program.py", "--stage", stage).stdout
    assert re.search(f"(?s)=== count: {stage} ===.*{pattern}", shown)


def test_ir_says_why_it_cannot(python):
    done = python(PROGRAM, "-m", "liangyi", "ir", "program.py", "--stage", "ptx", check=False)
    assert done.returncode == 1
    assert "cuda cannot be used: TI_ENABLE_CUDA=0" in done.stderr


def test_the_targets_are_measured(python, cuda_stand_in):
    script = str(ROOT / "benchmarks/gpu_targets.py")
    lines = python("", script, "--mebibytes", "0.02", "--calls", "1").stdout.splitlines()
    assert [line.split()[0] for line in lines[1:]] == ["fill", "copy", "saxpy", "sum", "launch"]
