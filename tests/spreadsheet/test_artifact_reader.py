import asyncio
import threading
from decimal import Decimal

import pytest

from greenroom import Runtime, Scope, ToolContext, ToolError
from greenroom.teams.bi import ArtifactStore, BiTeam, Database
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.sheets import sheet_tools
from greenroom.testing import ScriptedModel, call
from greenroom.tools.spreadsheet import book
from tests.spreadsheet.files import xlsx
from tests.tools import calling

pytestmark = pytest.mark.slow

SCOPE = Scope("acme", "s1")
SALES = "id,amount\n" + "".join(f"{number},0.10\n" for number in range(1, 301))


@pytest.fixture
def store(tmp_path):
    store = ArtifactStore(tmp_path / "artifacts")
    store.save(SCOPE, "sales.csv", SALES.encode())
    return store


@pytest.fixture
def reader(store):
    def reader(name="sales.csv", *, context=None, **arguments):
        [tool] = sheet_tools(lambda _: store)  # Afresh, as in another process.
        context = context or ToolContext(deps=None, scope=SCOPE)
        return calling.call(tool, name=name, **arguments, context=context)

    return reader


async def test_the_first_page_has_the_sheets_a_profile_and_data_quality(store, reader):
    rows = [["name", "n"], ["a", 1], ["a", 1], ["b", "x"], ["c", 2], ["d", 900], ["e", 3]]
    store.save(SCOPE, "book.xlsx", xlsx(Sales=rows, Notes=[]))
    text = await reader("book.xlsx", limit=1)
    for expected in (
        '"Sales" (6 rows), "Notes" (empty)',
        '"n": integer; 4 distinct; 1 to 900; sum 907',
        "duplicate rows: 1 (line 3 repeats line 2)",
        '"n": blank in 1 of 6 rows',
        "mixed types: mostly numbers",
        "outliers: 1 (line 6 has 900)",
        'line 2: ["a", 1]',
    ):
        assert expected in text
    assert "No rows shown" in await reader("book.xlsx", sheet="Notes")
    assert '"book.xlsx"' in await reader(None)


async def test_pages_are_bounded_and_do_not_read_the_file_again(reader, monkeypatch):
    first = await reader(limit=10**30)
    assert "Rows 1 to 200 of 300" in first
    monkeypatch.delattr(book, "load")
    monkeypatch.delattr(book, "profile")
    assert await reader(limit=200) == first
    assert (await reader(offset=299)).endswith("line 301: [300, 0.10]")
    assert "No rows shown" in await reader(offset=10**30)


async def test_a_query_covers_every_row_and_gives_a_handle(store, reader):
    assert "handle result-1" in await reader(sql="SELECT sum(amount) FROM sales")
    assert Rows.load(store, SCOPE, "result-1").rows == [(Decimal("30.00"),)]


async def test_a_total_says_what_it_leaves_out(store, reader):
    store.save(SCOPE, "t.csv", b"name,n\na,1,000\nb,2\nc,lots\nTotal,3\n")
    text = await reader("t.csv", sql="SELECT sum(n) FROM t")
    assert "[3]" in text
    assert "slipped (line 2" in text
    assert "line 4 has 'lots'" in text
    assert "line 5 'Total | 3'" in text
    assert '["lots"]' in await reader("t.csv", sql="SELECT n FROM written.t WHERE _line = 4")


async def test_a_query_can_neither_write_nor_reach_a_file(reader, tmp_path):
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    for sql in (
        "DELETE FROM sales",
        f"FROM '{other}'",
        f"FROM read_csv('{other}')",
        f"COPY sales TO '{tmp_path}/out.csv'",
        f"ATTACH '{tmp_path}/host.duckdb'",
    ):
        with pytest.raises(ToolError, match='tables for sql: "sales"'):
            await reader(sql=sql)
    assert {path.name for path in tmp_path.iterdir()} == {"artifacts", "other.csv"}
    assert "[300]" in await reader(sql="SELECT count(*) FROM sales")


async def test_cancelling_interrupts_a_query(reader, monkeypatch):
    started, query = threading.Event(), Database.query
    monkeypatch.setattr(Database, "query", lambda *given: started.set() or query(*given))
    context = ToolContext(deps=None, scope=SCOPE)
    endless = "SELECT sum(a.id * range) FROM sales a, range(1000000000000)"
    running = asyncio.create_task(reader(sql=endless, context=context))
    await asyncio.to_thread(started.wait)
    context.cancelled.set()
    with pytest.raises(ToolError, match=r"(?i)interrupt"):
        await running


