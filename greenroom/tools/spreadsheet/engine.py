"""This module opens the reader's DuckDB connections, which run only SQL that the reader wrote."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from greenroom.base.errors import LimitReached, Refused
from greenroom.base.extras import needs_extra
from greenroom.base.threads import interrupting

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"

LINE = "_line"
"""The column of every table that holds a row's line in the file."""

_CELLS_AT_ONCE = 500_000
_MEMORY = "600MB"
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": _MEMORY,
    "threads": 2,  # Each takes buffers of its own, which must fit the memory limit on any host.
}


@contextmanager
def connect(
    database: Path, cancelled: threading.Event | None = None, *, write: bool = False
) -> Iterator[Connection]:
    with needs_extra("bi"):
        import duckdb

    # A private instance: connections opened on a path share their settings within a process.
    with closing(duckdb.connect(":memory:", config=_CONFIG)) as connection:
        connection.execute(f"""
            SET enable_progress_bar = false;
            SET temp_directory = {literal(f"{database}.{threading.get_native_id()}.spill")};
            ATTACH {literal(str(database))} AS book {"" if write else "(READ_ONLY)"};
            USE book
        """)
        try:
            with interrupting(cancelled, connection.interrupt):
                yield connection
        except duckdb.InterruptException:
            raise_if_cancelled(cancelled)
            raise
        except duckdb.OutOfMemoryException:
            raise LimitReached(f"the file needs more than {_MEMORY} of memory; split it") from None


def raise_if_cancelled(cancelled: threading.Event | None) -> None:
    if cancelled is not None and cancelled.is_set():
        raise Refused("reading was cancelled")


def batches(columns: Sequence[int], rows: int) -> list[Sequence[int]]:
    """Columns in groups to work on at once: a statement each would be slow for a wide table."""
    size = max(1, _CELLS_AT_ONCE // max(rows, 1))
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def stacked(columns: Mapping[int, str]) -> str:
    """SQL that selects columns of one type as one, `v`, with each one's number as `col`."""
    if len(columns) == 1:
        [(index, column)] = columns.items()
        return f"{index} AS col, {column} AS v"
    return f"unnest({list(columns)}) AS col, unnest([{', '.join(columns.values())}]) AS v"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
