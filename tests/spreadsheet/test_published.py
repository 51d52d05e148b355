"""Layouts of the kinds that statistics offices and banks publish. These need no database."""

import csv
import random

import pytest

from greenroom.tools.spreadsheet import Ambiguous, ReadOptions
from greenroom.tools.spreadsheet.grid import RawSheet, Remaining, write_grid
from greenroom.tools.spreadsheet.layout import find_layout
from tests.spreadsheet.files import table

STATES = "State,Code,Students\nNorth,NO,120\nSouth,SO,80\nWest,WE,45\n"
SERIES = "".join(f"{1990 + n}-03-01,{n}.5,{'' if n < 4 else 7}\n" for n in range(6))
REGIONS = "North,10,11\nSouth,20,21\nWest,30,31\n"


@pytest.fixture
def find(tmp_path):
    def find(text, **options):
        lines = enumerate(csv.reader(text.splitlines()), 1)
        room = Remaining(10**6, 100, 10**6)
        grid = write_grid(RawSheet("t", lines), tmp_path / "grid", room, None)
        layout = find_layout(grid, "t", ReadOptions(**options))
        rows = [n for n, line in enumerate(text.splitlines(), 1) if line.strip(",")]
        rows = [n for n in rows if layout.first <= n <= (layout.last or n)]
        return ",".join(layout.names), len(rows), "".join(filter(None, layout.questions))

    return find


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("Area,Sales,\nN,10,\nS,20,\nE,n/a,closed\nW,5,\nM,7,estimate", "Area,Sales,", 5),
        ("Area,Sales\nE,..,closed\nW,5,\nM,7,estimate", "Area,Sales,", 3),
        ("Area,Sales\nN,10\nS,20\nE,closed,see note\nW,5\nM,7,estimate", "Area,Sales,", 5),
        ("Land,Rate,Flag,Men,Flag\nA,1,,2,\nD,-,x,-,y\nE,1,,2,\nF,7,y,8,y", None, 4),
        (
            "name,city\nAnn,Oslo\nBo,Rome\nCy,Bern,a,b\nDi,Graz\nEd,Linz,c\nFay,Lund",
            "name,city,,",
            6,
        ),
        ("Ann,n/a,2.5\nBo,3,4.5\nCy,4,5.5", ",,", 3),
        ("Ann,USD 5\nBo,USD 6", ",", 2),
        ("31 Jan 2024,Ann\n1 Feb 2024,Bo", ",", 2),
        ("area,2023,2024\nN,1950,2010\nS,20,30\nW,40,50", None, 3),
        ("area,0-4,5-9\nN,19,20\nS,20,30", None, 2),
        ("area,Jan-24,Feb-24\nN,19,20\nS,20,30", None, 2),
        ("Source,Census\nUpdated,2024-01-02\n\n,2019,2020\n" + REGIONS, ",2019,2020", 3),
        ("Account,123456\nOpening,100.00\nClosing,20.00\n\n" + STATES, "State,Code,Students", 3),
    ],
)
def test_no_row_is_taken_for_the_header(find, text, names, rows):
    assert find(text) == (names or text.partition("\n")[0], rows, "")


@pytest.mark.parametrize(
    ("top", "body", "names"),
    [
        (
            ",A,B\nUnit,Index,Index\nMonth,3,3\nStart,1990-03-01,1994-03-01\nID,X1,X2",
            SERIES,
            ",A,B",
        ),
        (",A,B\nArt,roh,roh\nBasis,real,real\nAnzahl,6,2", SERIES, ",A,B"),
        (",A,B\nUnit,kg,kg\nMonth,3,3\nObservations,6,6\nID,X1,X2", SERIES, ",A,B"),
        ("Date,A,B\nObservations,6,2", SERIES, "Date,A,B"),
        (
            "Rates\nTitle,Cash,Bills\nFrequency,Daily,Daily\n\nSeries ID,F1,F2",
            SERIES,
            "Title,Cash,Bills",
        ),
        ("Back to Contents,Prices\nSourcekey,RW,RB\nDate,Texas,Brent", SERIES, "Date,Texas,Brent"),
        ("Date,A,B\nDatum,Erste,Zweite", SERIES, "Date,A,B"),
        ("Date,A,B\nSeasonally adjusted", SERIES, "Date,A,B"),
        ("Area,A,B\nBack to contents", REGIONS, "Area,A,B"),
        ("Area,A,B\nMore,https://example.org/a,https://example.org/b", REGIONS, "Area,A,B"),
        ("Area,A,B\nUnit,kg,kg\nSource,Till,Till\nBase,100,100\nCode,X1,X2", REGIONS, "Area,A,B"),
        ("Area,A,B\n,pcs,EUR\n,(net),(gross)\n(1),(2),(3)", REGIONS, "Area,A,B"),
        ("Area,A,B\n1,2,3", REGIONS, "Area,A,B"),
        ("TIME,2019,2020\nGEO (Labels),,", REGIONS, "TIME,2019,2020"),
        ("Area,Sales,\n,2023,2024", REGIONS, "Area,Sales 2023,Sales 2024"),
        ("Area,Staff,\n,Men,Women\n,%,%", REGIONS, "Area,Staff Men,Staff Women"),
    ],
)
def test_lines_between_the_names_and_the_rows_are_not_rows(find, top, body, names):
    assert find(f"{top}\n{body}") == (names, body.count("\n"), "")