@pytest.mark.parametrize("scope", [Scope("other", "s1"), Scope("acme", "s2")])
async def test_an_attachment_belongs_to_one_tenant_and_session(reader, scope):
    with pytest.raises(ToolError, match="no artifact"):
        await reader(context=ToolContext(deps=None, scope=scope))


async def test_an_option_is_remembered_only_if_it_works(reader):
    with pytest.raises(ToolError, match="its columns are id, amount"):
        await reader(text_columns=["nope"])
    await reader(header_line=0)
    assert '"sales" (301 rows)' in await reader()
    assert '"sales" (300 rows)' in await reader(header_line=1)


async def test_the_analyst_asks_about_an_ambiguous_column_and_passes_the_answer_on(store):
    store.save(SCOPE, "eu.csv", b"name;amount\nAnn;1.200\nBo;2.500\n")
    total = "SELECT sum(amount) FROM eu"
    script = [
        call("artifact_reader", name="eu.csv", sql=total),
        call("ask_user_question", question="Is 1.200 twelve hundred?"),
        call("artifact_reader", name="eu.csv", sql=total, decimal_mark=","),
        lambda request: request.messages[-1].text,
    ]
    with ScriptedModel({"excel-analyst": script}) as model:
        async with Runtime(model=model) as rt:
            BiTeam(artifacts=store).install(rt)
            run = await rt.start("excel-analyst", "Total?", tenant="acme", session="s1")
            [pause] = (await run.result()).pauses
            await run.answer(pause.id, "Yes")
            assert "[3700]" in (await run.result()).unwrap()
    assert "AMBIGUOUS" in model.requests[1].messages[-1].text
    tools = {tool.name for tool in model.requests[0].tools}
    assert tools == {"artifact_reader", "ask_user_question"}


@pytest.mark.slow
async def test_one_query_joins_attachments_with_each_other_and_with_results(store, reader):
    store.save(SCOPE, "plan.xlsx", xlsx(Targets=[["id", "goal"], [1, 5], [2, 7], ["Total", 12]]))
    Rows(("id", "day"), [(1, "2025-01-31"), (2, "2025-02-28")]).save(store, SCOPE)
    tables = 'sales JOIN {} USING (id) JOIN "result-1" USING (id)'
    for name, plan in [
        ("sales.csv", "Targets"),
        (None, '"plan.xlsx".targets'),
        ("result-1", "plan"),
    ]:
        sql = f"SELECT sum(goal - amount), max(month(day)) FROM {tables.format(plan)}"
        text = await reader(name, sql=sql)
        assert "[11.80, 2]" in text
        assert '"plan.xlsx"."Targets": Left out below the table' in text
    assert set(Rows.load(store, SCOPE, "result-2").inputs) == {"sales.csv", "plan.xlsx", "result-1"}


@pytest.mark.slow
async def test_a_join_never_guesses_a_table_or_reads_a_part_of_one(store, reader):
    for name in ("a.xlsx", "b.xlsx"):
        store.save(SCOPE, name, xlsx(Sheet1=[["file"], [name]]))
    Rows(("n",), [(1,)], "1 rows").save(store, SCOPE)
    store.save(Scope("acme", "s2"), "other.csv", b"n\n1\n")
    for sql, problem in [
        ("FROM Sheet1", 'may be "a.xlsx"."Sheet1" or "b.xlsx"."Sheet1"'),
        ('FROM "result-1"', "result-1 is incomplete"),
        ("FROM other", "no such table: other"),
        ("FROM sales, _file_0.about.sheets", "no such table"),
    ]:
        with pytest.raises(ToolError, match=problem):
            await reader(None, sql=sql)
    assert '["b.xlsx"]' in await reader("b.xlsx", sql="SELECT file FROM Sheet1")


@pytest.mark.slow
async def test_a_line_with_two_readings_is_asked_about_and_the_answer_is_kept(store, reader):
    store.save(SCOPE, "t.csv", b"state,n\nN,1\nS,2\nrounded to nearest five\n")
    assert "AMBIGUOUS rows: line 4" in await reader("t.csv", sql="SELECT count(*) FROM t")
    await reader("t.csv", last_line=3)
    text = await reader("t.csv", sql="SELECT count(*) FROM t")
    assert ("[2]" in text, "AMBIGUOUS" in text) == (True, False)
