"""This engine reads any database that SQLAlchemy has a dialect for, behind a parsed check."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError

from greenroom import InvalidInput
from greenroom.teams.bi.engines.inspected import InspectedReader, connected
from greenroom.teams.bi.engines.parsed import checked_select, limited
from greenroom.teams.bi.engines.reader import Reader, Stream, Table

_BATCH = 1_000


def parse_url(text: str, forms: str) -> URL:
    """Check at start-up that the URL's dialect and driver are installed."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"a database's URL looks like {forms}") from None
    try:
        url.get_dialect().import_dbapi()
    except (ArgumentError, ImportError) as error:
        raise InvalidInput(
            f"install SQLAlchemy's dialect and driver for {url.drivername} ({error}). "
            f"A database's URL otherwise looks like {forms}"
        ) from None
    return url


@contextmanager
def open_generic(url: URL, allowed: Sequence[str] | None) -> Iterator[Reader]:
    with connected(url) as connection:
        yield GenericReader(connection, allowed)


class GenericReader(InspectedReader):
    """This reader sees the default schema, and any other that the host's `tables` name."""

    def __init__(self, connection: Connection, allowed: Sequence[str] | None) -> None:
        super().__init__(connection, allowed)
        self.dialect = connection.dialect.name
        self.default_schema = self._inspector.default_schema_name or ""
        self._cursor: Any = None

    def all_tables(self) -> list[Table]:
        named = {name.rpartition(".")[0].lower() for name in self._allowed or ()} - {""}
        others = self._inspector.get_schema_names() if named else []
        schemas = dict.fromkeys([self.default_schema, *(s for s in others if s.lower() in named)])
        tables = []
        for schema in schemas:
            tables += [
                Table(schema, n, False) for n in self._inspector.get_table_names(schema or None)
            ]
            with suppress(NotImplementedError):
                views = self._inspector.get_view_names(schema or None)
                tables += [Table(schema, name, True) for name in views]
        return tables

    def limited(self, select: str, rows: int) -> str:
        return limited(select, rows, self.dialect)

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        sql = self._checked(sql)
        try:
            with self._open_cursor() as self._cursor:
                self._cursor.execute(sql)
                yield [column[0] for column in self._cursor.description], self._rows()
        except self._connection.dialect.loaded_dbapi.Error as error:
            raise InvalidInput(str(error.args[-1] if error.args else error)) from None

    def interrupt(self) -> None:
        """The DB-API has no way to cancel, so this tries the methods that drivers add."""
        for owner, name in (
            (self._cursor, "cancel"),
            (self._driver, "cancel"),
            (self._driver, "interrupt"),
        ):
            with suppress(AttributeError, self._connection.dialect.loaded_dbapi.Error):
                getattr(owner, name)()

    def _checked(self, sql: str) -> str:
        database = self._connection.engine.url.database or ""
        return checked_select(sql, self, catalog=database.partition("/")[0])

    def _open_cursor(self) -> Any:
        return closing(self._driver.cursor())

    def _rows(self) -> Iterator[Sequence[object]]:
        while batch := self._cursor.fetchmany(_BATCH):
            yield from batch
