"""Lets MkDocs build pages that are written to be read as files on GitHub."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Adds the changelog, which lies outside the folder of pages."""
    text = (Path(config.docs_dir).parent / "CHANGELOG.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "changelog.md", content=text.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    # GitHub needs a bar in a table's code escaped, and MkDocs would show the backslash.
    markdown = re.sub(r"(?m)^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown)
    return markdown.replace("](../CHANGELOG.md", "](changelog.md")
