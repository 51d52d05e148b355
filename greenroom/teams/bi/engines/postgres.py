"""PostgreSQL: one query, in a read-only transaction that is always rolled back."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.types.string import TextLoader
from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError

from greenroom import InvalidInput
from greenroom.teams.bi.engines.inspected import InspectedReader, connected
from greenroom.teams.bi.engines.reader import ONLY_SELECT, Reader, Stream, Table, no_such_table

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

# A read-only transaction does not stop compiled functions from writing files, ending sessions or
# changing settings. Under a restriction, neither may a function read tables on the query's behalf.
_UNSAFE_FUNCTIONS = """
    SELECT DISTINCT proname
    FROM pg_proc JOIN pg_language l ON l.oid = prolang
    WHERE NOT 'internal'::regtype = ANY (proargtypes) AND (
        lanname IN ('internal', 'c') AND provolatile = 'v'
            AND proname !~ '^(random.*|.*uuid.*|clock_timestamp|timeofday|pg_sleep|pg_.*_size)$'
        OR lanname = 'c' AND proname ~ '^(crosstab|connectby|xpath_table)'
        OR %(restricted)s AND (
            proname ~ '_to_xml|^pg_(get|stat)_'
            OR pronamespace <> 'pg_catalog'::regnamespace
                AND (provolatile <> 'i' OR lanname NOT IN ('internal', 'c'))
        )
    )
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
    dialect = "PostgreSQL"

    def __init__(self, connection: Connection, allowed: Sequence[str] | None) -> None:
        super().__init__(connection, allowed)
        self.default_schema = self._inspector.default_schema_name or "public"

    def all_tables(self) -> list[Table]:
        return [Table(*row) for row in self._connection.exec_driver_sql(_TABLES)]

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        try:
            # Parsed and never run. The server takes one statement here, and only a plain query.
            self._parse(f"DECLARE probe CURSOR FOR {sql}")
            columns = self._parse(sql)
            self._check_names(sql)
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

    def _check_names(self, sql: str) -> None:
        """The server says what is out of bounds. A query cannot use it without spelling it."""
        if 'u&"' in sql.lower():
            raise InvalidInput('write names plainly, not as U&"..."')
        unsafe = self._connection.exec_driver_sql(
            _UNSAFE_FUNCTIONS, {"restricted": self.restricted}
        )
        for name in unsafe.scalars():
            if _mentions(sql, name):
                raise InvalidInput(f"{name} is a function that queries may not use")
        if not self.restricted:
            return
        # A locked table that the query does not name was reached through a view that it does name.
        locked = self._connection.exec_driver_sql(_LOCKED_TABLES).all()
        visible = {(table.schema, table.name) for table in self.tables}
        for schema, name, on_search_path in locked:
            if (schema, name) in visible or not (on_search_path or _mentions(sql, schema)):
                continue
            if _mentions(sql, name, unless_in=[home for home, twin in visible if twin == name]):
                raise no_such_table(f"{name} (do not use it as an alias either)")


def _mentions(sql: str, name: str, unless_in: Sequence[str] = ()) -> bool:
    written = name.replace('"', '""')
    if written.lower() not in sql.lower():
        return False
    qualified = "".join(rf"(?<![\s,(](?-i:{re.escape(schema)})\.)" for schema in unless_in)
    # The server cuts a long identifier to 63 bytes, so anything may follow one.
    end = r"(?![\w$])" if len(name.encode()) < 60 else ""
    pattern = rf"(?<![a-z_]){qualified}{re.escape(written)}{end}"
    return re.search(pattern, sql, re.IGNORECASE | re.ASCII) is not None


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
