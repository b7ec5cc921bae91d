"""measure what this machine's processor, memory and devices can do"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from typing import TYPE_CHECKING

from liangyi._base import files
from liangyi.cli.script import CommandError

if TYPE_CHECKING:
    from liangyi._roofline.probe_file import Probe

_OWN_FLAGS = """
Only with `liangyi probe`:
  --html FILE                       write a page with the curves, the roofline and the crossover
  --load FILE                       draw that page from a file of --json, and measure nothing"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds none: `liangyi-probe` reads its own flags, and `main` the few others."""


def main(options: argparse.Namespace) -> None:
    from liangyi._roofline import machine

    parser = argparse.ArgumentParser("liangyi probe", add_help=False, allow_abbrev=False)
    for flag in ("--html", "--load", "--json", "--output"):
        parser.add_argument(flag, metavar="FILE")
    files, flags = parser.parse_known_args(options.passed_on)
    require_writable("--html", files.html, [files.load, files.json, files.output])
    try:
        if files.load is None:
            _measure(files, flags)
        elif files.html is None or flags or files.json or files.output:
            raise CommandError("--load takes --html FILE, and no other flag")
        else:
            _draw(machine.load(files.load), files.html)
    except machine.ProbeError as error:
        raise CommandError(error) from None


def _measure(files: argparse.Namespace, flags: list[str]) -> None:
    from liangyi._roofline import machine

    wants_help = bool({"-h", "--help"} & set(flags))
    is_stream = files.json and os.path.exists(files.json) and not os.path.isfile(files.json)
    if is_stream and files.html:
        raise CommandError(f"--html needs --json to be an ordinary file, and {files.json!r} is not")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "probe.json") if files.json is None else files.json
        before = _identity(path)
        output = [] if files.output is None else [f"--output={files.output}"]
        status = machine.run_program([f"--json={path}", *output, *flags])
        if wants_help and status == 0:
            print(_OWN_FLAGS)
        if _identity(path) != before:
            probe = machine.load(path)
            machine.remember(probe)
            if files.html:
                _draw(probe, files.html)
    if status < 0:
        raise CommandError(f"the probe was ended by signal {-status}")
    if status:
        sys.exit(status)


def _identity(path: str) -> int | None:
    """The probe replaces its file, and so changes this."""
    return os.stat(path).st_ino if os.path.isfile(path) else None


def _draw(probe: Probe, path: str) -> None:
    from liangyi._roofline import probe_page

    save("--html", path, probe_page.render(probe))


def require_writable(flag: str, path: str | None, other_files: list[str | None]) -> None:
    """Refuses, before any work is done, a file that `save` could not write or must not replace."""
    from liangyi._roofline import page

    if path is None:
        return
    if os.path.realpath(path) in [os.path.realpath(other) for other in other_files if other]:
        raise CommandError(f"{flag} would overwrite {path!r}, which the command also uses")
    if problem := page.writing_problem(path):
        raise CommandError(f"{flag} cannot write {path!r}: {problem}")


def save(flag: str, path: str, text: str) -> None:
    try:
        files.write_bytes(path, text.encode(errors="replace"))
    except OSError as error:
        raise CommandError(f"{flag} cannot write {path!r}: {error.strerror}") from None
