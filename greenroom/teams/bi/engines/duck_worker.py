"""This script runs one DuckDB query. It imports no Greenroom, so it starts quickly.

DuckDB neither counts nor interrupts the building of one huge value, as by `repeat`, so only a
process can be held to a deadline and to an amount of memory.

It reads a path, views and a query as a JSON line. It writes pickles: the column names, each row,
then `None`; or, at any point, the text of an error.
"""

import json
import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb

MAX_MEMORY = 2 << 30
MAX_ROW_BYTES = 64 << 20

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": min(os.cpu_count() or 1, 4),
}

# Python's types would lose months from an interval, nanoseconds, and infinite dates.
_FETCHED_AS_VALUES = ("blob", "boolean", "decimal", "double", "integer", "uinteger")


class View(NamedTuple):
    """A view gives a table of another file a name. Both are a schema and a name."""

    name: Sequence[str]
    file: str
    table: Sequence[str]


def locked_instance(path: str | None, views: Sequence[View] = ()) -> duckdb.DuckDBPyConnection:
    """A private instance: connections opened on a path share their settings within a process."""
    connection = duckdb.connect(":memory:", config=_CONFIG)
    if path is not None:
        _attach(connection, path)
        attached = "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
        connection.execute(f"USE {_quote(connection.execute(attached).fetchall()[0])}")
    files = {file: f"_file_{n}" for n, file in enumerate({file for _, file, _ in views})}
    for file, alias in files.items():
        _attach(connection, file, f"AS {alias}")
    for name, file, table in views:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {_quote(name[:1])}")
        connection.execute(f"CREATE VIEW {_quote(name)} AS FROM {_quote([files[file], *table])}")
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")
    return connection


def _attach(connection: duckdb.DuckDBPyConnection, path: str, alias: str = "") -> None:
    literal = path.replace("'", "''")
    connection.execute(f"ATTACH '{literal}' {alias} (READ_ONLY, TYPE duckdb)")


def _quote(names: Sequence[str]) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _messages(path: str | None, views: Sequence[View], sql: str) -> Iterator[object]:
    try:
        connection = locked_instance(path, views)
        query = connection.sql(_without_ending(sql))
        exact = query.project(", ".join(map(_exact, range(len(query.types)), query.types)))
        yield query.columns
        yield from iter(connection.execute(exact.sql_query()).fetchone, None)
        yield None
    except duckdb.Error as error:
        yield str(error)


def _without_ending(sql: str) -> str:
    """The query becomes a subquery, in which `; -- a comment` would not parse."""
    encoded = sql.encode()
    starts = (start for start, _ in duckdb.tokenize(sql))
    return encoded[: next((n for n in starts if n and encoded[n] == ord(";")), None)].decode()


def _exact(index: int, kind: Any) -> str:
    column = f"#{index + 1}"
    if kind.id in _FETCHED_AS_VALUES or kind.id.endswith("int"):
        return column
    return f"{column}::VARCHAR::DOUBLE" if kind.id == "float" else f"{column}::VARCHAR"


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    with suppress(ImportError, ValueError, OSError):  # Not every system has such limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    path, views, sql = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    for message in _messages(path, views, sql):
        data = pickle.dumps(message)
        if len(data) > MAX_ROW_BYTES:
            data = pickle.dumps(f"a row is over the limit of {MAX_ROW_BYTES:,} bytes")
        sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
