"""This module counts the forms in which a column's cells are written, over all of its rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from greenroom.tools.spreadsheet.engine import Connection, batches, stacked
from greenroom.tools.spreadsheet.patterns import NATIVE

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
class _Peers:
    """These columns have the same forms, so one query for all of them answers each in turn."""

    connection: Connection
    indexes: list[int] = field(default_factory=list)
    answers: dict[str, dict[int, list[Any]]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ColumnText:
    """This is one column's distinct texts, each classified by form, such as `iso` or `plain`."""

    index: int
    forms: Mapping[str, Matches]
    _peers: _Peers

    @classmethod
    def classify(cls, connection: Connection, indexes: Sequence[int], rows: int) -> list[Self]:
        """Each distinct text is looked at once, here and by every later question."""
        connection.execute("CREATE TEMP TABLE unsorted (col INT, v VARCHAR, n INT, line INT)")
        for batch in batches(indexes, rows):
            connection.execute(f"""
                INSERT INTO unsorted SELECT col, v, count(*), min(line)
                FROM (SELECT line, {stacked({index: f"c{index}" for index in batch})} FROM cells)
                WHERE v IS NOT NULL GROUP BY col, v
            """)
        # All columns in one statement, because compiling the patterns takes longer than most runs.
        counts = connection.execute("""
            CREATE OR REPLACE TEMP TABLE texts AS SELECT *, form(v) AS form FROM unsorted;
            DROP TABLE unsorted;
            UPDATE texts SET form = number_form(narrow(v)) WHERE form = 'formatted';
            SELECT col, form, sum(n), min(line), arg_min(v, line) FROM texts GROUP BY col, form
        """).fetchall()
        forms: dict[int, dict[str, Matches]] = {index: {} for index in indexes}
        for index, form, *found in counts:
            forms[index][form] = Matches(*found)
        groups: defaultdict[frozenset[str], _Peers] = defaultdict(lambda: _Peers(connection))
        for index in indexes:
            groups[frozenset(forms[index])].indexes.append(index)
        return [cls(index, forms[index], groups[frozenset(forms[index])]) for index in indexes]

    @property
    def cell(self) -> str:
        return f"c{self.index}"

    @property
    def text(self) -> str:
        """SQL for the cell as it was written."""
        return f"ltrim({self.cell}, '{NATIVE}')" if "native" in self.forms else self.cell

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
        found = self.aggregate("sum(n), min(line), arg_min(v, line)", f"peers WHERE {condition}")
        return Matches(*found) if found else None

    def aggregate(self, aggregates: str, source: str = "peers") -> list[Any]:
        """Aggregate the column's part of `source`, which selects from the table `peers`.

        That has the distinct texts `v`, with their `col`, `form`, count `n` and first `line`.
        """
        peers, sql = self._peers, f"SELECT col, {aggregates} FROM {source} GROUP BY col"
        if sql not in peers.answers:
            rows = peers.connection.execute(f"WITH peers AS ({texts_of(peers.indexes)}) {sql}")
            peers.answers[sql] = {index: rest for index, *rest in rows.fetchall()}
        return peers.answers[sql].get(self.index, [])


def texts_of(indexes: Sequence[int]) -> str:
    return f"FROM texts WHERE col IN ({', '.join(map(str, indexes))})"


def by_form(readings: Mapping[str, str]) -> str:
    """SQL that reads a text `v` in the way its form calls for, or else gives NULL."""
    cases = " ".join(f"WHEN '{name}' THEN {sql.format('v')}" for name, sql in readings.items())
    return f"CASE form {cases} END"
