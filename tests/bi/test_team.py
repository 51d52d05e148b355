"""The team on a real runtime."""

import asyncio
import csv
import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from greenroom import Definition, InvalidInput, NotFound, Runtime, Scope, tool
from greenroom.teams.bi import BiTeam, Database, sample
from greenroom.testing import ScriptedModel, ScriptedServer, call
from tests.bi.databases import ENGINES, create

SCOPE = Scope("acme", "s1")
TOP_TEN = """
    SELECT name AS customer, sum(amount) AS sales
    FROM sales JOIN customers ON customers.id = customer_id GROUP BY name ORDER BY 2 DESC LIMIT 10
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def task(agent):
    return call("task", subagent_type=agent, prompt="Top 10 customers", description="Rank")


def repeat(request):
    return request.messages[-1].text


def tools_of(model, agent):
    return {spec.name: spec for spec in model.requests_from(agent)[0].tools}


def offered(model):
    spec = tools_of(model, "bi-lead").get("task")
    return set(spec.parameters["properties"]["subagent_type"]["enum"]) if spec else set()


async def run(team, model, agent="bi-lead", tenant="acme", prompt="Top 10 customers", **options):
    async with Runtime(model=model, **options) as rt:
        team.install(rt)
        return await rt.run(agent, prompt, tenant=tenant, session="s1")


@pytest.fixture
def shop(request):
    return create("sqlite", request)


@pytest.mark.parametrize("source", [*ENGINES, "workbook"])
async def test_every_source_gives_the_same_top_ten_and_a_chart(source, request, store, tmp_path):
    if source == "workbook":
        store.attach(SCOPE, sample.write_workbook(tmp_path / "sales.xlsx"))
        team, analyst = BiTeam(artifacts=store), "excel-analyst"
        sql = "SELECT Customer AS customer, sum(Amount) AS sales FROM Sales GROUP BY 1"
        steps = [
            call("artifact_reader", name="sales.xlsx"),
            call("artifact_reader", name="sales.xlsx", sql=f"{sql} ORDER BY 2 DESC LIMIT 10"),
        ]
    else:
        url = create(source, request, sample.script())
        team, analyst = BiTeam(database=url, artifacts=store), "sql-analyst"
        steps = [
            call("schema_list"),
            call("schema_describe", table="sales"),
            call("sql_execute", sql=TOP_TEN),
        ]
    chart = call("draw_chart", handle="result-1", kind="bar", x="customer", y="sales", title="Top")
    lead = [task(analyst), call("export", handle="result-1"), chart, repeat]
    with ScriptedModel({"bi-lead": lead, analyst: [*steps, repeat]}) as model:
        async with ScriptedServer(model) as server:
            result = await run(team, "scripted", base_url=server.base_url, api_key="none")

    totals = Counter()
    for sale in sample.sales():
        totals[sale.customer.name] += sale.amount
    seen = [line for line in repeat(model.requests_from("bi-lead")[1]).splitlines() if '["' in line]
    assert [tuple(json.loads(row, parse_float=Decimal)) for row in seen[1:]] == totals.most_common(
        10
    )
    _, *exported = csv.reader(store.get(SCOPE, "export.csv").path.read_text("utf-8").splitlines())
    assert [(name, Decimal(total)) for name, total in exported] == totals.most_common(10)
    assert result.output == "Saved top.png and top.svg."
    assert b"13,542.02" in store.get(SCOPE, "top.svg").path.read_bytes()


async def test_each_agent_has_exactly_its_own_tools(shop, store, tmp_path):
    @tool
    def refund() -> None:
        """One of the host's tools."""

    store.save(SCOPE, "sales.csv", b"a,b\nx,1\n")
    model = ScriptedModel(
        {"bi-lead": [[task("sql-analyst"), task("excel-analyst")], "."], "*": repeat}
    )
    team = BiTeam(database=shop, artifacts=store, knowledge=tmp_path)
    await run(team, model, prompt="Export the top 10 customers", tools=[refund])
    lead = {"task", "ask_user_question", "kb_search", "draw_chart", "export"}
    assert set(tools_of(model, "bi-lead")) == lead
    assert set(tools_of(model, "sql-analyst")) == {"schema_list", "schema_describe", "sql_execute"}
    assert set(tools_of(model, "excel-analyst")) == {"artifact_reader", "ask_user_question"}


