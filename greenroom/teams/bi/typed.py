"""This module loads a result into DuckDB with a type for each column, to join or export it."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb

from greenroom.teams.bi.engines.reader import quote
from greenroom.teams.bi.rows import Cell, Rows

_MAX_DIGITS = 38
_MOMENTS = (
    ("DATE", re.compile(r"\d{4}-\d\d-\d\d")),
    ("TIMESTAMP", re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?")),
)


@contextmanager
def in_duckdb(result: Rows, path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Make a database file whose one table, `result`, holds the rows."""
    columns = [[row[index] for row in result.rows] for index in range(len(result.columns))]
    selected = ", ".join(
        f"c{index}::{_sql_type(cells)} AS {quote(name or f'column_{index + 1}')}"
        for index, (name, cells) in enumerate(zip(result.columns, columns, strict=True))
    )
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "threads": 1,
    }
    with (
        closing(duckdb.connect(path, config=config)) as connection,
        tempfile.TemporaryDirectory(prefix="greenroom-") as folder,
    ):
        # Through a file, because DuckDB binds Python values a thousand times more slowly.
        lines = Path(folder, "rows.json")
        lines.write_text("".join(map(_json_line, result.rows)))
        as_text = {f"c{index}": "VARCHAR" for index in range(len(columns))}
        connection.execute(
            f"CREATE TABLE result AS SELECT {selected} FROM read_json(?, columns = {as_text}, "
            "format = 'newline_delimited', maximum_object_size = 100000000)",
            [str(lines)],
        )
        yield connection


def _json_line(row: Sequence[Cell]) -> str:
    return json.dumps({f"c{i}": str(cell) for i, cell in enumerate(row) if cell is not None}) + "\n"


def _sql_type(cells: Sequence[Cell]) -> str:
    present = {cell for cell in cells if cell is not None}
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds == {bool}:
        return "BOOLEAN"
    if kinds and kinds <= {int, Decimal}:
        return _number_type([Decimal(cell) for cell in cells if cell is not None])
    for name, pattern in _MOMENTS if kinds == {str} else ():
        if all(pattern.fullmatch(str(cell)) and _is_moment(str(cell)) for cell in present):
            return name
    return "VARCHAR"


def _number_type(numbers: Sequence[Decimal]) -> str:
    scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
    whole = max(1, *(number.adjusted() + 1 for number in numbers))
    if scale == 0 and whole <= 18:
        return "BIGINT"
    # Many decimal places come from floats, and would leave a decimal no room for a product.
    were_floats = scale > 6 and all(Decimal(repr(float(number))) == number for number in numbers)
    return "DOUBLE" if were_floats or whole + scale > _MAX_DIGITS else f"DECIMAL(38, {scale})"


def _is_moment(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True
