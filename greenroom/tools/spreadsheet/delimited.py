"""This module splits CSV, TSV and other delimited text into lines of cells.

DuckDB's reader can say neither which line a row came from nor what stood above the header.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from greenroom.base.errors import InvalidInput, LimitReached
from greenroom.tools.spreadsheet import limits
from greenroom.tools.spreadsheet.grid import RawSheet
from greenroom.tools.spreadsheet.options import ReadOptions

_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 1 << 16
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[\r\n]', re.IGNORECASE)
_UNSPLIT = "\x1f"
_ONE_NUMBER = re.compile(r"[^\w,;]*(\d{1,3}(,\d{3})+(\.\d+)?|[\d. ]+(,\d+)?)[^\w,;]*")
_PUNCTUATION = re.compile(r"[,;] (?=[^,;]*[^\W\d])")
_OTHER_FORMAT = re.compile(r"\s*(%PDF|<(!doctype|html|table|\?xml)|\[\s*\{|\{\s*\")", re.IGNORECASE)


@contextmanager
def open_delimited(path: Path, options: ReadOptions) -> Iterator[list[RawSheet]]:
    try:
        with path.open(encoding=options.encoding, newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS)
            if _OTHER_FORMAT.match(sample):
                raise InvalidInput("it is PDF, HTML, XML or JSON; save it as xlsx or CSV")
            if "\0" in sample[:2]:
                raise UnicodeError
            declared = _DECLARATION.match(sample)
            given = options.delimiter or (declared[1] if declared else None)
            delimiter, notes = (given, []) if given else _delimiter(sample)
            file.seek(0)
            lines = _records(file, delimiter)
            if declared:
                next(lines)
            yield [
                RawSheet(path.stem, lines, comma_separated=delimiter in f",{_UNSPLIT}", notes=notes)
            ]
    except UnicodeError:
        raise InvalidInput(
            f"it is neither a workbook nor {options.encoding.removesuffix('-sig')} text. Save it "
            'as "CSV UTF-8", or give its encoding: Excel writes cp1252 in western Europe and the '
            'Americas, and utf-16 for "Unicode text"'
        ) from None


def _delimiter(sample: str) -> tuple[str, list[str]]:
    """The one that splits the most lines into the same number of cells, with any doubt."""
    lines = [line for line in re.findall(r"[^\r\n]+", sample)[:200] if line.strip()]

    def agreement(delimiter: str) -> tuple[int, int]:
        widths: list[int] = []
        with suppress(csv.Error):
            widths += map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        split = Counter(width for width in widths if width > 1)
        if delimiter != "," and split.total() == 1 and widths[0] == 1 and len(widths) > 2:
            return 0, 0  # One cell of a single column happens to hold it.
        return split.total(), max(split.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    if not any(agreement(best)):
        return _UNSPLIT, []
    if best in ",;" and _is_one_column(lines, best, sample):
        return _UNSPLIT, [f"Read as one column, {best!r} included (delimiter={best!r} splits it)."]
    return best, []


def _is_one_column(lines: list[str], mark: str, sample: str) -> bool:
    """Whether one name heads cells such as `Smith, Ann` or `1,234.50`, and is not a title."""
    if mark in lines[0]:
        return False
    marked = [line for line in lines if mark in line and not re.fullmatch(r'"[^"]*"', line)]
    if all(len(line) < 60 and _ONE_NUMBER.fullmatch(line) for line in marked):
        return True
    counts = {line.count(mark) for line in lines[1:]}
    is_table = len(counts) == 1 and min(counts) > 1 and len(lines) > 2
    is_set_apart = sample.lstrip().splitlines()[1:2] == [""]
    return not (is_table or is_set_apart) and all(
        mark not in _PUNCTUATION.sub("", line) and not line.startswith('"') for line in marked
    )


def _records(file: IO[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    start, length = 1, 0

    def bounded_lines() -> Iterator[str]:
        nonlocal length
        for _ in range(limits.MAX_LINES + 1):
            if not (line := file.readline(limits.MAX_LINE_CHARACTERS + 1)):
                return
            length += len(line)
            if length > limits.MAX_LINE_CHARACTERS:
                raise LimitReached(
                    f"line {start:,} is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
                )
            yield line
        raise LimitReached(f"it is over the limit of {limits.MAX_LINES:,} lines")

    # Strict, or a quote that is never closed would swallow the rows after it unnoticed.
    reader = csv.reader(bounded_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, length = reader.line_num + 1, 0
    except csv.Error as error:
        raise InvalidInput(
            f"line {start:,} cannot be split into cells ({error}). A cell that starts with a "
            'quote must end with one, and a quote inside it is doubled: "a ""b"" c"'
        ) from None
