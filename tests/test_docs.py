"""The examples in the documentation run, and print what the documentation says.

The `python` blocks of a page are one program. A `text` block straight after one is its output.
"""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n?```text\n(.*?)^```$)?", re.M | re.S)
SEPARATOR = "--- end of an example ---"


@pytest.fixture(autouse=True)
def _no_windows(monkeypatch):
    monkeypatch.setenv("LIANGYI_DISPLAY", "off")


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_examples(page, python):
    examples = [match.groups() for match in EXAMPLE.finditer(page.read_text())]
    program = "".join(f"{code}\nprint({SEPARATOR!r})\n" for code, _ in examples)
    outputs = python(program).stdout.split(SEPARATOR + "\n")[:-1]
    for (code, expected), output in zip(examples, outputs, strict=True):
        assert expected in (None, output), f"this example:\n{code}\nprinted:\n{output}"


def thumbnail(path):
    """Small enough that chaotic orbits, which rounding moves, do not show one by one."""
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").reduce(20), float)


def test_the_tutorial_has_the_pictures_and_the_report_that_its_code_makes(python, tmp_path):
    """With LIANGYI_REWRITE_CASES=1 it replaces the pictures."""
    page = (ROOT / "docs/tutorial.md").read_text()
    program = "".join(match[1] for match in EXAMPLE.finditer(page))
    command = ["-m", "liangyi", "explain", "program.py", "--kernel", "shine"]
    report = python(program, *command, env={"TI_CPU_MAX_NUM_THREADS": "2"}).stdout
    quoted = re.search(r"```console\n(kernel shine.*?)```", page, re.S)[1]
    # The numbers of lines and lanes may differ.
    assert re.sub(r"\w+\.py|\d+", "", quoted).strip() == re.sub(r"\w+\.py|\d+", "", report).strip()

    names = re.findall(r"\]\(images/(.*?)\)", page)
    assert names
    for name in names:
        made, shown = tmp_path / name, ROOT / "docs/images" / name
        if os.environ.get("LIANGYI_REWRITE_CASES"):
            shutil.copy(made, shown)
        assert np.abs(thumbnail(made) - thumbnail(shown)).mean() < 2, name


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links_of(page):
    """The file of each link within the project, with its anchor."""
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), f"{file.name} has no #{anchor}"


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/index.md"
    linked = {file for file, _ in links_of(index)}
    assert {page.name for page in PAGES if page.resolve() not in linked} == {
        "README.md",
        index.name,
    }


@pytest.mark.packaging
def test_the_site_builds(python, tmp_path):
    python(
        "", "-m", "mkdocs", "build", "-f", str(ROOT / "mkdocs.yml"), "-d", str(tmp_path / "site")
    )
    entries = json.loads((tmp_path / "site/search/search_index.json").read_text())["docs"]
    found = {re.match(r"[\w-]*", entry["location"])[0] or "index" for entry in entries}
    assert found >= {page.stem.lower() for page in PAGES} - {"readme"}
