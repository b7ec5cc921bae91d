"""say how near each kernel of a script is to this machine's limits, and whether a GPU would pay"""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING

from liangyi import _core
from liangyi.cli import explain, run, script
from liangyi.cli.probe import require_writable, save
from liangyi.cli.script import CommandError
from liangyi.display.recording import FRAMES_VARIABLE
from liangyi.runtime.inspection import Watcher

if TYPE_CHECKING:
    from liangyi._roofline.recording import Recording
    from liangyi._roofline.roofs import DeviceCosts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)
    run.add_frame_limit(parser)
    parser.add_argument("--html", metavar="FILE", help="also write a page, with a roofline")
    parser.add_argument("--json", metavar="FILE", help="also write the figures as JSON")
    parser.add_argument(
        "--machine",
        metavar="FILE",
        help="estimate the times on the devices of this file, from `liangyi probe --json`",
    )


def main(options: argparse.Namespace) -> None:
    from liangyi._roofline.recording import Recorder, name_in

    script.require_file(options.script)
    require_writable("--html", options.html, [options.script, options.machine, options.json])
    require_writable("--json", options.json, [options.script, options.machine])
    # The script may change the working folder.
    options.html, options.json = (f and os.path.abspath(f) for f in (options.html, options.json))
    devices = [] if options.machine is None else _devices_in(options.machine)

    if options.frames is not None:
        os.environ[FRAMES_VARIABLE] = str(options.frames)

    recorder = Recorder()
    watch = script.Watch(options)

    def keep_findings(label: str, loops: list[_core.LoopReport]) -> None:
        watch.note(name_in(label))
        recorder.note_findings(label, "\n".join(explain.describe_loops(loops)))

    watcher = Watcher(
        [],
        show_loops=keep_findings,
        note_compile_time=recorder.note_compile_time,
        note_program=recorder.note_program,
        label_kernel=recorder.label_kernel,
    )
    try:
        with recorder.running():
            watch.run(watcher)
    finally:  # A program that fails, or that only Ctrl-C ends, has a profile too.
        names = {name_in(each.kernel) for each in recorder.recording.launches}
        if names and options.kernel in (None, *names):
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
