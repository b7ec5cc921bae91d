"""NVIDIA's assembler, from the toolkit or from the packages that `./dev test --all` installs."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

_PACKAGED = Path(sysconfig.get_path("platlib"), "nvidia/cu13")
TOOLKIT = _PACKAGED if (_PACKAGED / "bin/ptxas").exists() else Path("/usr/local/cuda")
PTXAS = shutil.which("ptxas", path=TOOLKIT / "bin") or shutil.which("ptxas")
ARCHITECTURES = ("sm_75", "sm_90")


def pytest_configure(config):
    if config.getoption("--all") and PTXAS is None:
        raise pytest.UsageError("--all needs ptxas, which ./dev test --all installs")


class Assembler:
    def __init__(self, folder):
        self._source, self._binary = folder / "kernel.ptx", folder / "kernel.cubin"

    def assemble(self, ptx, architecture, *options):
        """What ptxas says of the resources that the code takes."""
        self._source.write_text(ptx)
        command = [PTXAS, "-v", "-arch", architecture, *options, self._source, "-o", self._binary]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{done.stderr}\n{ptx}"
        return done.stderr

    def check(self, modules, architectures=ARCHITECTURES):
        for ptx in modules if PTXAS else ():
            for architecture in architectures:
                self.assemble(ptx, architecture)

    def local_bytes(self, ptx, architecture):
        """The most that any function keeps on its stack, spilled or not."""
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill)", self.assemble(ptx, architecture))
        return max(map(int, sizes))


@pytest.fixture(scope="session")
def assembler(tmp_path_factory):
    return Assembler(tmp_path_factory.mktemp("ptxas"))
