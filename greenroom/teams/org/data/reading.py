"""This module reads files' tables into records, and notes every invalid cell."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from greenroom import InvalidInput, LimitReached
from greenroom.teams.org.data import headings
from greenroom.teams.org.data.cells import CellFormat, fold, formats, scale_percentages
from greenroom.teams.org.data.files import File, FileTable, name_of, open_tables, without_footer
from greenroom.teams.org.data.linking import Row
from greenroom.teams.org.data.models import Goal
from greenroom.teams.org.data.problems import ImportRefused, Place, Problems, suggest
from greenroom.teams.org.data.scopes import DataScope
from greenroom.teams.org.data.template import GUIDE_SHEET
from greenroom.teams.org.wording import in_plain_words
from greenroom.tools.spreadsheet import Column, ReadOptions
from greenroom.tools.spreadsheet import Row as SheetRow

MAX_RECORDS = 200_000
MAX_COLUMNS = 200

_UNKNOWN_DIRECTION = (
    "the goal is above its target and has no start_value, so it does not count as reached. "
    "Give its start_value, or its direction: up, or down if lower is better."
)


class ImportReader:
    """This collects the records, notes and problems of one import's files. Its methods block."""

    def __init__(self, scopes: Mapping[str, DataScope], problems: Problems) -> None:
        self.rows: dict[str, list[Row]] = {}
        self.rejected: dict[str, set[str]] = defaultdict(set)
        self.notes: list[str] = []
        self.all_read = True
        """False once a file or a sheet could not be read, so that references cannot be judged."""
        self._scopes = scopes
        self._problems = problems
        self._records_left = MAX_RECORDS

    def add(self, file: File, scope: DataScope | None, options: ReadOptions | None) -> None:
        try:
            with open_tables(file, options) as tables:
                self._add_tables([table for table in tables if table.row_count], scope)
        except ImportRefused:
            raise
        except InvalidInput as error:
            message = str(error).removeprefix(f"cannot read {name_of(file)}: ")
            self._reject_table(Place(name_of(file)), None, message)

    def _add_tables(self, tables: Sequence[FileTable], given: DataScope | None) -> None:
        tables = [table for table in tables if table.place.sheet != GUIDE_SHEET]
        scopes = list(self._scopes.values())
        found = [headings.scope_named(table.place.sheet or "", scopes) for table in tables]
        if len(tables) == 1:
            stem = PurePath(tables[0].place.file).stem
            found = [given or found[0] or headings.scope_within(stem, scopes)]
        elif tables and given:
            raise InvalidInput(f"it has {len(tables)} tables, so it cannot all be {given.name}")
        for table, scope in zip(tables, found, strict=True):
            whole_sheet = table.place._replace(line=None)
            if scope:
                self._add_table(table, scope)
            elif (hint := suggest(table.place.sheet or "", self._scopes)) or not any(found):
                advice = (
                    hint or f"; name it after one, or give its scope: {', '.join(self._scopes)}"
                )
                self._reject_table(whole_sheet, None, f"its name is not that of a scope{advice}")
            else:
                self.notes.append(f"{whole_sheet}: left out, as its name is not that of a scope.")

    def _add_table(self, table: FileTable, scope: DataScope) -> None:
        self._records_left -= table.row_count
        if self._records_left < 0:
            raise LimitReached(f"an import may hold {MAX_RECORDS:,} records at most")
        if len(table.columns) > MAX_COLUMNS:
            raise LimitReached(f"{table.place} is over the limit of {MAX_COLUMNS} columns")
        self.notes += [f"{table.place._replace(line=None)}: {note}" for note in table.notes]
        columns = self._match_columns(table, scope)
        if columns is None:
            return
        for cells in without_footer(table, self.notes) if table.may_have_footer else table.rows:
            if cells.text and all(text.strip("-") == "" for text in cells.text.values()):
                continue  # A rule drawn across the table.
            self._add_row(table.place._replace(line=cells.line), scope, columns, cells)

    def _add_row(
        self, place: Place, scope: DataScope, columns: Mapping[str, CellFormat], cells: SheetRow
    ) -> None:
        rows = self.rows.setdefault(scope.name, [])
        values, faults = {}, {}
        for name, cell in columns.items():
            try:
                value = cell.read(cells.values.get(name), cells.text.get(name, ""))
            except ValueError as error:
                faults[cell.field] = str(error)
            else:
                if value is not None:
                    values[cell.field] = value
        if issubclass(scope.model, Goal):
            texts = {cell.field: cells.text.get(name, "") for name, cell in columns.items()}
            faults |= scale_percentages(values, texts)
        try:
            record = scope.model.model_validate(values)
        except ValidationError as error:
            faults = _explain(error, values) | faults
            names = (values.get("name"), values.get("id"))
            self.rejected[scope.name].update(fold(str(name)) for name in names if name)
        else:
            rows.append(Row(place, record))
            if isinstance(record, Goal) and record.direction == "unknown":
                self.notes.append(f"{place}: {_UNKNOWN_DIRECTION}")
        for field, message in faults.items():
            self._problems.add(place, field or None, message)

    def _match_columns(self, table: FileTable, scope: DataScope) -> dict[str, CellFormat] | None:
        """Each known column's format by its heading, or `None` if the rows cannot be trusted."""
        cells = formats(scope.model)
        matched: dict[str, Column] = {}
        faults: dict[str | None, str] = {}
        for column in table.columns:
            # The reader numbers a heading that repeats.
            heading = column.name if column.name in cells else re.sub(r"_\d+$", "", column.name)
            field = headings.field_named(heading, cells, synonyms=False)
            if field and matched.setdefault(field, column) is not column:
                faults[column.name] = f"there is already a column for {field}"
        for column in [each for each in table.columns if each not in matched.values()]:
            missing = [field for field in cells if field not in matched]
            if field := headings.field_named(column.name, missing, synonyms=True):
                matched[field] = column
            elif fault := _unknown(column, table, missing):
                faults.setdefault(column.name, fault)
            else:
                self.notes.append(f"{table.place}: the column {column.name!r:.80} is left out.")
        for field, column in matched.items():
            if fault := _ambiguity(column, cells[field]):
                faults[column.name] = fault
            if cells[field].kind in ("number", "date"):
                self.notes += [
                    f"{table.place._replace(line=None)}, {column.name}: {note}"
                    for note in column.notes
                    if "taken as" in note  # The reader had to guess a decimal mark or date order.
                ]
        required = [name for name, each in scope.model.model_fields.items() if each.is_required()]
        if lacking := [field for field in required if field not in matched]:
            faults[None] = f"{scope.name} need a column {lacking[0]!r}, named in a header row"
        for heading_at_fault, message in faults.items():
            self._reject_table(table.place, heading_at_fault, message)
        return None if faults else {column.name: cells[field] for field, column in matched.items()}

    def _reject_table(self, place: Place, column: str | None, message: str) -> None:
        self.all_read = False
        self._problems.add(place, column, message)


def _unknown(column: Column, table: FileTable, missing: Sequence[str]) -> str | None:
    """Other columns are welcome, but not one that looks like a slip."""
    if hint := suggest(column.name, missing):
        return f"there is no such column{hint}"
    return column.notes[0] if column.stray and column is table.columns[-1] else None


def _ambiguity(column: Column, cell: CellFormat) -> str | None:
    if cell.kind == "number" and (
        unit := headings.foreign_unit(cell.field, column.name, column.unit)
    ):
        wanted = "hours" if cell.field.endswith("_hours") else "whole amounts, without a unit"
        return f"its numbers are in {unit!r:.40}; write {wanted}"
    return column.question if cell.kind in ("number", "date") else None


def _explain(error: ValidationError, values: Mapping[str, Any]) -> dict[str, str]:
    faults = {}
    for problem in error.errors(include_url=False):
        field = str(problem["loc"][0]) if problem["loc"] else ""
        message = in_plain_words(problem)
        if problem["type"] == "missing":
            message = "it must not be empty"
        elif field in values:
            message += f", not {str(problem['input'])!r:.60}"
        elif field == "id":
            continue  # It was made from a name, which has its own fault.
        faults[field] = message
    return faults or {"id": "the id made from its name is too long; give it one"}
