"""Bulk statements carry many rows each, as plain SQL that both databases understand.

`executemany` gives up the GIL after each row, and then has to win it back from a busy event loop.
SQLAlchemy's own lists of values take longer to build than to execute.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql

T = TypeVar("T")

_ROWS_A_STATEMENT = 64


def in_chunks(values: Sequence[T], size: int = 250) -> Iterator[Sequence[T]]:
    """Split values into as many as one statement should take."""
    return (values[start : start + size] for start in range(0, len(values), size))


def execute_values(connection: Connection, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """Execute SQL with `rows` in the place of its `{values}`, and return the rows that it gives."""
    found: list[Any] = []
    for some in in_chunks(rows, _ROWS_A_STATEMENT):
        values = "VALUES " + ", ".join([marks(connection, len(some[0]))] * len(some))
        result = connection.exec_driver_sql(sql.format(values=values), tuple(chain(*some)))
        if result.returns_rows:
            found += result.all()
    return found


def marks(connection: Connection, count: int) -> str:
    """Return so many placeholders, in brackets."""
    return f"({', '.join(['?' if connection.dialect.name == 'sqlite' else '%s'] * count)})"


def update_sql(table: Table, columns: Collection[str]) -> str:
    """A row of values has the table's key, and then `columns`."""
    [key] = table.primary_key.columns.keys()
    # PostgreSQL takes a column of nothing but NULLs for text. SQLite knows its names for types.
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    changes = ", ".join(
        f"{name} = CAST(column{place} AS {table.c[name].type.compile(dialect)})"
        for place, name in enumerate(columns, 2)
    )
    return f"UPDATE {table.name} SET {changes} FROM ({{values}}) AS given WHERE {key} = column1"


def insert_sql(table: Table, columns: Collection[str]) -> str:
    return f"INSERT INTO {table.name} ({', '.join(columns)}) {{values}}"


def upsert_sql(table: Table, columns: Collection[str], change: str = "excluded.{0}") -> str:
    """In a row that exists, each column outside the key gets `change`, where `{0}` is its name."""
    key = table.primary_key.columns.keys()
    changes = ", ".join(f"{name} = {change.format(name)}" for name in columns if name not in key)
    return f"{insert_sql(table, columns)} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
