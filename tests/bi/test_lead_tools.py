import csv
import io
import json
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from math import isnan
from xml.etree import ElementTree

import duckdb
import pytest
from python_calamine import CalamineWorkbook

from greenroom import Scope, ToolContext, ToolError
from greenroom.teams.bi.charts.drawing import notes_on
from greenroom.teams.bi.charts.plan import plan_chart
from greenroom.teams.bi.knowledge import KnowledgeFolder
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.tools import knowledge_tools, result_tools
from tests.tools.calling import call

SCOPE = Scope("acme", "s1")
CONTEXT = ToolContext(deps=None, scope=SCOPE)
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "{=1+1}", "<r><t>x</t></r>"]


@pytest.fixture
def use(store):
    tools = {tool.name: tool for tool in result_tools(lambda scope: store)}

    async def use(tool, rows, /, columns="xy", cut=None, **arguments):
        handle = re.search(r"result-\d+", Rows(tuple(columns), rows, cut).publish(store, SCOPE))[0]
        said = await call(tools[tool], context=CONTEXT, handle=handle, **arguments)
        return said, store.of_session(SCOPE)[-1].path.read_bytes()

    return use


@pytest.mark.parametrize("kind", ["bar", "line", "area", "scatter", "pie"])
async def test_each_kind_of_chart_is_saved_as_png_and_svg(use, store, kind):
    rows = [("2025-01", Decimal("1.5")), ("2025-02", None), ("2025-03", 4)]
    said, svg = await use("draw_chart", rows, kind=kind, x="x", y="y", title="Sales / month")
    assert said == "Saved sales-month.png and sales-month.svg. Empty values not drawn: 1."
    assert store.get(SCOPE, "sales-month.png").path.read_bytes().startswith(b"\x89PNG")
    assert b"Sales / month" in svg


@pytest.mark.parametrize("kind", ["bar", "line", "pie"])
async def test_labels_are_neither_markup_nor_mathematics(use, kind):
    label = "$\\no$ --><script>\x01"
    rows = [(label, 1), ("a long name " * 30, 2)]
    _, svg = await use("draw_chart", rows, (label, "y"), kind=kind, x=label, y="y")
    assert not [node for node in ElementTree.fromstring(svg).iter() if "script" in node.tag]


@pytest.mark.parametrize("kind", ["area", "scatter"])
async def test_split_by_draws_a_series_for_each_value(use, kind):
    rows = [(year, 1, name) for year in (2024, 2025) for name in ("north", "_south")]
    _, svg = await use("draw_chart", rows, "xyz", kind=kind, x="x", y="y", split_by="z")
    assert b"north" in svg
    assert b"_south" in svg


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stacked_bar", "heatmap", "histogram"])
async def test_the_kinds_that_compare_groups_name_each(use, kind):
    rows = [(2024, 1, "north"), (2024, -2, "south"), (2025, None, "north"), (2025, 4, "south")]
    axes = {"x": "y"} if kind == "histogram" else {"x": "x", "y": "y"}
    _, svg = await use("draw_chart", rows, "xyz", kind=kind, split_by="z", **axes)
    assert b"north" in svg
    assert b"south" in svg


def test_a_histogram_counts_every_value_once_between_round_edges():
    values = [Decimal(n) / 10 for n in (0, 1, 2, 3, 3, 3, 7)]
    plan = plan_chart(Rows(("x",), [(value,) for value in (*values, None)]), "histogram", "x", [])
    assert dict(zip(plan.labels, plan.series["rows"], strict=True))["0.3 to 0.4"] == 3
    assert (sum(plan.series["rows"]), plan.notes) == (7, ("Empty values not drawn: 1.",))
    assert plan_chart(Rows(("x",), [(5,)]), "histogram", "x", []).series == {"rows": [1]}


def test_a_character_that_no_font_has_is_reported():
    plan = plan_chart(Rows(("x", "y"), [("Zoë \U00013000", 1)]), "bar", "x", ["y"])
    assert "No installed font has 1 of the characters" in notes_on(plan, "Sales")[0]


