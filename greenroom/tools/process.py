"""This module runs a shell command so that it gets no key, and nothing it starts outlives it."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from greenroom.base.frozen import EMPTY

# A list of what passes, because a list of what is secret is never complete.
INHERITED_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOPATH", "GOROOT", "CARGO_HOME", "RUSTUP_HOME"),
)


async def run_shell(
    command: str,
    folder: Path,
    *,
    stdout: int,
    stderr: int,
    stdin: int = asyncio.subprocess.DEVNULL,
    variables: Mapping[str, str] = EMPTY,
) -> int:
    """Run `command` with bash on these file descriptors, and return its exit status."""
    inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    starting = asyncio.ensure_future(
        asyncio.create_subprocess_exec(
            *("bash", "-c", command),
            cwd=folder,
            env={**inherited, **variables},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    )
    try:
        # Shielded, since a cancel during the start would kill the shell but not its children.
        return await (await asyncio.shield(starting)).wait()
    finally:
        process = await starting
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
