"""This module finds the line that names a table's columns, among the titles above the table."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from greenroom.tools.spreadsheet.lines import FIGURES, Line, Shape, cite

_MAX_TITLE_ROWS = 60


def find_header(lines: list[Line]) -> tuple[int, str | None]:
    """The index of the last line of names that has only titles above it, and any doubt of it."""
    found, doubt = 0, None
    for index, line in enumerate(lines[1:_MAX_TITLE_ROWS], 1):
        above, body = lines[:index], lines[index + 1 :]
        if not _may_be_names(line) or not (
            _are_details(above, line, body)
            or all(_is_title(each, above[-1], line, body) for each in above)
        ):
            continue
        shape = Shape(body)
        if shape.figures and not shape.words(line) | shape.years(line):
            continue  # It names no column of figures, so it is a row with remarks beside it.
        rows = [row for row in above[found + 1 :] if _is_like(row, above[found], shape)]
        is_rival = index == found + 1 and line.follows(above[-1]) and _names_all(above[-1], shape)
        if not is_rival and (not rows or (len(rows) == 1 and not line.follows(above[-1]))):
            found, doubt = index, None
        elif len(rows) < 2 or not line.follows(above[-1]):
            doubt = f"{cite([line])} counts as data, but may be the header. Give the header_line"
    if found == 0 and len(lines) > 2 and len(lines[0].filled) == 1 and lines[0].cells[0]:
        # A title over names that are figures, or over no names at all.
        wide = [index for index, line in enumerate(lines) if len(line.filled) > 1]
        if len(wide) > len(lines) / 2:
            return wide[0], None
    return found, doubt


def is_data(line: Line, shape: Shape) -> bool:
    """Whether a line holds figures or placeholders where the rows below it hold figures."""
    if shape.words(line):
        return False
    if years := shape.years(line):
        return bool(shape.values(line) - years)
    return any(line.cells[index] for index in shape.figures)


def column_names(above: Sequence[Line], header: Line, below: Sequence[Line]) -> list[str]:
    """The header's names, completed from the lines of groups above it and of parts below it."""
    names = header.cells
    for lower, upper in pairwise([header, *reversed(above)]):
        is_pair = len(upper.filled) == 2 and upper.cells[0]
        if len(upper.filled) < 2 or not (lower.follows(upper) or (lower is header and not is_pair)):
            break
        names = _qualified(names, upper.cells)
    levels = [names, *(line.cells for line in below)]
    return reduce(lambda lower, upper: _joined(upper, lower), reversed(levels))


def _may_be_names(line: Line) -> bool:
    kinds = [kind for kind in line.kinds if kind != "blank"]
    if "number" in kinds:
        return False
    return kinds[0] not in ("year", "period") or all(kind in FIGURES for kind in kinds)


def _is_title(line: Line, last_title: Line, header: Line, body: list[Line]) -> bool:
    size, width = len(set(line.filled)), len(header.filled)
    first = line.filled[0]
    set_apart = not header.follows(last_title)
    if size <= 2 and (first.endswith(":") or first.startswith(("# ", "```"))):
        return size < width or set_apart or first.startswith(("# ", "```"))
    if size >= width:
        return False
    if body and not set_apart and all(len(row.filled) <= size for row in body):
        return False  # A stray cell beside one row does not make that row the header.
    return size == 1 or set_apart or 2 * size <= width or bool(Shape(body[:20]).figures)


def _are_details(lines: list[Line], header: Line, body: list[Line]) -> bool:
    """Whether pairs such as `Author, Ann` stand apart above a table that is no wider."""
    if header.follows(lines[-1]) or any(len(line.filled) > 2 for line in lines):
        return False
    shape = Shape(body)
    if header.kinds.count("text") != 2 or len(header.filled) != 2 or not shape.figures:
        return False
    # A figure like those below belongs to the table, but the date of an export does not.
    if any(shape.values(line) - shape.years(line) for line in lines):
        return False
    return len(lines) > 1 or any(lines[0].kinds[index] in FIGURES for index in shape.figures)


def _is_like(line: Line, header: Line, shape: Shape) -> bool:
    """Whether a line above the supposed header is a row of the table, under an earlier header."""
    named = sum(bool(header.cells[index]) for index in shape.dense)
    return named >= len(shape.dense) - 1 and shape.is_row(line) and line.filled[0][-1] != ":"


def _names_all(line: Line, shape: Shape) -> bool:
    """Whether a line names just the columns that the rows fill, so the next may be a row."""
    named = [index for index, kind in enumerate(line.kinds) if kind == "text"]
    is_title = line.filled[0].endswith(":") or line.filled[0].startswith(("# ", "```"))
    names_figures = bool(shape.figures) and set(shape.figures) <= set(named)
    return len(named) > 1 and named == shape.dense and names_figures and not is_title


def other_table(above: list[Line], start: int) -> str | None:
    """Return a question if the lines above the table look like the rows of another."""
    rows = [line for line in above if len(line.filled) > 2 and "number" in line.kinds]
    if len(rows) < 2:
        return None
    return (
        f"the table is taken to start at line {start}, which leaves out what looks like another "
        f"table: {cite(rows)}. Give the header_line and last_line of the one that is meant"
    )


def _qualified(names: list[str], above: list[str]) -> list[str]:
    """Put the group's name before those that repeat, as in Q1 Units and Q2 Units."""
    counts = Counter(names)
    return [
        f"{group} {name}" if name and counts[name] > 1 else name or own
        for name, own, group in zip(names, above, _spread(above), strict=True)
    ]


def _joined(names: list[str], below: list[str]) -> list[str]:
    """Under a name that spans columns the second row names them; elsewhere it gives a unit."""
    counts = Counter(names)
    spanned = {i for i, name in enumerate(names) if below[i] and not name}
    return [
        f"{group} {below[i]}".strip()
        if below[i] not in ("", names[i]) and (spanned & {i, i + 1} or counts[names[i]] > 1)
        else names[i]
        for i, group in enumerate(_spread(names))
    ]


def _spread(cells: list[str]) -> list[str]:
    last = ""
    return [last := cell or last for cell in cells]
