"""`ti.profile`, which profiles a block of a running program or of a notebook."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from liangyi._base import files, programs
from liangyi._roofline import profile_file, profile_report
from liangyi._roofline.profile import analyse
from liangyi._roofline.recording import Recorder
from liangyi.display.notebook import notebook_shell
from liangyi.runtime import inspection, state


class Result:
    """A block's profile, once the block has ended. `str` gives it as text."""

    _report: profile_report.Report | None = None

    def _finished(self) -> profile_report.Report:
        if self._report is None:
            raise RuntimeError("a profile is ready only after its `with` block")
        return self._report

    def __str__(self) -> str:
        return profile_report.as_text(self._finished())

    def _repr_html_(self) -> str:
        return profile_report.as_fragment(self._finished())

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that needs no other file."""
        _write(path, profile_report.as_page(self._finished()))

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """Writes the figures."""
        _write(path, profile_file.as_json(self._finished()))

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline that Perfetto opens."""
        _write(path, profile_file.as_trace(self._finished()))


def _write(path: str | os.PathLike[str], text: str) -> None:
    files.write_bytes(os.fspath(path), text.encode(errors="replace"))


@contextlib.contextmanager
def profile(title: str = "a block", *, show: bool = True) -> Iterator[Result]:
    """Profiles a `with` block as `liangyi profile` does a script.

    Unless `show` is false, the report then appears: inline in Jupyter, and elsewhere as text.
    """
    if inspection.is_watched():
        raise RuntimeError("ti.profile cannot run inside another, or under a command that watches")
    recorder, result = Recorder(), Result()
    try:
        with inspection.watching(recorder.watcher()), recorder.running():
            if (program := programs.active()) is not None:
                recorder.note_program(program, state.config())
            yield result
    finally:  # A block that fails, or that is interrupted, has a profile too.
        result._report = profile_report.Report(analyse(title, recorder.recording), [])
        if show and notebook_shell() is not None:
            from IPython.display import HTML, display

            display(HTML(result._repr_html_()))
        elif show:
            print(result, end="")
