import io
import re
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import docx
import pytest
from pypdf import PdfReader

from greenroom import Runtime, Scope
from greenroom.teams.bi import ArtifactStore, BiTeam, sample
from greenroom.teams.bi.reports.content import Table, blocks_of
from greenroom.teams.bi.rows import Rows
from greenroom.testing import ScriptedModel, call
from tests.spreadsheet.files import xlsx

SCOPE = Scope("acme", "s1")
MARKUP = '<img src="x"/> & ![a](http://x/a.png) {{ 7 }}'


def repeat(request):
    return request.messages[-1].text


def task(agent, prompt):
    return call("task", subagent_type=agent, prompt=prompt, description="Ask")


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(" ".join(p.extract_text() for p in PdfReader(path).pages).split())
    if path.suffix == ".docx":
        document = docx.Document(io.BytesIO(path.read_bytes()))
        cells = [cell for table in document.tables for row in table.rows for cell in row.cells]
        return " ".join(each.text for each in (*document.paragraphs, *cells))
    return re.sub(r"<[^>]*>", "", path.read_text()).replace("&lt;", "<").replace("&gt;", ">")


async def write(store, *sections, format="html", before=(), prompt="A report"):
    report = call("write_report", title="Sales", format=format, sections=list(sections))
    model = ScriptedModel([*before, report, "Done."])
    async with Runtime(model=model) as rt:
        BiTeam(artifacts=store).install(rt)
        await rt.run("report-agent", prompt, tenant="acme", session="s1")
    return repeat(model.requests[-1])


@pytest.mark.slow
@pytest.mark.parametrize("format", ["html", "pdf", "docx"])
async def test_each_format_has_the_text_table_chart_and_sql_and_no_markup_of_the_models(
    store, format
):
    rows = [(MARKUP, Decimal("1234.5")), ("Zoë\x01", 7)]
    Rows(("name", "net_sales"), rows, sql="SELECT 1 WHERE 2 < 3").save(store, SCOPE)
    chart = call("draw_chart", handle="result-1", kind="bar", x="name", y="net_sales", title="Net")
    section = {
        "heading": "Top",
        "text": f"- **Up** {MARKUP}",
        "table": "result-1",
        "chart": "net.svg",
    }
    assert await write(store, section, format=format, before=[chart]) == f"Saved sales.{format}."
    path = store.get(SCOPE, f"sales.{format}").path
    for expected in ("Top", "Up <img", "Net sales", "1,234.50", "Zoë", "SELECT 1 WHERE 2 < 3"):
        assert expected in text_of(path)
    if format == "html":
        assert re.findall(r'(?:src|href)="(.{10})', path.read_text()) == ["data:image"]
    else:
        pictures = (
            PdfReader(path).pages[0].images
            if format == "pdf"
            else docx.Document(path).inline_shapes
        )
        assert len(pictures) == 1


async def test_a_figure_that_no_result_holds_is_named_in_the_report_and_to_the_model(store):
    Rows(("sales",), [(Decimal("13542.02"),)], sql="SELECT the_total").save(store, SCOPE)
    section = {"heading": "Summary", "text": "Sales were 13,500 in 2025, up 17%."}
    twice = [call("write_report", title="Draft", format="html", sections=[section])]
    said = await write(store, section, before=twice, prompt="Report on 2025")
    assert "Summary: Not found in the query results: 17%." in said
    text = text_of(store.get(SCOPE, "sales.html").path)
    assert "Not found in the query results: 17%." in text
    assert "SELECT the_total" in text


@pytest.mark.parametrize(
    ("section", "problem"),
    [
        ({"text": "| a | b |\n|---|---|\n| 1 | 2 |"}, "give its handle"),
        ({"table": "result-1"}, "is incomplete"),
        ({"table": "result-9"}, "no artifact 'result-9'"),
        ({"chart": "upload.png"}, "not a chart"),
    ],
)
async def test_a_section_that_would_mislead_is_refused(store, section, problem):
    Rows(("n",), [(1,)], "1 rows").save(store, SCOPE)
    store.save(SCOPE, "upload.png", b"x")
    assert problem in await write(store, {"heading": "A", **section})


def test_a_table_groups_amounts_but_not_ids_and_says_what_it_leaves_out():
    row = (12345, 2025, 12345, Decimal("2.345"), Decimal("0.000123"), "2025-01-31 00:00:00", None)
    table = Table.of(Rows(("OrderId", "year", "paid", "d", "e", "f", "g"), [row] * 201), "")
    assert table.rows[0] == ("12345", "2025", "12,345", "2.35", "0.000123", "2025-01-31", "\u2013")
    assert table.caption.startswith("The first 200 of 201 rows.")


