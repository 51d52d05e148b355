"""This module counts the forms in which a column's cells are written, over all of its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from greenroom.tools.spreadsheet.engine import Connection
from greenroom.tools.spreadsheet.grid import NATIVE

_POINT, _COMMA = {"plain point", "grouped point", "point"}, {"plain comma", "comma"}


@dataclass(frozen=True, slots=True)
class Matches:
    """This is a count of the cells that meet a condition, with the first of them."""

    count: int
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line} has {self.text.replace(NATIVE, '')[:60]!r}"

    @property
    def cells(self) -> str:
        return f"{self.count:,} cell{'s' * (self.count != 1)}"


@dataclass(frozen=True, slots=True)
class ColumnText:
    """This is one column's distinct texts, each classified by form, such as `iso` or `plain`."""

    connection: Connection
    index: int
    forms: Mapping[str, Matches]

    @classmethod
    def classify(cls, connection: Connection, indexes: Sequence[int]) -> list[Self]:
        """Each distinct text is looked at once, here and by every later question."""
        connection.execute("CREATE TEMP TABLE unsorted (col INT, v VARCHAR, n INT, line INT)")
        for index in indexes:
            connection.execute(
                f"INSERT INTO unsorted SELECT {index}, c{index}, count(*), min(line) FROM cells "
                f"WHERE c{index} IS NOT NULL GROUP BY c{index}"
            )
        # All columns in one statement, because compiling the patterns takes longer than most runs.
        counts = connection.execute("""
            CREATE OR REPLACE TEMP TABLE texts AS SELECT *, form(v) AS form FROM unsorted;
            DROP TABLE unsorted;
            SELECT col, form, sum(n), min(line), arg_min(v, line) FROM texts GROUP BY col, form
        """).fetchall()
        forms: dict[int, dict[str, Matches]] = {index: {} for index in indexes}
        for index, form, *found in counts:
            forms[index][form] = Matches(*found)
        return [cls(connection, index, forms[index]) for index in indexes]

    @property
    def cell(self) -> str:
        return f"c{self.index}"

    @property
    def text(self) -> str:
        """SQL for the cell as it was written."""
        return f"ltrim({self.cell}, '{NATIVE}')" if "native" in self.forms else self.cell

    @property
    def table(self) -> str:
        """Its distinct texts `v`, each with its `form`, its count `n` and its first `line`."""
        return f"(FROM texts WHERE col = {self.index})"

    @property
    def marks(self) -> set[str]:
        """The decimal marks of the numbers that can be read in only one way."""
        return {mark for mark, forms in ((".", _POINT), (",", _COMMA)) if forms & set(self.forms)}

    @property
    def orders(self) -> set[str]:
        return {"day-first", "month-first"} & set(self.forms)

    def count(self, forms: Iterable[str]) -> int:
        return sum(self.forms[form].count for form in forms if form in self.forms)

    def first(self, forms: Collection[str]) -> Matches | None:
        found = [self.forms[form] for form in forms if form in self.forms]
        if not found:
            return None
        earliest = min(found, key=lambda each: each.line)
        return Matches(self.count(forms), earliest.line, earliest.text)

    def where(self, condition: str) -> Matches | None:
        [found] = self.fetch(
            f"SELECT sum(n), min(line), arg_min(v, line) FROM {self.table} WHERE {condition}"
        )
        return Matches(*found) if found[0] else None

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()


def by_form(readings: Mapping[str, str]) -> str:
    """SQL that reads a text `v` in the way its form calls for, or else gives NULL."""
    cases = " ".join(f"WHEN '{name}' THEN {sql.format('v')}" for name, sql in readings.items())
    return f"CASE form {cases} END"
