"""This module reads xlsx, xls and ods files, in a process that can be limited and stopped.

Calamine lays a sheet out densely, so a tiny file with one far-off cell can ask for gigabytes, and
an allocation that fails aborts whichever process made it.
"""

import json
import subprocess
import sys
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from greenroom.base.errors import InvalidInput, LimitReached
from greenroom.base.extras import needs_extra
from greenroom.base.threads import interrupting
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.engine import raise_if_cancelled
from greenroom.tools.spreadsheet.grid import RawSheet
from greenroom.tools.spreadsheet.patterns import NATIVE

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKER = Path(__file__).with_name("workbook_worker.py")


def is_workbook(path: Path) -> bool:
    """Judged by content, since exports often carry the wrong extension."""
    with path.open("rb") as file:
        return file.read(4) in (_ZIP, _COMPOUND_FILE)


@contextmanager
def open_workbook(path: Path, cancelled: threading.Event | None) -> Iterator[Iterator[RawSheet]]:
    with needs_extra("bi"):
        import python_calamine  # noqa: F401

    _check_unpacked_size(path)
    job = {
        "path": str(path),
        "native": NATIVE,
        "max_memory": limits.MAX_WORKBOOK_MEMORY,
        "max_cells": limits.MAX_WORKBOOK_CELLS,
        "max_sheets": limits.MAX_SHEETS,
        "max_row_characters": limits.MAX_LINE_CHARACTERS,
    }
    command = [sys.executable, "-P", str(_WORKER), json.dumps(job)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as worker:

        def receive() -> Any:
            assert worker.stdout is not None
            line = worker.stdout.readline()
            if not line.endswith(b"\n"):
                raise_if_cancelled(cancelled)
                raise LimitReached(
                    f"it does not fit the limit of {limits.MAX_WORKBOOK_MEMORY:,} bytes of memory. "
                    "Delete any stray cells far from the table, or save the sheet as CSV"
                )
            message = json.loads(line)
            if isinstance(message, dict) and "error" in message:
                raise (LimitReached if message["limit"] else InvalidInput)(message["error"])
            return message

        def lines(notes: list[str]) -> Iterator[Any]:
            yield from iter(receive, None)
            notes += receive()

        def sheets() -> Iterator[RawSheet]:
            for sheet in iter(receive, None):
                notes: list[str] = []
                yield RawSheet(sheet["name"], lines(notes), sheet["hidden"], notes=notes)

        try:
            with interrupting(cancelled, worker.kill):
                yield sheets()
        finally:
            worker.kill()


def _check_unpacked_size(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return  # An xls file, or a damaged one, which the worker will say.
    if size > limits.MAX_BYTES:
        raise LimitReached(f"it unpacks to {size:,} bytes, over the limit of {limits.MAX_BYTES:,}")
