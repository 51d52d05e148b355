"""This engine reads SQLite, which its authorizer keeps from writing."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from greenroom import InvalidInput
from greenroom.teams.bi.engines.inspected import InspectedReader, connected
from greenroom.teams.bi.engines.reader import ONLY_SELECT, Column, Reader, Stream, Table, quote

MAX_VALUE_BYTES = 16 << 20

_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
# Full-text tables ask for the first; the others only describe tables.
_READING_PRAGMAS = ("data_version", "table_info", "table_xinfo", "foreign_key_list")
_QUOTED = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|"((?:[^"]|"")*)\"""", re.DOTALL
)


@contextmanager
def open_sqlite(path: Path, allowed: Sequence[str] | None) -> Iterator[Reader]:
    def connect() -> sqlite3.Connection:
        driver = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        driver.execute("PRAGMA query_only = ON")
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        driver.text_factory = partial(str, encoding="utf-8", errors="replace")
        return driver

    with connected(URL.create("sqlite"), creator=connect) as connection:
        yield SqliteReader(connection, allowed)


class SqliteReader(InspectedReader):
    """This reader checks a query with SQLite's own compiler."""

    dialect = "SQLite"

    def spell(self, name: str) -> str:
        return name if super().spell(name.lower()) == name.lower() else quote(name)

    def all_tables(self) -> list[Table]:
        tables = [Table("main", name, False) for name in self._inspector.get_table_names()]
        return tables + [Table("main", name, True) for name in self._inspector.get_view_names()]

    def columns(self, table: Table) -> list[Column]:
        with suppress(DBAPIError):  # SQLite keeps a view whose table has been dropped.
            return super().columns(table)
        return []

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        try:
            if self.restricted:
                self._compile_against_visible(sql)
            self._driver.set_authorizer(_authorize)
            self._check_quoted_names(sql)
            with closing(self._driver.execute(sql)) as cursor:
                if cursor.description is None:
                    raise InvalidInput(ONLY_SELECT)
                yield [column[0] for column in cursor.description], cursor
        except sqlite3.Error as error:
            denied = "authoriz" in str(error) or "readonly" in str(error)
            raise InvalidInput(f"{error}; {ONLY_SELECT}" if denied else str(error)) from None
        finally:
            self._driver.set_authorizer(None)

    def interrupt(self) -> None:
        self._driver.interrupt()

    def _check_quoted_names(self, sql: str) -> None:
        """SQLite reads an unknown name as text in double quotes, but not in backticks."""

        def in_backticks(found: re.Match[str]) -> str:
            name = found[1]
            return (
                found[0] if name is None else "`" + name.replace('""', '"').replace("`", "``") + "`"
            )

        if (strict := _QUOTED.sub(in_backticks, sql)) == sql:
            return
        try:
            self._driver.execute(f"EXPLAIN {strict}").close()
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such column"):
                raise InvalidInput(f"{error} (text goes in single quotes)") from None

    def _compile_against_visible(self, sql: str) -> None:
        """Compile the query against empty copies of the visible tables, and of nothing else.

        The authorizer alone cannot tell a visible view from a WITH clause that takes its name.
        """
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copies:
            for table in self.tables:
                if names := ", ".join(quote(column.name) for column in self.columns(table)):
                    copies.execute(f"CREATE TABLE {quote(table.name)} ({names})")
            # SQLite reads its own catalog when it first meets these.
            copies.execute("SELECT 1 FROM json_each('1'), json_tree('1')")
            copies.set_authorizer(_authorize_copies)
            copies.execute(f"EXPLAIN {sql}")


def _authorize(action: int, subject: str | None, detail: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = detail not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = subject in _READING_PRAGMAS
    elif action == sqlite3.SQLITE_UPDATE:
        # Asked, and not done, at the first use of a table-valued function such as json_each.
        allowed = subject == "sqlite_master"
    else:
        allowed = action in _READS
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _authorize_copies(action: int, subject: str | None, detail: str | None, *_: object) -> int:
    """SQLite's own tables exist beside the copies too, and describe the hidden ones."""
    built_in = (subject or "").lower().startswith(("sqlite_", "pragma_", "dbstat"))
    if built_in or action == sqlite3.SQLITE_PRAGMA:
        return sqlite3.SQLITE_DENY
    return _authorize(action, subject, detail)
