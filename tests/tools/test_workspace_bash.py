import asyncio
import os
import tracemalloc

import pytest

from greenroom.base.clock import Clock
from greenroom.tools.tool import ToolError
from greenroom.tools.workspace import Workspace
from tests.tools.calling import call


class HeldClock(Clock):
    """Its one timer fires when the test says so."""

    def call_later(self, delay, callback):
        self.delay, self.fire = delay, callback
        return super().call_later(3600, callback)


@pytest.fixture
def clock():
    return HeldClock()


@pytest.fixture
def bash(tmp_path, clock):
    return next(tool for tool in Workspace(tmp_path).tools(clock) if tool.name == "Bash")


@pytest.fixture
async def lifeline(tmp_path):
    """What a background process writes to `fifo`. It ends only when that process has died."""
    os.mkfifo(tmp_path / "fifo")
    reader = asyncio.StreamReader()

    async def connect():
        file = await asyncio.to_thread((tmp_path / "fifo").open, "rb")
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)

    connecting = asyncio.create_task(connect())
    yield reader
    await connecting


STUBBORN = "echo so far; (trap '' TERM HUP; echo up; sleep 300) > fifo & wait"


async def test_a_command_runs_at_the_root_with_no_input(bash, tmp_path):
    assert await call(bash, command="cat; pwd; echo err >&2") == f"{tmp_path}\nerr\n"
    assert await call(bash, command="true") == "[No output.]"


async def test_a_failure_is_an_error_that_keeps_the_output(bash):
    with pytest.raises(ToolError, match=r"Exit code 3\.\nwhy"):
        await call(bash, command="echo why; exit 3")


async def test_secrets_are_not_in_the_environment(bash, monkeypatch):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "ANYTHING"):
        monkeypatch.setenv(name, "hush")
    output = await call(bash, command="env")
    assert "PATH=" in output
    assert "hush" not in output


async def test_a_flood_keeps_its_start_and_end_in_bounded_memory(bash):
    tracemalloc.start()
    output = await call(bash, command="echo start; yes | head -c 30000000; printf 'end\\377'")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("start\ny")
    assert output.endswith("end\ufffd")
    assert "[29,970,010 bytes cut]" in output
    assert peak < 5_000_000


async def test_the_deadline_kills_the_group_and_keeps_the_output(bash, clock, lifeline):
    running = asyncio.create_task(call(bash, command=STUBBORN, timeout=5000))
    await lifeline.readline()
    assert clock.delay == 5
    clock.fire()
    with pytest.raises(ToolError, match=r"deadline of 5000 ms\.\nso far"):
        await running
    assert await lifeline.read() == b""


async def test_cancel_kills_the_group(bash, lifeline):
    running = asyncio.create_task(call(bash, command=STUBBORN))
    await lifeline.readline()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert await lifeline.read() == b""


async def test_a_background_job_neither_delays_nor_outlives_its_command(bash, lifeline):
    assert await call(bash, command="exec 3> fifo; sleep 300 & echo done") == "done\n"
    assert await lifeline.read() == b""
