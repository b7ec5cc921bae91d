"""Counts what the applications' kernels become for an sm_90, with no device. These are not times.

python benchmarks/gpu_counts.py [--taichi PYTHON] [--warp PYTHON] [APPLICATION ...]

A cell has Liangyi, Liangyi with no tests of bounds, and then each peer, which has none either.
It needs a C compiler, and the CUDA packages that `./dev test --all` installs.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import liangyi
from liangyi.bench.apps.catalogue import APPS, App

TOOLKIT = Path(sysconfig.get_path("platlib"), "nvidia/cu13")
APPLICATIONS = """julia sphere_tracer nbody mpm_2d mpm_3d lbm_2d red_black reaction_diffusion
histogram svd""".split()  # noqa: SIM905

# Each runs in the library's own interpreter, where `liangyi.bench` is only a folder of programs.
PRELUDE = """
import importlib, os, pathlib, sys, types
library, package, source, arguments = sys.argv[1:]
folder = pathlib.Path(os.environ["MUTE_FOLDER"])
own = importlib.import_module(library)
if library != "liangyi":
    sys.modules["liangyi"] = own if library == "taichi" else types.ModuleType("liangyi")
    sys.modules["liangyi.bench"] = bench = types.ModuleType("liangyi.bench")
    bench.__path__ = [package + "/bench"]
module, _, function = source.rpartition(".")
"""
SAME_SOURCE = """
own.init(arch=own.cuda, enable_fallback=False, offline_cache=False)
if library == "taichi":  # It would ask the device for memory to copy through.
    own.ScalarField.from_numpy = own.MatrixField.from_numpy = lambda *_: None
program = getattr(importlib.import_module("liangyi.bench.apps.programs." + module), function)
program = program(**eval(arguments))
program.reset and program.reset()
(folder / "launches").write_text("")
program.run()
"""
WARP = """
own.config.enable_backward = False
own.config.kernel_cache_dir = str(folder)
program = importlib.import_module("liangyi.bench.apps.warp_programs." + module)
getattr(program, function)
[ptx] = own.compile_aot_module(program, arch=90, module_dir=folder, use_ptx=True)
text = ptx.rename(folder / "0.ptx").read_text()
entries = [line.split()[-1].rstrip("(") for line in text.splitlines() if ".entry" in line]
(folder / "launches").write_text("".join(f"0 {entry}\\n" for entry in entries))
"""


class Counts(NamedTuple):
    instructions: int
    registers: int
    loads: int
    atomics: int


def build_driver(folder: Path) -> None:
    source = Path(__file__).with_name("mute_driver.c").read_text()
    names = set(re.findall(r"\bcu[A-Z]\w+", (TOOLKIT / "include/cuda.h").read_text()))
    names |= {f"{name}_v2" for name in names}
    for name in sorted(names - set(re.findall(r"\bcu[A-Z]\w+", source))):
        source += f"int {name}(void) {{ return 0; }}\n"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(folder / "libcuda.so")]
    subprocess.run(command, input=source, text=True, check=True)
    (folder / "libcuda.so.1").symlink_to("libcuda.so")


def count_kernel(ptx: Path, entry: str) -> Counts:
    binary = ptx.with_suffix(".cubin")
    command = [TOOLKIT / "bin/ptxas", "-v", "-arch", "sm_90", "-e", entry, ptx, "-o", binary]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    listing = subprocess.run(
        [TOOLKIT / "bin/nvdisasm", "-c", binary], capture_output=True, text=True, check=True
    ).stdout
    mnemonics = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+ )?(\w+)", listing)
    return Counts(
        sum(each != "NOP" for each in mnemonics),
        max(map(int, re.findall(r"Used (\d+) registers", report))),
        sum(each in ("LDG", "LD") for each in mnemonics),
        sum(each in ("RED", "REDG", "ATOM", "ATOMG") for each in mnemonics),
    )


def total(kernels: Iterable[Counts]) -> Counts:
    instructions, registers, loads, atomics = zip(*kernels, strict=True)
    return Counts(sum(instructions), max(registers), sum(loads), sum(atomics))


def count(library: str, python: str, trusts: bool, app: App, driver: Path) -> Counts | None:
    """Of the distinct kernels that one step launches; None if the library has no such program."""
    package = Path(liangyi.__file__).parent
    module, _, function = app.source.rpartition(".")
    version = package / f"bench/apps/warp_programs/{module}.py"
    if library == "warp" and not (version.exists() and f"def {function}(" in version.read_text()):
        return None
    with tempfile.TemporaryDirectory() as folder:
        variables = {"MUTE_FOLDER": folder, "LIANGYI_TRUST_INDICES": str(int(trusts))}
        if library != "warp":
            variables |= {"LD_LIBRARY_PATH": str(driver), "TI_ENABLE_CUDA": "1"}
        script = PRELUDE + (WARP if library == "warp" else SAME_SOURCE)
        arguments = [library, str(package), app.source, repr(app.arguments_at(1))]
        command = [python, "-c", script, *arguments]
        subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)
        launched = {
            tuple(line.split()) for line in Path(folder, "launches").read_text().splitlines()
        }
        return total(count_kernel(Path(folder, f"{number}.ptx"), name) for number, name in launched)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("applications", nargs="*", default=APPLICATIONS)
    parser.add_argument("--taichi", metavar="PYTHON")
    parser.add_argument("--warp", metavar="PYTHON")
    options = parser.parse_args()
    ours = [("liangyi", sys.executable, trusts) for trusts in (False, True)]
    peers = [("taichi", options.taichi, True), ("warp", options.warp, True)]
    runs = ours + [peer for peer in peers if peer[1]]
    print(f"| | {' | '.join(Counts._fields)} |\n|---|{'--:|' * len(Counts._fields)}")
    with tempfile.TemporaryDirectory() as driver:
        build_driver(Path(driver))
        for name in options.applications:
            found = [count(*each, APPS[name], Path(driver)) for each in runs]
            columns = zip(*filter(None, found), strict=True)
            cells = (" / ".join(map(str, column)) for column in columns)
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
