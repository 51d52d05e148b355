from datetime import date, datetime
from decimal import Decimal

import pytest

from greenroom.tools.spreadsheet import Ambiguous
from tests.spreadsheet.files import table


def side_by_side(columns):
    """One file for many cases, since each reading takes a moment."""
    lines = [[f"case{index}" for index in range(len(columns))], *zip(*columns, strict=True)]
    return "\n".join(";".join(line) for line in lines)


def test_a_number_is_the_same_however_it_is_spelled(read):
    spellings = [
        ("1234.5", "-20"),
        ("1234,5", "-20"),
        ("1,234.50", "(20.00)"),
        ("1.234,50", "20,00-"),
        ("1\u202f234,5", "\u221220"),
        ("1'234.5", "-20"),
        ("$1,234.50", "-$20"),
        ("$ 1,234.50", "($20)"),
        ("1.234,50 €", "-20 €"),
        ("EUR 1234.5", "EUR -20"),
        ("1234.5 kg", "-20 kg"),
        ("1.2345E+03", "-2e1"),
        ("+1234.5", "-\uff12\uff10"),
        ("123450%", "-2000 %"),
    ]
    book = read(side_by_side(spellings))
    assert table(book) == [[Decimal("1234.5")] * 14, [-20] * 14]
    units = [column.unit for column in book.sheet().columns]
    assert units[5:11] == [None, "$", "$", "€", "EUR", "kg"]


def test_a_date_is_the_same_however_it_is_spelled(read):
    spellings = [
        ("2024-01-31", "2024-02-01"),
        ("2024/1/31", "2024/2/1"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/24", "2/1/24"),
        ("31.01.2024", "1.2.2024"),
        ("31-Jan-24", "1 February 2024"),
        ("January 31st, 2024", "Feb. 1, 2024"),
        ("2024-01-31 00:00:00", "1 Feb 2024"),
    ]
    assert table(read(side_by_side(spellings))) == [[date(2024, 1, 31)] * 8, [date(2024, 2, 1)] * 8]


def test_times_are_kept_and_offsets_become_utc(read):
    spellings = ["2024-01-31T15:04", "1/31/2024 3:04 PM", "31.01.2024 15:04:00.000"]
    spellings += ["2024-01-31T17:04:00+02:00", "2024-01-31 15:04:00Z"]
    book = read(side_by_side([[each] for each in spellings]))
    assert table(book) == [[datetime(2024, 1, 31, 15, 4)] * 5]


def test_digits_are_never_lost(read):
    wide = "12345678901234567890.123456789012345678"
    columns = [("00501", "10115"), (wide, "0.1"), ("9007199254740993", "1"), ("9" * 40, "1")]
    columns += [("+4915112345678", "+4915112345679"), ("10.50", "3.00")]
    first, _ = table(read(side_by_side(columns)))
    assert first[:5] == ["00501", Decimal(wide), 9007199254740993, "9" * 40, "+4915112345678"]
    assert str(first[5]) == "10.50"


def test_text_that_resembles_figures_stays_text(read):
    columns = [
        ("1.10.100", "1.2.3"),
        ("10.0.0.1", "192.168.100.200"),
        ("45-67-89", "33-44-55"),
        ("NA", "None"),
        ("5 kg", "3 lb"),
        ("$5", "€3"),
        ("3 million", "4"),
        ("1e999", "2e999"),
    ]
    assert table(read(side_by_side(columns))) == [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize(
    ("cell", "option", "answers"),
    [
        ("1.234", "decimal_mark", {".": Decimal("1.234"), ",": 1234}),
        ("1,234", "decimal_mark", {".": 1234, ",": Decimal("1.234")}),
        (
            "01/02/2024",
            "date_order",
            {"day-first": date(2024, 2, 1), "month-first": date(2024, 1, 2)},
        ),
    ],
)
def test_an_ambiguous_value_names_its_line_and_the_option_that_settles_it(
    read, cell, option, answers
):
    content = f"name;value\nAnn;{cell}\n"
    book = read(content)
    with pytest.raises(Ambiguous, match=f"'value': line 2 has '{cell}'.*{option}"):
        book.rows()
    assert next(book.rows(strict=False)).values["value"] == cell
    for answer, meaning in answers.items():
        assert table(read(content, **{option: answer})) == [["Ann", meaning]]


def test_the_rest_of_the_sheet_settles_a_value_and_says_so(read):
    book = read("price;units;from;to\n2,5;1.200;31/01/2024;01/02/2024\n")
    assert table(book) == [[Decimal("2.5"), 1200, date(2024, 1, 31), date(2024, 2, 1)]]
    assert '"," is taken as the decimal mark' in book.sheet().columns[1].notes[0]


def test_a_column_that_contradicts_itself_settles_nothing(read):
    with pytest.raises(Ambiguous, match="line 4"):
        read("day\n31/01/2024\n01/31/2024\n01/02/2024\n").rows()


def test_a_cell_that_does_not_fit_keeps_its_text_and_is_reported(read):
    book = read(
        "n,day,ok\n1,2024-01-01,TRUE\n#REF!,2024-02-30,false\nabout 3,2024-01-03,?\n4,,maybe\n"
    )
    assert table(book)[1:] == [
        [None, "2024-02-30", False],
        ["about 3", date(2024, 1, 3), None],
        [4, None, "maybe"],
    ]
    number, day, _ = book.sheet().columns
    assert "line 4 has 'about 3'" in number.notes[0]
    assert "no such date" in day.notes[0]


def test_text_columns_are_left_as_written(read):
    assert table(read("Version\n1.10\n1.1\n", text_columns=("version",))) == [["1.10"], ["1.1"]]


def test_many_columns_of_irregular_cells_stay_aligned(read):
    columns = [(f"${index}", "n/a", f"({index})") for index in range(45)]
    assert table(read(side_by_side(columns))) == [
        list(range(45)),
        [None] * 45,
        [-index for index in range(45)],
    ]


def test_a_profile_counts_blanks_duplicates_and_outliers(read):
    rows = ["a,10.5", "b,11", "a,10.50", "c,", "d,12", "e,9000", "f,13", "g,x", "g,y", "h,9"]
    profile = read("\n".join(["name,amount", *rows])).profile()
    name, amount = profile.columns
    assert (profile.duplicates, profile.duplicate_lines) == (1, ((2, 4),))
    assert (name.distinct, name.commonest) == (8, (("a", 2), ("g", 2)))
    assert (amount.blanks, amount.minimum, amount.total) == (3, 9, 9066)
    assert (amount.outliers, amount.farthest) == (1, ((7, 9000),))


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("OrderDate", ["45322", "45323"], [date(2024, 1, 31), date(2024, 2, 1)]),
        ("created_at", ["45322.5", "45323"], [datetime(2024, 1, 31, 12), datetime(2024, 2, 1)]),
        ("Date", ["20240131", "20240201"], [date(2024, 1, 31), date(2024, 2, 1)]),
        ("Due", ["2024-01-31", "2024-01-31", "45322"], [date(2024, 1, 31)] * 3),
        ("Due", ["Wednesday, January 31, 2024", "Wed 31 Jan 2024"], [date(2024, 1, 31)] * 2),
        ("Sales to date", ["45322", "45323"], [45322, 45323]),
        ("candidate", ["45322", "45323"], [45322, 45323]),
        ("Date", ["2023", "45323"], [2023, 45323]),
    ],
)
def test_numbers_are_dates_only_where_the_column_says_so(read, name, cells, values):
    book = read(f"who;{name}\n" + "".join(f"Ann;{cell}\n" for cell in cells))
    assert [row.values[name] for row in book.rows()] == values


