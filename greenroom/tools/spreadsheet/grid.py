"""A grid is a sheet's trimmed cells, in a plain file that DuckDB can load without guessing."""

import re
import threading
import unicodedata
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from greenroom.base.errors import LimitReached
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.engine import literal, raise_if_cancelled
from greenroom.tools.spreadsheet.lines import Line
from greenroom.tools.spreadsheet.patterns import NATIVE

_BETWEEN_CELLS, _LINE_BREAK = "\x1f", "\x1e"
_BYTES_A_ROW = 4 * limits.MAX_LINE_CHARACTERS + limits.MAX_COLUMNS + 100
_NATIVE_NUMBER = re.compile(rf"{NATIVE}-?[0-9]+(\.[0-9]+)?(e[-+][0-9]{{1,3}}|%)?")
_HEAD, _MIDDLE, _TAIL = 100, 100, 100


@dataclass(frozen=True, slots=True)
class RawSheet:
    """A raw sheet gives the cells of one sheet of a file, as they are read."""

    name: str
    lines: Iterable[tuple[int, Sequence[str]]]
    hidden: bool = False
    comma_separated: bool = False
    notes: Sequence[str] = ()
    """Complete once the lines have been read."""


@dataclass(slots=True)
class Remaining:
    """This is what is left of the limits as a file's sheets are read."""

    cells: int
    columns: int
    characters: int


@dataclass(frozen=True, slots=True)
class Grid:
    """A grid is the file of a sheet's cells, with a sample of its lines in memory."""

    path: Path
    width: int
    head: list[Line]
    tail: list[Line]
    sample: list[Line]
    """The head, the tail, and lines at even steps between them."""
    has_breaks: bool

    @property
    def scan(self) -> str:
        """SQL for a table of `line`, `c0`, `c1` and so on."""
        cells = ", ".join(f"c{index}: 'VARCHAR'" for index in range(self.width))
        pattern = "".join(f"[{sign}]" if sign in "*?[" else sign for sign in str(self.path))
        table = f"""read_csv(
            {literal(pattern)}, columns = {{line: 'INTEGER', {cells}}}, auto_detect = false,
            header = false, delim = '{_BETWEEN_CELLS}', quote = '', escape = '',
            null_padding = true, hive_partitioning = false, max_line_size = {_BYTES_A_ROW},
            buffer_size = {2 * _BYTES_A_ROW}
        )"""
        if not self.has_breaks:
            return table
        return f"(SELECT line, replace(COLUMNS('^c'), '{_LINE_BREAK}', chr(10)) FROM {table})"


def write_grid(
    source: RawSheet, path: Path, left: Remaining, cancelled: threading.Event | None
) -> Grid:
    """Write the rows that hold anything, and keep a sample of them to find the table by."""
    head: list[tuple[int, str]] = []
    tail: deque[tuple[int, str]] = deque(maxlen=_TAIL)
    middle: list[tuple[int, str]] = []
    width, count, step = 0, 0, 1
    has_breaks = False
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        for number, cells in source.lines:
            text = _join(cells)
            if not text:
                continue
            if len(cells) > width:
                width = max(width, text.count(_BETWEEN_CELLS) + 1)
            has_breaks = has_breaks or _LINE_BREAK in text
            count += 1
            left.characters -= len(text)
            if count * width > left.cells or width > left.columns or left.characters < 0:
                raise LimitReached(
                    f"at line {number:,} of {source.name!r}, the file passes the limit of "
                    + _passed(width, left)
                )
            if count <= _HEAD:
                head.append((number, text))
            elif count % step == 0:
                middle.append((number, text))
                if len(middle) > _MIDDLE:
                    middle, step = middle[::2], 2 * step
            if count % 4096 == 0:
                raise_if_cancelled(cancelled)
            tail.append((number, text))
            file.write(f"{number}{_BETWEEN_CELLS}{text}\n")
    left.cells -= count * width
    left.columns -= width
    sample = _split(sorted({*head, *middle, *tail}), width)
    return Grid(path, width, sample[:_HEAD], sample[-_TAIL:], sample, has_breaks)


def _join(cells: Sequence[str]) -> str:
    whole = "".join(cells)
    if not whole.isprintable():
        return _BETWEEN_CELLS.join(map(_normalize, cells)).rstrip(_BETWEEN_CELLS)
    text = _BETWEEN_CELLS.join(map(str.strip, cells)).rstrip(_BETWEEN_CELLS)
    return text if whole.isascii() else unicodedata.normalize("NFC", text)


def _normalize(cell: str) -> str:
    if cell.isprintable():
        return unicodedata.normalize("NFC", cell.strip())
    if _NATIVE_NUMBER.fullmatch(cell):
        return cell
    for unseen in "\0\ufeff\u200b":
        cell = cell.replace(unseen, "")
    for space in f"\xa0\u2009\u202f{_BETWEEN_CELLS}":
        cell = cell.replace(space, " ")
    return unicodedata.normalize("NFC", _LINE_BREAK.join(cell.strip().splitlines()))


def _passed(width: int, left: Remaining) -> str:
    if width > left.columns:
        return f"{limits.MAX_COLUMNS:,} columns"
    if left.characters < 0:
        return f"{limits.MAX_BYTES:,} characters"
    return f"{limits.MAX_CELLS:,} cells, counting blank ones"


def _split(rows: Iterable[tuple[int, str]], width: int) -> list[Line]:
    lines = []
    for number, text in rows:
        cells = text.replace(NATIVE, "").replace(_LINE_BREAK, "\n").split(_BETWEEN_CELLS)
        lines.append(Line(number, cells + [""] * (width - len(cells))))
    return lines
