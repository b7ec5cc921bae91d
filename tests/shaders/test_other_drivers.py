"""Vulkan drivers other than the system's: a stand-in with stricter rules, and two real ones."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
START = """
    import sys
    import numpy as np
    import liangyi as ti
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Gives the environment in which the only driver is stand_in.c, acting as `kind`."""
    folder = tmp_path_factory.mktemp("driver")
    library = folder / "stand_in.so"
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "stand_in.c", "-o", library], check=True)
    lavapipe = min(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))

    def environment(kind):
        driver = {
            "library_path": str(library),
            "api_version": "1.2.0",
            "is_portability_driver": kind == "moltenvk",
        }
        manifest = folder / f"{kind}.json"
        manifest.write_text(json.dumps({"file_format_version": "1.0.1", "ICD": driver}))
        return {
            "VK_ICD_FILENAMES": str(manifest),
            "STAND_IN_ON": json.loads(lavapipe.read_text())["ICD"]["library_path"],
            "STAND_IN_AS": kind,
        }

    return environment


def test_moltenvk_is_found_and_has_the_limits_of_metal(python, stand_in):
    program = """
    @ti.kernel
    def double(a: ti.types.ndarray()):
        for i in a:
            a[i] *= 2

    a = np.arange(3, dtype=np.float32)
    double(a)
    print(a)
    double(np.arange(3.0))
    """
    done = python(START + program, env=stand_in("moltenvk"), check=False)
    assert done.stdout == "[0. 2. 4.]\n" and "cannot run arithmetic on f64" in done.stderr


def test_the_probe_opens_moltenvk(python, stand_in):
    arguments = ("-m", "liangyi", "probe", "--runs", "1", "--filter", "device/launch")
    assert "vulkan:0" in python("", *arguments, env=stand_in("moltenvk")).stdout


@pytest.mark.parametrize("without", ["", "mapping"])
def test_arrays_share_allocations_and_give_them_back(python, stand_in, without):
    program = """
    rng = np.random.default_rng(0)
    arrays = {}
    for key in range(9000):
        if key % 3 == 2 and key > 4500:
            del arrays[rng.choice(list(arrays)[-50:])]
        arrays[key] = ti.ndarray(ti.i32, 5_000_000 if key == 77 else int(rng.integers(1, 3000)))
        arrays[key].fill(key)
    assert all((array.to_numpy() == key).all() for key, array in arrays.items())
    arrays.clear()
    ti.reset()
    """
    env = stand_in("varying") | {"LIANGYI_SHADER_WITHOUT": without}
    log = python(START + program, env=env).stderr
    live = [int(count) for count in re.findall(r"allocations (\d+)", log)]
    staging = 5
    assert staging < max(live) <= staging + 3 and live[-1] == staging


def test_subgroups_are_constrained_only_where_they_are_used(python, stand_in):
    program = """
    @ti.kernel
    def scale(a: ti.types.ndarray()):
        for i in a:
            a[i] *= 2

    @ti.kernel
    def count(a: ti.types.ndarray(), threads: ti.template()):
        ti.loop_config(block_dim=threads)
        for i in range(threads):
            a[i] = ti.simt.subgroup.reduce_add(1)

    a = np.zeros(64, np.int32)
    scale(a)
    count(a, 64)
    size = a[0]
    assert size > 1 and (a == size).all()
    count(a, int(size) + 1)
    assert a[: size + 1].tolist() == [size] * size + [1]
    """
    log = python(START + program, env=stand_in("varying")).stderr
    assert re.findall(r"subgroups ?(.*)", log) == ["free", "full", "fixed"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("manifests", "needs"),
    [
        (ROOT / "build/mesa/share/vulkan/icd.d/lvp_icd*.json", "micromamba"),
        (Path("/usr/lib/chromium/vk_swiftshader_icd.json"), "the package chromium-common"),
    ],
    ids=["new lavapipe", "SwiftShader"],
)
@pytest.mark.parametrize(
    "chosen", [("--backend", "vulkan"), (HERE, "-k", "vulkan or metal")], ids=["all", "shaders"]
)
def test_everything_on_another_driver(manifests, needs, chosen):
    manifest = min(manifests.parent.glob(manifests.name), default=None)
    if manifest is None:
        pytest.skip(f"this driver is missing; ./dev test --long installs it, given {needs}")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *chosen],
        cwd=ROOT,
        env=os.environ | {"VK_ICD_FILENAMES": str(manifest)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-20_000:]
