"""This module reads columns and keys, for the engines that SQLAlchemy has a dialect for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.engine.interfaces import (
    ReflectedColumn,
    ReflectedForeignKeyConstraint,
    ReflectedPrimaryKeyConstraint,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import NullType

from greenroom import InvalidInput
from greenroom.teams.bi.engines.reader import Column, DatabaseUnreachable, Key, Reader, Table


@contextmanager
def connected(url: URL, **options: Any) -> Iterator[Connection]:
    """A connection for one use, so that nothing a query leaves behind can reach the next."""
    try:
        connection = create_engine(url, poolclass=NullPool, **options).connect()
    except DBAPIError as error:
        raise DatabaseUnreachable(str(error.orig)) from None
    with connection:  # Closing rolls back.
        try:
            yield connection
        except DBAPIError as error:
            raise InvalidInput(str(error.orig)) from None


class InspectedReader(Reader):
    """This reader gets its schema from SQLAlchemy's inspector."""

    def __init__(self, connection: Connection, allowed: Sequence[str] | None) -> None:
        super().__init__(allowed)
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection
        self._inspector = inspect(connection)

    def spell(self, name: str) -> str:
        return self._connection.dialect.identifier_preparer.quote(name).replace("%%", "%")

    def columns(self, table: Table) -> list[Column]:
        return self._columns(self._inspector.get_columns(table.name, table.schema or None))

    def keys(self, table: Table) -> list[Key]:
        return self._keys(
            self._inspector.get_pk_constraint(table.name, table.schema or None),
            self._inspector.get_foreign_keys(table.name, table.schema or None),
        )

    def _columns(self, reflected: Sequence[ReflectedColumn]) -> list[Column]:
        dialect = self._connection.dialect
        return [
            Column(
                column["name"],
                "" if isinstance(column["type"], NullType) else column["type"].compile(dialect),
                column["nullable"],
                column.get("comment"),
            )
            for column in reflected
        ]

    def _keys(
        self,
        primary: ReflectedPrimaryKeyConstraint,
        foreign: Sequence[ReflectedForeignKeyConstraint],
    ) -> list[Key]:
        keys = [
            Key(
                key["constrained_columns"],
                (key["referred_schema"] or self.default_schema, key["referred_table"]),
                key["referred_columns"],
            )
            for key in foreign
        ]
        return [Key(names), *keys] if (names := primary["constrained_columns"]) else keys
