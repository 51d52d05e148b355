"""A catalog is what is known about a database: its tables, columns, keys and common values."""

import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

from greenroom import InvalidInput
from greenroom.teams.bi.engines.reader import Column, Reader, Table
from greenroom.teams.bi.rows import Rows

ROWS_READ = 10_000
"""Values are taken from this many of a table's rows, so that a large one costs no more."""
FEW_VALUES = 12

_LONGEST_VALUE = 40
_TEXT = re.compile(r"(?i)CHAR|TEXT|ENUM|STRING|^$")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


@dataclass(frozen=True, eq=False)
class TableSchema:
    """This is one visible table, with every name spelt as a query should spell it."""

    table: Table
    label: str
    columns: Mapping[str, Column]
    keys: Sequence[str]
    """Its primary and foreign keys, as the clauses of a CREATE TABLE."""
    targets: Sequence[Table]
    """The visible tables that its foreign keys lead to."""

    def definition(self, values: Mapping[str, str]) -> str:
        """Write the table as DDL, the form that models know best, with `values` as comments."""
        lines = [f"CREATE {'VIEW' if self.table.is_view else 'TABLE'} {self.label} ("]
        lines[0] += comment(self.table.comment)
        for name, column in self.columns.items():
            kind = re.sub(r"\([\d, ]+\)", "", column.type)
            remarks = "; ".join(filter(None, (column.comment, values.get(name))))
            lines.append(f"  {name} {kind}".rstrip() + "," + comment(remarks))
        return "\n".join([*lines, *(f"  {key}," for key in self.keys), ");"])


class Catalog:
    """A catalog holds the visible tables of a database, as they were when it was read."""

    def __init__(self, reader: Reader) -> None:
        self.dialect = reader.dialect
        self.tables = {
            table: TableSchema(
                table,
                reader.label(table),
                {reader.spell(column.name): column for column in columns},
                list(reader.clauses(keys)),
                list(filter(None, map(reader.target_of, keys))),
            )
            for table, (columns, keys) in reader.outline().items()
        }
        self._values: dict[Table, dict[str, str]] = {}
        self._lock = threading.Lock()

    def values(self, schema: TableSchema) -> Mapping[str, str]:
        """Return the values that `read_values` found, as text by column."""
        return self._values.get(schema.table, {})

    def lacks_values(self, schemas: Iterable[TableSchema]) -> bool:
        return any(schema.table not in self._values for schema in schemas)

    def read_values(self, reader: Reader, schemas: Iterable[TableSchema]) -> None:
        """Find the values of these tables' columns that have few. No table is read twice."""
        with self._lock:
            for schema in schemas:
                if schema.table not in self._values:
                    self._values[schema.table] = {}
                    with suppress(InvalidInput):  # A role may see a table and not all its columns.
                        self._values[schema.table] = dict(_few_values(reader, schema))

    def relevant_to(self, *texts: str) -> list[TableSchema]:
        """Return the tables that best match the texts, then their neighbours, then lesser ones."""
        matches = self._search(texts)
        best = [schema for found in matches for schema in found[:4]]
        targets = [self.tables[target] for schema in best for target in schema.targets]
        referrers = [other for schema in best for other in self._referrers.get(schema.table, ())]
        lesser = [schema for found in matches for schema in found]
        return list(dict.fromkeys([*best, *targets, *referrers, *lesser]))

    @cached_property
    def _referrers(self) -> dict[Table, list[TableSchema]]:
        referrers: dict[Table, list[TableSchema]] = {}
        for schema in self.tables.values():
            for target in schema.targets:
                referrers.setdefault(target, []).append(schema)
        return referrers

    @cached_property
    def _documents(self) -> list[tuple[str, str]]:
        return [
            (
                " ".join(_words(f"{schema.table.name} {schema.table.comment or ''}")),
                " ".join(
                    _words(" ".join(f"{c.name} {c.comment or ''}" for c in schema.columns.values()))
                ),
            )
            for schema in self.tables.values()
        ]

    def _search(self, texts: Sequence[str]) -> list[list[TableSchema]]:
        schemas = list(self.tables.values())
        ranked = "SELECT rowid FROM tables(?) ORDER BY bm25(tables, 5, 1), rowid LIMIT 50"
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE tables USING fts5(name, columns, tokenize=porter)")
            index.executemany("INSERT INTO tables VALUES (?, ?)", self._documents)
            queries = (" OR ".join(f'"{w}"' for w in _words(text[:5000])[:200]) for text in texts)
            return [
                [schemas[row - 1] for (row,) in index.execute(ranked, [query])]
                for query in queries
                if query
            ]


def comment(text: str | None) -> str:
    """Write text as a SQL comment of one line."""
    return f" -- {' '.join(text.split()):.700}" if text else ""


def literal(value: object) -> str:
    """Write a value as a SQL string."""
    return "'" + str(value).replace("'", "''") + "'"


def _few_values(reader: Reader, schema: TableSchema) -> Iterator[tuple[str, str]]:
    names = [name for name, column in schema.columns.items() if _TEXT.search(column.type)]
    if not names or schema.table.is_view:  # Even the first row of a view may take minutes.
        return
    select = f"SELECT {', '.join(names)} FROM {schema.label}"
    with reader.stream(reader.limited(select, ROWS_READ)) as found:
        result = Rows.collect(*found, max_rows=ROWS_READ - 1, max_bytes=4 << 20)
    for name, cells in zip(names, zip(*result.rows, strict=True), strict=False):
        present = [cell for cell in cells if cell is not None]
        values = sorted({str(cell) for cell in present})
        # Values that never repeat are addresses, tokens and the like, unless they name the rows.
        is_category = 4 * len(values) <= 3 * len(present) or name.strip('"`').lower() == "name"
        is_few = 0 < len(values) <= FEW_VALUES and max(map(len, values)) <= _LONGEST_VALUE
        if is_category and is_few:
            yield name, ("such as " if result.cut else "") + ", ".join(map(literal, values))


def _words(text: str) -> list[str]:
    """Split text and identifiers into words: `InvoiceLine` and `invoice_line` both have two."""
    return _WORDS.findall(text)
