"""A kernel is stepped through with pdb on a terminal, and with debugpy as an editor drives it."""

import json
import os
import socket
import subprocess
import sys

import pexpect
import pytest

PROGRAM = """\
import liangyi as ti

ti.init()
x = ti.field(float, 1000)


@ti.func
def grow(v):
    larger = v + 1
    return larger


@ti.kernel
def step(start: float):
    for i in x:
        x[i] = start
        if i == 700:
            breakpoint()
        y = grow(x[i])
        x[i] = y + 2


step(2**24)
print("done", x[999])
"""
SECONDS = 120


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))  # Away from the user's .pdbrc.
    path = tmp_path.resolve() / "program.py"
    path.write_text(PROGRAM)
    return path


def test_pdb_on_a_terminal(program):
    env = os.environ | {"TERM": "dumb"}
    child = pexpect.spawn(
        sys.executable, [str(program)], env=env, encoding="utf-8", timeout=SECONDS
    )

    def say(command):
        child.sendline(command)
        child.expect_exact("(Pdb) ")
        return child.before.replace("\r", "").partition("\n")[2].strip()

    try:
        child.expect_exact("(Pdb) ")
        if sys.version_info >= (3, 13):  # It then stops at the call itself.
            child.before = say("next")
        assert f"{program}(19)step()" in child.before and "-> y = grow(x[i])" in child.before
        assert say("p i, start, x[699], x[700], x[701]") == (
            "(700, 16777216.0, 16777218.0, 16777216.0, 0.0)"
        )
        assert "--Call--" in say("step") and say("p v") == "16777216.0"
        assert "(9)grow()" in say("next")
        assert "(10)grow()" in say("next") and say("p larger") == "16777216.0"  # As f32 rounds.
        stack = say("where")
        assert stack.index("(23)<module>()") < stack.index("(19)step()") < stack.index("(10)grow()")
        assert "(19)step()" in say("up") and say("p i") == "700"
        say("down")
        assert "grow()->16777216.0" in say("return")
        assert "(20)step()" in say("next") and "def step(start: float):" in say("longlist")
        assert "(15)step()" in say("next") and "(16)step()" in say("next") and say("p i") == "701"
        say("break 20, i == 900")
        assert "(20)step()" in say("continue") and say("p i, y") == "(900, 16777216.0)"
        say("clear 1")
        child.sendline("continue")
        child.expect_exact("done 16777218.0")
        child.expect(pexpect.EOF)
    finally:
        child.close(force=True)


class Editor:
    """A client of the Debug Adapter Protocol."""

    def __init__(self, connection):
        self.file = connection.makefile("rwb")
        self.count, self.unread = 0, []

    def send(self, command, **arguments):
        self.count += 1
        request = {"seq": self.count, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self.file.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.file.flush()
        return self.count

    def wait_for(self, key, value):
        while not (found := [each for each in self.unread if each.get(key) == value]):
            length = int(self.file.readline().split(b":")[1])
            self.file.readline()
            self.unread.append(json.loads(self.file.read(length)))
        self.unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def ask(self, command, **arguments):
        return self.wait_for("request_seq", self.send(command, **arguments))

    def stop(self):
        """Waits for one, and gives the name and the line of each frame."""
        self.thread = self.wait_for("event", "stopped")["threadId"]
        self.frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        return [(frame["name"], frame["line"]) for frame in self.frames]

    def go(self, command):
        self.ask(command, threadId=self.thread)
        return self.stop()

    def evaluate(self, text):
        return self.ask("evaluate", expression=text, frameId=self.frames[0]["id"])["result"]

    def variables(self, level=0):
        scope = self.ask("scopes", frameId=self.frames[level]["id"])["scopes"][0]
        found = self.ask("variables", variablesReference=scope["variablesReference"])["variables"]
        return {each["name"]: each["value"] for each in found}


def test_debugpy_on_loopback(program):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(SECONDS)
        port = server.getsockname()[1]
        ours, theirs = socket.create_connection(("127.0.0.1", port), SECONDS), server.accept()[0]
    adapter = subprocess.Popen(
        [sys.executable, "-m", "debugpy.adapter"], stdin=theirs, stdout=theirs
    )
    theirs.close()
    editor, source = Editor(ours), {"path": str(program)}
    try:
        editor.ask("initialize", adapterID="test", pathFormat="path", linesStartAt1=True)
        launch = editor.send("launch", program=str(program), console="internalConsole")
        editor.wait_for("event", "initialized")
        editor.ask("configurationDone")
        editor.wait_for("request_seq", launch)

        stack = editor.stop()
        if stack[0] == ("step", 18):  # As in plain Python, which line it is depends on versions.
            stack = editor.go("next")
        assert stack == [("step", 19), ("<module>", 23)]
        assert editor.variables() == {"i": "700", "start": "16777216.0"}
        assert editor.evaluate("x[699], x[701]") == "(16777218.0, 0.0)"
        assert editor.go("stepIn") == [("grow", 9), ("step", 19), ("<module>", 23)]
        assert editor.go("next")[0] == ("grow", 10)
        assert editor.variables() == {"v": "16777216.0", "larger": "16777216.0"}
        assert editor.variables(1)["i"] == "700"
        assert editor.go("stepOut")[0][0] == "step"
        line = {"line": 20, "condition": "i == 710"}
        editor.ask("setBreakpoints", source=source, breakpoints=[line])
        assert editor.go("continue")[0] == ("step", 20) and editor.evaluate("i") == "710"
        editor.ask("setBreakpoints", source=source, breakpoints=[])
        editor.ask("continue", threadId=editor.thread)
        assert editor.wait_for("event", "exited")["exitCode"] == 0
        printed = (each["body"] for each in editor.unread if each.get("event") == "output")
        assert "done 16777218.0" in "".join(
            each["output"] for each in printed if each["category"] == "stdout"
        )
    finally:
        editor.file.close()
        ours.close()  # The adapter then ends the program that it has started.
        try:
            adapter.wait(SECONDS)
        finally:
            adapter.kill()