def test_an_amount_has_the_sign_that_the_bank_meant(read):
    spellings = [
        ("1,234.50 CR", "20.00 DR"),
        ("1234.50Cr", "20.00Dr."),
        ("$1,234.50", "$20.00 DR"),
        ("1234.50", "20.00 CR"),
        ("CR 1234.50", "DR 20.00"),
        ("1.234,50 H", "20,00 S"),
        ("1.234,50+", "20,00 -"),
        ("+ 1.234,50 €", "- 20,00 €"),
        ("1.234,50 €", "20,00 €-"),
        ("$   1,234.50", "$   ( 20.00 )"),
        ("1234.50", "<20.00>"),
        ("kr. 1.234,50", "kr. -20,-"),
        ("Rs.1,234.50", "-Rs. 20"),
        ("R 1 234,50", "-R 20,00"),
        ("SEK 1234.50", "-20SEK"),
        ("1234.5", "▲20"),
    ]
    book = read(side_by_side(spellings))
    assert table(book) == [[Decimal("1234.5")] * 16, [-20] * 16]
    assert "marked DR are read as negative" in book.sheet().columns[0].notes[0]


def test_a_label_that_starts_with_a_number_stays_text(read):
    names = "a;b;c;d;e;f;Unit;Age group"
    rows = [
        "000 Hours;$000;5 May;9 am;1E5;R 101;1000 tonnes;5 years",
        "000 Hours;$000;6 May;10 am;12E3;R 102;1000 tonnes;6 years",
    ]
    assert table(read("\n".join([names, *rows]))) == [row.split(";") for row in rows]
