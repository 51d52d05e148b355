"""This module finds the table among the titles, units, totals and footnotes around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.base.errors import InvalidInput
from greenroom.tools.spreadsheet.engine import LINE
from greenroom.tools.spreadsheet.grid import Grid, Line
from greenroom.tools.spreadsheet.patterns import MISSING

TOTAL = (
    r"(?i)((grand|sub)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|gesamtergebnis|итого|合计|合計) ?:?"
)

_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*\d[\d.,:/' TZ+eE-]*[%)$€£ ]*")
_PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d{2,4}")
_MAX_TITLE_ROWS = 30
_MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Layout:
    header: Line | None
    names: list[str]
    """One for each column of the grid, and empty where the header has none."""
    after: int
    before: int | None
    """The rows lie between these two lines."""
    notes: list[str]


def find_layout(grid: Grid, header_line: int | None, keep_totals: bool) -> Layout:
    head, notes = grid.head, []
    index = _header_index(head) if header_line is None else _index_of(header_line, head)
    if index:
        notes.append(f"Left out above the table: {_cite(head[:index])}.")
    if header_line == 0 or (header_line is None and _is_data(head[index], head[index + 1 :])):
        header, names, after = None, [""] * grid.width, head[index].number - 1
        notes.append(f"There is no header: line {after + 1} is read as data.")
    else:
        header, after = head[index], head[index].number
        names = _qualified(header.cells, head[index - 1].cells) if index else header.cells
        if header_line is None and _continues_header(head[index + 1 :]):
            second = head[index + 1]
            names, after = _joined(names, second.cells), second.number
            notes.append(f"Read as part of the header: {_cite([second])}.")
    footer = [] if keep_totals else _footer([line for line in grid.tail if line.number > after])
    if footer:
        notes.append(f"Left out below the table (keep_totals keeps it): {_cite(footer)}.")
    return Layout(header, names, after, footer[0].number if footer else None, notes)


def distinct(names: Sequence[str], fallback: str) -> list[str]:
    """Names that SQL can tell apart."""
    taken, result = {LINE, "rowid"}, []
    for position, written in enumerate(names, 1):
        name = base = " ".join(written.split())[:_MAX_NAME_CHARACTERS] or f"{fallback}_{position}"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{base}_{number}"
        taken.add(name.casefold())
        result.append(name)
    return result


def _index_of(number: int, head: list[Line]) -> int:
    for index, line in enumerate(head):
        if number in (0, line.number):
            return index
    raise InvalidInput(
        f"line {number} cannot be the header: it is empty, or not among the first {len(head)} rows"
    )


def _header_index(head: list[Line]) -> int:
    """The last row of names that has only titles above it."""
    found = 0
    for index, line in enumerate(head[1:_MAX_TITLE_ROWS], 1):
        first, *others = line.filled
        if _is_figure(first) or any(_is_figure(c) and not _PERIOD.fullmatch(c) for c in others):
            continue
        above, body = head[:index], head[index + 1 :]
        if _are_details(above, line, body) or all(
            _is_title(t, above[-1], line, body) for t in above
        ):
            found = index
    if found == 0 and len(head) > 2 and len(head[0].filled) == 1 and head[0].cells[0]:
        # A title over names that are figures, or over no names at all.
        wide = [index for index, line in enumerate(head) if len(line.filled) > 1]
        if len(wide) > len(head) / 2:
            return wide[0]
    return found


def _is_title(line: Line, last_title: Line, header: Line, body: list[Line]) -> bool:
    size, width = len(set(line.filled)), len(header.filled)
    first = line.filled[0]
    set_apart = header.number > last_title.number + 1
    if size <= 2 and (first.endswith(":") or first.startswith(("# ", "```"))):
        return size < width or set_apart or first.startswith(("# ", "```"))
    if size >= width:
        return False
    if body and not set_apart and all(len(row.filled) <= size for row in body):
        return False  # A stray cell beside one row does not make that row the header.
    if size == 1 or set_apart or 2 * size <= width:
        return True
    return not any(map(_is_figure, header.filled)) and bool(_figure_columns(body))


def _are_details(lines: list[Line], header: Line, body: list[Line]) -> bool:
    """Whether pairs such as `Author, Ann` stand apart above a table that is no wider."""
    if header.number == lines[-1].number + 1 or any(len(line.filled) > 2 for line in lines):
        return False
    columns = _figure_columns(body)
    if len(header.filled) != 2 or not columns:
        return False
    if any(_is_figure(cell) or cell.lower() in MISSING for cell in header.filled):
        return False
    figures = [(line.cells[i], body[0].cells[i]) for line in lines for i in columns]
    figures = [(cell, below) for cell, below in figures if _is_figure(cell)]
    # A figure like those below belongs to the table, but the date of an export does not.
    unlike = all(
        _PERIOD.fullmatch(cell) and not _PERIOD.fullmatch(below) for cell, below in figures
    )
    return unlike and (len(lines) > 1 or bool(figures))


def _is_data(line: Line, body: list[Line]) -> bool:
    """Whether a row holds figures wherever the rows below it do, as a header would not."""
    columns = _figure_columns(body)
    if not columns or not all(_is_figure(line.cells[column]) for column in columns):
        return False
    return any(
        not _PERIOD.fullmatch(line.cells[column]) or _PERIOD.fullmatch(body[0].cells[column])
        for column in columns
    )


def _continues_header(lines: list[Line]) -> bool:
    """Whether the first row has words, such as units, only where the others have figures."""
    if len(lines) < 2 or any(_is_figure(cell) for cell in lines[0].filled):
        return False
    columns = _figure_columns(lines[1:])
    words = {i for i, cell in enumerate(lines[0].cells) if cell and cell.lower() not in MISSING}
    bracketed = all(lines[0].cells[column][0] in "([" for column in words)
    return bool(words & columns) and (words <= columns or bracketed)


def _figure_columns(lines: list[Line]) -> set[int]:
    columns = zip(*(line.cells for line in lines[:20]), strict=True)
    return {
        index
        for index, cells in enumerate(columns)
        if 2 * sum(map(_is_figure, cells)) > sum(map(bool, cells))
    }


def _qualified(names: list[str], above: list[str]) -> list[str]:
    """Put the group's name before those that repeat, as in Q1 Units and Q2 Units."""
    if sum(map(bool, above)) < 2:
        return names
    counts = Counter(names)
    return [
        f"{group} {name}" if name and counts[name] > 1 else name or own
        for name, own, group in zip(names, above, _spread(above), strict=True)
    ]


