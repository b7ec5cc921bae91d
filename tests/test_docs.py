"""The examples in the documentation run, and print what the documentation says.

The `python` blocks of a page are one program. A `text` block straight after one is its output.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n?```text\n(.*?)^```$)?", re.M | re.S)
SEPARATOR = "--- end of an example ---"


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_examples(page, python):
    examples = [match.groups() for match in EXAMPLE.finditer(page.read_text())]
    program = "".join(f"{code}\nprint({SEPARATOR!r})\n" for code, _ in examples)
    outputs = python(program).stdout.split(SEPARATOR + "\n")[:-1]
    for (code, expected), output in zip(examples, outputs, strict=True):
        assert expected in (None, output), f"this example:\n{code}\nprinted:\n{output}"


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


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    linked = {file for file, _ in links_of(readme)}
    assert [page.name for page in PAGES if page != readme and page.resolve() not in linked] == []
