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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