async def test_a_result_and_a_chart_that_release_0_1_0_stored_can_go_in_a_report(tmp_path):
    shutil.copytree(Path(__file__).with_name("fixtures") / "artifacts-0.1.0", tmp_path / "old")
    store = ArtifactStore(tmp_path / "old", retention=None)
    said = await write(store, {"heading": "Old", "table": "result-1", "chart": "old.png"})
    assert said == "Saved sales.html."
    text = text_of(store.get(SCOPE, "sales.html").path)
    assert "1,234.50" in text
    assert "Its SQL was not recorded" in text


@pytest.mark.slow
async def test_one_request_gives_a_pdf_of_a_database_against_a_workbook(store, tmp_path):
    url = sample.write_database(tmp_path / "sales.db")
    monthly = "SELECT substr(sold_on, 1, 7) AS month, sum(amount) AS sales FROM sales GROUP BY 1"
    by_country = """SELECT country, round(sum(amount), 2) AS sales
        FROM sales JOIN customers ON customers.id = customer_id GROUP BY country"""
    with closing(sqlite3.connect(tmp_path / "sales.db")) as plain:
        actual = dict(plain.execute(by_country))
        months = plain.execute(monthly).fetchall()
    targets = [[country, 10_000] for country in (*actual, "Atlantis")]
    store.save(
        SCOPE, "targets.xlsx", xlsx(Targets=[["Targets"], [], ["Country", "Target"], *targets])
    )
    gaps = """SELECT r.country, sales, Target, sales - Target AS gap
        FROM "result-2" r JOIN "targets.xlsx" USING (country) ORDER BY gap"""
    worst = min(actual, key=actual.get)
    sections = [
        {"heading": "Monthly sales", "chart": "monthly-sales.png"},
        {"heading": "Gaps", "text": f"{worst} sold {actual[worst]:,.2f}.", "table": "result-3"},
        {"heading": "Data quality", "text": "1 target has no customers.", "table": "result-5"},
    ]
    known = {"column": "Country", "table": "customers", "table_column": "country"}
    script = {
        "bi-lead": [task("report-agent", "Sales against targets, as a PDF"), repeat],
        "report-agent": [
            task("sql-analyst", monthly),
            task("sql-analyst", by_country),
            call("artifact_reader", sql=gaps),
            task("validation-agent", "Check the targets"),
            call(
                "draw_chart",
                handle="result-1",
                kind="line",
                x="month",
                y="sales",
                title="Monthly sales",
            ),
            call("write_report", title="Sales against targets", format="pdf", sections=sections),
            repeat,
        ],
        "sql-analyst": lambda request: f"```sql\n{request.messages[-1].text}\n```",
        "validation-agent": [
            call("validate_data", source="targets.xlsx", unique=["Country"], references=[known]),
            repeat,
        ],
    }
    async with Runtime(model=(model := ScriptedModel(script))) as rt:
        BiTeam(database=url, artifacts=store).install(rt)
        result = await rt.run(
            "bi-lead", "Sales against targets, as a PDF", tenant="acme", session="s1"
        )

    assert result.output == "Saved sales-against-targets.pdf."
    path = store.get(SCOPE, "sales-against-targets.pdf").path
    text = text_of(path)
    for country, sales in actual.items():
        assert f"{country} {sales:,.2f} 10,000 {sales - 10_000:,.2f}" in text
    assert f"Country not in customers 1 {len(targets)}" in text
    for sql in (monthly, by_country, gaps):
        assert " ".join(sql.split()) in text
    drawn = Rows.load(store, SCOPE, "result-1").rows
    assert [(month, float(n)) for month, n in drawn] == [(m, pytest.approx(n)) for m, n in months]
    assert len(PdfReader(path).pages[0].images) == 1
    assert (
        '"Country" text, "Target" integer'
        in model.requests_from("report-agent")[0].messages[0].text
    )


def test_arithmetic_in_text_keeps_its_signs():
    blocks = blocks_of("price*qty - cost*qty is **gross** (`a*b`)\n- 5% in May\n+ 3% in June")
    texts = ["".join(span.text for span in block.spans) for block in blocks]
    assert texts == ["price*qty - cost*qty is gross (a*b)", "-5% in May", "+3% in June"]
