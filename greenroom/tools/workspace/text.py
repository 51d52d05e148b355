"""This module opens files as text, without trusting their kind or their size."""

import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenroom.tools.tool import ToolError

MAX_RESULT_CHARACTERS = 60_000
MAX_SHOWN_LINE = 2_000
MAX_READ_LINE = 100_000


def open_regular(path: Path) -> io.BufferedReader:
    if not stat.S_ISREG(mode := path.stat().st_mode):
        kind = "a folder; list it with Glob" if stat.S_ISDIR(mode) else "not a regular file"
        raise ToolError(f"{path.name} is {kind}.")
    # These flags matter only if the file was swapped for a pipe or a link since it was checked.
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")


@contextmanager
def open_text(path: Path, *, verbatim: bool = False) -> Iterator[io.TextIOWrapper]:
    """Open a regular text file. `verbatim` text encodes back to the very same bytes."""
    with open_regular(path) as file:
        if b"\0" in file.peek():
            raise ToolError(f"{path.name} is a binary file, or text that is not UTF-8.")
        if verbatim:
            yield io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        else:
            yield io.TextIOWrapper(file, "utf-8-sig", "replace")


def lines_of(file: io.TextIOWrapper, cancelled: threading.Event) -> Iterator[str]:
    """Each line without its ending, and without what follows its first `MAX_READ_LINE`."""
    at_line_start = True
    while piece := file.readline(MAX_READ_LINE):
        stop_if(cancelled)
        if at_line_start:
            yield piece.removesuffix("\n")
        at_line_start = piece.endswith("\n")


def shorten(line: str) -> str:
    return line if len(line) <= MAX_SHOWN_LINE else f"{line[:MAX_SHOWN_LINE]} [line cut]"


def page(entries: Iterator[str], limit: int | None, offset: int) -> str:
    """Join entries until the limit or the size cap, and say where the next page starts."""
    kept: list[str] = []
    size = 0
    for entry in entries:
        size += len(entry) + 1
        if len(kept) == limit or size > MAX_RESULT_CHARACTERS:
            kept.append(f"[There is more: continue with offset={offset + len(kept)}.]")
            break
        kept.append(entry)
    return "\n".join(kept)


def stop_if(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise ToolError("Cancelled.")
