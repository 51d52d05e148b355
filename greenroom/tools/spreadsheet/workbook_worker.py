"""This script prints a workbook as JSON lines. It imports no Greenroom, so it starts quickly.

Each sheet is an object, then its rows as `[number, cells]`, then `null`. A last `null` ends all.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import python_calamine as calamine


class TooLarge(Exception):
    """The workbook is over one of the job's limits."""


def messages(job: dict[str, Any]) -> Iterator[object]:
    with Path(job["path"]).open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
    sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if len(sheets) > job["max_sheets"]:
        raise TooLarge(f"it has {len(sheets):,} sheets, over the limit of {job['max_sheets']:,}")
    cells = 0
    for about in sheets:
        sheet = workbook.get_sheet_by_name(about.name)
        cells += sheet.height * sheet.width
        if cells > job["max_cells"]:
            raise TooLarge(
                f"sheet {about.name!r} spans {sheet.height:,} rows and {sheet.width:,} columns, "
                f"which takes it over the limit of {job['max_cells']:,} cells. Delete any stray "
                "cells far from the table, or save the sheet as CSV"
            )
        yield {"name": about.name, "hidden": about.visible != calamine.SheetVisibleEnum.Visible}
        yield from _rows(sheet, job)
        yield None
    yield None


def _rows(sheet: calamine.CalamineSheet, job: dict[str, Any]) -> Iterator[object]:
    if sheet.start is None:
        return
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if bottom > top and 0 <= column - sheet.start[1] < sheet.width:
            merges.setdefault(top, []).append((column - sheet.start[1], bottom))
    # A label merged down several rows belongs to each. A number does not: it would be summed twice.
    labels: dict[int, tuple[int, str]] = {}
    for index, row in enumerate(sheet.iter_rows()):
        for column, bottom in merges.get(index, ()):
            if isinstance(label := row[column], str):
                labels[column] = bottom, label
        if row.count("") == len(row):
            continue
        cells = [cell if isinstance(cell, str) else _text(cell, job["native"]) for cell in row]
        for column, (bottom, label) in labels.items():
            if index <= bottom:
                cells[column] = label
        if sum(map(len, cells)) > (limit := job["max_row_characters"]):
            raise TooLarge(f"row {index + 1:,} is over the limit of {limit:,} characters")
        yield index + 1, cells


def _text(value: object, native: str) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e18:
            return str(int(value))
        # Spreadsheets show 15 digits. What lies beyond is binary noise, as in 0.30000000000000004.
        return f"{native}{value:.15g}"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _limit_memory(size: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # Not every system has such limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _send(message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")


def main(job: dict[str, Any]) -> None:
    _limit_memory(job["max_memory"])
    try:
        for message in messages(job):
            _send(message)
    except MemoryError:
        raise
    except TooLarge as error:
        _send({"error": str(error), "limit": True})
    except calamine.PasswordError:
        _send({"error": "it is protected by a password; save a copy without one", "limit": False})
    except BaseException as error:  # A panic in calamine is not an Exception.
        if "Cell limit exceeded" in str(error):
            raise MemoryError from error
        reason = f"it is damaged, protected, or not an xlsx, xls or ods workbook ({error!s:.200})"
        _send({"error": reason, "limit": False})


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
