"""This module computes statistics of a sheet's columns, over all of its rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from greenroom.tools.spreadsheet.engine import LINE, Connection, batches, quote, stacked
from greenroom.tools.spreadsheet.sheet import Column, Sheet, Value

_EXAMPLES = 3
_FENCE = 3
"""An outlier lies this many interquartile ranges outside the quartiles: Tukey's "far out"."""


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """A column profile holds one column's statistics and outliers."""

    column: Column
    blanks: int
    """Cells with no value, those that do not fit the column's type included."""
    distinct: int
    minimum: Value = None
    maximum: Value = None
    total: int | Decimal | None = None
    commonest: tuple[tuple[Value, int], ...] = ()
    """Values that repeat, with their counts."""
    outliers: int = 0
    farthest: tuple[tuple[int, Value], ...] = ()
    """The lines and values of the farthest outliers."""


@dataclass(frozen=True, slots=True)
class Profile:
    """A profile holds a sheet's statistics. `Spreadsheet.profile` makes it."""

    columns: tuple[ColumnProfile, ...]
    duplicates: int = 0
    """Rows that equal an earlier row."""
    duplicate_lines: tuple[tuple[int, int], ...] = ()
    """For the first few, the line that is repeated and the last line that repeats it."""


def profile(connection: Connection, sheet: Sheet) -> Profile:
    table = f"book.main.{quote(sheet.name)}"
    by_type: defaultdict[str, list[int]] = defaultdict(list)
    if sheet.columns:
        *described, _ = connection.execute(f"FROM {table} LIMIT 0").description
        for index, (_, kind, *_) in enumerate(described):
            by_type[str(kind)].append(index)
    found: dict[int, ColumnProfile] = {}
    for indexes in by_type.values():
        for batch in batches(indexes, sheet.row_count):
            found |= _columns(connection, table, sheet, batch)
    columns = tuple(found[index] for index in sorted(found))
    if not columns or any(column.distinct == sheet.row_count for column in columns):
        return Profile(columns)
    # As written too: cells that do not fit their column all lack a value, yet may differ.
    names = [quote(column.name) for column in sheet.columns]
    cells = ", ".join(f"coalesce(t.{name}::VARCHAR, w.{name})" for name in names)
    hashed = ", ".join(names)
    rows = connection.execute(f"""
        WITH suspects AS (
            SELECT * FROM {table} WHERE hash({hashed}) IN (
                SELECT hash({hashed}) FROM {table} GROUP BY ALL HAVING count(*) > 1
            )
        )
        SELECT sum(count(*) - 1) OVER (), min({LINE}), max({LINE})
        FROM suspects t JOIN book.written.{quote(sheet.name)} w USING ({LINE})
        GROUP BY [{cells}] HAVING count(*) > 1 ORDER BY 2 LIMIT {_EXAMPLES}
    """).fetchall()
    return Profile(columns, rows[0][0] if rows else 0, tuple(row[1:] for row in rows))


def _columns(
    connection: Connection, table: str, sheet: Sheet, batch: Sequence[int]
) -> dict[int, ColumnProfile]:
    """The profiles of some columns that have one SQL type."""
    values = stacked({index: quote(sheet.columns[index].name) for index in batch})

    def by_column(sql: str) -> dict[int, list[Any]]:
        cells = f"FROM (SELECT {LINE} AS line, {values} FROM {table}) WHERE v IS NOT NULL"
        rows = connection.execute(f"WITH cells AS NOT MATERIALIZED ({cells}) {sql}").fetchall()
        return {index: rest for index, *rest in rows}

    counted = by_column(f"""
        SELECT col, sum(n), count(*), min(v), max(v),
            min((-n, v), {_EXAMPLES}) FILTER (n > 1)
        FROM (SELECT col, v, count(*) AS n FROM cells GROUP BY col, v) GROUP BY col
    """)
    totals: dict[int, list[Any]] = {}
    far: dict[int, list[Any]] = {}
    if counted and sheet.columns[batch[0]].type in ("integer", "decimal"):
        # A sum of the very widest decimals would overflow.
        fitting = [
            index
            for index, (filled, _, low, high, _) in counted.items()
            if len(f"{max(-low, high):f}") + len(str(filled)) < 38
        ]
        totals = by_column(f"""
            SELECT col, sum(if(col IN {(-1, -2, *fitting)}, v, NULL)),
                quantile_cont(v::DOUBLE, [0.25, 0.75])
            FROM cells GROUP BY col
        """)
        fences = ", ".join(_fences(index, *quartiles) for index, (_, quartiles) in totals.items())
        far = by_column(f"""
            SELECT col, count(*), min((-distance, line, v), {_EXAMPLES}) FROM (
                SELECT *, greatest(low::DOUBLE - v::DOUBLE, v::DOUBLE - high::DOUBLE) AS distance
                FROM cells JOIN (VALUES {fences}) fences (col, low, high) USING (col)
            ) WHERE distance > 0 GROUP BY col
        """)
    profiles = {}
    for index in batch:
        filled, distinct, minimum, maximum, commonest = counted.get(index, (0, 0, None, None, ()))
        outliers, farthest = far.get(index, (0, ()))
        profiles[index] = ColumnProfile(
            sheet.columns[index],
            sheet.row_count - filled,
            distinct,
            minimum,
            maximum,
            totals.get(index, [None])[0],
            tuple((value, -count) for count, value in commonest or ()),
            outliers,
            tuple((line, value) for _, line, value in farthest),
        )
    return profiles


def _fences(index: int, low: float, high: float) -> str:
    # Where most values are equal there is no spread to judge by, so their size stands in.
    reach = _FENCE * ((high - low) or max(abs(high), 1))
    return f"({index}, {low - reach:.17e}, {high + reach:.17e})"
