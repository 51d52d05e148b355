"""This engine reads PostgreSQL, in a read-only transaction that is always rolled back."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.types.string import TextLoader
from sqlalchemy import URL, Connection, make_url
from sqlalchemy.engine import ObjectKind
from sqlalchemy.exc import ArgumentError

from greenroom import InvalidInput
from greenroom.teams.bi.engines.inspected import InspectedReader, connected
from greenroom.teams.bi.engines.postgres_calls import checked_calls, mentions
from greenroom.teams.bi.engines.reader import (
    ONLY_SELECT,
    Column,
    Key,
    Reader,
    Stream,
    Table,
    no_such_table,
)

_SETTINGS = """
    SET TRANSACTION READ ONLY;
    SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres
"""

# Python's types would lose months from an interval, digits from JSON, and dates before year 1.
_LOADED_AS_VALUES = ("bool", "bytea", "float4", "float8", "int2", "int4", "int8", "numeric")

_NOT_A_QUERY = re.compile(
    r'(?i)multiple commands|INTO is not allowed|near "(insert|update|delete|merge|create|drop|alter'
    r'|truncate|copy|grant|revoke|call|do|set|begin|commit|vacuum|explain|show|lock)"'
)

_TABLES = """
    SELECT nspname, relname, relkind IN ('v', 'm'), obj_description(c.oid, 'pg_class')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT relispartition
      AND nspname !~ '^(pg_|information_schema$)'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY 1, 2
"""

_LOCKED_TABLES = """
    SELECT nspname, relname, pg_table_is_visible(c.oid)
    FROM pg_locks JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
    WHERE pid = pg_backend_pid()
"""

# SQLAlchemy knows neither every type nor, when it writes one, an enum's labels.
_TYPES = """
    SELECT nspname, relname, attname, format_type(atttypid, atttypmod), (
        SELECT 'ENUM(' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')'
            || CASE WHEN t.typcategory = 'A' THEN '[]' ELSE '' END
        FROM pg_enum WHERE enumtypid IN (t.oid, t.typelem, t.typbasetype)
    )
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
        JOIN pg_namespace n ON n.oid = relnamespace
    WHERE attnum > 0 AND relname = ANY (%(names)s)
"""


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InvalidInput("the URL should look like postgresql://user@host:5432/sales") from None
    defaults = {"connect_timeout": "10", "application_name": "greenroom"}
    return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})


@contextmanager
def open_postgres(url: URL, allowed: Sequence[str] | None) -> Iterator[Reader]:
    with connected(url, client_encoding="utf8", use_native_hstore=False) as connection:
        connection.exec_driver_sql(_SETTINGS)
        yield PostgresReader(connection, allowed)


class PostgresReader(InspectedReader):
    """This reader checks a query with the server's own parser."""

    dialect = "PostgreSQL"

    def __init__(self, connection: Connection, allowed: Sequence[str] | None) -> None:
        super().__init__(connection, allowed)
        self.default_schema = self._inspector.default_schema_name or "public"

    def all_tables(self) -> list[Table]:
        return [Table(*row) for row in self._connection.exec_driver_sql(_TABLES)]

    def columns(self, table: Table) -> list[Column]:
        return self._typed({table: super().columns(table)})[table]

    def outline(self) -> dict[Table, tuple[list[Column], list[Key]]]:
        """Ask once for each schema, since a thousand tables would take 3,000 round trips."""
        columns, primary, foreign = dict[Any, Any](), dict[Any, Any](), dict[Any, Any]()
        for schema in {table.schema for table in self.tables}:
            names = [table.name for table in self.tables if table.schema == schema]
            which: dict[str, Any] = {"filter_names": names, "kind": ObjectKind.ANY}
            columns |= self._inspector.get_multi_columns(schema, **which)
            primary |= self._inspector.get_multi_pk_constraint(schema, **which)
            foreign |= self._inspector.get_multi_foreign_keys(schema, **which)
        found = {t: key for t in self.tables if (key := (t.schema, t.name)) in columns}
        typed = self._typed({table: self._columns(columns[key]) for table, key in found.items()})
        return {t: (typed[t], self._keys(primary[key], foreign[key])) for t, key in found.items()}

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        try:
            # Parsed and never run. The server takes one statement here, and only a plain query.
            self._parse(f"DECLARE probe CURSOR FOR {sql}")
            columns = self._parse(sql)
            sql = checked_calls(sql, self._driver, restricted=self.restricted)
            if self.restricted:
                self._check_tables(sql)
            cursor = self._driver.cursor()
            _load_as_text(cursor.adapters)
            with closing(cursor.stream(sql)) as rows:
                yield columns, rows
        except psycopg.Error as error:
            raise InvalidInput(_explain(error)) from None

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._driver.cancel_safe(timeout=5)

    def _parse(self, sql: str) -> list[str]:
        """Have the server analyse a statement, which locks its tables, and name its columns."""
        wire = self._driver.pgconn
        if (parsed := wire.prepare(b"", sql.encode())).status != ExecStatus.COMMAND_OK:
            raise error_from_result(parsed)
        described = wire.describe_prepared(b"")
        return [described.fname(index).decode() for index in range(described.nfields)]

    def _typed(self, tables: Mapping[Table, list[Column]]) -> dict[Table, list[Column]]:
        rows = self._connection.exec_driver_sql(_TYPES, {"names": [t.name for t in tables]})
        known = {(schema, table, column): types for schema, table, column, *types in rows}

        def typed(table: Table, column: Column) -> Column:
            name, labels = known.get((table.schema, table.name, column.name), ("", None))
            return replace(column, type=labels or column.type or name)

        return {table: [typed(table, c) for c in columns] for table, columns in tables.items()}

    def _check_tables(self, sql: str) -> None:
        """The server says what is out of bounds. A query cannot use it without spelling it."""
        # A locked table that the query does not name was reached through a view that it does name.
        locked = self._connection.exec_driver_sql(_LOCKED_TABLES).all()
        visible = {(table.schema, table.name) for table in self.tables}
        for schema, name, on_search_path in locked:
            if (schema, name) in visible or not (on_search_path or mentions(sql, schema)):
                continue
            if mentions(sql, name, unless_in=[home for home, twin in visible if twin == name]):
                raise no_such_table(f"{name} (do not use it as an alias either)")


def _load_as_text(adapters: Any) -> None:
    for info in adapters.types:
        if info.name not in _LOADED_AS_VALUES:
            adapters.register_loader(info.oid, TextLoader)
        if info.array_oid:
            adapters.register_loader(info.array_oid, TextLoader)


def _explain(error: psycopg.Error) -> str:
    problem = error.diag.message_primary or "the connection was lost"
    # The probe's cursor takes only a query, so a write is a syntax error at the write's keyword.
    is_write = isinstance(error, psycopg.errors.SyntaxError) and _NOT_A_QUERY.search(problem)
    hint = ONLY_SELECT if is_write else error.diag.message_hint
    return f"{problem}; {hint}" if hint else problem
