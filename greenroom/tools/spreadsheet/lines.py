"""This module judges whether a line is a row of a table, by the kinds of the table's columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import Literal

from greenroom.tools.spreadsheet.patterns import CURRENCY, MISSING, MONTH

Kind = Literal["blank", "missing", "text", "number", "year", "period", "quantity"]
"""A period is a date, a time, a quarter or a range. A quantity is a number with a word."""

FIGURES: tuple[Kind, ...] = ("number", "year", "period", "quantity")

_YEAR = r"(?:1[89]|20)\d\d"
_AMOUNT = r"[.,]?\d[\d.,' \u2019]*(?:[eE][-+]?\d+)?"
_PART_OF_YEAR = rf"(?:{MONTH}|[QHSMW]\d\d?|FY)"
_KINDS = re.compile(
    rf"(?P<year>{_YEAR})"
    rf"|(?P<number>(?!\d\d?\.\d\d?\.\d\d)[-+\u2212\u2013( ]*(?:{CURRENCY}\.?)?[-+( ]*{_AMOUNT}"
    rf"[-+%)* ]*(?:{CURRENCY}|(?i:cr|dr))?\)?)"
    rf"|(?P<period>\d[\d.,:/ TZ+\u2013-]*(?:[AP]M|UTC)?"
    rf"|{_YEAR}[-/ ]?(?:{_PART_OF_YEAR}|\(?[a-z*]{{1,4}}\)?|\[.{{1,8}}\])"
    rf"|(?:\d\d?[-./ ]+)?{_PART_OF_YEAR}[-/ ,']*(?:\d\d?,? {_YEAR}|{_YEAR}|(?<=[-/ '])\d\d)[\d: ]*)"
    rf"|(?P<quantity>[-+]?(?!00){_AMOUNT} [^\W\d]{{1,8}})"
)
_ALSO_FITS: dict[Kind, tuple[Kind, ...]] = {
    "number": ("year",),
    "year": ("number", "period"),
    "period": ("year", "number"),
    "quantity": ("number", "year"),
}


@dataclass(frozen=True)
class Line:
    """A line is one row of a grid, with its number in the file."""

    number: int
    cells: list[str]

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def kinds(self) -> list[Kind]:
        return list(map(kind_of, self.cells))

    def follows(self, other: "Line") -> bool:
        """Whether no empty line stands between the two."""
        return self.number <= other.number + 1 + sum(cell.count("\n") for cell in other.filled)


class Shape:
    """A shape says which columns some rows fill, and which of those hold figures."""

    def __init__(self, lines: Sequence[Line]) -> None:
        wide = [line for line in lines if len(line.filled) > 1]
        # A legend under the rows, such as `p, provisional`, tells nothing of the columns.
        table = list(dropwhile(_is_legend, reversed(wide)))[::-1]
        rows = [line.kinds for line in table or wide or lines]
        self.figures: dict[int, Kind] = {}
        self.dense: list[int] = []
        """The columns that most rows fill."""
        for index, kinds in enumerate(zip(*rows, strict=True)):
            # Header lines gather at the top, where they may outnumber the rows of a short table.
            if kind := _figure_kind(kinds[len(kinds) // 2 :]) or _figure_kind(kinds):
                self.figures[index] = kind
            if 2 * kinds.count("blank") < len(kinds):
                self.dense.append(index)
        self.key = min(self.dense, default=0)
        """The column that labels the rows."""

    def values(self, line: Line) -> set[int]:
        """The columns of figures in which the line has such a figure."""
        return {
            index
            for index, kind in self.figures.items()
            if line.kinds[index] == kind or line.kinds[index] in _ALSO_FITS[kind]
        }

    def words(self, line: Line) -> set[int]:
        """The columns of figures in which the line has something else, as a header does."""
        held = {index for index in self.figures if line.kinds[index] not in ("blank", "missing")}
        return held - self.values(line)

    def years(self, line: Line) -> set[int]:
        """The columns of other figures in which the line has a year, which may be their name."""
        return {
            index
            for index, kind in self.figures.items()
            if line.kinds[index] == "year" and kind in ("number", "quantity")
        }

    def is_row(self, line: Line) -> bool:
        """Whether the line fills what the rows fill, with the same kinds of cell."""
        full = len(self.dense) > 1 and all(line.cells[index] for index in self.dense)
        return full and not self.words(line) and not self.years(line)


def kind_of(cell: str) -> Kind:
    if not cell:
        return "blank"
    if len(cell) < 30 and " ".join(cell.lower().split()) in MISSING:
        return "missing"
    found = _KINDS.fullmatch(cell) if len(cell) < 50 else None
    return found.lastgroup if found else "text"  # type: ignore[return-value]


def cite(lines: Sequence[Line]) -> str:
    shown = [f"line {line.number} {' | '.join(line.filled)[:100]!r}" for line in lines[:5]]
    return ", ".join(shown) + (f" and {len(lines) - 5} more" if len(lines) > 5 else "")


def _is_legend(line: Line) -> bool:
    mark, *others = line.filled
    return len(line.cells) > 2 and len(mark) < 4 and len(others) == 1 and line.kinds[1] == "text"


def _figure_kind(kinds: Sequence[Kind]) -> Kind | None:
    counts = Counter(kinds)
    if sum(counts[kind] for kind in FIGURES) <= counts["text"]:
        return None
    return max(FIGURES, key=counts.__getitem__)
