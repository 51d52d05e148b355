"""`read_spreadsheet` reads a file into a `Spreadsheet`, and caches the result."""

import hashlib
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from greenroom.base.errors import InvalidInput, LimitReached, NotFound
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.engine import LINE, connect, quote
from greenroom.tools.spreadsheet.lines import kind_of
from greenroom.tools.spreadsheet.loading import load
from greenroom.tools.spreadsheet.options import ReadOptions
from greenroom.tools.spreadsheet.profile import Profile, profile
from greenroom.tools.spreadsheet.sheet import Ambiguous, Row, Sheet, Value

_FORMAT = 3
"""Raise this when a file would be read differently, so that older caches are passed over."""
_READINGS_KEPT = 2
_BATCH = 10_000


class Spreadsheet:
    """A spreadsheet is a file that `read_spreadsheet` has read into typed tables, one a sheet.

    Use `sheets`, `rows(sheet)` and `profile(sheet)`. They block, and any thread may call them.
    """

    def __init__(self, name: str, database: Path, *, temporary: bool) -> None:
        self.name = name
        self.database = database
        """A DuckDB file with each sheet as a table, and its text in the schema `written`."""
        self._erase = weakref.finalize(self, shutil.rmtree, database.parent) if temporary else None
        with connect(database) as connection:
            [(about,)] = connection.execute("FROM about.sheets").fetchall()
        self.sheets: tuple[Sheet, ...] = TypeAdapter(tuple[Sheet, ...]).validate_json(about)

    def sheet(self, name: str | None = None) -> Sheet:
        """A sheet by its name in any letter case, or else the first visible one with a table."""
        if name is None:
            return min(self.sheets, key=_default_order)
        for sheet in self.sheets:
            if sheet.name.casefold() == " ".join(name.split()).casefold():
                return sheet
        names = ", ".join(repr(sheet.name) for sheet in self.sheets)
        raise NotFound(f"{self.name} has no sheet {name!r:.80}; it has {names:.1000}")

    def rows(
        self,
        sheet: str | None = None,
        offset: int = 0,
        limit: int | None = None,
        *,
        strict: bool = True,
    ) -> Iterator[Row]:
        """A sheet or column with a `question` raises `Ambiguous`, unless `strict` is off."""
        found = self.sheet(sheet)
        if offset < 0 or (limit is not None and limit < 0):
            raise InvalidInput(f"offset and limit are 0 or more, not {offset} and {limit}")
        questions = [f"column {c.name!r}: {c.question}" for c in found.columns if c.question]
        questions += [found.question] if found.question else []
        if strict and questions:
            raise Ambiguous(f"{self.name}, sheet {found.name!r}, {'; '.join(questions)}")
        end = found.row_count if limit is None else min(offset + limit, found.row_count)
        return self._rows(found, offset, end)

    def profile(
        self, sheet: str | None = None, *, cancelled: threading.Event | None = None
    ) -> Profile:
        with connect(self.database, cancelled) as connection:
            return profile(connection, self.sheet(sheet))

    def close(self) -> None:
        """Delete the database, unless it is in a cache."""
        if self._erase is not None:
            self._erase()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self, sheet: Sheet, offset: int, end: int) -> Iterator[Row]:
        names = [column.name for column in sheet.columns]
        for start in range(offset, end, _BATCH):
            page = (
                f"{quote(sheet.name)} WHERE rowid >= {start} AND rowid < {min(start + _BATCH, end)}"
            )
            with connect(self.database) as connection:
                typed = connection.execute(f"FROM book.main.{page}").fetchall()
                lines = f"{LINE} BETWEEN {typed[0][-1]} AND {typed[-1][-1]}"
                written = connection.execute(
                    f"FROM book.written.{quote(sheet.name)} WHERE {lines}"
                ).fetchall()
            for (*values, line), (*texts, _) in zip(typed, written, strict=True):
                yield Row(
                    line,
                    dict(zip(names, map(_value, values, texts), strict=True)),
                    {name: text or "" for name, text in zip(names, texts, strict=True)},
                )


def read_spreadsheet(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
    cancelled: threading.Event | None = None,
) -> Spreadsheet:
    """Read a file, or raise `InvalidInput` or `LimitReached` with the reason. This blocks.

    With a `cache` folder, which serves this one file, it is read once for each set of options.
    """
    file, options = Path(path).absolute(), options or ReadOptions()
    try:
        with file.open("rb") as opened:
            status = os.fstat(opened.fileno())
    except OSError as error:
        raise InvalidInput(f"cannot read {file.name}: {error.strerror}") from None
    if status.st_size > limits.MAX_BYTES:
        raise LimitReached(f"{file.name} is over the limit of {limits.MAX_BYTES:,} bytes")
    folder = Path(tempfile.mkdtemp(prefix="greenroom-") if cache is None else cache).absolute()
    key = ascii((_FORMAT, file.name, status.st_size, status.st_mtime_ns, options))
    database = folder / f"sheets_{hashlib.sha256(key.encode()).hexdigest()[:24]}.duckdb"
    try:
        if not database.exists():
            _build(file, database, options, cancelled)
    except BaseException:
        if cache is None:
            shutil.rmtree(folder)
        raise
    return Spreadsheet(file.name, database, temporary=cache is None)


def _build(
    file: Path, database: Path, options: ReadOptions, cancelled: threading.Event | None
) -> None:
    """Build beside the cache and then move in, so that nobody finds half a database."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=database.parent) as scratch:
        draft = Path(scratch, database.name)
        try:
            load(file, draft, options, cancelled)
        except (InvalidInput, LimitReached) as error:
            raise type(error)(f"cannot read {file.name}: {error}") from None
        draft.replace(database)
    with suppress(OSError):  # Another process may be tidying too.
        readings = sorted(database.parent.glob("sheets_*.duckdb"), key=os.path.getmtime)
        for old in readings[:-_READINGS_KEPT]:
            for derived in database.parent.glob(f"{old.stem}.*"):
                derived.unlink()


def _default_order(sheet: Sheet) -> tuple[bool, ...]:
    """A single column is more often a cover page than the data."""
    return not sheet.row_count, not sheet.columns, sheet.hidden, len(sheet.columns) < 2


def _value(typed: Any, text: str | None) -> Value:
    mismatch = typed is None and text is not None and kind_of(text) != "missing"
    return text if mismatch else typed
