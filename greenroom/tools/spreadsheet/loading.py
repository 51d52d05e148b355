"""This module loads a file into a DuckDB database, with a typed table for each sheet."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from greenroom.base.errors import InvalidInput
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.delimited import open_delimited
from greenroom.tools.spreadsheet.engine import (
    LINE,
    Connection,
    batches,
    connect,
    literal,
    quote,
    raise_if_cancelled,
    stacked,
)
from greenroom.tools.spreadsheet.footer import TOTAL
from greenroom.tools.spreadsheet.forms import ColumnText, texts_of
from greenroom.tools.spreadsheet.grid import Grid, RawSheet, Remaining, write_grid
from greenroom.tools.spreadsheet.inference import Conventions, TypeInference
from greenroom.tools.spreadsheet.layout import Layout, distinct, find_layout
from greenroom.tools.spreadsheet.options import ReadOptions
from greenroom.tools.spreadsheet.patterns import EITHER_MARK, MACROS
from greenroom.tools.spreadsheet.sheet import Column, Sheet
from greenroom.tools.spreadsheet.workbook import is_workbook, open_workbook

_IS_TOTAL = f"strlen(v) < 20 AND regexp_full_match(v, {literal(TOTAL)})"
_JOINED_AT_ONCE = 40


def load(
    path: Path, database: Path, options: ReadOptions, cancelled: threading.Event | None
) -> None:
    """Every limit is checked before the first table is made, so a refusal is quick."""
    left = Remaining(limits.MAX_CELLS, limits.MAX_COLUMNS, limits.MAX_BYTES)
    opened = open_workbook(path, cancelled) if is_workbook(path) else open_delimited(path, options)
    with opened as sources:
        grids = [
            (source, write_grid(source, database.with_name(f"{index}.grid"), left, cancelled))
            for index, source in enumerate(sources)
        ]
    if not any(grid.head for _, grid in grids):
        raise InvalidInput("it is empty")
    names = distinct([source.name for source, _ in grids], "sheet")
    for option in ("header_lines", "first_lines", "last_lines"):
        _check_known(option, "sheet", getattr(options, option), names)
    with connect(database, cancelled, write=True) as connection:
        # Compressing would take a third of the whole time, for a file that is only a cache.
        connection.execute("SET force_compression = 'uncompressed'")
        connection.execute(
            f"{MACROS} CREATE SCHEMA written; CREATE SCHEMA about; CREATE SCHEMA grids"
        )
        sheets = []
        for name, (source, grid) in zip(names, grids, strict=True):
            raise_if_cancelled(cancelled)
            sheets.append(_load_sheet(connection, replace(source, name=name), grid, options))
        columns = [column.name for sheet in sheets for column in sheet.columns]
        _check_known("text_columns", "column", options.text_columns, columns)
        about = literal(to_json(sheets).decode())
        connection.execute(f"CREATE TABLE about.sheets AS SELECT {about} AS json; CHECKPOINT book")


def _load_sheet(
    connection: Connection, source: RawSheet, grid: Grid, options: ReadOptions
) -> Sheet:
    if not grid.head:
        return Sheet(source.name, (), 0, hidden=source.hidden, notes=tuple(source.notes))
    layout = find_layout(grid, source.name, options)
    notes = [*source.notes, *layout.notes, *_load_cells(connection, source.name, grid, layout)]

    counts = connection.execute("SELECT count(COLUMNS(*)) FROM cells").fetchall()[0]
    used = [index for index, name in enumerate(layout.names) if name or counts[index + 1]]
    names = distinct([layout.names[index] for index in used], "column")
    texts = ColumnText.classify(connection, used, counts[0])
    given, usual = (
        Conventions(options.decimal_mark, options.date_order),
        _conventions(source, texts),
    )
    as_text = {name.casefold() for name in options.text_columns}
    columns, typed = [], {}
    lookups: defaultdict[str, list[int]] = defaultdict(list)
    for index, name, cells in zip(used, names, texts, strict=True):
        inference = TypeInference(name, cells)
        if stray := layout.header is not None and not any(layout.names[index:]):
            found = cells.first(cells.forms)
            inference.notes.append(
                f"the header has no name for it; cells may have slipped ({found})"
            )
        column, sql = (
            inference.text() if name.casefold() in as_text else inference.decide(given, usual)
        )
        if "text" in cells.forms and (found := cells.where(_IS_TOTAL)):
            notes.append(f"Rows labelled as totals count as data: {found.count:,} ({found}).")
        if inference.looked_up:
            lookups[sql].append(index)
        columns.append(replace(column, stray=stray))
        typed[index] = sql

    tables = ["cells"]
    for sql, indexes in lookups.items():
        for batch in batches(indexes, counts[0]):
            tables.append(f"typed_{batch[0]}")
            typed |= _look_up(connection, tables[-1], sql, batch)

    def selected(values: Iterable[str]) -> str:
        named = (f"{sql} AS {quote(name)}" for sql, name in zip(values, names, strict=True))
        return ", ".join([*named, f"line AS {LINE}"])

    table = quote(source.name)
    connection.execute(f"""
        CREATE TABLE book.main.{table} AS
        SELECT {selected(typed.values())} FROM {_side_by_side(connection, tables)};
        CREATE VIEW book.written.{table} AS
        SELECT {selected(cells.text for cells in texts)} FROM grids.{table}
    """)
    if not options.keep_totals:
        notes += _unlabelled_totals(connection, table, columns, counts[0])
    header_line = layout.header.number if layout.header else None
    question = "; and ".join(filter(None, layout.questions)) or None
    return Sheet(
        source.name, tuple(columns), counts[0], header_line, source.hidden, tuple(notes), question
    )


def _look_up(connection: Connection, table: str, sql: str, batch: Sequence[int]) -> dict[int, str]:
    """Make a table of converted cells in the order of the rows, and give SQL for each column."""
    several = len(batch) > 1
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE {table} AS
        SELECT {"list(value ORDER BY col)" if several else "value"} AS {table}
        FROM (SELECT line, {stacked({index: f"c{index}" for index in batch})} FROM cells)
        LEFT JOIN (SELECT col, v, {sql} AS value FROM ({texts_of(batch)})) USING (col, v)
        {"GROUP BY line" * several} ORDER BY line
    """)
    return {index: f"{table}[{n}]" if several else table for n, index in enumerate(batch, 1)}