async def test_an_agent_of_the_hosts_does_not_inherit_the_database(shop):
    model = ScriptedModel(["."])
    await run(BiTeam(database=shop), model, "clerk", definitions=[Definition(name="clerk")])
    assert "sql_execute" not in tools_of(model, "clerk")


@pytest.mark.parametrize(
    ("delegates", "more"), [((), set()), (["writer"], {"writer"}), ("*", {"writer", "cashier"})]
)
async def test_the_lead_is_offered_the_delegates_named_and_never_itself(shop, delegates, more):
    model, own = ScriptedModel(["."]), [Definition(name="writer"), Definition(name="cashier")]
    await run(BiTeam(database=shop, delegates=delegates), model, definitions=own)
    assert offered(model) == {"sql-analyst", *more}


async def test_an_agent_that_the_host_defined_is_kept(shop):
    model = ScriptedModel(["."])
    own = Definition(name="sql-analyst", prompt="Answer in French.", tools=["sql_execute"])
    await run(BiTeam(database=shop), model, "sql-analyst", definitions=[own])
    assert "French" in model.requests[0].messages[0].text
    assert set(tools_of(model, "sql-analyst")) == {"sql_execute"}


@pytest.mark.parametrize(
    ("tenant", "analysts"),
    [("acme", {"sql-analyst"}), ("globex", {"excel-analyst"}), ("initech", set())],
)
async def test_a_tenant_is_offered_the_analysts_it_has_data_for(shop, store, tenant, analysts):
    store.save(Scope("globex", "s1"), "sales.csv", b"a,b\nx,1\n")
    team = BiTeam(
        database=lambda scope: {"acme": shop}.get(scope.tenant),
        artifacts=lambda scope: {"globex": store}.get(scope.tenant),
    )
    model = ScriptedModel(["."])
    await run(team, model, tenant=tenant)
    assert offered(model) == analysts


async def test_each_tenant_reads_its_own_database(shop, tmp_path):
    urls = {"acme": shop, "globex": sample.write_database(tmp_path / "sales.db")}
    team = BiTeam(database=lambda scope: urls[scope.tenant])
    for tenant, has_staff in (("acme", True), ("globex", False)):
        result = await run(
            team, ScriptedModel([call("schema_list"), repeat]), "sql-analyst", tenant
        )
        assert ("staff" in result.output) == has_staff


async def test_a_handle_means_nothing_to_another_tenant(shop, store):
    team = BiTeam(database=shop, artifacts=store)
    await run(team, ScriptedModel([call("sql_execute", sql="SELECT 1"), "."]), "sql-analyst")
    for tenant, answer in (("globex", "no artifact 'result-1'"), ("acme", "Saved export.csv")):
        model = ScriptedModel([call("export", handle="result-1"), repeat])
        assert answer in (await run(team, model, tenant=tenant)).output


async def test_the_model_reads_a_database_error_and_a_cut(shop):
    queries = [call("sql_execute", sql=f"SELECT {name} FROM orders") for name in ("totl", "total")]
    model = ScriptedModel([*queries, repeat])
    result = await run(BiTeam(database=Database(shop, max_rows=2)), model, "sql-analyst")
    assert "no such column: totl" in repeat(model.requests[1])
    assert "INCOMPLETE: cut at the limit of 2 rows" in result.output


@pytest.mark.slow
async def test_the_model_is_not_told_where_an_unreachable_database_is(postgres_cluster):
    model = ScriptedModel([call("schema_list"), repeat])
    result = await run(BiTeam(database=f"{postgres_cluster}/absent"), model, "sql-analyst")
    assert "DatabaseUnreachable" in result.output
    assert "127.0.0.1" not in result.output


