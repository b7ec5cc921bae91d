"""Dependencies point one way, in C++ and in Python, and the architecture page is true of them."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import liangyi

ROOT = Path(__file__).parent.parent
SRC, PACKAGE = ROOT / "src", ROOT / "python/liangyi"
PAGE = (ROOT / "docs/architecture.md").read_text()
HOMES = {"llvm": "codegen", "llvm-c": "codegen", "nanobind": "bindings", "Python.h": "bindings"}


def allowed_folders():
    allowed = {}
    layers = re.findall(r"^liangyi_layer\((.*)\)", (SRC / "CMakeLists.txt").read_text(), re.M)
    for name, *below in map(str.split, [*layers, "bindings raster geometry export"]):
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


def sources_outside(*folders):
    files = [*SRC.rglob("*.h"), *SRC.rglob("*.cpp")]
    by_name = {file.relative_to(SRC).as_posix(): file for file in files}
    return {
        name: file.read_text() for name, file in by_name.items() if not name.startswith(folders)
    }


def test_only_a_systems_own_folder_includes_its_headers():
    """The headers of standard C++ have no suffix. The export runtime is C, for any system."""
    libraries = (
        "llvm nanobind Python structmember fmt xxhash nlohmann glslang vulkan EGL GL liangyi"
    )
    systems = [f"support/os/{name}/" for name in ("posix", "linux", "darwin", "windows")]
    of_compilers = "std math cxxabi cpuid emmintrin"
    wrong = [
        f"{name} includes {path}"
        for name, text in sources_outside(*systems, "export/runtime/").items()
        for path in re.findall(r"^#include <(.*\.h)>", text, re.M)
        if not path.startswith((*libraries.split(), *of_compilers.split()))
    ]
    assert wrong == []


def test_operands_are_named_and_not_numbered():
    """Only the views and the typing rules know their order."""
    wrong = [
        f"{name}: {found}"
        for name, text in sources_outside("ir/views.h", "ir/check.cpp").items()
        for found in re.findall(r"(?:\.|->)(?:args|regions)\[\d+\]", text)
    ]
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


def module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(file): file for file in PACKAGE.rglob("*.py")} | {"liangyi._core": None}

# The modules that import by a computed name, each with a pattern for those of ours that it reaches.
COMPUTED_IMPORTS = {
    "liangyi": "|".join(f"liangyi.{path.partition(':')[0]}" for path in liangyi._LAZY.values()),
    "liangyi._base.extras": None,  # Other packages.
    "liangyi._translate.pickling": None,  # The module of a pickled kernel.
    "liangyi.compat": None,  # What a program has asked for as `taichi.x`.
    "liangyi.cli.bench": r"liangyi.bench.commands.\w+",
    "liangyi.bench.micro.registry": r"liangyi.bench.micro.plans.\w+",
    "liangyi.bench.micro.plans.shared": "liangyi",
    "liangyi.bench.worker.adapters": "liangyi",
    "liangyi.bench.worker.application": r"liangyi.bench.apps.\w*programs.\w+",
}


def written_imports(node, runs=True):
    """Each dotted name that is imported at any depth, and whether the import can ever run."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, runs) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "relative imports are not followed"
        yield from ((f"{node.module}.{alias.name}", runs) for alias in node.names)
    is_guard = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in ast.iter_child_nodes(node):
        yield from written_imports(child, runs and not (is_guard and child in node.body))


def imports_of(module, source):
    """The modules of ours that it imports, each with whether the import can ever run."""
    names = list(written_imports(ast.parse(source)))
    if re.search(r"\b(import_module|__import__)\(", source):
        pattern = COMPUTED_IMPORTS[module]
        reached = [name for name in MODULES if pattern and re.fullmatch(pattern, name)]
        assert reached or pattern is None, module
        names += [(name, True) for name in reached]
    found = set()
    for name, runs in names:
        name = name if name in MODULES else name.rpartition(".")[0]
        if name not in MODULES:
            continue
        found.add((name, runs))
        # The packages around a module run first, unless the importer is itself inside them.
        while (name := name.rpartition(".")[0]) in MODULES:
            if not f"{module}.".startswith(f"{name}."):
                found.add((name, runs))
    return found


@pytest.fixture(scope="module")
def imports():
    return {name: imports_of(name, file.read_text()) for name, file in MODULES.items() if file}


def test_imports_are_seen_wherever_they_stand():
    source = """
if TYPE_CHECKING:
    from liangyi.ad import Tape
else:
    import liangyi.math
class A:
    def f(self):
        from liangyi.data import snode
"""
    assert imports_of("liangyi.types.quant", source) == {
        ("liangyi.ad", False),
        ("liangyi.math", True),
        ("liangyi.data", True),
        ("liangyi.data.snode", True),
    }
    with pytest.raises(KeyError):
        imports_of("liangyi.types.quant", "importlib.import_module(name)")


def test_python_imports_point_down_the_layers(imports):
    """Those for annotations alone count too, since they also say what a layer knows of."""
    rows = [names for names, _ in rows_under("Modules")]
    ranks = {name: rank for rank, names in enumerate(rows) for name in names}

    def top_of(module):
        return [*module.split("."), "__init__"][1]

    assert set(ranks) == set(map(top_of, MODULES))
    upward = [
        f"{module} imports {name}"
        for module, names in imports.items()
        for name, _ in names
        if ranks[top_of(name)] > ranks[top_of(module)]
    ]
    assert upward == []


def test_python_files_form_no_circle(imports):
    """Imports for annotations never run, and two classes of one layer may each name the other."""
    graph = {module: {name for name, runs in names if runs} for module, names in imports.items()}
    graphlib.TopologicalSorter(graph).prepare()  # Its error lists the files of a circle.


def test_native_code_reaches_the_package_only_through_its_hooks():
    native = "".join(file.read_text() for file in [*SRC.rglob("*.h"), *SRC.rglob("*.cpp")])
    imported = re.findall(r"\b(?:import_|PyImport_\w+)\(([^)]*)\)", native)
    assert set(imported) == {'"numpy"', '"warnings"'}

    python = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    offered = re.findall(r"^@native_hook\n(?:def|class) (\w+)", python, re.M)
    assert sorted(offered) == sorted(set(re.findall(r'\bhook\("(\w+)"\)', native)))


def test_the_stub_is_that_of_the_native_module(tmp_path):
    fresh = tmp_path / "_core.pyi"
    script, patterns = ROOT / "cmake/generate_stub.py", SRC / "bindings/stub_patterns.txt"
    subprocess.run([sys.executable, script, liangyi._core.__file__, patterns, fresh], check=True)
    assert "class Emitter:" in fresh.read_text()
    assert (PACKAGE / "_core.pyi").read_text() == fresh.read_text(), "run ./dev build"
