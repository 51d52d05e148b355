"""This module writes results as CSV, xlsx, Parquet and JSON. Text never becomes a formula."""

import csv
import io
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Literal

from greenroom import InvalidInput, LimitReached, needs_extra
from greenroom.teams.bi.formatting import ACCENT, decimal_places, is_label
from greenroom.teams.bi.rows import Cell, Rows, json_text, number_text

NumberFormat = Literal["integer", "decimal", "percent", "plain"]

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE = re.compile(r"-\d+(\.\d+)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?")
_DATES = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
_FORMATS = {"integer": "#,##0", "decimal": "#,##0.00", "percent": "0.0%", "plain": "General"}


@dataclass(frozen=True, slots=True)
class Worksheet:
    """A worksheet is a result under a name, with the formats of any columns that need one."""

    name: str
    result: Rows
    formats: Mapping[str, NumberFormat] = field(default_factory=dict)


def to_csv(result: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_field, row) for row in (result.columns, *result.rows))
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel misreads accents.


def to_json(result: Rows) -> bytes:
    """An array of objects, whose numbers have every digit."""
    keys = list(map(json_text, result.columns))
    objects = (
        ", ".join(f"{key}: {json_text(cell)}" for key, cell in zip(keys, row, strict=True))
        for row in result.rows
    )
    return ("[" + ",".join(f"\n{{{each}}}" for each in objects) + "\n]\n").encode()


def to_parquet(result: Rows) -> bytes:
    with needs_extra("bi"):
        from greenroom.teams.bi.typed import in_duckdb

    with tempfile.TemporaryDirectory(prefix="greenroom-") as folder:
        file = Path(folder, "result.parquet")
        with in_duckdb(result, file.with_suffix(".duckdb")) as connection:
            connection.table("result").write_parquet(str(file))
        return file.read_bytes()


def to_xlsx(result: Rows) -> bytes:
    return to_workbook([Worksheet("Result", result)])


def to_workbook(sheets: Sequence[Worksheet]) -> bytes:
    """Each sheet has a frozen header with filters, fitted columns, and formatted numbers."""
    with needs_extra("bi"):
        import xlsxwriter  # type: ignore[import-untyped]

    for sheet in sheets:
        _check_fits(sheet.result)
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        style = cache(lambda code: workbook.add_format({"num_format": code}))
        header = workbook.add_format(
            {"bold": True, "font_color": "white", "bg_color": f"#{ACCENT}"}
        )
        for name, sheet in zip(_sheet_names(sheets), sheets, strict=True):
            page, result = workbook.add_worksheet(name), sheet.result
            page.freeze_panes(1, 0)
            page.autofilter(0, 0, len(result.rows), len(result.columns) - 1)
            page.repeat_rows(0)
            page.set_row(0, 18)
            for column, code in enumerate(_number_formats(sheet)):
                cells = [row[column] for row in result.rows]
                widest = max(len(str(cell)) for cell in (result.columns[column], *cells[:200]))
                page.set_column(column, column, min(widest * 1.2 + 4, 60), style(code))
                _write_text(page, 0, column, result.columns[column], header)
                for row, cell in enumerate(cells, 1):
                    if isinstance(cell, str) and (moment := _moment(cell)):
                        page.write_datetime(row, column, moment, style(_DATES[":" in cell]))
                    elif cell is not None:
                        _write(page, row, column, cell)
    return file.getvalue()


def _sheet_names(sheets: Sequence[Worksheet]) -> list[str]:
    """Excel allows 31 characters, without some signs, and no two names alike."""
    names: dict[str, str] = {}
    for number, sheet in enumerate(sheets, 1):
        words = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", sheet.name).split()
        name = base = " ".join(words)[:31].strip("' ") or f"Sheet{number}"
        while name.lower() in (*names, "history"):
            name, number = f"{base[:26]} {number}", number + 1
        names[name.lower()] = name
    return list(names.values())


def _number_formats(sheet: Worksheet) -> list[str]:
    for name, kind in sheet.formats.items():
        cells = sheet.result.column(name)
        if kind != "plain" and any(isinstance(cell, str) for cell in cells):
            raise InvalidInput(f"{name!r} holds text, so it cannot have the format {kind}")
        if kind == "percent" and any(
            not -10 <= cell <= 10 for cell in cells if isinstance(cell, int | Decimal)
        ):
            raise InvalidInput(
                f"{name!r} has values above 10, and the format percent shows 10 as 1000%. "
                "If they are percentages already, use the format decimal"
            )
    asked = {name.casefold(): _FORMATS[kind] for name, kind in sheet.formats.items()}

    def usual(name: str) -> str:
        places = decimal_places(sheet.result.column(name))
        return f"#,##0.{'0' * places}" if places else "0" if is_label(name) else "#,##0"

    return [asked.get(name.casefold()) or usual(name) for name in sheet.result.columns]


def _csv_field(cell: Cell) -> str:
    if isinstance(cell, str):
        runs = _FORMULA.match(cell) and not _PLAIN_NEGATIVE.fullmatch(cell)
        return f"'{cell}" if runs else cell
    if isinstance(cell, bool):
        return str(cell).upper()
    return "" if cell is None else number_text(cell)


def _check_fits(result: Rows) -> None:
    """XlsxWriter would drop what does not fit."""
    rows = (result.columns, *result.rows)
    longest = max((len(cell) for row in rows for cell in row if isinstance(cell, str)), default=0)
    for size, limit, unit in (
        (len(rows), _SHEET_ROWS, "rows"),
        (len(result.columns), _SHEET_COLUMNS, "columns"),
        (longest, _CELL_CHARACTERS, "characters in a cell"),
    ):
        if size > limit:
            raise LimitReached(f"xlsx holds {limit:,} {unit}, not {size:,}; export as csv")


def _write(sheet: Any, row: int, column: int, cell: bool | int | Decimal | str) -> None:
    if isinstance(cell, str):
        _write_text(sheet, row, column, cell)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif abs(Decimal(cell)) >= 10**13 and Decimal(f"{float(Decimal(cell)):.15g}") != cell:
        # A spreadsheet keeps 15 digits, which here would lose cents or change an id.
        _write_text(sheet, row, column, number_text(cell))
    else:
        sheet.write_number(row, column, float(cell))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for its own markup, and would not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


def _moment(text: str) -> datetime | None:
    """Spreadsheets have no time zones, and disagree about days before March 1900."""
    if _MOMENT.fullmatch(text) and text >= "1900-03":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None
