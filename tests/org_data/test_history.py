from datetime import timedelta

import pytest

from greenroom import Conflict, InvalidInput
from greenroom.store import Database
from greenroom.teams.org.context import SPECIALIST_SCOPES
from greenroom.teams.org.data import (
    BUILT_IN_SCOPES,
    MemoryOrgData,
    SqlOrgData,
    import_files,
    load_sample,
    sample_company,
    sql,
)
from tests.org.helpers import import_hours
from tests.org_data.test_import import as_json
from tests.org_data.test_sql import location  # noqa: F401
from tests.org_data.test_tools import asker

WEEK = timedelta(weeks=1)


@pytest.fixture
async def data(location, clock):  # noqa: F811
    async with Database(location) as database:
        yield SqlOrgData(database, clock=clock)


async def weekly(data, today, *hours):
    for ago, each in reversed(list(enumerate(reversed(hours)))):
        await import_hours(data, each, as_of=today - ago * WEEK, by="ann")


async def test_each_import_has_its_old_and_new_values_and_its_findings(data, loader, today):
    await weekly(data, today, 40, 48, 58, 58, 36)
    found = await loader.changes("acme", ["resources"])
    assert [(each.number, each.by) for each in found] == [(n, "ann") for n in (4, 3, 2, 1)]
    moved = [[(trend.subject, trend.change) for trend in each.findings] for each in found]
    assert moved == [[("Ann", "cleared")], [("Ann", "worsened")], [("Ann", "began")], []]
    assert found[1].records[0].model_dump()["fields"] == (
        {"field": "allocated_hours", "old": 48, "new": 58},
    )
    assert [record.change for record in found[3].records] == ["added", "added"]

    since = await loader.changes("acme", since=today - 3 * WEEK, until=today - 2 * WEEK)
    assert [each.number for each in since] == [3, 2]
    assert [each.number for each in await loader.changes("acme", before=3, limit=1)] == [2]
    assert await loader.changes("acme", ["goals"]) == await loader.changes("globex") == []


async def test_trends_reach_briefings_and_the_tool_with_their_figures(data, loader, today, clock):
    await weekly(data, today, 40, 48, 58)
    [trend] = (await loader.trends("acme")).findings
    assert (trend.change, [point.value for point in trend.points]) == ("began", [None, 1.2, 1.45])

    news = (
        "## Since last week\n"
        f"- worsened: Ann, overloaded people: 120% load ({today - WEEK}), "
        f"then 145% load ({today})\n"
        "- resources: Ann: allocated_hours 48 to 58\n"
    )
    assert news in (await loader.briefing("acme", ["resources"])).text
    for budget in range(0, 400, 40):
        assert (await loader.briefing("acme", ["resources"], max_tokens=budget)).tokens <= budget
    ask = asker(loader)
    assert "allocated_hours 40 to 58" in await ask("org_changes", tenant="acme", days=90)
    earlier = await ask("org_changes", tenant="acme", until=str(today - WEEK))
    assert "allocated_hours 40 to 48" in earlier
    assert "No import" in await ask("org_changes", "strategy", "acme", days=90)
    await clock.advance(WEEK.total_seconds())
    assert "last week" not in (await loader.briefing("acme", ["resources"])).text


async def test_history_without_pay_shows_no_trace_of_a_raise(data, loader):
    for pay in (91_234, 95_678):
        await import_files(data, "acme", [as_json(resources=[{"name": "Ann", "salary": pay}])])
    assert "annual_cost 91234 to 95678" in str((await loader.trends("acme")).lines())
    view = loader.without_pay()
    [first] = await view.changes("acme")
    assert "annual_cost" not in first.model_dump_json()
    assert (await view.trends("acme")).lines() == []


async def test_an_import_is_not_dated_before_the_last_or_after_today(data, today):
    await import_hours(data, 40, as_of=today - WEEK)
    with pytest.raises(InvalidInput, match="oldest data first"):
        await import_hours(data, 41, as_of=today - 2 * WEEK)
    with pytest.raises(InvalidInput, match="to today"):
        await import_hours(data, 41, as_of=today + WEEK)
    with pytest.raises(InvalidInput, match="keeps no history"):
        await import_hours(MemoryOrgData(), 41, as_of=today)
    await import_hours(data, 41, dry_run=True)
    for names in ("AB", "BA"):
        await import_files(data, "acme", [as_json(roles=[{"name": name} for name in names])])
    assert [each.scopes for each in await data.history("acme")][1:] == [("roles",)]


async def test_undo_goes_back_as_far_as_the_bounded_history(data, loader, today, monkeypatch):
    monkeypatch.setattr(sql, "MAX_VERSIONS", 2)
    await weekly(data, today, 41, 42, 43, 44)
    with pytest.raises(Conflict, match="which is 4"):
        await data.undo("acme", 3)
    for number, hours in ((4, 43), (3, 42)):
        assert (await data.undo("acme")).number == number
        assert f"{hours} hours" in (await loader.health_signals("acme"))[0].message
    with pytest.raises(Conflict, match="no import to undo"):
        await data.undo("acme")
    monkeypatch.setattr(sql, "MAX_HISTORY_BYTES", 1)
    await weekly(data, today, 45, 46)
    assert len(await data.history("acme")) == 1


@pytest.mark.slow
async def test_the_sample_has_three_months_and_gives_way_to_a_first_import(data, loader, today):
    assert await load_sample(data, "acme", today)
    assert not await load_sample(data, "acme", today)
    assert await data.load("acme", BUILT_IN_SCOPES) == sample_company(today)
    quarter = await loader.trends("acme", SPECIALIST_SCOPES["people"])
    assert (quarter.end - quarter.start).days == 91
    assert {(each.subject, each.change) for each in quarter.findings} == {
        ("Priya Raman", "began"),
        ("Tomas Weller", "improved"),
        ("Nora Halloran", "cleared"),
    }

    report = await import_files(data, "acme", [as_json(partners=[{"name": "Mill"}])])
    assert "replace the whole sample" in report.notes[0]
    assert sum(map(len, (await data.load("acme", BUILT_IN_SCOPES)).values())) == 1
    [only] = await loader.changes("acme")
    assert [record.change for record in only.records] == ["added"]