def test_lines_run_in_order_of_time_and_bars_in_the_order_of_the_query():
    result = Rows(("x", "y"), [("2025-03-01", 3), (None, 9), ("2025-01-01 00:00:00", -1)])
    line, bars = (plan_chart(result, kind, "X", ["y"]) for kind in ("line", "bar"))
    assert (line.series["y"], line.notes) == ([-1, 3], ("Rows with no X not drawn: 1.",))
    assert bars.labels == ["2025-03-01", "(empty)", "2025-01-01"]


def test_a_group_without_a_row_leaves_a_gap():
    result = Rows(("x", "y", "z"), [(2, 20, "a"), (1, 5, "b"), (2, 6, "b")])
    series = plan_chart(result, "bar", "x", ["y"], "z").series
    assert isnan(series["a"][0])
    assert (series["a"][1], series["b"]) == (20, [5, 6])


def test_a_pie_groups_its_smallest_slices_and_keeps_the_total():
    plan = plan_chart(Rows(("x", "y"), [(f"n{n}", n) for n in range(30)]), "pie", "x", ["y"])
    assert (plan.labels[-1], sum(plan.series["y"])) == ("21 others", sum(range(30)))
    assert plan.notes == ("The 21 smallest values share one slice.",)


@pytest.mark.parametrize(
    ("rows", "arguments", "problem"),
    [
        ([], {}, "no values"),
        ([("a", None)], {}, "no values"),
        ([("a", "many")], {}, "y needs numbers"),
        ([("a", "Infinity")], {}, "too large"),
        ([("a", 1)], {"y": "total"}, r'it has \["x", "y"\]'),
        ([("a", 1)], {"y": []}, "one y column"),
        ([("a", 1), ("b", -1)], {"kind": "pie"}, "negative"),
        ([("a", 1)], {"kind": "scatter"}, "numbers or dates"),
        ([(1, 1), (1, 2)], {"kind": "line"}, "repeats"),
        ([("a", 1), ("a", 2)], {}, "'x' repeats"),
        ([("a", 1), ("a ", 2)], {"kind": "pie"}, "'x' repeats"),
        ([("a", 1)], {"kind": "heatmap"}, "needs a column in split_by"),
        ([(1, 1)], {"kind": "histogram"}, "leave out y"),
        ([(1, 1), (1, 1)], {"split_by": "y"}, "aggregate"),
        ([(f"n{n}", n) for n in range(61)], {}, "limit is 60"),
    ],
)
async def test_a_chart_that_would_mislead_is_refused_with_the_reason(use, rows, arguments, problem):
    with pytest.raises(ToolError, match=problem):
        await use("draw_chart", rows, **{"kind": "bar", "x": "x", "y": "y", **arguments})


async def test_a_cut_result_is_neither_charted_nor_exported(use, store):
    with pytest.raises(ToolError, match="cut at the limit of 1 rows"):
        await use("draw_chart", [("a", 1)], cut="1 rows", kind="bar", x="x", y="y")
    with pytest.raises(ToolError, match="cut at the limit of 1 rows"):
        await use("export", [("a", 1)], cut="1 rows")
    assert {artifact.kind for artifact in store.of_session(SCOPE)} == {"result"}


async def test_csv_keeps_digits_and_disarms_formulas(use):
    rows = [(text, Decimal("-0.10")) for text in [*FORMULAS[:6], 'Zoë, "Z"\nB', "-5", None]]
    said, content = await use("export", rows, ("=x", "y"), name="../Q1 sales.csv")
    header, *body = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert (said, header) == ("Saved q1-sales.csv. Rows: 9.", ["'=x", "y"])
    assert [x for x, _ in body] == [*(f"'{f}" for f in FORMULAS[:6]), 'Zoë, "Z"\nB', "-5", ""]
    assert {y for _, y in body} == {"-0.10"}


async def test_xlsx_text_stays_text(use):
    _, content = await use("export", [(text,) for text in FORMULAS], ["=x"], format="xlsx")
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0)
    assert sheet.to_python() == [[text] for text in ("=x", *FORMULAS)]
    assert b"<f" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


