"""This module lets one DuckDB query read any of a session's attachments and results."""

import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyConnection

from greenroom import InvalidInput, LimitReached, NotFound, Scope
from greenroom.teams.bi.artifacts import Artifact, ArtifactStore
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.duck import DuckReader, duck_errors
from greenroom.teams.bi.engines.duck_worker import View, locked_instance
from greenroom.teams.bi.engines.reader import Reader, quote
from greenroom.teams.bi.rows import MAX_BYTES, MAX_ROWS, Rows
from greenroom.teams.bi.sheets import report
from greenroom.teams.bi.sheets.attachments import Attachments
from greenroom.teams.bi.typed import in_duckdb
from greenroom.tools import interrupting
from greenroom.tools.spreadsheet import Sheet, Spreadsheet

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LISTED = 10


class SessionDatabase(Database):
    """A session's database has each result as a table named by its handle, and each sheet.

    A sheet goes by its own name, by `"file.xlsx"."sheet"`, or by its file's name if it is the only
    one. The sheets of `first` come before any others. Files are read when a query names them.
    """

    def __init__(
        self,
        store: ArtifactStore,
        scope: Scope,
        attachments: Attachments,
        cancelled: threading.Event,
        first: Spreadsheet | None = None,
    ) -> None:
        self.max_rows, self.max_bytes = MAX_ROWS, MAX_BYTES
        self._store, self._scope, self._attachments = store, scope, attachments
        self._cancelled, self._first = cancelled, first
        self._books = {first.name: first} if first else {}
        self._read: dict[str, dict[str, Sheet]] = {}
        """The sheets that any query has read, by file and name."""
        self._inputs: dict[str, None] = {}
        """The results and files that the latest query read."""

    def query(self, sql: str, cancelled: threading.Event | None = None) -> Rows:
        self._inputs.clear()
        return replace(super().query(sql, cancelled), inputs=tuple(self._inputs))

    @contextmanager
    def connect(self, cancelled: threading.Event | None = None) -> Iterator[Reader]:
        with closing(locked_instance(None)) as connection, duck_errors():
            reader = _SessionReader(connection, self)
            with interrupting(cancelled, reader.interrupt):
                yield reader

    def find(self, path: Sequence[str]) -> tuple[Artifact, Sheet | None] | None:
        """Return the result, or the file and its sheet, that a table's name means."""
        name = ".".join(path).casefold()
        if re.fullmatch(r"result[-_]\d+", name):
            with suppress(NotFound):  # Not from the listing, since it may have been saved since.
                result = self._store.get(self._scope, name.replace("_", "-"))
                if result.kind == "result":
                    return result, None
        found = self._sheets(name, [self._first] if self._first else [])
        if len(path) == 2:
            found = found or self._sheets(path[1], self._books_named(path[0]))
        found = found or self._only_sheet([self._book(a) for a in self._files if _is(a.name, name)])
        found = found or self._sheets(name, [*self._workbooks, *self._text_files_named(name)])
        found = found or self._only_sheet(self._books_named(name))
        if len(found) > 1:
            names = " or ".join(f"{quote(b.name)}.{quote(s.name)}" for b, s in found[:_LISTED])
            raise InvalidInput(f"{'.'.join(path):.80} may be {names}; write which")
        return (self._artifacts[found[0][0].name.casefold()], found[0][1]) if found else None

    def view(self, path: Sequence[str]) -> View | None:
        """Return what gives a query the table of this name. `written.` is a sheet as text."""
        schema = path[0] if len(path) > 1 and path[0].lower() in ("main", "written") else ""
        if len(path) > 2 or not (found := self.find(path[1:] if schema else path)):
            return None
        artifact, sheet = found
        name = ["main", *path][-2:]
        self._inputs[artifact.name] = None
        if sheet is None:
            return View(name, str(self._table_of(artifact)), ["main", "result"])
        if not sheet.columns:
            raise InvalidInput(f"the sheet {sheet.name!r} of {artifact.name} is empty")
        self._read.setdefault(artifact.name, {})[sheet.name] = sheet
        return View(name, str(self._book(artifact).database), [schema or "main", sheet.name])

    def cautions(self, sql: str) -> list[str]:
        """Say what was left out of, or is in doubt in, the sheets that were read."""
        sheets = [(name, sheet) for name, read in self._read.items() for sheet in read.values()]
        return report.cautions(sheets, sql)

    def listing(self) -> list[str]:
        """Name the tables, for a query that failed. Files that have not been read stay unread."""
        lines = list(map(report.tables, self._books.values()))[:_LISTED]
        others = [a for a in self._artifacts.values() if a.kind in ("attachment", "result")]
        if names := [quote(a.name) for a in others if a.name not in self._books]:
            lines.append(f"Also tables, in double quotes: {', '.join(names[-2 * _LISTED :])}")
        return lines

    @cached_property
    def _artifacts(self) -> dict[str, Artifact]:
        return {each.name.casefold(): each for each in self._store.of_session(self._scope)}

    @cached_property
    def _files(self) -> list[Artifact]:
        return [each for each in self._artifacts.values() if each.kind in ("attachment", "export")]

    @cached_property
    def _workbooks(self) -> list[Spreadsheet]:
        books = []
        for file in self._files:
            if file.kind == "attachment" and file.path.suffix.lower() in _WORKBOOKS:
                with suppress(InvalidInput, LimitReached):  # Naming the file gives the reason.
                    books.append(self._book(file))
        return books

    def _book(self, file: Artifact) -> Spreadsheet:
        if file.name not in self._books:
            self._books[file.name] = self._attachments.read(file, {}, None, {}, self._cancelled)
        return self._books[file.name]

    def _books_named(self, name: str) -> list[Spreadsheet]:
        """An attachment may be named without its extension."""
        return [
            self._book(file)
            for file in self._files
            if _is(file.name, name) or (file.kind == "attachment" and _is(file.path.stem, name))
        ]

    def _text_files_named(self, name: str) -> list[Spreadsheet]:
        return [b for b in self._books_named(name) if not b.name.lower().endswith(_WORKBOOKS)]

    def _sheets(self, name: str, books: list[Spreadsheet]) -> list[tuple[Spreadsheet, Sheet]]:
        return [(book, sheet) for book in books for sheet in book.sheets if _is(sheet.name, name)]

    def _only_sheet(self, books: list[Spreadsheet]) -> list[tuple[Spreadsheet, Sheet]]:
        return [(book, sheet) for book in books for sheet in book.sheets if sheet.columns]

    def _table_of(self, result: Artifact) -> Path:
        """Convert a result once, beside it, and move it in so that nobody finds half of it."""
        if not (path := result.cache / "table.duckdb").exists():
            rows = Rows.load_whole(self._store, self._scope, result.name)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=result.cache) as folder:
                with in_duckdb(rows, draft := Path(folder, path.name)):
                    pass
                draft.replace(path)
        return path


class _SessionReader(DuckReader):
    """This reader makes a table visible when a query names it."""

    def __init__(self, connection: DuckDBPyConnection, database: SessionDatabase) -> None:
        super().__init__(connection, None, allowed=())
        self._database = database

    def _is_visible(self, path: Sequence[str]) -> bool:
        if view := self._database.view(path):
            self._views[".".join(view.name).lower()] = view
        return view is not None


def _is(name: str, other: str) -> bool:
    return name.casefold() == other.casefold()
