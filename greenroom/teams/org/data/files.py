"""This module reads workbooks, CSV and JSON files, each as tables of cells."""

import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from greenroom import InvalidInput, LimitReached
from greenroom.teams.org.data.problems import Place, is_json
from greenroom.tools.spreadsheet import Column, ReadOptions, Row, read_spreadsheet

MAX_FILE_BYTES = 32 << 20

_TOTAL = re.compile(r"(?i)((grand|sub)\W?)?(totaa?l[es]?|sum(me)?|gesamt\w*|итого|合[计計])\W*")
# Unlike a name, a remark has a label or a footnote's mark, says where data is from, or is prose.
_REMARK = re.compile(
    r"(?i)^([*†©(]|# |(source|notes?|exported|generated|printed|last updated|as of)\b)"
    r"|^[\w ]{1,20}: |( \S+){3}\.$"
)

File = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or an upload's name and content."""


@dataclass(frozen=True, slots=True)
class FileTable:
    """This is one sheet, CSV file or JSON list."""

    place: Place
    """Its line is the header's."""
    columns: Sequence[Column]
    row_count: int
    rows: Iterable[Row]
    notes: Sequence[str] = ()
    may_have_footer: bool = False


@contextmanager
def open_tables(file: File, options: ReadOptions | None) -> Iterator[list[FileTable]]:
    with _on_disk(file) as path:
        if is_json(path.name):
            yield _json_tables(path)
            return
        # The reader would take names that follow a blank row for footnotes.
        options = options or ReadOptions()
        with read_spreadsheet(path, replace(options, keep_totals=True)) as book:
            yield [
                FileTable(
                    Place(path.name, sheet.name, sheet.header_line),
                    sheet.columns,
                    sheet.row_count,
                    book.rows(sheet.name, strict=False),
                    [*sheet.notes, *filter(None, [sheet.question])],
                    may_have_footer=not options.keep_totals,
                )
                for sheet in book.sheets
            ]


def without_footer(table: FileTable, notes: list[str]) -> Iterator[Row]:
    """The rows, but for closing totals and remarks, each of which adds to `notes`."""
    footer: list[Row] = []
    last_line = table.place.line or 0
    for row in table.rows:
        if _is_footer(row, is_apart=bool(footer) or row.line > last_line + 1):
            footer.append(row)
        else:
            yield from footer
            yield row
            footer.clear()
        last_line = row.line
    for row in footer:
        text = " | ".join(filter(None, row.text.values()))
        notes.append(
            f"{table.place._replace(line=row.line)}: {text!r:.100} is left out as a footer."
        )


def _is_footer(row: Row, *, is_apart: bool) -> bool:
    filled = [text for text in row.text.values() if text]
    words = [text for text in filled if not re.search(r"\d", text) and text != "-"]
    if len(filled) == 1:
        return filled == ["```"] or (is_apart and _REMARK.search(filled[0]) is not None)
    return len(words) == 1 and _TOTAL.fullmatch(words[0]) is not None


def name_of(file: File) -> str:
    """An upload's name is the sender's choice, so only its last part counts."""
    if not isinstance(file, tuple):
        return Path(file).name
    last = re.split(r"[/\\]", file[0])[-1]
    return re.sub(r"[^\w .()-]", "_", last)[-60:].strip(" .") or "upload"


@contextmanager
def _on_disk(file: File) -> Iterator[Path]:
    try:
        size = len(file[1]) if isinstance(file, tuple) else Path(file).stat().st_size
    except OSError as error:
        raise InvalidInput(f"cannot read {name_of(file)}: {error.strerror}") from None
    if size > MAX_FILE_BYTES:
        raise LimitReached(f"{name_of(file)} is over the limit of {MAX_FILE_BYTES:,} bytes")
    if not isinstance(file, tuple):
        yield Path(file)
        return
    with tempfile.TemporaryDirectory(prefix="greenroom-") as folder:
        path = Path(folder, name_of(file))
        path.write_bytes(file[1])
        yield path


def _json_tables(path: Path) -> list[FileTable]:
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InvalidInput(f"cannot read {path.name}: {error.strerror}") from None
    except ValueError as error:
        raise InvalidInput(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise InvalidInput("it is nested too deeply") from None
    lists = document if isinstance(document, dict) else {path.stem: document}
    return [_json_table(Place(path.name, name), items) for name, items in lists.items()]


def _json_table(place: Place, items: Any) -> FileTable:
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise InvalidInput(
            f'{place.sheet!r:.60} must be a list of objects, as in [{{"name": "Clerk"}}]'
        )
    columns = [Column(key, "text") for key in dict.fromkeys(key for item in items for key in item)]
    rows = (Row(position, item, _texts(item)) for position, item in enumerate(items, 1))
    return FileTable(place, columns, len(items), rows)


def _texts(item: Mapping[str, Any]) -> dict[str, str]:
    return {key: "" if value is None else str(value).strip() for key, value in item.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"one object has the key {key!r:.60} twice")
    return found
