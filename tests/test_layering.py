"""Dependencies point one way, in C++ and in Python, and the architecture page is true of them."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SRC, PACKAGE = ROOT / "src", ROOT / "python/liangyi"
PAGE = (ROOT / "docs/architecture.md").read_text()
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


def rows_under(heading):
    """The names in backquotes in each cell of each row of the table that has this first heading."""
    table = PAGE.partition(f"| {heading} |")[2].partition("\n\n")[0]
    rows = [row.split("|")[1:-1] for row in table.splitlines()[2:]]
    assert rows
    return [[re.findall(r"`(.*?)`", cell) for cell in row] for row in rows]


def test_the_page_lists_each_folder_once_and_after_those_that_it_includes():
    allowed = allowed_folders()
    listed = [name for (name,), _ in rows_under("Folder")]
    assert sorted(listed) == sorted(allowed)
    for place, name in enumerate(listed):
        assert allowed[name] <= set(listed[: place + 1]), name


def test_the_places_to_add_things_exist():
    names = [name for _, cell in rows_under("To add") for name in cell if re.search(r"[./]", name)]
    assert [n for n in names if not any((top / n).exists() for top in (SRC, PACKAGE, ROOT))] == []


def test_python_imports_point_one_way():
    """Only imports at the top of a module count, since others cannot make a cycle at start-up."""
    rows = [names for names, _ in rows_under("Modules")]
    ranks = {name: rank for rank, names in enumerate(rows) for name in names}

    def rank_of(parts):
        return ranks.get(".".join(parts[:2]), ranks.get(parts[0]))

    wrong = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).with_suffix("").parts
        if own[0] in ("__init__", "__main__"):
            continue
        assert rank_of(own) is not None, f"the page does not list {own[0]}"
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "liangyi":
                for alias in node.names:
                    parts = [*node.module.split(".")[1:], alias.name]
                    if (rank_of(parts) or 0) > rank_of(own):
                        wrong.append(f"{'.'.join(own)} imports {'.'.join(parts)}")
    assert wrong == []
