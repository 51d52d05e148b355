"""This engine reads MySQL and MariaDB, in a read-only session and behind a parsed check."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from pymysql.constants import FIELD_TYPE  # type: ignore[import-untyped]
from pymysql.converters import conversions  # type: ignore[import-untyped]
from pymysql.cursors import SSCursor  # type: ignore[import-untyped]
from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError

from greenroom import InvalidInput, Refused
from greenroom.teams.bi.engines.generic import GenericReader
from greenroom.teams.bi.engines.inspected import connected
from greenroom.teams.bi.engines.parsed import checked_select
from greenroom.teams.bi.engines.reader import Reader

# Python's types would turn a time into a duration, and refuse a date of zeros.
_LOADED_AS_TEXT = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIME, FIELD_TYPE.TIMESTAMP)

# Under these the server would read quotes and backslashes differently from the check.
_UNPARSED_MODES = frozenset(
    {"ANSI", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "ORACLE", "MSSQL", "DB2", "MAXDB", "POSTGRESQL"}
)
_STORED_FUNCTIONS = "SELECT routine_name FROM information_schema.routines"


def parse_url(text: str) -> URL:
    with suppress(ArgumentError, ValueError):
        if (url := make_url(text)).database:
            query = {"connect_timeout": "10", **url.query, "charset": "utf8mb4"}
            return url.set(drivername="mysql+pymysql", query=query)
    raise InvalidInput("a MySQL or MariaDB URL looks like mysql://user@host:3306/sales")


@contextmanager
def open_mysql(url: URL, allowed: Sequence[str] | None) -> Iterator[Reader]:
    decoders = {kind: way for kind, way in conversions.items() if kind not in _LOADED_AS_TEXT}
    with connected(url, connect_args={"conv": decoders, "local_infile": False}) as connection:
        modes = set(connection.exec_driver_sql("SELECT @@sql_mode").scalar_one().split(","))
        # Without the last, first || ' ' || last is an OR, and silently 0.
        modes = modes - _UNPARSED_MODES - {""} | {"PIPES_AS_CONCAT"}
        connection.exec_driver_sql("SET SESSION sql_mode = %s", (",".join(modes),))
        connection.rollback()
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
        yield MysqlReader(connection, allowed)


class MysqlReader(GenericReader):
    """This reader streams rows, and stops a query from a second connection."""

    def __init__(self, connection: Connection, allowed: Sequence[str] | None) -> None:
        super().__init__(connection, allowed)
        self.dialect = "MariaDB" if getattr(connection.dialect, "is_mariadb", False) else "MySQL"
        self._is_reading = False

    def interrupt(self) -> None:
        with suppress(Refused), connected(self._connection.engine.url) as other:
            other.exec_driver_sql(f"KILL QUERY {int(self._driver.thread_id())}")

    def _checked(self, sql: str) -> str:
        return checked_select(sql, self, is_stored=lambda name: name.lower() in self._stored)

    @cached_property
    def _stored(self) -> set[str]:
        return {name.lower() for (name,) in self._connection.exec_driver_sql(_STORED_FUNCTIONS)}

    @contextmanager
    def _open_cursor(self) -> Iterator[Any]:
        cursor = self._driver.cursor(SSCursor)
        try:
            yield cursor
        finally:
            if self._is_reading:  # Closing reads all the rows that are left, however many.
                self.interrupt()
            with suppress(self._connection.dialect.loaded_dbapi.Error):
                cursor.close()

    def _rows(self) -> Iterator[Sequence[object]]:
        self._is_reading = True
        yield from iter(self._cursor.fetchone, None)
        self._is_reading = False
