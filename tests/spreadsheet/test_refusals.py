import tempfile
import threading

import pytest

from greenroom import InvalidInput, LimitReached, Refused
from greenroom.tools.spreadsheet import ReadOptions, limits, read_spreadsheet
from tests.spreadsheet.files import archive, table, xlsx


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (" \n,,\n", "it is empty"),
        ('a,b\n1,2\n3,"never closed\n5,6\n', "line 3 cannot be split"),
        ("<html><table>", "HTML"),
        (b"\x89PNG\r\n\x1a\n\xff", "neither a workbook nor utf-8 text"),
        (xlsx(Sales=[["a"]])[:900], "damaged"),
        (archive({"word/document.xml": "<a/>"}), "not an xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_unreadable_file_is_refused_with_the_cause(read, content, reason):
    with pytest.raises(InvalidInput, match=f"cannot read sales.csv: .*{reason}"):
        read(content)


@pytest.mark.parametrize(
    ("limit", "content", "unit"),
    [
        ("MAX_BYTES", "a\n" * 6, "bytes"),
        ("MAX_LINES", "a" + "\n" * 20, "lines"),
        ("MAX_LINE_CHARACTERS", '"a\n",' * 5, "characters"),
        ("MAX_COLUMNS", "a," * 11, "columns"),
        ("MAX_CELLS", "a\nb\nc\n,,,d\n", "cells"),
        ("MAX_SHEETS", xlsx(**{f"s{number}": [] for number in range(11)}), ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_each_limit_is_named(read, monkeypatch, limit, content, unit):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(LimitReached, match=f"limit of 10 ?{unit}"):
        read(content)


def test_a_small_archive_that_unpacks_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(LimitReached, match="unpacks to 1,000,000 bytes"):
        read(archive({"xl/sharedStrings.xml": " " * 1_000_000}))


@pytest.mark.parametrize("cell", ["XFD1048576", "K1000000"])
def test_a_sparse_sheet_is_refused_and_the_host_lives(read, cell):
    with pytest.raises(LimitReached, match="stray cells"):
        read(xlsx(lambda sheet: sheet.write(cell, 1), Sales=[["a"]]))


@pytest.mark.parametrize(
    "options",
    [
        {"decimal_mark": "comma"},
        {"date_order": "dmy"},
        {"delimiter": "tab"},
        {"encoding": "zip"},
        {"text_columns": "zip"},
        {"header_lines": {"a": -1}},
    ],
)
def test_a_malformed_option_is_refused(options):
    with pytest.raises(InvalidInput):
        ReadOptions(**options)


def test_a_cancelled_reading_leaves_nothing_behind(tmp_path):
    (path := tmp_path / "a.csv").write_text("a\n1\n")
    (cancelled := threading.Event()).set()
    with pytest.raises(Refused, match="cancelled"):
        read_spreadsheet(path, cache=tmp_path / "cache", cancelled=cancelled)
    assert not list((tmp_path / "cache").iterdir())


def test_closing_deletes_the_temporary_database(read, tmp_path, monkeypatch):
    (scratch := tmp_path / "it's [odd]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with read("a\n1\n") as book:
        assert table(book) == [[1]]
    assert not list(scratch.iterdir())
