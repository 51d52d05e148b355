"""This module loads a file into a DuckDB database, with a typed table for each sheet."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path

from pydantic_core import to_json

from greenroom.base.errors import InvalidInput
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.delimited import open_delimited
from greenroom.tools.spreadsheet.engine import (
    LINE,
    Connection,
    connect,
    literal,
    quote,
    raise_if_cancelled,
)
from greenroom.tools.spreadsheet.forms import ColumnText
from greenroom.tools.spreadsheet.grid import Grid, RawSheet, Remaining, write_grid
from greenroom.tools.spreadsheet.inference import Conventions, TypeInference
from greenroom.tools.spreadsheet.layout import TOTAL, Layout, distinct, find_layout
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
    _check_known("header_lines", "sheet", options.header_lines, names)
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
        return Sheet(source.name, (), 0, hidden=source.hidden)
    header_lines = {name.casefold(): line for name, line in options.header_lines.items()}
    layout = find_layout(grid, header_lines.get(source.name.casefold()), options.keep_totals)
    notes = [*source.notes, *layout.notes, *_load_cells(connection, source.name, grid, layout)]

    counts = connection.execute("SELECT count(COLUMNS(*)) FROM cells").fetchall()[0]
    used = [index for index, name in enumerate(layout.names) if name or counts[index + 1]]
    names = distinct([layout.names[index] for index in used], "column")
    texts = ColumnText.classify(connection, used)
    given, usual = (
        Conventions(options.decimal_mark, options.date_order),
        _conventions(source, texts),
    )
    as_text = {name.casefold() for name in options.text_columns}
    columns, typed, written, tables = [], [], [], ["cells"]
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
        tables += [inference.lookup] if inference.lookup else []
        columns.append(replace(column, stray=stray))
        typed.append(f"{sql} AS {quote(name)}")
        written.append(f"{cells.text} AS {quote(name)}")

    table, line = quote(source.name), f"line AS {LINE}"
    connection.execute(f"""
        CREATE TABLE book.main.{table} AS
        SELECT {", ".join([*typed, line])} FROM {_side_by_side(connection, tables)};
        CREATE VIEW book.written.{table} AS SELECT {", ".join([*written, line])} FROM grids.{table}
    """)
    if not options.keep_totals:
        notes += _unlabelled_total(connection, table, columns)
    header_line = layout.header.number if layout.header else None
    return Sheet(source.name, tuple(columns), counts[0], header_line, source.hidden, tuple(notes))


def _unlabelled_total(connection: Connection, table: str, columns: list[Column]) -> list[str]:
    """Totals go by too many names to know them all, but each is the sum of the rows above."""
    numeric = [column.name for column in columns if column.type in ("integer", "decimal")]
    checks = "".join(
        f", count_if({v} > 0) > 3 AND "
        f"abs(sum({v}::DOUBLE) - 2 * arg_max_null({v}::DOUBLE, {LINE})) < 1e-9 * sum({v}::DOUBLE)"
        for v in map(quote, numeric)
    )
    [(last, *sums)] = connection.execute(
        f"SELECT max({LINE}){checks} FROM book.main.{table}"
    ).fetchall()
    name = next(compress(numeric, sums), None)
    found = f"Line {last} counts as data, but may be a total: its {name!r} is the sum of the rest."
    return [found] if name else []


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
    end = "" if layout.before is None else f"AND line < {layout.before}"
    table = f"book.grids.{quote(name)}"
    connection.execute(f"""
        CREATE TABLE {table} AS FROM {grid.scan} WHERE line > {layout.after} {end};
        CREATE OR REPLACE TEMP VIEW cells AS FROM {table}
    """)
    grid.path.unlink()
    if layout.header is None or len(layout.header.filled) < 2:
        return []
    same = [f"c{i} = {literal(cell)}" for i, cell in enumerate(layout.header.cells) if cell]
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
