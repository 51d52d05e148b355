"""A reader is one open connection to a database, whatever its engine."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

from greenroom import InvalidInput, Refused

ONLY_SELECT = "the database is read-only: send one SELECT statement"

Stream = tuple[Sequence[str], Iterable[Iterable[object]]]
"""A query's column names, and its rows as they arrive."""


@runtime_checkable
class QueryExecutor(Protocol):
    """A query executor is a host's own way to its data, given as `Database(executor)`.

    Its methods are called in threads, and may block.
    """

    @property
    def dialect(self) -> str:
        """The SQL that it takes, such as `"postgres"` or `"snowflake"`, by sqlglot's name."""

    def tables(self) -> Mapping[str, Mapping[str, str]]:
        """Return each table's columns and their types, by `name` or `schema.name`."""

    def execute(self, sql: str, cancelled: threading.Event) -> Stream:
        """Return the column names and the rows of one SELECT on those tables.

        Stop soon after `cancelled` is set. Raise `InvalidInput` with what the model may be told.
        """


class DatabaseUnreachable(Refused):
    """The database could not be opened. The reason is for the host, as it may name addresses."""


@dataclass(frozen=True, slots=True)
class Table:
    """This names a table or a view."""

    schema: str
    name: str
    is_view: bool
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class Column:
    """This describes a column of a table."""

    name: str
    type: str
    nullable: bool
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class Key:
    """This is a primary key, or a foreign one if it has a target."""

    columns: Sequence[str]
    target: tuple[str, str] | None = None
    """The schema and name of the table it refers to."""
    target_columns: Sequence[str] = ()


class Reader(ABC):
    """A reader is one open connection, which runs untrusted SQL."""

    dialect: str
    default_schema: str = "main"

    def __init__(self, allowed: Sequence[str] | None) -> None:
        self._allowed = allowed

    @property
    def restricted(self) -> bool:
        return self._allowed is not None

    @cached_property
    def every_table(self) -> list[Table]:
        return self.all_tables()

    @cached_property
    def tables(self) -> list[Table]:
        """The tables and views that the host lets the model see."""
        tables = self.every_table
        if self._allowed is None:
            return tables
        allowed = {table for name in self._allowed for table in self.named(name, tables)}
        return [table for table in tables if table in allowed]

    def named(self, name: str, tables: Sequence[Table]) -> list[Table]:
        """Those that `table`, `schema.table` or `schema.*` means. Case only settles a tie."""
        spellings = [
            (spelling, table)
            for table in tables
            for spelling in (
                f"{table.schema}.*",
                f"{table.schema}.{table.name}",
                table.name if table.schema == self.default_schema else self.label(table),
            )
        ]
        exact = [table for spelling, table in spellings if spelling == name]
        return exact or [table for spelling, table in spellings if spelling.lower() == name.lower()]

    def label(self, table: Table) -> str:
        """A table's name as a query should spell it."""
        name = self.spell(table.name)
        return name if table.schema == self.default_schema else f"{self.spell(table.schema)}.{name}"

    def target_of(self, key: Key) -> Table | None:
        """Return the table that a foreign key leads to, if it is visible."""
        if key.target is None:
            return None
        schema, name = key.target
        return self._by_name.get(key.target) or self._by_name.get((schema.lower(), name.lower()))

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Table]:
        in_lower_case = {(t.schema.lower(), t.name.lower()): t for t in self.tables}
        return in_lower_case | {(t.schema, t.name): t for t in self.tables}

    def clauses(self, keys: Iterable[Key]) -> Iterator[str]:
        """Write keys as a CREATE TABLE has them, but for those that lead to a hidden table."""
        for key in keys:
            own = ", ".join(map(self.spell, key.columns))
            if key.target is None:
                yield f"PRIMARY KEY ({own})"
            elif target := self.target_of(key):
                other = ", ".join(map(self.spell, key.target_columns))
                yield f"FOREIGN KEY ({own}) REFERENCES {self.label(target)} ({other})"

    def limited(self, select: str, rows: int) -> str:
        return f"{select} LIMIT {rows}"

    def outline(self) -> dict[Table, tuple[list[Column], list[Key]]]:
        """Return each visible table's columns and keys. One broken view spoils no other."""
        return {table: (self.columns(table), self.keys(table)) for table in self.tables}

    @abstractmethod
    def spell(self, name: str) -> str:
        """An identifier, in quotes if it needs them."""

    @abstractmethod
    def all_tables(self) -> list[Table]: ...

    @abstractmethod
    def columns(self, table: Table) -> list[Column]: ...

    @abstractmethod
    def keys(self, table: Table) -> list[Key]: ...

    @abstractmethod
    def stream(self, sql: str) -> AbstractContextManager[Stream]:
        """Run one query. What the engine refuses is raised as `InvalidInput`, in its words."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running query. Called from another thread."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def barred_function(name: str, advice: str = "") -> InvalidInput:
    return InvalidInput(f"{name} is a function that queries may not use{advice}")


def no_such_table(name: str) -> InvalidInput:
    return InvalidInput(f"no such table: {name}")
