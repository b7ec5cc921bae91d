"""Writes the type stub of the native module: generate_stub.py MODULE_FILE PATTERNS OUTPUT."""

import importlib.util
import sys
from pathlib import Path

from nanobind.stubgen import StubGen, load_pattern_file


def main(module_file: str, pattern_file: str, output: str) -> None:
    # It is loaded without its package, which may not lie beside it yet.
    spec = importlib.util.spec_from_file_location("liangyi._core", module_file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    patterns = load_pattern_file(pattern_file)
    generator = StubGen(module, include_private=True, patterns=patterns, quiet=True)
    generator.put(module)
    if stale := [pattern.query.pattern for pattern in patterns if not pattern.matches]:
        sys.exit(f"{pattern_file}: the module has nothing that matches {', '.join(stale)}")
    Path(output).write_text(generator.get())


if __name__ == "__main__":
    main(*sys.argv[1:])