async def test_xlsx_has_real_numbers_and_dates_where_they_fit(use):
    row = (
        Decimal("49.62"),
        2**63,
        "007",
        "2025-01-31",
        "2025-01-31 10:30:00",
        "1850-01-01",
        None,
        True,
    )
    _, content = await use("export", [row], "abcdefgh", format="xlsx")
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0)
    moments = [date(2025, 1, 31), datetime(2025, 1, 31, 10, 30)]
    assert sheet.to_python()[1] == [49.62, str(2**63), "007", *moments, "1850-01-01", "", True]
    with pytest.raises(ToolError, match="export as csv"):
        await use("export", [("a" * 40_000, 1)], format="xlsx")


async def test_parquet_and_json_keep_types_and_every_digit(use, store):
    wide = Decimal("12345678901234567890.123456789")
    rows = [(wide, "007", "2025-01-31", True, 2**60), (None, 'Zoë "Z"', None, False, 1)]
    _, content = await use("export", rows, "abcde", format="json")
    assert [tuple(row.values()) for row in json.loads(content, parse_float=Decimal)] == rows
    await use("export", rows, "abcde", format="parquet")
    with duckdb.connect() as connection:
        read = connection.read_parquet(str(store.get(SCOPE, "export.parquet").path)).fetchall()
    assert read == [(wide, "007", date(2025, 1, 31), True, 2**60), rows[1]]


async def test_a_workbook_has_a_formatted_sheet_for_each_result(store):
    [*_, export_workbook] = result_tools(lambda scope: store)
    handle = Rows(("year", "share"), [(2025, Decimal("0.25"))]).save(store, SCOPE)
    sheets = [{"name": "Q1/Q2: sales", "handle": handle, "formats": {"Share": "percent"}}] * 2
    said = await call(export_workbook, context=CONTEXT, sheets=sheets, name="Sales")
    assert said == "Saved sales.xlsx. Rows by sheet: 1, 1."
    book = CalamineWorkbook.from_path(path := store.get(SCOPE, "sales.xlsx").path)
    assert book.sheet_names == ["Q1 Q2 sales", "Q1 Q2 sales 2"]
    assert book.get_sheet_by_index(1).to_python() == [["year", "share"], [2025, 0.25]]
    assert b'formatCode="0.0%"' in zipfile.ZipFile(path).read("xl/styles.xml")
    with pytest.raises(ToolError, match="percentages already"):
        await call(
            export_workbook, context=CONTEXT, sheets=[sheets[0] | {"formats": {"year": "percent"}}]
        )


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/terms.md").write_bytes(
        "\ufeff# Churn\r\nA café with no order for 90 days.\r\n\r\n"
        "# Net revenue\r\nSales less refunds, before churn.\r\n".encode()
    )
    return tmp_path / "notes"


async def test_search_ranks_passages_and_takes_any_words(notes):
    [kb_search] = knowledge_tools(lambda scope: KnowledgeFolder(notes))
    found = await call(kb_search, query='What\'s "churned" AND (NEAR* -x: ?')
    assert found.startswith("[terms.md] Churn\nA café with no order for 90 days.\n\n[terms.md] Net")
    assert "90 days" in await call(kb_search, query="cafes")
    for query in ("zebra", "", "?"):
        assert await call(kb_search, query=query) == "Nothing matches those words."


def test_search_follows_changes_and_reaches_the_end_of_a_long_file(notes):
    folder = KnowledgeFolder(notes)
    assert folder.search("churn")
    (notes / "terms.md").unlink()
    (notes / "long.txt").write_text("filler " * 5000 + "x" * 5000 + " margin")
    [passage] = folder.search("churn margin")
    assert passage.text.endswith("margin")
    assert len(passage.text) < 1_300


def test_search_reads_no_hidden_file_and_follows_no_link_out(notes):
    (notes.parent / "other.md").write_text("payroll")
    (notes / "link.md").symlink_to(notes.parent / "other.md")
    (notes / ".draft.md").write_text("payroll")
    assert KnowledgeFolder(notes).search("payroll") == []
