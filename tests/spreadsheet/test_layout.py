from decimal import Decimal

import pytest

from greenroom import InvalidInput
from tests.spreadsheet.files import names, table

HEADER, BODY = "name,units,amount\n", "Ann,1,2.5\nJosé,3,4.5\n"
CLEAN = HEADER + BODY

SAVED = {
    "semicolons": (CLEAN.replace(",", ";").replace(".", ","), [2, 3]),
    "tabs and old line ends": (CLEAN.replace(",", "\t").replace("\n", "\r"), [2, 3]),
    "byte-order mark and sep line": ("\ufeffsep=|\r\n" + CLEAN.replace(",", "|"), [3, 4]),
    "spaces and loose accents": (CLEAN.replace(",", " , ").replace("é", "e\u0301"), [2, 3]),
    "title and details": ("Sales, 2024\nExported:,2024-05-01\n\n" + CLEAN, [5, 6]),
    "empty rows and columns": (",,,\n,name,units,amount,\n\n,Ann,1,2.5\n \n,José,3,4.5", [4, 6]),
    "group names": (",Figures,\n" + CLEAN, [3, 4]),
    "units": (HEADER + ",pcs,EUR\n" + BODY, [3, 4]),
    "totals and a footnote": (CLEAN + "Total,4,7.0\n\nSource: the till\n", [2, 3]),
    "header repeated": (HEADER + "Ann,1,2.5\n" + HEADER + "José,3,4.5\n", [2, 4]),
}


@pytest.mark.parametrize(("content", "lines"), SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content, lines):
    book = read(content)
    assert names(book) == ["name", "units", "amount"]
    assert table(book) == [["Ann", 1, Decimal("2.5")], ["José", 3, Decimal("4.5")]]
    assert [row.line for row in book.rows()] == lines


def test_a_row_has_the_line_it_starts_on(read):
    rows = read('name,note\nAnn,"two\r\nlines"\nBo,one\n').rows()
    assert [(row.line, row.text["note"]) for row in rows] == [(2, "two\nlines"), (4, "one")]


def test_what_is_left_out_is_named_and_can_be_kept(read):
    content = "Fuel\n\nfirm,sales\nShell,4\nTotal,5\n"
    title, totals = read(content).sheet().notes
    assert "line 1 'Fuel'" in title
    assert "line 5 'Total | 5'" in totals
    assert table(read(content, keep_totals=True)) == [["Shell", 4], ["Total", 5]]


def test_totals_among_the_rows_are_kept_and_pointed_out(read):
    sheet = read("group,n\na,1\nSubtotal,1\nb,2\nSubtotal,2\n").sheet()
    assert sheet.row_count == 4
    assert "line 3 has 'Subtotal'" in sheet.notes[0]


@pytest.mark.parametrize(
    ("content", "expected", "count"),
    [
        ("Report\nregion,2023,2024\nNorth,5,6\n", ["region", "2023", "2024"], 1),
        (BODY, ["column_1", "column_2", "column_3"], 2),
        (",name\n0,Ann\n1,Bo\n", ["column_1", "name"], 2),
        ("name,city\nAnn,Oslo,moved\nBo,Rome\n", ["name", "city", "column_3"], 2),
        ("n,N,_line,line,c0\n1,2,3,4,5\n", ["n", "N_2", "_line_2", "line", "c0"], 1),
        (",Q1,,Q2,\nid,n,sum,n,sum\n7,1,2,3,4\n", ["id", "Q1 n", "Q1 sum", "Q2 n", "Q2 sum"], 1),
        ("Report,Sales\nRun,2024-05-01\n\nname,n\nAnn,1\nBo,2\n", ["name", "n"], 2),
        ("name,n\nAnn,1\n\nBo,unknown\nCy,2\n", ["name", "n"], 3),
        ("amount\n1,5\n2,25\n", ["amount"], 2),
        (HEADER, ["name", "units", "amount"], 0),
    ],
)
def test_every_column_gets_a_name_and_no_row_is_taken_for_one(read, content, expected, count):
    book = read(content)
    assert (names(book), book.sheet().row_count) == (expected, count)
    assert len(book.profile().columns) == len(expected)


def test_a_row_with_too_many_cells_is_pointed_out(read):
    _, amount, extra = read("name,amount\nAnn,1,234.50\nBo,5\n").sheet().columns
    assert (amount.stray, extra.stray) == (False, True)
    assert "slipped (line 2" in extra.notes[0]


def test_control_characters_cannot_pass_for_the_readers_own_marks(read):
    assert table(read("a,b\n\x1dinf,x\x1fy\0\n")) == [["inf", "x y"]]


def test_the_header_can_be_given(read):
    content = "size,10,20\nsmall,1,2\n"
    assert names(read(content, header_lines={"SALES": 1})) == ["size", "10", "20"]
    with pytest.raises(InvalidInput, match="line 9 cannot be the header"):
        read(content, header_lines={"sales": 9})


def test_other_encodings_are_asked_for_and_not_guessed(read):
    with pytest.raises(InvalidInput, match="give its encoding"):
        read(CLEAN.encode("cp1252"))
    assert table(read(CLEAN.encode("utf-16"), encoding="utf-16"))[1][0] == "José"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Smith, Ann", "Doe, Jo"], None),
        (["Fine", "Late; but fine", "Slow; 3 days"], None),
        (["1 High St, Leeds, UK", "2 Low Rd, York", "Box 5"], None),
        (["Fine"] * 300 + ["Late,but fine"], None),
        (['"Smith, Ann"', "Doe, Jo"], ["Smith, Ann", "Doe, Jo"]),
        (["1,234.50", "80.25"], [Decimal("1234.50"), Decimal("80.25")]),
        (["€ 1,50", "€ 8,00"], [Decimal("1.50"), Decimal("8.00")]),
    ],
)
def test_a_single_column_keeps_the_commas_that_nobody_quoted(read, cells, values):
    book = read("\n".join(["Entry", *cells]))
    assert (names(book), table(book)) == (["Entry"], [[value] for value in values or cells])


@pytest.mark.parametrize("rows", ["name, n\nAnn, 5", "name,n\nAnn,five", "\nname, n\nAnn, five"])
def test_a_title_over_a_table_is_not_taken_for_a_single_column(read, rows):
    assert names(read(f"Staff\n{rows}\n")) == ["name", "n"]


@pytest.mark.parametrize("label", ["", "All regions", "Total Sales"])
def test_a_last_row_that_sums_the_rest_is_pointed_out_whatever_its_label(read, label):
    rows = "region,n\nN,1.1\nS,2.2\nW,4\n"
    assert (
        "Line 5 counts as data, but may be a total" in read(f"{rows}{label},7.3").sheet().notes[0]
    )
    assert read(f"{rows}{label},7.4").sheet().notes == ()
