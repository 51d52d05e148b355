import logging
import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import pytest
import structlog

from greenroom.cli import main
from greenroom.testing import ScriptedServer

AGENTS = {
    "boss": "task, ask_user_question",
    "clerk": "Read, Write, ask_user_question",
}


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A folder with two agents to discover, and a home and a temporary folder of its own."""
    for name in ("home", "tmp", "project/.greenroom/agents"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for name in [name for name in os.environ if name.startswith(("XDG_", "FORCE_COLOR"))]:
        monkeypatch.delenv(name)
    for name in ("GREENROOM_STORE", "GREENROOM_ARTIFACTS"):
        monkeypatch.delenv(name, raising=False)
    for name, tools in AGENTS.items():
        text = f"---\nname: {name}\ndescription: The {name}.\ntools: {tools}\n---\nWork.\n"
        Path(f".greenroom/agents/{name}.md").write_text(text)
    return Path.cwd()


@pytest.fixture
def endpoint(monkeypatch):
    """Serve a script, and point the environment at it. All of it must be used."""
    with ExitStack() as stack:

        def serve(script):
            server = stack.enter_context(ScriptedServer(script))
            stack.callback(server.model.check)
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            return server

        yield serve


@pytest.fixture
def greenroom(capsys, monkeypatch):
    """Run the command in this process, and undo what it does to logging."""

    def invoke(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", StringIO(stdin))
        with pytest.raises(SystemExit) as exited:
            main([str(each) for each in arguments])
        return Ended(exited.value.code, *capsys.readouterr())

    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])
    level = root.level
    yield invoke
    root.setLevel(level)
    structlog.reset_defaults()
