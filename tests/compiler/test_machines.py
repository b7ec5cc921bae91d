"""Limits on the instruction set, and schedules that are drawn at random."""

import re

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi.runtime import inspection

SETS = ("sse4", "avx2", "avx512")


def stages_of_a_sum(monkeypatch, stages, **options):
    shown = {}
    watcher = inspection.Watcher(stages, lambda kernel, stage, text: shown.update({stage: text}))
    monkeypatch.setattr(inspection, "_override", watcher)
    ti.init(arch=ti.cpu, cpu_max_num_threads=2, **options)

    @ti.kernel
    def total(x: ti.types.ndarray()) -> ti.f32:
        result = 0.0
        for i in x:
            result += x[i] * x[i] + 1
        return result

    assert total(np.full(1000, 2, np.float32)) == 5000
    return shown


def needs(name):
    if name not in _core.instruction_sets():
        pytest.skip(f"this processor lacks {name}")


@pytest.mark.parametrize(("name", "widest"), [("sse4", "x"), ("avx2", "y"), ("avx512", "z")])
def test_code_keeps_to_the_instruction_set(monkeypatch, name, widest):
    needs(name)
    code = stages_of_a_sum(monkeypatch, ["asm"], cpu_instruction_set=name)["asm"]
    assert max(re.findall(r"%([xyz])mm", code)) == widest
    assert ("vfmadd" in code) == (name != "sse4")


def test_each_instruction_set_has_its_own_entry_in_the_cache(monkeypatch, tmp_path):
    needs("avx2")
    counts = []
    for name in ("sse4", "avx2", "sse4"):
        options = {"offline_cache": True, "offline_cache_file_path": tmp_path}
        stages_of_a_sum(monkeypatch, [], cpu_instruction_set=name, **options)
        counts.append(len(list(tmp_path.rglob("*.kernel"))))
    assert counts[0] < counts[1] == counts[2]


def test_an_instruction_set_that_the_processor_lacks_is_refused():
    lacking = next((name for name in SETS if name not in _core.instruction_sets()), "sve")
    with pytest.raises(ValueError, match=f"no instruction set '{lacking}'; choose one of native"):
        _core.ProgramOptions().limit_instruction_set(lacking)


def test_the_seed_decides_the_schedule(monkeypatch):
    def schedule(seed):
        return stages_of_a_sum(monkeypatch, ["schedule"], schedule_seed=seed)["schedule"]

    assert re.search(r"threads balanced.*\nloop 0 lanes \d+.*\n.* accumulator chunk", schedule(0))
    drawn = [schedule(seed) for seed in (1, 2, 3, 4, 1)]
    assert drawn[0] == drawn[-1] and len(set(drawn)) > 2
