"""Says where a worker was when it died, which pytest-xdist leaves out of its summary.

Mesa's software drivers run in the worker's process. A test on one of them that kills its worker is
run once more, and the summary shows the crash either way. Any other crash is a failure at once.
"""

import faulthandler
import re
import shutil
import tempfile
from pathlib import Path

import pytest

ON_MESA = re.compile(r"[\[-](vulkan|opengl|metal)[\]-]")


class Crashes:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="liangyi-crashes-"))
        self.repeated = {}

    def pytest_configure_node(self, node):
        node.workerinput["crash_log"] = str(self.folder / node.gateway.id)

    def pytest_handlecrashitem(self, crashitem, report, sched):
        log = self.folder / report.node.gateway.id
        report.longrepr = f"{report.longrepr}\n{log.read_text() or 'It left no traceback.'}"
        if ON_MESA.search(crashitem) and crashitem not in self.repeated:
            self.repeated[crashitem] = report.longrepr
            report.outcome = "repeated"
            sched.mark_test_pending(crashitem)

    def pytest_terminal_summary(self, terminalreporter):
        for text in self.repeated.values():
            terminalreporter.section("a test crashed, and was run again", yellow=True)
            terminalreporter.line(text)

    def pytest_unconfigure(self):
        shutil.rmtree(self.folder)


@pytest.hookimpl(trylast=True)  # After pytest's own use of faulthandler.
def pytest_configure(config):
    if hasattr(config, "workerinput"):
        faulthandler.enable(open(config.workerinput["crash_log"], "w"))
    elif config.getoption("numprocesses", None):
        config.pluginmanager.register(Crashes())
