"""list the back ends and their devices, and say why each missing one is missing"""

from __future__ import annotations

import argparse

from liangyi import _core
from liangyi.runtime import arch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(options: argparse.Namespace) -> None:
    threads = _core.Program(_core.ProgramOptions()).threads
    _show("cpu", "available", [f"{arch.cpu.name}, {threads} threads"])
    problem = _core.c_compiler_problem()
    _show("cc", "missing" if problem else "available", [problem or _core.find_c_compiler()])
    for each in arch.gpu:
        if each in arch.BACKENDS:
            _show(each.name, *_examine(each))
    _show("others", "not built", [", ".join(a.name for a in arch.gpu if a not in arch.BACKENDS)])
    chosen = next((each for each in arch.gpu if arch.is_arch_supported(each)), arch.cpu)
    print(f"\nti.init(arch=ti.gpu) runs on {chosen.name}.")


def _examine(gpu: arch.Arch) -> tuple[str, list[str]]:
    if problem := arch.problem_with(gpu, allow_software=True):
        return "missing", [problem]
    lines = [_describe(device) for device in _core.list_devices(arch.BACKENDS[gpu])]
    problem = arch.problem_with(gpu)
    return ("on request", [*lines, problem]) if problem else ("available", lines)


def _describe(device: _core.DeviceDescription) -> str:
    facts = [device.driver.strip(), f"{device.memory_bytes / 2**30:.1f} GiB"]
    if not device.has_f64:
        facts.append("no f64")
    return f"{device.name} ({'; '.join(facts)})"


def _show(name: str, state: str, lines: list[str]) -> None:
    print(f"{name:8}{state:12}" + f"\n{'':20}".join(lines))
