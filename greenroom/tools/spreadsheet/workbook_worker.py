"""This script prints a workbook as JSON lines. It imports no Greenroom, so it starts quickly.

Each sheet is an object, then its rows as `[number, cells]`, `null`, and a list of notes. A last
`null` ends all.

A formula with no stored value is blank, and a note names it. So is the 0 that XlsxWriter stores, in
an xlsx file where no formula has another value.
"""

import html
import json
import re
import sys
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

# Calamine gives no sign of a formula, an error or a percentage, so those are read from the XML.
_FORMULA = rb"<(?:\w+:)?f\b[^<>]*>(?:[^<]*</(?:\w+:)?f>)?\s*"
_VALUE = rb"<(?:\w+:)?v>"
_CELL = re.compile(rb"<(?:\w+:)?c\s([^<>]*)>\s*(" + _FORMULA + rb")?(?:" + _VALUE + rb"([^<]*))?")
_CALCULATED = re.compile(_FORMULA + _VALUE + rb"(?!0?<)")
_PLACE = re.compile(rb'\br="([A-Z]+)(\d+)"')
_ODS_UNCALCULATED = re.compile(
    rb"<table:table-cell(?![^<>]*office:value-type)[^<>]*table:formula=[^<>]*/>"
)

Correction = tuple[int, int, str]
"""A cell's row and column, from 0, and the text that it should have."""


class TooLarge(Exception):
    """The workbook is over one of the job's limits."""


class Markup:
    """This reads from an xlsx or ods file's XML what calamine leaves out."""

    def __init__(self, path: str, native: str) -> None:
        self._native = native
        self._members: dict[str, str] = {}
        self._uncalculated: dict[str, tuple[int, list[str]]] = {}
        with Path(path).open("rb") as file:
            if file.read(2) != b"PK":
                return
        self._archive = zipfile.ZipFile(path)
        self._names = {name.lower(): name for name in self._archive.namelist()}
        if "xl/workbook.xml" in self._names:
            self._open_xlsx()
        for table in self._read("content.xml").split(b"<table:table ")[1:]:
            if name := re.match(rb'[^>]*table:name="([^"]*)"', table):
                count = len(_ODS_UNCALCULATED.findall(table))
                self._uncalculated[html.unescape(name[1].decode())] = count, []

    def corrections(self, sheet: str) -> Iterator[Correction]:
        """In the order of the rows."""
        if sheet not in self._members:
            return
        xml = self._read(self._members[sheet])
        if not (self._percent or re.search(rb'[<:]f[ >/]| t="e"', xml)):
            return
        for cell in _CELL.finditer(xml):
            if (text := self._text(*cell.groups())) is None or not (at := _PLACE.search(cell[1])):
                continue
            if not text:
                count, first = self._uncalculated.get(sheet, (0, []))
                self._uncalculated[sheet] = count + 1, [*first, (at[1] + at[2]).decode()][:3]
            column = sum((letter - 64) * 26**power for power, letter in enumerate(at[1][::-1]))
            yield int(at[2]) - 1, column - 1, text

    def notes(self, sheet: str) -> list[str]:
        """Complete once the sheet's corrections have been read."""
        count, first = self._uncalculated.get(sheet, (0, []))
        places = f" ({', '.join(first)}{', …' * (count > 3)})" if first else ""
        return [
            f"Formulas with no stored value are read as blank: {count:,}{places}. To calculate "
            "them, open the workbook in a spreadsheet program and save it."
        ] * bool(count)

    def _open_xlsx(self) -> None:
        book, links, styles = (
            ElementTree.fromstring(self._read(f"xl/{name}") or b"<none/>")
            for name in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            target = targets.get(link, "").removeprefix("/").removeprefix("xl/")
            self._members[sheet.get("name", "")] = f"xl/{target}"
        formats = {"9": "%", "10": "%"} | {
            each.get("numFmtId", ""): re.sub(r'"[^"]*"|[\\_*].', "", each.get("formatCode", ""))
            for each in styles.iterfind("{*}numFmts/*")
        }
        used = (
            formats.get(each.get("numFmtId", ""), "") for each in styles.iterfind("{*}cellXfs/*")
        )
        percent = "|".join(str(style) for style, code in enumerate(used) if "%" in code)
        self._percent = re.compile(rf'\bs="(?:{percent})"'.encode()) if percent else None
        # Some libraries store 0 for every formula, and ask for a calculation on opening.
        asks = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
        self._zero_is_no_value = asks and not any(
            _CALCULATED.search(self._read(member)) for member in self._members.values()
        )

    def _text(self, attributes: bytes, formula: bytes | None, value: bytes | None) -> str | None:
        if b't="e"' in attributes:
            return (value or b"#N/A").decode()
        if b' t="' in b" " + attributes.replace(b't="n"', b""):
            return None
        if formula and (not value or (value == b"0" and self._zero_is_no_value)):
            return ""
        if value and self._percent and self._percent.search(attributes):
            number = f"{float(value) * 100:.15g}"
            return None if "e" in number else f"{self._native}{number}%"
        return None

    def _read(self, member: str) -> bytes:
        name = self._names.get(member.lower())
        return self._archive.read(name) if name else b""


def messages(job: dict[str, Any]) -> Iterator[object]:
    with Path(job["path"]).open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
    sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if len(sheets) > job["max_sheets"]:
        raise TooLarge(f"it has {len(sheets):,} sheets, over the limit of {job['max_sheets']:,}")
    cells, markup = 0, Markup(job["path"], job["native"])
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
        yield from _rows(sheet, _corrected(sheet, markup.corrections(about.name)), job)
        yield None
        yield markup.notes(about.name)
    yield None


def _corrected(sheet: calamine.CalamineSheet, corrections: Iterator[Correction]) -> Iterator[Any]:
    pending = next(corrections, None)
    for index, row in enumerate(sheet.iter_rows() if sheet.start else ()):
        while sheet.start and pending and pending[0] <= index:
            top, column, text = pending
            if top == index and 0 <= column - sheet.start[1] < len(row):
                row[column - sheet.start[1]] = text
            pending = next(corrections, None)
        yield row
    deque(corrections, maxlen=0)  # Formulas under the last value are counted too.


def _rows(
    sheet: calamine.CalamineSheet, rows: Iterator[Any], job: dict[str, Any]
) -> Iterator[object]:
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if sheet.start and bottom > top and 0 <= column - sheet.start[1] < sheet.width:
            merges.setdefault(top, []).append((column - sheet.start[1], bottom))
    # A label merged down several rows belongs to each. A number does not: it would be summed twice.
    labels: dict[int, tuple[int, str]] = {}
    for index, row in enumerate(rows):
        for column, bottom in merges.get(index, ()):
            if isinstance(label := row[column], str) and not label.startswith(job["native"]):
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
