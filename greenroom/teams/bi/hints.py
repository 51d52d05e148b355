"""Hints tell a model why its query failed or found nothing, in the database's real names."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlglot
from rapidfuzz import fuzz, process
from sqlglot import exp
from sqlglot.errors import SqlglotError

from greenroom import InvalidInput
from greenroom.teams.bi.catalog import FEW_VALUES, ROWS_READ, Catalog, TableSchema, literal
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.parsed import dialect_named
from greenroom.teams.bi.rows import NO_SUCH_VALUE

_MAX_HINTS = 3
_ABOUT_NAMES = re.compile(r"(?i)no such|not exist|not found|unknown|not have|FROM-clause|ambiguous")


def nearest_names(sql: str, error: str, catalog: Catalog) -> list[str]:
    """For each table and column in the query that does not exist, name the nearest that do."""
    if "`" in sql and catalog.dialect in ("PostgreSQL", "DuckDB"):
        return [f"{catalog.dialect} has no backticks: write names without them."]
    if not _ABOUT_NAMES.search(error) or (query := _parse(sql, catalog)) is None:
        return []
    tables, hints = _tables_in(query, catalog), []
    defined = {each.alias.lower() for each in query.find_all(exp.Alias, exp.CTE, exp.Subquery)}
    for table in query.find_all(exp.Table):
        if table.name and table.alias_or_name.lower() not in tables:
            if table.name.lower() not in defined:
                labels = [schema.label for schema in catalog.tables.values()]
                hints.append(f"Tables like {table.name}: {_nearest(table.name, labels, 5)}.")
            defined.add(table.alias_or_name.lower())
    for column in query.find_all(exp.Column):
        is_derived = (column.table or column.name).lower() in defined
        if not (column.is_star or is_derived or _owner(column, tables)):
            hints.append(_column_hint(column, tables, catalog))
        elif not column.table and column.name.lower() in error.lower():
            spellings = _spellings(column, tables)
            hint = f"Write {' or '.join(spellings)} in place of {column.name}."
            hints += [hint] if len(spellings) > 1 else []
    return list(dict.fromkeys(hints))[:_MAX_HINTS]


def absent_values(
    sql: str, catalog: Catalog, database: Database, cancelled: threading.Event
) -> list[str]:
    """For each text that the query filters on and no row has, say which values there are."""
    if (query := _parse(sql, catalog)) is None:
        return []
    tables, hints = _tables_in(query, catalog), []
    for column, text in list(_text_filters(query))[:10]:
        if not (owner := _owner(column, tables)):
            continue
        schema, name = owner
        values = f"SELECT DISTINCT {name} FROM {schema.label} WHERE {name} IS NOT NULL"
        with suppress(InvalidInput):
            if not _is_text(schema, name):
                continue
            if database.query(f"{values} AND {name} = {literal(text)} LIMIT 1", cancelled).rows:
                continue
            hints.append(f"{NO_SUCH_VALUE} {schema.label}.{name} = {literal(text)}.")
            if database.sample_values:
                found = database.query(f"{values} LIMIT {ROWS_READ}", cancelled).rows
                hints[-1] += _choices(text, sorted(str(value) for (value,) in found))
    return list(dict.fromkeys(hints))[:_MAX_HINTS]


def _parse(sql: str, catalog: Catalog) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, read=dialect_named(catalog.dialect))
    except (SqlglotError, RecursionError):
        return None


def _tables_in(query: exp.Expr, catalog: Catalog) -> dict[str, TableSchema]:
    """Return the visible tables that the query reads, by the name or alias that it gives each."""
    found = {}
    for used in query.find_all(exp.Table):
        for table, schema in catalog.tables.items():
            is_in_schema = used.db.lower() in ("", table.schema.lower())
            if is_in_schema and table.name.lower() == used.name.lower():
                found[used.alias_or_name.lower()] = schema
    return found


def _owner(column: exp.Column, tables: dict[str, TableSchema]) -> tuple[TableSchema, str] | None:
    """Return the table that has this column, and the column's name as it is spelt there."""
    for alias, schema in tables.items():
        if column.table.lower() in ("", alias):
            for name, known in schema.columns.items():
                if known.name.lower() == column.name.lower():
                    return schema, name
    return None


def _spellings(column: exp.Column, tables: dict[str, TableSchema]) -> list[str]:
    """Return a column's name behind the alias of each table in the query that has it."""
    bare = exp.column(column.name)
    owners = ((alias, _owner(bare, {alias: schema})) for alias, schema in tables.items())
    return [f"{alias}.{owner[1]}" for alias, owner in owners if owner]


def _column_hint(column: exp.Column, tables: dict[str, TableSchema], catalog: Catalog) -> str:
    if schema := tables.get(column.table.lower()):
        # `customers.customer_id` is how a model misremembers the key that another table refers to.
        refers = rf"(?i)\({re.escape(column.name)}\) REFERENCES {re.escape(schema.label)} \((.+)\)"
        for key in (key for other in catalog.tables.values() for key in other.keys):
            if found := re.search(refers, key):
                return f"Write {column.table}.{found[1]} in place of {column.table}.{column.name}."
    # The other side of a join is no mend: the column would be compared with itself.
    compared = column.parent.sql().lower() if isinstance(column.parent, exp.EQ) else ""
    spellings = [each for each in _spellings(column, tables) if each.lower() not in compared]
    if column.table and spellings:
        return f"Write {' or '.join(spellings)} in place of {column.table}.{column.name}."
    unjoined = [each for each in catalog.tables.values() if each not in tables.values()]
    if owners := [s.label for s in unjoined if _owner(exp.column(column.name), {"": s})]:
        hint = f"{column.name} is in {' and '.join(owners[:3])}, which the query does not join."
    else:
        meant = [schema] if schema else tables.values() or unjoined
        names = [f"{each.label}.{name}" for each in meant for name in each.columns]
        hint = f"Columns like {column.name}: {_nearest(column.name, names, 3)}."
    if schema:
        return f"{schema.label} has only: {', '.join(schema.columns):.600}. {hint}"
    return f"The query joins no table as {column.table}. {hint}" if column.table else hint


def _nearest(name: str, names: Sequence[str], count: int) -> str:
    def last_part(text: str) -> str:
        return text.rpartition(".")[2].strip('"').lower()

    found = process.extract(name[:200], names, scorer=fuzz.ratio, processor=last_part, limit=count)
    return ", ".join(each for each, _, _ in found) or "none"


def _text_filters(query: exp.Expr) -> Iterator[tuple[exp.Column, str]]:
    for test in query.find_all(exp.EQ, exp.In):
        sides = [test.this, test.args.get("expression"), *test.expressions]
        for column in (side for side in sides if isinstance(side, exp.Column)):
            for side in sides:
                if isinstance(side, exp.Literal) and side.is_string:
                    yield column, side.name


def _is_text(schema: TableSchema, name: str) -> bool:
    return not re.search(r"(?i)DATE|TIME|INT|NUM|DEC|BOOL", schema.columns[name].type)


def _choices(wanted: str, values: Sequence[str]) -> str:
    if len(values) <= FEW_VALUES:
        return f" Its values are: {', '.join(literal(value[:80]) for value in values) or 'none'}."
    found = process.extract(wanted[:200], values, processor=str.lower, limit=5)
    return f" The nearest values are: {', '.join(literal(value[:80]) for value, _, _ in found)}."
