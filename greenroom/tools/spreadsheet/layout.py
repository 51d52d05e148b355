"""This module finds the table among the titles, details, totals and footnotes around it.

A line is left out only if it cannot be a row, judging by what whole columns hold. One that can be
read either way stays a row, and the layout then carries a question.

Each column's type is judged from up to 300 lines, taken from the start, middle and end.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from greenroom.base.errors import InvalidInput
from greenroom.tools.spreadsheet.details import (
    best_names,
    block_start,
    find_details,
    is_detail,
    names_parts,
)
from greenroom.tools.spreadsheet.engine import LINE
from greenroom.tools.spreadsheet.footer import find_footer
from greenroom.tools.spreadsheet.grid import Grid
from greenroom.tools.spreadsheet.header import column_names, find_header, is_data, other_table
from greenroom.tools.spreadsheet.lines import Line, Shape, cite
from greenroom.tools.spreadsheet.options import ReadOptions

_MAX_NAME_CHARACTERS = 200


@dataclass(slots=True)
class Layout:
    """A layout says where a sheet's rows are, and what its columns are called."""

    header: Line | None
    names: list[str]
    """One for each column of the grid, and empty where the header has none."""
    first: int
    last: int | None = None
    """The rows lie from the first of these lines to the last."""
    notes: list[str] = field(default_factory=list)
    questions: list[str | None] = field(default_factory=list)


def find_layout(grid: Grid, sheet: str, options: ReadOptions) -> Layout:
    header_line, first, last = (
        _for_sheet(given, sheet)
        for given in (options.header_lines, options.first_lines, options.last_lines)
    )
    lines = [line for line in grid.sample if last is None or line.number <= last]
    if not lines or (first and last and first > last):
        raise InvalidInput(f"{sheet!r} has no rows from line {first or 1} to line {last}")
    layout = _top(grid, lines, header_line, first)
    rows = [line for line in lines if line.number >= layout.first]
    shape = Shape(rows)
    if last is not None:
        layout.last = last
        if last < grid.tail[-1].number:
            layout.notes.append(f"Left out as asked: the lines after {last}.")
    elif not options.keep_totals:
        footer, doubt = find_footer([r for r in grid.tail if r.number >= layout.first], shape)
        if footer:
            layout.last = footer[0].number - 1
            layout.notes.append(f"Left out below the table (keep_totals keeps it): {cite(footer)}.")
            rows = [row for row in rows if row.number <= layout.last]
        layout.questions += [doubt, _second_table(grid, rows, layout.header, shape)]
    labels = [row for row in rows if len(row.filled) == 1 and row.kinds[shape.key] == "text"]
    if labels and len(shape.dense) > 1 and shape.figures:
        layout.notes.append(f"Lines with only a label count as rows, such as {cite(labels[:3])}.")
    return layout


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


def _top(grid: Grid, lines: list[Line], header_line: int | None, first: int | None) -> Layout:
    """The header and the first row."""
    if header_line is None:
        index, doubt = find_header(lines)
    else:
        index, doubt = _index_of(header_line, lines[: len(grid.head)]), None
    number, shape = lines[index].number, Shape(lines[index + 1 :])
    starts_here = first is not None and first <= number
    if header_line == 0 or (header_line is None and (starts_here or is_data(lines[index], shape))):
        layout = Layout(None, [""] * grid.width, first or number)
        layout.notes.append(f"There is no header: line {layout.first} is read as data.")
    elif starts_here:
        raise InvalidInput(f"the rows cannot start at line {first}, with the header at {number}")
    else:
        layout = _headed(lines, index, shape, first, is_given=header_line is not None)
    top = layout.header.number if layout.header else layout.first
    if above := [line for line in lines if line.number < top]:
        layout.notes.insert(0, f"Left out above the table: {cite(above)}.")
    layout.questions += [doubt, other_table(above, top) if header_line is None else None]
    return layout


def _headed(
    lines: list[Line], index: int, shape: Shape, first: int | None, *, is_given: bool
) -> Layout:
    """The names may be on any line of a block that describes each column."""
    top = index if is_given else block_start(lines, index, shape)
    if first is None:
        count, doubt = find_details(lines[top], lines[top + 1 :], shape)
        end = max(top + count, index) + 1
    else:
        end, doubt = sum(line.number < first for line in lines), None
    labelled = [line for line in lines[top:end] if line.cells[shape.key]]
    described = len(labelled) > 1 or any(is_detail(line, shape) for line in labelled)
    if described and not is_given and (best := best_names(lines[top:end], shape)):
        index = lines.index(best)
    header, details = lines[index], lines[index + 1 : end]
    parts = [d for d in details if names_parts(d, shape) and not (described and d in labelled)]
    layout = Layout(header, column_names(lines[:index], header, parts), lines[end - 1].number + 1)
    layout.notes += [f"Read as part of the header: {cite(details)}."] if details else []
    layout.first, layout.questions = first or layout.first, [doubt]
    return layout


def _second_table(grid: Grid, rows: list[Line], header: Line | None, shape: Shape) -> str | None:
    """A line of other names that stands apart among the rows may head another table."""
    adjacent = {b.number for part in (grid.head, grid.tail) for b in part[1:]}
    for previous, line in pairwise(rows[:-1]):
        titled = len(previous.filled) == 1
        if line.number not in adjacent or (line.follows(previous) and not titled):
            continue
        names = {line.cells[index] for index in shape.words(line) | shape.years(line)}
        if len(names) < 2 or shape.values(line) - shape.years(line):
            continue
        if header is None or line.cells != header.cells:
            return (
                f"{cite([line])} counts as data, but may head another table. Give the "
                "header_line and last_line of the one that is meant"
            )
    return None


def _for_sheet(lines: Mapping[str, int], sheet: str) -> int | None:
    return next((n for name, n in lines.items() if name.casefold() == sheet.casefold()), None)


def _index_of(number: int, head: list[Line]) -> int:
    for index, line in enumerate(head):
        if number in (0, line.number):
            return index
    raise InvalidInput(
        f"line {number} cannot be the header: it is empty, or not among the first {len(head)} rows"
    )
