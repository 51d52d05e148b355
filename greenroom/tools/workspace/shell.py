"""This module has the Bash tool. It is no sandbox: a command can do what the host's user can."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from pydantic import Field

from greenroom.tools.context import ToolContext
from greenroom.tools.process import run_shell
from greenroom.tools.tool import ToolError, tool
from greenroom.tools.workspace.view import WorkspaceView

MAX_OUTPUT_BYTES = 30_000
_LARGEST_PIPE = 1 << 20


# It has no time-out from the runtime because its own keeps the output so far.
@tool(name="Bash", approval=True, timeout=None)
async def bash(
    call: ToolContext[WorkspaceView],
    command: Annotated[str, Field(pattern=r"^[^\x00]+$")],
    timeout: Annotated[int, Field(gt=0, le=600_000, description="In milliseconds.")] = 120_000,
    description: Annotated[str, Field(description="What it does, for whoever approves it.")] = "",
) -> str:
    """Run a command in a new shell at the workspace's root. Nothing it starts outlives it."""
    output = _Output()
    try:
        with output.collecting() as pipe:
            async with call.deps.clock.timeout(timeout / 1000):
                status = await run_shell(command, call.deps.root, stdout=pipe, stderr=pipe)
    except TimeoutError:
        raise ToolError(f"Killed at its deadline of {timeout} ms.\n{output}".rstrip()) from None
    if status:
        ending = f"Exit code {status}" if status > 0 else f"Killed by signal {-status}"
        raise ToolError(f"{ending}.\n{output}".rstrip())
    return str(output) or "[No output.]"


class _Output:
    """This keeps the start and the end of what a command prints, in bounded memory."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    @contextmanager
    def collecting(self) -> Iterator[int]:
        """A pipe to print to. Its end is not waited for, as a daemon could hold it open."""
        loop = asyncio.get_running_loop()
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._take_from, reader)
        try:
            yield writer
        finally:
            loop.remove_reader(reader)
            self._take_from(reader)
            os.close(reader)
            os.close(writer)

    def _take_from(self, reader: int) -> None:
        with suppress(BlockingIOError):
            self._kept += os.read(reader, _LARGEST_PIPE)
        if (excess := len(self._kept) - MAX_OUTPUT_BYTES) > 0:
            del self._kept[MAX_OUTPUT_BYTES // 2 : MAX_OUTPUT_BYTES // 2 + excess]
            self._dropped += excess

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} bytes cut]\n".encode() if self._dropped else b""
        half = MAX_OUTPUT_BYTES // 2
        return (self._kept[:half] + gap + self._kept[half:]).decode(errors="replace")
