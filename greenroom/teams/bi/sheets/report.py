"""This module describes an attachment for the model. Its text is quoted and bounded."""

from collections.abc import Iterable, Iterator, Sequence

from greenroom.teams.bi.artifacts import Artifact
from greenroom.teams.bi.engines.reader import quote
from greenroom.teams.bi.rows import json_text, shorten, to_cell
from greenroom.tools.spreadsheet import (
    Column,
    ColumnProfile,
    Profile,
    Sheet,
    Spreadsheet,
    Value,
)

MAX_PAGE_ROWS = 200
MAX_CHARACTERS = 12_000


def attachments(files: Sequence[Artifact]) -> str:
    if not files:
        return "This session has no attachments."
    lines = (f"{_show(file.name, 200)}: {file.size:,} bytes" for file in files)
    return "\n".join(["Give one of these as name:", *_fitting(lines, MAX_CHARACTERS)])


def tables(book: Spreadsheet) -> str:
    sheets = (
        f"{quote(sheet.name)} ({sheet.row_count:,} rows{', hidden' * sheet.hidden})"
        if sheet.columns
        else f"{quote(sheet.name)} (empty)"
        for sheet in book.sheets
    )
    return f"Sheets of {book.name}, which are the tables for sql: {', '.join(sheets)}"


def columns_of(book: Spreadsheet, room: int) -> str:
    """List a file's sheets with their columns and doubts, in about `room` characters."""
    lines = [tables(book)]
    for sheet in book.sheets:
        columns = (f"{quote(column.name)} {column.type}" for column in sheet.columns)
        lines += [f"{quote(sheet.name)}: {', '.join(columns)}", *_doubts(sheet, sheet.columns)]
    return "\n".join(_fitting(lines, room))


def overview(book: Spreadsheet, sheet: Sheet, profile: Profile) -> str:
    lines = [tables(book), "", f"Columns of {quote(sheet.name)}, over all its rows:"]
    lines += _fitting(map(_facts, profile.columns), MAX_CHARACTERS)
    problems = [*_doubts(sheet, sheet.columns), *sheet.notes, *_problems(sheet, profile)]
    lines += ["", "Data quality:" if problems else "Data quality: no problems found."]
    lines += _fitting((f"- {problem}" for problem in problems), MAX_CHARACTERS)
    if any(column.notes for column in sheet.columns):
        lines.append(
            f"In sql, written.{quote(sheet.name)} has the cells as text, "
            "and _line is a row's line in the file."
        )
    return "\n".join(lines)


def page(book: Spreadsheet, sheet: Sheet, offset: int, limit: int) -> str:
    width = max(20, min(500, MAX_CHARACTERS // max(1, len(sheet.columns))))
    lines: list[str] = []
    room = MAX_CHARACTERS
    for row in book.rows(sheet.name, offset, min(limit, MAX_PAGE_ROWS), strict=False):
        line = f"line {row.line}: {_row(row.values.values(), width)}"
        room -= len(line)
        if lines and room < 0:
            break
        lines.append(line)
    end, name = offset + len(lines), quote(sheet.name)
    if not lines:
        return f"No rows shown: {name} has {sheet.row_count:,}."
    heading = f"Rows {offset + 1:,} to {end:,} of {sheet.row_count:,} in {name}"
    if end < sheet.row_count:
        heading += f" (next: offset={end}; for totals use sql)"
    doubts = _fitting(_doubts(sheet, sheet.columns), MAX_CHARACTERS // 4) if offset else []
    names = _row((column.name for column in sheet.columns), 200)
    return "\n".join([f"{heading}:", names, *lines, *doubts])


def cautions(sheets: Iterable[tuple[str, Sheet]], sql: str) -> list[str]:
    """Say what was left out of, or is in doubt in, these files' sheets and a query's columns."""

    def mentioned(name: str) -> bool:
        return name.replace('"', '""').casefold() in sql.casefold()

    read, every = list(sheets), "*" in sql.replace("(*)", "") or "#" in sql
    found: list[str] = []
    for file, sheet in read:
        columns = [c for c in sheet.columns if every or c.stray or mentioned(c.name)]
        notes = [*_doubts(sheet, columns), *sheet.notes]
        notes += [f"{quote(c.name)}: {note}" for c in columns for note in c.notes]
        notes += [f"{quote(c.name)} is in {c.unit}" for c in columns if len(c.unit or "") > 1]
        where = f"{quote(file)}.{quote(sheet.name)}: " * (len(read) > 1)
        found += [where + note for note in notes]
    found.sort(key=lambda note: "AMBIGUOUS" not in note)
    return [f"Note: {line}" for line in _fitting(found, MAX_CHARACTERS // 4)]


def _facts(profile: ColumnProfile) -> str:
    column = profile.column
    kind = f"{column.type} in {column.unit}" if column.unit else column.type
    facts = [kind, f"{profile.distinct:,} distinct"]
    if profile.distinct and column.type not in ("text", "boolean"):
        facts.append(f"{_show(profile.minimum)} to {_show(profile.maximum)}")
    if profile.total is not None:
        facts.append(f"sum {_show(profile.total)}")
    if profile.commonest and column.type in ("text", "boolean"):
        counts = (f"{_show(value)} ({count:,})" for value, count in profile.commonest)
        facts.append(f"commonest {', '.join(counts)}")
    return f"- {quote(column.name)}: {'; '.join(facts)}"


def _doubts(sheet: Sheet, columns: Iterable[Column]) -> Iterator[str]:
    if sheet.question:
        yield f"AMBIGUOUS rows: {sheet.question}. Ask the user which."
    for column in columns:
        if column.question:
            yield (
                f"AMBIGUOUS, so still text: {quote(column.name)}: {column.question}. "
                "Ask the user which."
            )


def _problems(sheet: Sheet, profile: Profile) -> Iterator[str]:
    if profile.duplicates:
        pairs = (f"line {later} repeats line {first}" for first, later in profile.duplicate_lines)
        yield f"duplicate rows: {profile.duplicates:,} ({', '.join(pairs)})"
    for found in profile.columns:
        name = quote(found.column.name)
        if found.blanks:
            yield f"{name}: blank in {found.blanks:,} of {sheet.row_count:,} rows"
        yield from (f"{name}: {note}" for note in found.column.notes)
        if found.outliers:
            farthest = (f"line {line} has {_show(value)}" for line, value in found.farthest)
            yield f"{name}: outliers: {found.outliers:,} ({', '.join(farthest)})"


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    every = list(lines)
    kept: list[str] = []
    for line in every:
        room -= len(line)
        if room < 0:
            return [*kept, f"… and {len(every) - len(kept):,} more, not shown."]
        kept.append(line)
    return kept


def _row(values: Iterable[Value], width: int) -> str:
    return f"[{', '.join(_show(value, width) for value in values)}]"


def _show(value: Value, width: int = 40) -> str:
    return json_text(shorten(value, width) if isinstance(value, str) else to_cell(value))
