import re

import pytest

from greenroom import Definition, Runtime, Scope, ToolContext, ToolError, testing
from greenroom.teams.org.context import SPECIALIST_SCOPES, TOOL_NAMES, ContextLoader
from greenroom.teams.org.context.text import estimate_tokens
from greenroom.teams.org.data import MemoryOrgData, Resource, Role
from tests.org_data.companies import large_company
from tests.tools.calling import call


def asker(loader, **options):
    async def scopes_of(context):
        return SPECIALIST_SCOPES.get(context.agent_path, ())

    tools = {tool.name: tool for tool in loader.tools(scopes_of, **options)}

    async def ask(tool, agent="people", tenant="larkspur", **arguments):
        context = ToolContext(deps=None, scope=Scope(tenant), agent_path=agent)
        return await call(tools[tool], arguments, context=context)

    return ask


def names(page):
    return [line.split(" | ")[0] for line in page.splitlines()[2:]]


@pytest.fixture
def ask(loader):
    return asker(loader)


@pytest.mark.parametrize("name", ["org_query", "org_totals"])
@pytest.mark.parametrize("agent", SPECIALIST_SCOPES)
async def test_a_specialist_reads_its_scopes_and_no_others(loader, ask, name, agent):
    for scope in loader.scopes:
        if scope in SPECIALIST_SCOPES[agent]:
            assert " 1 to " in await ask(name, agent, scope=scope)
        else:
            with pytest.raises(ToolError, match=f"cannot read '{scope}'. Your scopes: "):
                await ask(name, agent, scope=scope)


async def test_findings_come_only_from_a_specialists_scopes(ask):
    assert "overloaded" not in await ask("org_findings", "strategy")
    with pytest.raises(ToolError, match="kinds: off_track_goals, canvas_gaps, revenue_conc"):
        await ask("org_findings", "strategy", kind="headcount_cost")
    assert "revenue" not in await ask("org_findings", "people", kind="headcount_cost")
    assert "Priya Raman is overloaded" in await ask("org_findings", kind="overloaded_people")


async def test_an_agent_without_scopes_reads_nothing(ask):
    with pytest.raises(ToolError, match="no access"):
        await ask("org_findings", "custom")


async def test_the_organization_is_the_tenant_and_no_argument(ask):
    assert await ask("org_query", tenant="other", scope="resources") == "There are 0 records."
    with pytest.raises(ToolError, match="Invalid arguments"):
        await ask("org_query", tenant="other", scope="resources", organization="larkspur")


@pytest.mark.parametrize(
    ("column", "op", "value", "expected"),
    [
        ("allocated_hours", ">", 40, ["Priya Raman", "Tomas Weller"]),
        ("annual_cost", ">=", "150000", ["Helena Marsh", "Marcus Oyelaran"]),
        ("functions", "=", "payroll", ["Ines Calloway"]),
        ("reports_to", "=", None, ["Helena Marsh", "Build server"]),
        ("type", "!=", "person", ["Build server"]),
        ("name", "contains", "ZOË", ["Zoë Lindqvist"]),
    ],
)
async def test_conditions_compare_by_the_columns_type(ask, column, op, value, expected):
    where = [{"column": column, "op": op, "value": value}]
    assert names(await ask("org_query", scope="resources", where=where)) == expected


async def test_dates_and_flags_can_be_compared(ask, today):
    overdue = [{"column": "due_date", "op": "<", "value": str(today)}]
    page = await ask("org_query", "strategy", scope="goals", where=overdue)
    assert names(page) == ["Certify five sensor models"]
    critical = [{"column": "critical", "value": True}]
    page = await ask("org_query", "strategy", scope="partners", where=critical)
    assert names(page) == ["Brindle Circuits"]


async def test_search_and_sort(ask):
    page = await ask("org_query", scope="resources", search="calibration operations")
    assert names(page) == ["Tomas Weller"]
    page = await ask("org_query", scope="resources", sort_by="allocated_hours", descending=True)
    assert names(page)[0] == "Priya Raman"
    assert names(page)[-1] == "Build server"


async def test_totals_count_and_add_by_group(ask):
    page = await ask("org_totals", scope="resources", group_by="department", sum_of="annual_cost")
    assert "Operations | 4 | 4 | 240,000 | 60,000" in page.splitlines()


async def test_managers_who_share_a_name_are_counted_apart():
    people = [Resource(id=id, name="Kim") for id in "12"]
    people += [Resource(name=f"P{n}", reports_to=boss) for n, boss in enumerate("112")]
    ask = asker(ContextLoader(MemoryOrgData({"larkspur": {"resources": people}})))
    page = await ask("org_totals", scope="resources", group_by="reports_to")
    assert {"Kim (1) | 2", "Kim (2) | 1"} < set(page.splitlines())


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("org_query", {"sort_by": "__class__"}, "no column '__class__'. It has: name, id"),
        ("org_query", {"where": [{"column": "annual_cost", "value": "high"}]}, "like 180000"),
        ("org_totals", {"sum_of": "name"}, "does not hold numbers"),
    ],
)
async def test_a_mistaken_query_says_how_to_mend_it(ask, name, arguments, advice):
    with pytest.raises(ToolError, match=advice):
        await ask(name, scope="resources", **arguments)


async def test_pages_keep_to_the_budget_and_reach_every_record():
    ask = asker(ContextLoader(MemoryOrgData({"larkspur": large_company(200)})), max_tokens=600)
    seen, offset = [], 0
    while offset is not None:
        page = await ask("org_query", scope="resources", offset=offset, limit=10_000)
        assert estimate_tokens(page) <= 600
        seen += names(page)
        offset = (more := re.search(r"offset (\d+)", page)) and int(more[1])
    assert seen == [f"Person {n}" for n in range(200)]


async def test_a_record_longer_than_a_page_is_cut():
    records = {"roles": [Role(name="Long", description="word " * 700)]}
    ask = asker(ContextLoader(MemoryOrgData({"larkspur": records})), max_tokens=100)
    page = await ask("org_query", scope="roles")
    assert names(page) == ["Long"]
    assert estimate_tokens(page) <= 100


async def test_a_run_reads_its_own_tenants_data_through_the_tools(loader):
    tools = loader.tools(lambda context: context.metadata["scopes"])
    calls = [
        testing.call("org_query", scope="resources", search="payroll"),
        testing.call("org_query", scope="goals"),
    ]
    model = testing.ScriptedModel(
        {"expert": [calls, lambda request: "\n".join(m.content for m in request.messages[-2:])]}
    )
    expert = Definition(name="expert", description="Knows.", prompt="Answer.", tools=TOOL_NAMES)
    async with Runtime(model=model, tools=tools, definitions=[expert]) as rt:
        result = await rt.run("expert", "?", tenant="larkspur", metadata={"scopes": ["resources"]})
    assert "Ines Calloway" in result.output
    assert "You cannot read 'goals'" in result.output
