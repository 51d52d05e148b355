"""The command as a process of its own: on a terminal, and when it is signalled."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from greenroom.testing import call, stall

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "greenroom"]


class Terminal:
    def __init__(self, arguments, stack):
        self._ours, theirs = pty.openpty()
        stack.callback(os.close, self._ours)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
        self.process = subprocess.Popen([*COMMAND, *arguments], env=environment, **streams)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        os.close(theirs)
        self.screen, self._read = b"", 0

    def expect(self, text):
        while (found := self.screen.find(text.encode(), self._read)) < 0:
            self.screen += os.read(self._ours, 65536)
        self._read = found + len(text.encode())

    def type(self, text):
        os.write(self._ours, text.encode())

    def interrupt(self):
        # Readline misses a signal that comes between showing its prompt and waiting for a key.
        status = Path(f"/proc/{self.process.pid}/status")
        while "(sleeping)" not in status.read_text():
            os.sched_yield()
        self.process.send_signal(signal.SIGINT)


@pytest.fixture
def terminal():
    with ExitStack() as stack:
        # A shell starts a background job with Ctrl-C ignored, which a child would inherit.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGINT, inherited)
        yield lambda *arguments: Terminal(arguments, stack)


def test_ctrl_c_in_a_chat_cancels_only_the_turn(terminal, endpoint):
    ask = call("ask_user_question", question="Which year?")
    endpoint([stall("Pondering\x1b]0;x\x07"), ask, ask, lambda r: f"In {r.messages[-1].text}."])
    chat = terminal("chat", "boss")
    chat.expect("> ")
    for shown in ("Pondering", "Answer: "):
        chat.type("Sales?\n")
        chat.expect(shown)
        chat.interrupt()
        chat.expect("cancelled")
        chat.expect("> ")
    chat.type("Sales?\n")
    chat.expect("Answer: ")
    chat.type("2031\n")
    chat.expect("In 2031.")
    chat.expect("> ")
    chat.type("/exit\n")
    assert chat.process.wait() == 0
    assert b"Traceback" not in chat.screen
    assert b"\x1b]" not in chat.screen


@pytest.mark.parametrize(
    ("sent", "status", "left"),
    [
        (signal.SIGINT, 130, "cancelled"),
        (signal.SIGTERM, 143, "running"),
        (signal.SIGKILL, -9, "running"),
    ],
)
def test_ctrl_c_cancels_a_run_and_other_ends_leave_it_to_resume(
    terminal, endpoint, greenroom, sent, status, left
):
    endpoint([stall("Pondering"), *["Done."] * (left == "running")])
    run = terminal("run", "boss", "Hi", "--store", "runs.db")
    run.expect("Pondering")
    run.process.send_signal(sent)
    assert run.process.wait() == status
    (listed,) = json.loads(greenroom("runs", "list", "--store", "runs.db", "--json").out)
    assert listed["status"] == left
    assert greenroom("resume", "--store", "runs.db").out == "Done.\n" * (left == "running")