@pytest.mark.parametrize("ending", ["deadline", "cancel"])
async def test_the_deadline_and_cancel_end_the_query_itself(url, clock, ending):
    started, ended = threading.Event(), threading.Event()

    class Watched(Database):
        def query(self, *arguments):
            started.set()
            try:
                return super().query(*arguments)
            finally:
                ended.set()

    model = ScriptedModel([call("sql_execute", sql=ENDLESS), repeat])
    async with Runtime(model=model, clock=clock) as rt:
        BiTeam(database=Watched(url), query_timeout=5).install(rt)
        running = await rt.start("sql-analyst", "Count for ever")
        assert await asyncio.to_thread(started.wait, 60)
        await (clock.advance(5) if ending == "deadline" else running.cancel())
        result = await running.result()
    assert result.status == ("completed" if ending == "deadline" else "cancelled")
    assert await asyncio.to_thread(ended.wait, 60)


@pytest.mark.parametrize("ending", ["deadline", "cancel"])
async def test_a_spreadsheet_query_ends_as_a_database_query_does(ending, store, clock, monkeypatch):
    started, ended, query = threading.Event(), threading.Event(), Database.query

    def watched(*arguments):
        started.set()
        try:
            return query(*arguments)
        finally:
            ended.set()

    monkeypatch.setattr(Database, "query", watched)
    store.save(SCOPE, "sales.csv", b"a,b\nx,1\n")
    model = ScriptedModel([call("artifact_reader", sql=ENDLESS), repeat])
    async with Runtime(model=model, clock=clock) as rt:
        BiTeam(artifacts=store, query_timeout=5).install(rt)
        running = await rt.start("excel-analyst", "Count for ever", tenant="acme", session="s1")
        assert await asyncio.to_thread(started.wait, 60)
        await (clock.advance(5) if ending == "deadline" else running.cancel())
        result = await running.result()
    assert "limit of 5 s" in result.output if ending == "deadline" else result.status == "cancelled"
    assert await asyncio.to_thread(ended.wait, 60)


async def test_the_teams_work_does_not_wait_for_the_loops_thread_pool(shop, store):
    store.save(SCOPE, "sales.csv", b"a,b\nx,1\n")
    asyncio.get_running_loop().set_default_executor(pool := ThreadPoolExecutor())
    pool.shutdown()
    team = BiTeam(database=shop, artifacts=store)
    for agent, name in [("sql-analyst", "sql_execute"), ("excel-analyst", "artifact_reader")]:
        model = ScriptedModel([call(name, sql="SELECT 6 * 7"), repeat])
        assert "[42]" in (await run(team, model, agent)).output


async def test_erasing_a_tenant_deletes_its_artifacts_and_caches_and_no_others(store):
    store.save(SCOPE, "sales.csv", b"a,b\nx,1\n")
    store.save(Scope("globex", "s1"), "other.csv", b"a,b\nx,1\n")
    model = ScriptedModel([call("artifact_reader", sql="FROM sales"), "Done"])
    async with Runtime(model=model) as rt:
        BiTeam(artifacts=lambda scope: store).install(rt)
        await rt.run("excel-analyst", "Read", tenant="acme", session="s1")
        assert any(store.folder.rglob("*.duckdb"))
        await rt.erase_tenant("acme")
    left = {path.name for path in store.folder.rglob("*") if path.is_file()}
    assert left == {"other.csv", "record.json", ".swept"}


async def test_deleting_a_session_deletes_its_files_and_no_others(store):
    other = Scope("acme", "s2")
    for scope in (SCOPE, other):
        store.save(scope, "sales.csv", b"a,b\nx,1\n")
    async with Runtime(model=ScriptedModel(["Hello."])) as rt:
        BiTeam(artifacts=store).install(rt)
        await rt.run("bi-lead", "Hello", tenant="acme", session="s1")
        await rt.sessions.delete("s1", tenant="acme")
    assert (len(store.of_session(SCOPE)), len(store.of_session(other))) == (0, 1)


async def test_a_query_that_ends_after_its_tenant_was_erased_saves_nothing(shop, store):
    started, threads = threading.Event(), []

    class Late(Database):
        def query(self, sql, cancelled=None):
            threads.append(threading.current_thread())
            started.set()
            assert cancelled.wait(60)
            return super().query(sql)

    async with Runtime(model=ScriptedModel([call("sql_execute", sql="SELECT 1")])) as rt:
        BiTeam(database=Late(shop), artifacts=store).install(rt)
        await rt.start("sql-analyst", "Count", tenant="acme", session="s1")
        assert await asyncio.to_thread(started.wait, 60)
        await rt.erase_tenant("acme")
        await asyncio.to_thread(threads[0].join)
    assert store.of_session(SCOPE) == []


