"""Compiles one file of a unity build: compile_batch.py COMPILER [ARGUMENT...].

Sources are not written to share a translation unit, so their private names may clash. A batch that
fails is therefore cut in two before the source at fault, and the parts' objects are joined.
"""

import re
import subprocess
import sys
from pathlib import Path


def after(option: str, command: list[str]) -> str:
    return command[command.index(option) + 1]


def compile_parts(command: list[str], includes: list[str], first: int = 0) -> list[Path]:
    """Returns the objects, beside each of which lies the list of what it depends on."""
    stem = Path(f"{after('-o', command)}.{first}-{len(includes)}.cpp")
    text = "\n".join(includes) + "\n"
    if not stem.exists() or stem.read_text() != text:  # Newer than its object, it would be stale.
        stem.write_text(text)
    part = stem.with_suffix(".o")
    files = {"-c": stem, "-o": part, "-MF": part.with_suffix(".d")}
    own = [str(files.get(last, word)) for last, word in zip(["", *command], command, strict=False)]
    done = subprocess.run([*own, "-Wfatal-errors", "-w"], capture_output=True, text=True)
    if done.returncode == 0:
        return [part]
    if len(includes) == 1:
        sys.exit(done.stderr)
    # Of the sources that clash, the last is at fault. The first may only have included a header.
    named = [k for k, line in enumerate(includes) if line.split("/")[-1][:-1] + ":" in done.stderr]
    cut = max(named, default=0) or len(includes) // 2
    before = compile_parts(command, includes[:cut], first)
    return before + compile_parts(command, includes[cut:], first + cut)


def main(command: list[str]) -> int:
    source = Path(after("-c", command))
    if source.parent.name != "Unity":
        return subprocess.call(command)
    includes = re.findall(r"^#include .*", source.read_text(), re.MULTILINE)
    parts = compile_parts(command, includes)
    depends = "".join(part.with_suffix(".d").read_text() for part in parts)
    Path(after("-MF", command)).write_text(depends)
    compiler = command[: next(i for i, word in enumerate(command) if word.startswith("-"))]
    target = [word for word in command if word.startswith("--target=")]
    linker = ["-fuse-ld=lld"] if target else []  # The system's may know only its own processor.
    return subprocess.call(
        [*compiler, *target, *linker, "-r", "-nostdlib", "-o", after("-o", command), *parts]
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
