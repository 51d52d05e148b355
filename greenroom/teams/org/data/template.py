"""A template is a workbook to fill in, which may start from records."""

import io
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from greenroom import LimitReached, needs_extra
from greenroom.teams.org.data.cells import CellFormat, formats
from greenroom.teams.org.data.record import Record
from greenroom.teams.org.data.scopes import DataScope, all_scopes
from greenroom.teams.org.data.source import Records

GUIDE_SHEET = "How to fill this in"

_GUIDE = (
    "Fill in the sheets that you need, one record a row. An empty sheet changes nothing.",
    "Refer to another row by its name or its id. Separate the items of a list with semicolons.",
    "Money is in one currency throughout, and yearly except in budgets and actuals.",
)
_LAST_ROW, _CELL_CHARACTERS = 1_048_575, 32_767


def template_workbook(
    records: Records | None = None, *, extra_scopes: Iterable[DataScope] = ()
) -> bytes:
    """An xlsx file with a sheet for each scope. Importing it gives the same records."""
    with needs_extra("bi"):
        import xlsxwriter  # type: ignore[import-untyped]

    scopes = list(all_scopes(extra_scopes).values())
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        _write_guide(workbook, scopes)
        for scope in scopes:
            _write_scope(workbook, scope, (records or {}).get(scope.name, ()))
    return file.getvalue()


def _write_guide(workbook: Any, scopes: Sequence[DataScope]) -> None:
    sheet, bold = workbook.add_worksheet(GUIDE_SHEET), workbook.add_format({"bold": True})
    sheet.set_column(0, 0, 26)
    sheet.set_column(1, 2, 56)
    lines: list[tuple[Sequence[str], Any]] = [([line], None) for line in _GUIDE]
    for scope in scopes:
        lines += [([], None), ([scope.name, scope.description], bold)]
        for name, cell in formats(scope.model).items():
            field = scope.model.model_fields[name]
            holds = ", ".join(cell.choices) or cell.kind
            if cell.refers_to:
                holds = f"{'a list' if cell.kind == 'list' else 'one'} of the {cell.refers_to}"
            if field.is_required():
                holds += " (required)"
            elif field.default:
                holds += f" (if empty, {field.default})"
            lines.append(([name, holds, field.description or ""], None))
    for row, (texts, style) in enumerate(lines):
        for column, text in enumerate(texts):
            sheet.write_string(row, column, text, style)


def _write_scope(workbook: Any, scope: DataScope, records: Sequence[Record]) -> None:
    sheet, bold = workbook.add_worksheet(scope.name), workbook.add_format({"bold": True})
    sheet.freeze_panes(1, 1)
    for column, (name, cell) in enumerate(formats(scope.model).items()):
        # As text, so that a spreadsheet does not turn the id 007 into 7.
        pattern = {"date": "yyyy-mm-dd", "number": "General"}.get(cell.kind, "@")
        width = 28 if cell.kind in ("text", "list") and name != "id" else len(name) + 6
        sheet.set_column(column, column, width, workbook.add_format({"num_format": pattern}))
        sheet.write_string(0, column, name, bold)
        if choices := ["yes", "no"] if cell.kind == "yes or no" else list(cell.choices):
            rule = {"validate": "list", "source": choices}
            sheet.data_validation(1, column, _LAST_ROW, column, rule)
        for row, record in enumerate(records, 1):
            value = getattr(record, name)
            if value is not None and not (
                name == "id" and value == record.default_id(vars(record))
            ):
                _write(sheet, row, column, value, cell)


def _write(sheet: Any, row: int, column: int, value: Any, cell: CellFormat) -> None:
    if cell.kind == "number":
        sheet.write_number(row, column, value)
    elif cell.kind == "date" and value >= date(1900, 3, 1):  # Spreadsheets differ before then.
        sheet.write_datetime(row, column, value)
    elif cell.kind == "yes or no":
        sheet.write_string(row, column, "yes" if value else "no")
    elif text := cell.join(value) if cell.kind == "list" else str(value):
        if len(text) > _CELL_CHARACTERS:
            raise LimitReached(
                f"{sheet.name}, line {row + 1}: {cell.field} is over the "
                f"{_CELL_CHARACTERS:,} characters that a cell holds"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, and would not escape it.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
