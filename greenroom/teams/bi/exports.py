"""A result as a CSV or xlsx file, in which text never becomes a formula."""

import csv
import io
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from greenroom import LimitReached, needs_extra
from greenroom.teams.bi.rows import Cell, Rows, number_text

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE = re.compile(r"-\d+(\.\d+)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?")


def to_csv(result: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_field, row) for row in (result.columns, *result.rows))
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel misreads accents.


def to_xlsx(result: Rows) -> bytes:
    with needs_extra("bi"):
        import xlsxwriter  # type: ignore[import-untyped]

    _check_fits(result)
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Result")
        day = workbook.add_format({"num_format": "yyyy-mm-dd"})
        second = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(result.columns):
            cells = [row[column] for row in result.rows]
            widest = max(len(str(cell)) for cell in (name, *cells[:200]))
            sheet.set_column(column, column, min(widest + 3, 60))
            _write_text(sheet, 0, column, name)
            for row, cell in enumerate(cells, 1):
                if isinstance(cell, str) and (moment := _moment(cell)):
                    sheet.write_datetime(row, column, moment, second if ":" in cell else day)
                elif cell is not None:
                    _write(sheet, row, column, cell)
    return file.getvalue()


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


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for its own markup, and would not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _moment(text: str) -> datetime | None:
    """Spreadsheets have no time zones, and disagree about days before March 1900."""
    if _MOMENT.fullmatch(text) and text >= "1900-03":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None
