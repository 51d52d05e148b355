"""This module describes a database's tables for the model."""

from rapidfuzz import process

from greenroom import InvalidInput, NotFound
from greenroom.teams.bi.catalog import comment
from greenroom.teams.bi.engines.reader import Reader, Table
from greenroom.teams.bi.rows import Rows

MAX_CHARACTERS = 24_000
SAMPLE_ROWS = 3

_FEW_TABLES = 20


def list_tables(reader: Reader) -> str:
    """With few tables their columns are given too, which often saves the model a turn."""
    lines = [f"{reader.dialect} database. Tables: {len(reader.tables)}"]
    for table in reader.tables:
        names = ""
        if len(reader.tables) <= _FEW_TABLES:
            names = ", ".join(reader.spell(column.name) for column in reader.columns(table))
        lines.append(_heading(reader, table, f"({names})" if 0 < len(names) < 500 else ""))
    return _within_limit(lines, " Given a guess, schema_describe names the closest tables.")


def describe_table(reader: Reader, name: str, *, sample_values: bool = True) -> str:
    table = find_table(reader, name)
    lines = [f"{reader.dialect}: {_heading(reader, table)}"]
    for column in reader.columns(table):
        parts = (reader.spell(column.name), column.type, "" if column.nullable else "NOT NULL")
        lines.append(" ".join(filter(None, parts)) + comment(column.comment))
    lines += reader.clauses(reader.keys(table))
    if not sample_values:
        return _within_limit(lines)
    try:
        with reader.stream(
            reader.limited(f"SELECT * FROM {reader.label(table)}", SAMPLE_ROWS)
        ) as found:
            lines += ["Sample rows:", Rows.collect(*found).preview(characters=2_000)]
    except InvalidInput as error:
        lines.append(f"No sample rows: {error}")
    return _within_limit(lines)


def find_table(reader: Reader, name: str) -> Table:
    labels = {reader.label(table): table for table in reader.tables}
    found = {labels[name]} if name in labels else {*reader.named(name.strip('"`'), reader.tables)}
    if len(found) == 1:
        return found.pop()
    closest = process.extract(name[:200], list(labels), processor=str.lower, limit=10)
    names = ", ".join(label for label, _, _ in closest)
    raise NotFound(f"no such table: {name:.200}; the closest are: {names or 'none'}")


def _heading(reader: Reader, table: Table, columns: str = "") -> str:
    return f"{reader.label(table)}{columns}{' (view)' * table.is_view}{comment(table.comment)}"


def _within_limit(lines: list[str], advice: str = "") -> str:
    text = "\n".join(lines)
    if len(text) <= MAX_CHARACTERS:
        return text
    kept = text[:MAX_CHARACTERS].rpartition("\n")[0]
    return f"{kept}\nINCOMPLETE: cut at the limit of {MAX_CHARACTERS:,} characters.{advice}"