def _unlabelled_totals(
    connection: Connection, table: str, columns: list[Column], rows: int
) -> list[str]:
    """Totals go by too many names to know them all, but each is the sum of the other rows."""
    numeric = [n for n, column in enumerate(columns) if column.type in ("integer", "decimal")]
    found: dict[int, str] = {}
    for batch in batches(numeric, rows):
        values = stacked({n: f"{quote(columns[n].name)}::DOUBLE" for n in batch})
        sums = connection.execute(f"""
            SELECT col, min({LINE}), max({LINE}), count_if(v > 0), sum(v),
                arg_min_null(v, {LINE}), arg_max_null(v, {LINE})
            FROM (SELECT {LINE}, {values} FROM book.main.{table}) GROUP BY col ORDER BY col
        """).fetchall()
        for index, first_line, last_line, positive, total, first, last in sums:
            for line, value in ((last_line, last), (first_line, first)):
                if value and positive > 3 and math.isclose(total, 2 * value):
                    found.setdefault(line, columns[index].name)
    return [
        f"Line {line} counts as data, but may be a total: its {name!r} is the sum of the rest."
        for line, name in found.items()
    ]


def _side_by_side(connection: Connection, tables: list[str]) -> str:
    """Joined in groups, since one long chain of joins would be too deep for the planner."""
    if len(tables) <= _JOINED_AT_ONCE:
        return " POSITIONAL JOIN ".join(f"temp.main.{table}" for table in tables)
    groups = []
    for start in range(0, len(tables), _JOINED_AT_ONCE):
        groups.append(f"group_{start}")
        joined = _side_by_side(connection, tables[start : start + _JOINED_AT_ONCE])
        connection.execute(f"CREATE OR REPLACE TEMP TABLE group_{start} AS FROM {joined}")
    return _side_by_side(connection, groups)


def _load_cells(connection: Connection, name: str, grid: Grid, layout: Layout) -> list[str]:
    """Store the rows of the table proper, and point the view `cells` at them."""
    end = "" if layout.last is None else f"AND line <= {layout.last}"
    table = f"book.grids.{quote(name)}"
    connection.execute(f"""
        CREATE TABLE {table} AS FROM {grid.scan} WHERE line >= {layout.first} {end};
        CREATE OR REPLACE TEMP VIEW cells AS FROM {table}
    """)
    grid.path.unlink()
    if layout.header is None or len(layout.header.filled) < 2:
        return []
    same = [f"c{i} = {literal(cell)}" for i, cell in enumerate(layout.header.cells) if cell][:20]
    [(repeats,)] = connection.execute(f"DELETE FROM {table} WHERE {' AND '.join(same)}").fetchall()
    return [f"Rows left out because they repeat the header: {repeats:,}."] if repeats else []


def _conventions(source: RawSheet, texts: list[ColumnText]) -> Conventions:
    """What the columns that are not mostly text agree on."""
    typed = [cells for cells in texts if 2 * cells.count(["text"]) < cells.count(cells.forms)]
    marks = {mark for cells in typed for mark in cells.marks}
    orders = {order for cells in typed for order in cells.orders}
    unsure = [cells for cells in typed if EITHER_MARK in cells.forms]
    if not marks and source.comma_separated and not any(map(_has_commas, unsure)):
        marks = {"."}  # Where commas part the cells, 1.234 is not how a thousand is written.
    return Conventions(*(min(found) if len(found) == 1 else None for found in (marks, orders)))


def _has_commas(cells: ColumnText) -> bool:
    return cells.where(f"form = '{EITHER_MARK}' AND contains(v, ',')") is not None


def _check_known(option: str, what: str, asked: Iterable[str], names: list[str]) -> None:
    known = {name.casefold() for name in names}
    for name in asked:
        if name.casefold() not in known:
            raise InvalidInput(
                f"{option} names {name!r:.80}, but its {what}s are {', '.join(names):.500}"
            )
