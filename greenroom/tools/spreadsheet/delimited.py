"""Text files: CSV, TSV and their kin.

They are split here because DuckDB's reader can say neither which line a row came from nor what
stood above the header.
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
from greenroom.tools.spreadsheet.grid import Source
from greenroom.tools.spreadsheet.options import ReadOptions

_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 1 << 16
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[\r\n]', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"-?[\d.]+(,\d+)?")
_OTHER_FORMAT = re.compile(r"\s*(%PDF|<(!doctype|html|table|\?xml)|\[\s*\{|\{\s*\")", re.IGNORECASE)


@contextmanager
def open_delimited(path: Path, options: ReadOptions) -> Iterator[list[Source]]:
    try:
        with path.open(encoding=options.encoding, newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS)
            if _OTHER_FORMAT.match(sample):
                raise InvalidInput("it is PDF, HTML, XML or JSON; save it as xlsx or CSV")
            if "\0" in sample[:2]:
                raise UnicodeError
            declared = _DECLARATION.match(sample)
            delimiter = options.delimiter or (declared[1] if declared else _delimiter(sample))
            file.seek(0)
            lines = _records(file, delimiter)
            if declared:
                next(lines)
            yield [Source(path.stem, lines, comma_separated=delimiter == ",")]
    except UnicodeError:
        raise InvalidInput(
            f"it is neither a workbook nor {options.encoding.removesuffix('-sig')} text. Save it "
            'as "CSV UTF-8", or give its encoding: Excel writes cp1252 in western Europe and the '
            'Americas, and utf-16 for "Unicode text"'
        ) from None


def _delimiter(sample: str) -> str:
    """The one that splits the most lines into the same number of cells."""
    lines = [line for line in re.findall(r"[^\r\n]+", sample)[:200] if line.strip()]
    if len(lines) > 1 and "," not in lines[0] and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";"

    def agreement(delimiter: str) -> tuple[int, int]:
        widths: list[int] = []
        with suppress(csv.Error):
            widths += map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        split = Counter(width for width in widths if width > 1)
        if delimiter != "," and split.total() == 1 and widths[0] == 1 and len(widths) > 2:
            return 0, 0  # One cell of a single column happens to hold it.
        return split.total(), max(split.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if any(agreement(best)) else ","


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
