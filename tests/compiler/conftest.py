import re

import pytest

import liangyi as ti
from liangyi.runtime import inspection


class Compiled:
    """What the compiler said of the kernels compiled so far."""

    def __init__(self):
        self.loops = []
        self.stages = {}

    @property
    def loop(self):
        return self.loops[-1]

    def remarks(self, *kinds):
        return {r.subject for r in self.loop.remarks if r.kind.name in kinds}

    def lines(self):
        """The last kernel's deep IR, without its functions and the code for stray indices."""
        body = self.stages["deep"].split("\n{\n")[1]
        rare_arm = re.compile(r"^( *)\S.*if\.unlikely.*\n((?:\1 .*\n)*)", re.MULTILINE)
        usual = rare_arm.sub(lambda arm: arm[0].removesuffix(arm[2] * (" fail" in arm[2])), body)
        return usual.splitlines()

    def ops(self):
        return [line.split(" = ")[-1].split()[0] for line in self.lines()]

    def innermost_loop(self):
        """The mnemonics within the most deeply nested loop."""
        lines = self.lines()
        depths, ops = [len(line) - len(line.lstrip()) for line in lines], self.ops()
        first = max((k for k, op in enumerate(ops) if op == "for"), key=depths.__getitem__)
        end = next(k for k in range(first + 1, len(ops)) if depths[k] <= depths[first])
        return ops[first + 1 : end]


@pytest.fixture
def compiled(monkeypatch):
    """Starts a program on two threads, and watches what it compiles."""
    seen = Compiled()
    watcher = inspection.Watcher(
        ["deep", "llvm"],
        show_stage=lambda kernel, stage, text: seen.stages.update({stage: text}),
        show_loops=lambda kernel, loops: seen.loops.extend(loops),
    )
    monkeypatch.setattr(inspection, "_override", watcher)
    ti.init(arch=ti.cpu, cpu_max_num_threads=2, offline_cache=False)
    return seen
