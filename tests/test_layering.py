"""Each folder of src/ includes only the folders below it, and heavy headers stay in theirs."""

import re
from pathlib import Path

SRC = Path(__file__).parent.parent / "src"
HOMES = {"llvm": "codegen", "llvm-c": "codegen", "nanobind": "bindings", "Python.h": "bindings"}


def allowed_folders():
    allowed = {}
    layers = re.findall(r"^liangyi_layer\((.*)\)", (SRC / "CMakeLists.txt").read_text(), re.M)
    for name, *below in map(str.split, [*layers, "bindings raster export"]):
        allowed[name] = {name}.union(*(allowed[each] for each in below))
    return allowed


def test_includes_point_one_way():
    allowed = allowed_folders()
    assert set(allowed) == {folder.name for folder in SRC.iterdir() if folder.is_dir()}

    wrong = []
    for file in [*SRC.rglob("*.h"), *SRC.rglob("*.cpp")]:
        layer = file.relative_to(SRC).parts[0]
        for path in re.findall(r'^#include [<"](.*)[>"]', file.read_text(), re.M):
            top = path.split("/")[0]
            if HOMES.get(top, layer) != layer or (top in allowed and top not in allowed[layer]):
                wrong.append(f"{file.relative_to(SRC)} includes {path}")
    assert wrong == []
