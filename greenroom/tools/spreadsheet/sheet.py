"""These records describe the sheets, columns and rows of a file that has been read."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from greenroom.base.errors import InvalidInput

Value = str | bool | int | Decimal | date | datetime | None
ColumnType = Literal["text", "integer", "decimal", "boolean", "date", "datetime"]


class Ambiguous(InvalidInput):
    """A value or a table can be read in two ways, and only an option can say which is meant."""


@dataclass(frozen=True, slots=True)
class Column:
    """A column has a name and the type that most of its cells have."""

    name: str
    type: ColumnType
    unit: str | None = None
    """The currency or unit that was written beside its numbers."""
    question: str | None = None
    """Why its values are ambiguous, and the option that settles it. Until then it is text."""
    notes: tuple[str, ...] = ()
    stray: bool = False
    """Whether it lies past the header's end, as when a delimiter was left unquoted.

    Its first note then gives the line.
    """


@dataclass(frozen=True, slots=True)
class Sheet:
    """A sheet is a worksheet, or the one table of a text file, which is named after the file."""

    name: str
    columns: tuple[Column, ...]
    row_count: int
    header_line: int | None = None
    hidden: bool = False
    notes: tuple[str, ...] = ()
    """The lines that were left out, and what else a reader of the rows should know."""
    question: str | None = None
    """Why it is unclear which lines are its rows, and the option that settles it."""


@dataclass(frozen=True, slots=True)
class Row:
    """A row holds typed values by column name, as in `row.values["amount"]`."""

    line: int
    """The row number in a workbook, or the line on which the row starts in a text file."""
    values: Mapping[str, Value]
    """By column name. A blank is `None`, and a cell that does not fit its column is its text."""
    text: Mapping[str, str]
    """The cells as they were written, trimmed."""
