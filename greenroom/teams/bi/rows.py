"""A query's result has exact values. It is stored whole, and shown to the model in part."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from greenroom import InvalidInput, Scope
from greenroom.teams.bi.artifacts import Artifact, ArtifactStore

Cell = bool | int | Decimal | str | None
"""Dates and times are ISO 8601 text, and blobs are `\\x` and hexadecimal digits."""

MAX_ROWS = 100_000
MAX_BYTES = 16 << 20
SHOWN_ROWS = 50
SHOWN_CHARACTERS = 8_000
NO_SUCH_VALUE = "No row has"
"""Starts a line, under an empty result, about a filter that nothing could match."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows are a query's result, with its column names."""

    columns: tuple[str, ...]
    rows: Sequence[tuple[Cell, ...]]
    cut: str | None = None
    """The limit that ended the result early, if one did."""
    sql: str = field(default="", compare=False)
    inputs: tuple[str, ...] = field(default=(), compare=False)
    """The attachments and results that its query read. A query of the database has none."""

    @classmethod
    def collect(
        cls,
        columns: Iterable[str],
        source: Iterable[Iterable[object]],
        max_rows: int = MAX_ROWS,
        max_bytes: int = MAX_BYTES,
    ) -> Self:
        """Read a driver's rows until they end or a limit is reached."""
        names, size = _distinct(columns), 0
        rows: list[tuple[Cell, ...]] = []
        for values in source:
            if len(rows) == max_rows:
                return cls(names, rows, f"{max_rows:,} rows")
            row = tuple(map(to_cell, values))
            size += sum(len(cell.encode()) + 8 if isinstance(cell, str) else 8 for cell in row)
            if size > max_bytes:
                return cls(names, rows, f"{max_bytes:,} bytes")
            rows.append(row)
        return cls(names, rows)

    @classmethod
    def load(cls, store: ArtifactStore, scope: Scope, handle: str) -> Self:
        artifact = store.get(scope, handle)
        if artifact.kind != "result":
            raise InvalidInput(f"{artifact.name} is not a query's result, such as result-1")
        return cls._from_json(json.loads(artifact.path.read_bytes(), parse_float=Decimal))

    @classmethod
    def load_whole(cls, store: ArtifactStore, scope: Scope, handle: str) -> Self:
        """Load a result for a use in which missing rows would give wrong figures."""
        if (result := cls.load(store, scope, handle)).cut:
            raise InvalidInput(
                f"{handle} is incomplete: it was cut at the limit of {result.cut}. "
                "Ask the analyst for a filtered or aggregated result."
            )
        return result

    @classmethod
    def heading_of(cls, result: Artifact) -> Self:
        """Load all but the rows of a stored result, which is its file's first line."""
        with result.path.open("rb") as file:
            return cls._from_json(json.loads(file.readline() + b"]}"))

    @classmethod
    def _from_json(cls, saved: dict[str, Any]) -> Self:
        columns, rows = tuple(saved["columns"]), list(map(tuple, saved["rows"]))
        return cls(columns, rows, saved["cut"], saved.get("sql", ""), (*saved.get("inputs", ()),))

    def save(self, store: ArtifactStore, scope: Scope) -> str:
        """Store the result, and return its handle."""
        return store.save(scope, "result", self._json(), "result").name

    def publish(self, store: ArtifactStore | None, scope: Scope) -> str:
        """Store the result if there is a store, and return what the model reads."""
        heading = f"{len(self.rows):,} row{'s' * (len(self.rows) != 1)}"
        if store is not None:
            heading += f", handle {self.save(store, scope)}"
        if self.cut:
            heading += f". INCOMPLETE: cut at the limit of {self.cut}; filter or aggregate"
        return f"{heading}\n{self.preview()}"

    def preview(self, characters: int = SHOWN_CHARACTERS) -> str:
        """The column names and the first rows, each as a JSON array, and what was left out."""
        first = self.rows[:SHOWN_ROWS]
        share = characters // max(1, len(self.columns))
        width = max(share // max(1, len(first)), min(share, 200), 20)
        lines = [_line(shorten(name, 200) for name in self.columns)]
        for row in first:
            line = _line(shorten(cell, width) for cell in row)
            characters -= len(line)
            if characters < 0 and len(lines) > 1:
                break
            lines.append(line)
        if len(lines) - 1 < len(self.rows):
            lines.append(f"Only the first {len(lines) - 1} rows are shown.")
        return "\n".join(lines)

    @property
    def is_empty(self) -> bool:
        """Whether nothing was found: there is no row, or one total that is zero or NULL."""
        return len(self.rows) < 2 and not any(cell for row in self.rows for cell in row)

    def column(self, name: str) -> list[Cell]:
        """A column's values, by its name in any letter case."""
        for index, column in enumerate(self.columns):
            if column.casefold() == name.casefold():
                return [row[index] for row in self.rows]
        raise InvalidInput(f"the result has no column {name!r:.80}; it has {_line(self.columns)}")

    def _json(self) -> bytes:
        rows = ",\n".join(map(_line, self.rows))
        about = {"columns": self.columns, "cut": self.cut, "sql": self.sql, "inputs": self.inputs}
        return f'{json.dumps(about)[:-1]}, "rows": [\n{rows}\n]}}'.encode()


def handle_in(published: str) -> str | None:
    """Return the handle that `Rows.publish` gave a result, from the text that it returned."""
    found = re.match(r"[\d,]+ rows?, handle (result-\d+)", published)
    return found[1] if found else None


def to_cell(value: object) -> Cell:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        # Sums in binary leave a tail, as in 49.620000000000005. Only such a tail is dropped.
        short = float(f"{value:.13g}")
        tail = not value.is_integer() and math.isclose(value, short, rel_tol=5e-15)
        value = Decimal(repr(short if tail else value))
    if isinstance(value, Decimal):
        return value if value.is_finite() else str(value)
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return str(value)


def number_text(number: int | Decimal) -> str:
    """All of a number's digits, with an exponent only where it would be mostly zeros."""
    plain = isinstance(number, Decimal) and abs(number.adjusted()) < 40
    return f"{number:f}" if plain else str(number)


def json_text(cell: Cell) -> str:
    """Write a cell as JSON, with every digit of a number."""
    return number_text(cell) if isinstance(cell, Decimal) else json.dumps(cell, ensure_ascii=False)


def _line(cells: Iterable[Cell]) -> str:
    return f"[{', '.join(map(json_text, cells))}]"


def shorten(cell: Cell, width: int) -> Cell:
    text = str(cell)
    return f"{text[:width]}… (cut from {len(text):,} characters)" if len(text) > width else cell


def _distinct(columns: Iterable[str]) -> tuple[str, ...]:
    """Number repeated names, as joins give, so that each column can be asked for."""
    names: dict[str, str] = {}
    for column in columns:
        name, number = column, 1
        while name.casefold() in names:
            number += 1
            name = f"{column}_{number}"
        names[name.casefold()] = name
    return tuple(names.values())