def _joined(names: list[str], below: list[str]) -> list[str]:
    """Under a name that spans columns the second row names them; elsewhere it gives a unit."""
    spanned = {i for i, name in enumerate(names) if below[i] and not name}
    return [
        f"{group} {below[i]}" if spanned & {i, i + 1} else names[i]
        for i, group in enumerate(_spread(names))
    ]


def _spread(cells: list[str]) -> list[str]:
    last = ""
    return [last := cell or last for cell in cells]


def _footer(tail: list[Line]) -> list[Line]:
    """A closing row of totals, and remarks that stand apart from the last row."""
    end = len(tail)
    while end > 1 and len(tail[end - 1].filled) == 1 and not _is_figure(tail[end - 1].filled[0]):
        end -= 1
    if sum(map(_is_total, tail)) == 1 and end > 1 and _is_total(tail[end - 1]):
        return tail[end - 1 :]
    if end > 1 and _is_total(tail[end - 1]) and tail[end - 1].filled[0].lower().startswith("grand"):
        return tail[end - 1 :]
    if end < len(tail) and len(tail[end - 1].filled) > 1 and _figure_columns(tail[:end]):
        spans = sum(cell.count("\n") for cell in tail[end - 1].cells)
        if tail[end].number > tail[end - 1].number + spans + 1 and " " in tail[end].filled[0]:
            return tail[end:]
    return tail[-1:] if tail and tail[-1].filled == ["```"] else []


def _is_total(line: Line) -> bool:
    words = [cell for cell in line.filled if not _is_figure(cell) and cell not in MISSING]
    return len(words) == 1 < len(line.filled) and re.fullmatch(TOTAL, words[0]) is not None


def _is_figure(cell: str) -> bool:
    return len(cell) < 50 and _FIGURE.fullmatch(cell) is not None


def _cite(lines: list[Line]) -> str:
    shown = [f"line {line.number} {' | '.join(line.filled)[:100]!r}" for line in lines[:5]]
    return ", ".join(shown) + (f" and {len(lines) - 5} more" if len(lines) > 5 else "")
