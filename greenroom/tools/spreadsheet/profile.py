"""This module computes statistics of a sheet's columns, over all of its rows."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from greenroom.tools.spreadsheet.engine import LINE, Connection, quote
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
    columns = tuple(_column(connection, table, sheet, column) for column in sheet.columns)
    if not columns or any(column.distinct == sheet.row_count for column in columns):
        return Profile(columns)
    # As written too: cells that do not fit their column all lack a value, yet may differ.
    cells = ", ".join(
        f"coalesce(t.{name}::VARCHAR, w.{name})" for name in (quote(c.name) for c in sheet.columns)
    )
    hashed = ", ".join(quote(column.name) for column in sheet.columns)
    rows = connection.execute(f"""
        WITH suspects AS (
            SELECT * FROM {table} WHERE hash({hashed}) IN (
                SELECT hash({hashed}) FROM {table} GROUP BY ALL HAVING count(*) > 1
            )
        )
        SELECT sum(count(*) - 1) OVER (), min({LINE}), max({LINE})
        FROM suspects t JOIN book.written.{quote(sheet.name)} w USING ({LINE})
        GROUP BY {cells} HAVING count(*) > 1 ORDER BY 2 LIMIT {_EXAMPLES}
    """).fetchall()
    return Profile(columns, rows[0][0] if rows else 0, tuple(row[1:] for row in rows))


def _column(connection: Connection, table: str, sheet: Sheet, column: Column) -> ColumnProfile:
    def fetch(sql: str) -> list[tuple[Any, ...]]:
        values = f"SELECT {quote(column.name)} AS v, {LINE} AS line FROM {table}"
        return connection.execute(f"WITH cells AS ({values}) {sql}").fetchall()

    numeric = column.type in ("integer", "decimal")
    counted = fetch(f"""
        , counts AS MATERIALIZED (SELECT v, count(*) AS n FROM cells WHERE v IS NOT NULL GROUP BY v)
        SELECT * FROM (SELECT coalesce(sum(n), 0), count(*), min(v), max(v) FROM counts)
        LEFT JOIN (FROM counts WHERE n > 1 ORDER BY n DESC, v LIMIT {_EXAMPLES}) ON true
        ORDER BY n DESC, v
    """)
    filled, distinct, minimum, maximum = counted[0][:4]
    commonest = tuple(row[4:] for row in counted if row[5])
    total, far = None, []
    if numeric and filled:
        # A sum of the very widest decimals would overflow.
        fits = len(f"{max(-minimum, maximum):f}") + len(str(filled)) < 38
        [(total, (low, high))] = fetch(
            f"SELECT {'sum(v)' if fits else 'NULL'}, quantile_cont(v::DOUBLE, [0.25, 0.75]) "
            "FROM cells"
        )
        # Where most values are equal there is no spread to judge by, so their size stands in.
        reach = _FENCE * ((high - low) or max(abs(high), 1))
        distance = f"greatest({low - reach!r} - v::DOUBLE, v::DOUBLE - ({high + reach!r}))"
        far = fetch(
            f"SELECT count(*) OVER (), line, v FROM cells WHERE {distance} > 0 "
            f"ORDER BY {distance} DESC, line LIMIT {_EXAMPLES}"
        )
    return ColumnProfile(
        column,
        sheet.row_count - filled,
        distinct,
        minimum,
        maximum,
        total,
        commonest,
        outliers=far[0][0] if far else 0,
        farthest=tuple(row[1:] for row in far),
    )
