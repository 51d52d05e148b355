"""How the cells of one column are written, counted over all of its rows."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from greenroom.tools.spreadsheet.engine import Connection
from greenroom.tools.spreadsheet.grid import NATIVE

_POINT, _COMMA = {"plain point", "point"}, {"plain comma", "comma"}


@dataclass(frozen=True, slots=True)
class Found:
    """A number of cells, and the first of them."""

    count: int
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line} has {self.text.replace(NATIVE, '')[:60]!r}"

    @property
    def cells(self) -> str:
        return f"{self.count:,} cell{'s' * (self.count != 1)}"


@dataclass(frozen=True, slots=True)
class Survey:
    connection: Connection
    cell: str
    """The column's name in the table `cells`."""
    forms: Mapping[str, Found]

    @classmethod
    def take(cls, connection: Connection, cell: str) -> Self:
        # Each distinct text is looked at once, here and by every later question.
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE texts_{cell} AS
            SELECT v, form(v) AS form, n, line FROM (
                SELECT {cell} AS v, count(*)::INTEGER AS n, min(line) AS line FROM cells
                WHERE {cell} IS NOT NULL GROUP BY {cell}
            )
        """)
        counts = f"SELECT form, sum(n), min(line), arg_min(v, line) FROM texts_{cell} GROUP BY form"
        rows = connection.execute(counts).fetchall()
        return cls(connection, cell, {form: Found(*found) for form, *found in rows})

    @property
    def table(self) -> str:
        """Its distinct texts `v`, each with its `form`, its count `n` and its first `line`."""
        return f"texts_{self.cell}"

    @property
    def marks(self) -> set[str]:
        """The decimal marks of the numbers that can be read in only one way."""
        return {mark for mark, forms in ((".", _POINT), (",", _COMMA)) if forms & set(self.forms)}

    @property
    def orders(self) -> set[str]:
        return {"day-first", "month-first"} & set(self.forms)

    def count(self, forms: Iterable[str]) -> int:
        return sum(self.forms[form].count for form in forms if form in self.forms)

    def first(self, forms: Collection[str]) -> Found | None:
        found = [self.forms[form] for form in forms if form in self.forms]
        if not found:
            return None
        earliest = min(found, key=lambda each: each.line)
        return Found(self.count(forms), earliest.line, earliest.text)

    def where(self, condition: str) -> Found | None:
        [found] = self.ask(
            f"SELECT sum(n), min(line), arg_min(v, line) FROM {self.table} WHERE {condition}"
        )
        return Found(*found) if found[0] else None

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()


def by_form(readings: Mapping[str, str], cell: str, form: str) -> str:
    """SQL that reads a cell in the way its form calls for, and gives NULL for any other form."""
    cases = " ".join(f"WHEN '{name}' THEN {sql.format(cell)}" for name, sql in readings.items())
    return f"CASE {form} {cases} END"
