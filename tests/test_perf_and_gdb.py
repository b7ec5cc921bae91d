"""Tools outside the process learn the names of kernels' machine code."""

import os
import re
import shutil
import subprocess
import sys

import pytest

PROGRAM = """\
import os
import liangyi as ti
ti.init(cpu_tier="compiled", cpu_max_num_threads=1)
x = ti.field(ti.f32, 100)
@ti.kernel
def step():
    for i in x:
        x[i] += 1
    for i in x:
        x[i] = ti.sin(x[99 - i])
step()
"""
SHOW_MAP = """
def show_map():
    path = f"/tmp/perf-{os.getpid()}.map"
    if os.path.exists(path):
        print(open(path).read(), end="", flush=True)
        os.remove(path)
"""


def test_perf_gets_a_map_of_executable_memory_also_in_a_forked_child(python):
    rest = """
ti.reset()
if os.fork() == 0:
    show_map()
    os._exit(0)
os.wait()
print("=")
show_map()
print("=")
print(open("/proc/self/maps").read())
"""
    for _ in ("compiled", "from the disk cache"):
        output = python(PROGRAM + SHOW_MAP + rest, env={"LIANGYI_PERF": "1"}).stdout
        child, parent, mappings = output.split("=\n")
        functions = re.findall(r"^(\w+) (\w+) (step::.*)", parent, re.M)
        assert functions == re.findall(r"^(\w+) (\w+) (step::.*)", child, re.M)
        assert {"step::run0_line7", "step::run1_line9"} <= {name for *_, name in functions}
        executable = re.findall(r"^(\w+)-(\w+) r-xp", mappings, re.M)
        for address, size, _ in functions:
            start, end = int(address, 16), int(address, 16) + int(size, 16)
            assert any(int(low, 16) <= start < end <= int(high, 16) for low, high in executable)


def test_no_map_is_written_unless_it_is_asked_for(python):
    program = PROGRAM + SHOW_MAP + "show_map()"
    assert "step::" not in python(program, env={"LIANGYI_PERF": "0"}).stdout


def test_a_map_that_cannot_be_written_is_an_error(python):
    program = f"""
import atexit, os
os.symlink(os.path.abspath("elsewhere"), path := f"/tmp/perf-{{os.getpid()}}.map")
atexit.register(os.remove, path)
{PROGRAM}"""
    done = python(program, env={"LIANGYI_PERF": "1"}, check=False)
    assert re.search(r"LIANGYI_PERF is set, but /tmp/perf-\d+.map cannot be written", done.stderr)


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_stops_in_a_kernel_by_name_and_forgets_freed_code(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM + "ti.reset()\nos.kill(os.getpid(), 5)")
    commands = [
        "set breakpoint pending on",
        "break step::run1_line9",
        "run",
        "backtrace 8",
        "delete",
        "continue",
        "info address step::run1_line9",
    ]
    options = ["-nx", "-batch", "-readnever", *(f"--eval-command={each}" for each in commands)]
    done = subprocess.run(
        ["gdb", *options, "--args", sys.executable, "program.py"],
        cwd=tmp_path,
        env=os.environ | {"LIANGYI_GDB": "1", "DEBUGINFOD_URLS": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    if "ptrace" in done.stderr or "During startup" in done.stderr:
        pytest.skip("this machine lets no debugger trace a process")
    assert re.search(r"^#0 .* in step::run1_line9 ", done.stdout, re.M), done.stdout + done.stderr
    assert re.search(r"^#\d .* in .*ly::", done.stdout, re.M), done.stdout
    assert "No symbol" in done.stderr, done.stdout