async def test_a_flood_of_queries_takes_turns_and_holds_up_no_other_tenant(shop):
    started, release = threading.Semaphore(0), threading.Event()

    class Held(Database):
        def query(self, *arguments):
            started.release()
            release.wait(60)
            return super().query(*arguments)

    def analyst(request):
        answers = [message.text for message in request.messages if message.role == "tool"]
        if answers:
            return f"{sum('42' in answer for answer in answers)} answers"
        return [call("sql_execute", sql="SELECT 42")] * 10

    databases = {"acme": Held(shop), "globex": Database(shop)}
    async with Runtime(model=ScriptedModel({"*": analyst})) as rt:
        BiTeam(database=lambda scope: databases[scope.tenant], max_calls_per_tenant=2).install(rt)
        flood = await rt.start("sql-analyst", "Go", tenant="acme")
        for _ in range(2):
            assert await asyncio.to_thread(started.acquire, timeout=60)
        assert (await rt.run("sql-analyst", "Go", tenant="globex")).output == "10 answers"
        assert not started.acquire(blocking=False)
        release.set()
        assert (await flood.result()).output == "10 answers"


def test_a_wrong_setting_fails_when_the_team_is_made(tmp_path):
    with pytest.raises(NotFound, match="no database file"):
        BiTeam(database=f"sqlite:///{tmp_path}/absent.db")
    with pytest.raises(NotFound, match="no knowledge folder"):
        BiTeam(knowledge=tmp_path / "absent")
    with pytest.raises(InvalidInput, match="query_timeout"):
        BiTeam(query_timeout=0)
    with pytest.raises(InvalidInput, match="max_calls_per_tenant"):
        BiTeam(max_calls_per_tenant=0)


@pytest.mark.slow
def test_sqlite_needs_only_sqlalchemy(tmp_path):
    program = """
import sys
for absent in ("duckdb", "matplotlib", "psycopg", "python_calamine", "xlsxwriter"):
    sys.modules[absent] = None
from greenroom.teams.bi import BiTeam, Database, sample
database = Database(sample.write_database(sys.argv[1]))
BiTeam(database=database, artifacts=sys.argv[1] + ".artifacts")
print(database.query("SELECT count(*) FROM sales").rows)
"""
    command = [sys.executable, "-c", program, tmp_path / "sales.db"]
    assert subprocess.check_output(command, text=True) == "[(1200,)]\n"


async def test_the_specialists_are_described_only_when_they_may_be_wanted(shop, store):
    specialists = {"chart-agent", "report-agent", "validation-agent", "export-agent"}
    for prompt, more in [("Who reports to Ann?", set()), ("Send me a PDF", specialists)]:
        model = ScriptedModel({"bi-lead": [task("chart-agent"), repeat], "chart-agent": ["Drawn"]})
        async with Runtime(model=model) as rt:
            BiTeam(database=shop, artifacts=store).install(rt)
            assert (await rt.run("bi-lead", prompt)).output == "Drawn"
        assert offered(model) == {"sql-analyst", *more}
        assert ("heatmap" in str(tools_of(model, "bi-lead").get("draw_chart"))) == bool(more)
    assert set(tools_of(model, "chart-agent")) == {"draw_chart", "artifact_reader", "task"}


async def test_a_hosts_agent_or_tool_with_a_specialists_name_is_not_handed_to_the_team(shop, store):
    @tool
    def write_report() -> None:
        """One of the host's tools."""

    model, own = ScriptedModel(["."]), [Definition(name="export-agent")]
    async with Runtime(model=model, tools=[write_report], definitions=own) as rt:
        BiTeam(database=shop, artifacts=store).install(rt)
        await rt.run("bi-lead", "Export a report")
    assert offered(model) == {"sql-analyst", "chart-agent", "validation-agent"}
