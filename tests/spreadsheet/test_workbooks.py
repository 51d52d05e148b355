import io
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
import xlsxwriter

from greenroom import NotFound
from tests.spreadsheet.files import names, ods, ods_row, table, xlsx

SALES = [
    ["zip", "date", "amount"],
    ["02134", date(2024, 1, 5), 1.234],
    ["10115", date(2024, 2, 17), 20.0],
]
FORMATS = {
    "xlsx": lambda: xlsx(Sales=SALES),
    "ods": lambda: ods("".join(ods_row(*row) for row in SALES)),
    "xls": Path(__file__).with_name("sales.xls").read_bytes,
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_rows_whatever_its_extension(read, content):
    book = read(content(), "export.csv", decimal_mark=",")
    assert table(book, "sales") == [
        ["02134", date(2024, 1, 5), Decimal("1.234")],
        ["10115", date(2024, 2, 17), 20],
    ]
    assert next(book.rows()).text == {"zip": "02134", "date": "2024-01-05", "amount": "1.234"}


def test_a_table_away_from_the_corner_keeps_its_row_numbers_and_merged_labels(read):
    def fill(sheet):
        sheet.write("C3", "Sales by region")
        sheet.write_row("C5", ["region", "units", "fee"])
        sheet.merge_range("C6:C7", "North")
        sheet.write_column("D6", [1, 2])
        sheet.merge_range("E6:E7", 9)

    book = read(xlsx(fill, Sales=[]))
    assert (names(book), book.sheet().header_line) == (["region", "units", "fee"], 5)
    assert table(book) == [["North", 1, 9], ["North", 2, None]]
    assert [row.line for row in book.rows()] == [6, 7]


def test_the_default_sheet_is_the_first_visible_one_with_rows(read):
    book = read(xlsx(lambda _, old, __: old.hide(), Empty=[], Old=SALES, cells=SALES))
    assert [(sheet.row_count, sheet.hidden) for sheet in book.sheets] == [
        (0, False),
        (2, True),
        (2, False),
    ]
    assert book.sheet().name == "cells"
    assert table(book, "Empty") == []
    with pytest.raises(NotFound, match="it has 'Empty', 'Old', 'cells'"):
        book.sheet("Sales")


def test_binary_noise_neither_shows_nor_stops_a_column_being_numbers(read):
    book = read(xlsx(Sales=[["a", "b"], [0.1 + 0.2, 123456789.5], [1, 0.1 + 0.2 - 0.3]]))
    assert table(book)[0] == [Decimal("0.3"), Decimal("123456789.5")]
    assert book.profile().columns[1].total.quantize(Decimal("0.01")) == Decimal("123456789.50")


@pytest.mark.parametrize("stored", ["", 0])
def test_a_formula_that_was_never_calculated_is_blank_and_named(read, stored):
    book = read(xlsx(lambda sheet: sheet.write_formula("C3", "=C2*2", None, stored), Sales=SALES))
    assert table(book)[1][2] is None
    assert "Formulas with no stored value are read as blank: 1 (C3)" in book.sheet().notes[0]


def test_a_calculated_zero_is_a_value_and_an_error_is_named(read):
    def fill(sheet):
        for row, value in enumerate([0, 5, "#DIV/0!"], 1):
            sheet.write_formula(row, 1, "=1", None, value)

    book = read(xlsx(fill, Sales=[["a", "b"], [7], [8], [9]]))
    assert table(book) == [[7, 0], [8, 5], [9, None]]
    assert "line 4 has '#DIV/0!'" in book.sheet().columns[1].notes[0]


def test_a_percentage_keeps_its_sign_in_the_text(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("B1", ["share", 0.01234, 1], workbook.add_format({"num_format": "0.0%"}))
    rows = [(row.values["share"], row.text["share"]) for row in read(content.getvalue()).rows()]
    assert rows == [(Decimal("0.01234"), "1.234%"), (1, "100%")]
