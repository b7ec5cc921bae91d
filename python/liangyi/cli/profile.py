"""say where a script's time goes, line by line, and what to change"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from typing import TYPE_CHECKING

from liangyi import _core
from liangyi.cli import explain, run, script
from liangyi.cli.probe import require_writable, save
from liangyi.cli.script import CommandError
from liangyi.display.recording import FRAMES_VARIABLE

if TYPE_CHECKING:
    from liangyi._roofline.recording import Recording
    from liangyi._roofline.roofs import DeviceCosts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)
    run.add_frame_limit(parser)
    parser.add_argument("--html", metavar="FILE", help="also write a page, with the source")
    parser.add_argument("--trace", metavar="FILE", help="also write a timeline for Perfetto")
    parser.add_argument("--json", metavar="FILE", help="also write the figures as JSON")
    parser.add_argument(
        "--machine",
        metavar="FILE",
        help="estimate the times on the devices of this file, from `liangyi probe --json`",
    )


def main(options: argparse.Namespace) -> None:
    from liangyi._roofline.recording import Recorder, name_in

    script.require_file(options.script)
    used = [options.script, options.machine]
    for flag in ("json", "html", "trace"):
        path = getattr(options, flag)
        require_writable(f"--{flag}", path, used)
        used.append(path)
        setattr(options, flag, path and os.path.abspath(path))  # The script may change the folder.
    devices = [] if options.machine is None else _devices_in(options.machine)

    if options.frames is not None:
        os.environ[FRAMES_VARIABLE] = str(options.frames)

    recorder = Recorder()
    watch = script.Watch(options)

    def keep_findings(label: str, loops: list[_core.LoopReport]) -> None:
        watch.note(name_in(label))
        recorder.note_findings(label, "\n".join(explain.describe_loops(loops)))

    watcher = recorder.watcher()._replace(show_loops=keep_findings)
    folder = os.getcwd()
    try:
        with recorder.running():
            watch.run(watcher)
    finally:  # A program that fails, or that only Ctrl-C ends, has a profile too.
        names = {name_in(each.kernel) for each in recorder.recording.launches}
        if names and options.kernel in (None, *names):
            with contextlib.suppress(OSError):
                os.chdir(folder)  # The names of the script's files may be relative.
            _report(options, recorder.recording, devices)


def _devices_in(path: str) -> list[DeviceCosts]:
    from liangyi._roofline import machine

    try:
        probe = machine.load(path)
        if not probe.devices:
            raise CommandError(
                f"--machine needs a probe with a device, and {path!r} has none; "
                "run `liangyi-probe --json FILE` on a computer that has one"
            )
        return [probe.device_costs(device) for device in probe.devices]
    except machine.ProbeError as error:
        raise CommandError(f"--machine: {error}") from None


def _report(options: argparse.Namespace, recording: Recording, devices: list[DeviceCosts]) -> None:
    from liangyi._roofline import profile_file, profile_report
    from liangyi._roofline.estimate import estimate
    from liangyi._roofline.profile import analyse

    profile = analyse(options.script, recording)
    estimates = [estimate(profile, device) for device in devices]
    report = profile_report.Report(profile, estimates, options.kernel)
    try:
        encoding = sys.stdout.encoding or "utf-8"
        shown = profile_report.as_text(report).encode(encoding, "backslashreplace")
        sys.stdout.write(shown.decode(encoding))
    finally:
        if options.html:
            save("--html", options.html, profile_report.as_page(report))
        if options.json:
            save("--json", options.json, profile_file.as_json(report))
        if options.trace:
            save("--trace", options.trace, profile_file.as_trace(report))
