"""Translates shaders to Metal's language with the library that MoltenVK uses."""

import shutil
import subprocess

SPIRV_CROSS = shutil.which("spirv-cross")
# Metal 3 is the first with the addresses of buffers.
OPTIONS = ("--msl", "--msl-version", "30000")


def to_metal(path):
    assert SPIRV_CROSS, "spirv-cross is not installed; ./dev test installs it"
    done = subprocess.run(
        [SPIRV_CROSS, *OPTIONS, path], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{path} does not translate to Metal: {done.stderr}"
    # It passes these through, and Metal's compiler would refuse them.
    for lacking in ("double", "atomic_long", "atomic_ulong"):
        assert lacking not in done.stdout.replace("(", " ").split(), f"{path} uses {lacking}"
    return done.stdout