@pytest.mark.parametrize(
    "footer",
    [
        "Note: a student may be counted twice.,,",
        "Source: the register",
        "* Provisional figure",
        "Figures are rounded to the nearest five",
        "(1) Includes the islands\nand the coast",
        "Notes\n" + "1. See the guide\n" * 30,
        "Source:,The register",
        "1,Includes pupils who are taught at home",
        "Total,,245\nSource: the register",
        "\nSpecial value\n:,not available",
        "© Statistics Office",
        "*Provisional",
        "p Provisional\nr Revised",
        "Source,The register\nLast updated,2024-01-01",
        "\nFlags:\nb,break in the series\ne,estimated\nf,forecast\np,provisional",
    ],
)
def test_footnotes_directly_under_the_rows_are_not_rows(find, footer):
    assert find(STATES + footer) == ("State,Code,Students", 3, "")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (STATES + "Bosnia and Herzegovina,,", 4),
        (STATES + "East,EA,", 4),
        ("Area,A,B\nEast,,\n" + REGIONS, 4),
        ("Area,A,B\nEast,closed,closed\n" + REGIONS, 4),
        ("Metric,A,B\nUnits,5,6\n" + REGIONS, 4),
        ("id,name,n\nTBD,Ann,5\n1,Bo,6\n2,Cy,7\n3,Di Lee Jr", 4),
        (
            "task,hours\nWrite the notes for the release,5\nSend the invoice to the new client",
            2,
        ),
        ("amount\npending\n5\n6\n7", 4),
    ],
)
def test_a_row_with_blanks_or_words_stays_a_row(find, text, rows):
    assert find(text)[1:] == (rows, "")


@pytest.mark.parametrize(
    ("text", "rows", "option", "line", "settled"),
    [
        ("Date,A,B\nWeight,60,40\n" + SERIES, 7, "first_line", 3, 6),
        ("Area,A,B\nGebiet,Erste,Zweite\n" + REGIONS, 4, "first_line", 3, 3),
        (STATES + "rounded to nearest five", 4, "last_line", 4, 3),
        (STATES + "1 Revised", 4, "last_line", 4, 3),
        ("Area,Sales\nN,pending,ask Bo,soon\nS,20\nW,5\nM,7,estimate", 4, "header_line", 1, 4),
        ("Area,Sales\nN,10\nE,closed,see note\nW,5\nM,7,estimate", 4, "header_line", 3, 2),
        ("Area,A,B\n" + REGIONS + "\nShop,C,D\n" + REGIONS, 7, "last_line", 4, 3),
    ],
)
def test_where_two_readings_remain_the_rows_stay_and_an_option_settles_it(
    find, text, rows, option, line, settled
):
    _, found, question = find(text)
    assert (found, option in question) == (rows, True)
    assert find(text, **{f"{option}s": {"t": line}})[1:] == (settled, "")


def test_a_row_with_a_figure_is_never_left_out_whatever_stands_beside_it(find):
    chance = random.Random(1)
    odd = ["", "n/a", "..", "closed", "see note", "x", "(3)"]
    for _ in range(150):
        figures, remarks, count = chance.randint(1, 3), chance.randint(0, 2), chance.randint(4, 9)
        lines = [["Area", *"ABC"[:figures]]]
        for number in range(count):
            cells = [str(chance.randint(10, 999)) for _ in range(figures)]
            if number % 3 == 1:
                cells[chance.randrange(figures)] = chance.choice(odd)
            beside = [chance.choice(["", "", "late", "p"]) for _ in range(remarks)]
            lines.append([f"Place {number}", *cells, *beside])
        text = "\n".join(map(",".join, lines))
        assert find(text)[1] == count, text


def test_a_table_that_is_left_out_above_is_asked_about(find):
    assert "another table: line 2" in find(f"Area,A,B\n{REGIONS}\nx,y,z,n\na,b,c,1\nd,e,f,2")[2]


def test_a_sheet_with_a_question_gives_no_rows_until_it_is_answered(read):
    content = STATES + "rounded to nearest five"
    with pytest.raises(Ambiguous, match=r"line 5 .* may be a footnote"):
        read(content).rows()
    assert table(read(content, last_lines={"sales": 4}))[-1] == ["West", "WE", 45]
