"""This module has the Write and Edit tools."""

import fcntl
import os
import re
import secrets
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field

from greenroom.tools.context import ToolContext
from greenroom.tools.tool import ToolError, tool
from greenroom.tools.workspace.text import open_text, stop_if
from greenroom.tools.workspace.view import WorkspaceView

MAX_EDIT_BYTES = 10_000_000

_LINE_END = re.compile(r"(?>\r\n|\r|\n)")


@tool(name="Write", approval=True)
def write(call: ToolContext[WorkspaceView], file_path: str, content: str) -> str:
    """Create a file in the workspace, with any folders it needs, or replace all of its content."""
    path = call.deps.locate(file_path)
    if file_path.endswith("/") or (path.exists() and not path.is_file()):
        raise ToolError(f"{file_path} is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with _write_lock(path.parent, call.cancelled):
        _replace_content(path, content)
    return f"Wrote {call.deps.show(path)}."


@tool(name="Edit", approval=True)
def edit(
    call: ToolContext[WorkspaceView],
    file_path: str,
    old_string: Annotated[str, Field(min_length=1)],
    new_string: str,
    replace_all: bool = False,
) -> str:
    """Replace exact text in a file. It must occur once, unless `replace_all` is set."""
    if old_string == new_string:
        raise ToolError("old_string and new_string are the same.")
    path = call.deps.locate(file_path)
    with _write_lock(path.parent, call.cancelled):
        with open_text(path, verbatim=True) as file:
            _check_size(path.stat().st_size)
            text = file.read()
        spans = _occurrences(text, old_string)
        if not spans:
            raise ToolError(f"old_string is not in {file_path}. Read it again, and copy exactly.")
        if len(spans) > 1 and not replace_all:
            raise ToolError(
                f"old_string occurs {len(spans)} times in {file_path}. "
                "Include more of the text around it, or set replace_all."
            )
        _check_size(len(text) + len(spans) * (len(new_string) - len(old_string)))
        _replace_content(path, "".join(_spliced(text, spans, new_string)))
    return f"Edited {call.deps.show(path)}: {len(spans)} replaced."


def _check_size(size: int) -> None:
    if size > MAX_EDIT_BYTES:
        raise ToolError(f"Edit handles files of up to {MAX_EDIT_BYTES:,} bytes, not {size:,}.")


def _occurrences(text: str, old: str) -> list[tuple[int, int]]:
    """Where `old` is, whatever line endings the file has: Read does not show them."""
    pattern = _LINE_END.pattern.join(map(re.escape, _LINE_END.split(old)))
    return [match.span() for match in re.finditer(pattern, text)]


def _spliced(text: str, spans: list[tuple[int, int]], new: str) -> Iterator[str]:
    """The pieces of the edited text. New lines end as the line that they go into does."""
    new_lines = _LINE_END.split(new)
    endings = _LINE_END.finditer(text)
    ending = next(endings, None)
    done = 0
    for start, end in spans:
        while ending and ending.start() < start and (later := next(endings, None)):
            ending = later
        yield text[done:start]
        yield (ending[0] if ending else "\n").join(new_lines)
        done = end
    yield text[done:]


@contextmanager
def _write_lock(folder: Path, cancelled: threading.Event) -> Iterator[None]:
    """Calls of one turn run at once, and two edits of one file would otherwise lose one.

    The lock is on the folder because each write gives the file a new inode.
    """
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while True:
            stop_if(cancelled)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                cancelled.wait(0.005)
        yield
    finally:
        os.close(descriptor)


def _replace_content(path: Path, text: str) -> None:
    """A reader, or a crash, sees the old file or the new one, and never a part."""
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    temporary = path.with_name(f".greenroom-{secrets.token_hex(8)}")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                temporary.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
