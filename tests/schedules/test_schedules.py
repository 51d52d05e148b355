import json
from contextlib import AsyncExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from greenroom import Budget, Definition, InvalidInput, NotFound, Runtime, StoreError
from greenroom.cli.schedules import app
from greenroom.schedules import Cron, Schedules
from greenroom.testing import ScriptedModel
from tests.org.conftest import store  # noqa: F401

HOUR = 3600


@pytest.fixture
async def process(store, clock):  # noqa: F811
    """Each call is another process on the same database, whose schedules are not yet open."""
    async with AsyncExitStack() as stack:

        async def process(agent="auditor"):
            model, definitions = ScriptedModel(lambda _: "Fine."), [Definition(name=agent)]
            rt = Runtime(model=model, definitions=definitions, store=store, clock=clock)
            return await stack.enter_async_context(rt), Schedules(rt)

        yield process


async def caught_up(schedules, clock, id):
    while (found := await schedules.get(id)).next_at <= clock.now():
        await clock.advance(0.1)
    return found


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27 12:00", ["28 03:00 CEST", "29 02:30 CEST"]),
        ("30 2 * * *", "2027-10-30 12:00", ["31 02:30 CEST", "01 02:30 CET"]),
        ("30 * * * *", "2027-10-31 02:00", ["31 02:30 CEST", "31 02:30 CET"]),
        ("@daily", "2027-01-01 00:00", ["02 00:00 CET", "03 00:00 CET"]),
    ],
)
def test_a_skipped_time_comes_late_and_a_repeated_one_once(expression, start, expected):
    zone, cron = ZoneInfo("Europe/Berlin"), Cron(expression, "Europe/Berlin")
    first = cron.after(datetime.fromisoformat(start).replace(tzinfo=zone).timestamp())
    # Also from within the repeated hour, as when a process comes back then.
    for second in (cron.after(first), cron.after(first + 2400)):
        assert [
            f"{datetime.fromtimestamp(t, zone):%d %H:%M %Z}" for t in (first, second)
        ] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("* * * * * *",), "five fields"),
        (("61 * * * *",), "bad minute"),
        (("0 0 30 2 *",), "not a cron expression"),
        (("@daily", "../Mars"), "not a time zone"),
    ],
)
def test_a_mistaken_time_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        Cron(*arguments)


async def test_each_time_gives_one_run_among_processes_and_after_a_fault(process, clock):
    (rt, first), (_, second), (_, stranger) = await process(), await process(), await process("x")
    await first.set("s", "auditor", "Go.", cron="@hourly", budget=Budget(tokens=9000))
    await clock.advance(HOUR)
    await stranger._poll()
    assert await rt.list_runs() == []

    async def lose(*_):
        raise StoreError("it died after starting the run")

    first._rows.change, change = lose, first._rows.change
    with pytest.raises(StoreError):
        await first._poll()
    first._rows.change = change
    for count in (1, 2):
        async with first, second:
            found = await caught_up(first, clock, "s")
        runs = await rt.list_runs()
        assert (len(runs), runs[0].id) == (count, found.last_run_id)
        assert runs[0].metadata == {"schedule": "s", "scheduled_at": found.last_at}
        run = await rt.get_run(runs[0].id)
        while (result := (await run.info()).result) is None:  # Another process may have it.
            await clock.advance(0.1)
        assert result.output == "Fine."
        await clock.advance(HOUR)
    assert found.budget == Budget(tokens=9000)


async def test_missed_times_give_one_run_or_none_and_setting_it_again_loses_none(process, clock):
    rt, schedules = await process()
    for _ in range(2):
        await schedules.set("once", "auditor", "Go.", cron="@hourly")
        await schedules.set("skip", "auditor", "Go.", cron="@hourly", missed="skip")
        await schedules.set("refused", "auditor", "Go.", cron="@hourly", pool="none")
        if not (await schedules.get("once")).next_at < clock.now():
            await clock.advance(5.5 * HOUR)
    async with schedules:
        once, skip, refused = [
            await caught_up(schedules, clock, id) for id in ("once", "skip", "refused")
        ]
    assert [run.id for run in await rt.list_runs()] == [once.last_run_id]
    assert (skip.last_error, skip.next_at) == ("it was missed", once.next_at)
    assert "pool" in refused.last_error


async def test_schedules_belong_to_a_tenant_and_go_with_it(process):
    rt, schedules = await process()
    with pytest.raises(NotFound, match="auditor"):
        await schedules.set("s", "auditer", "Go.", cron="@daily")
    with pytest.raises(InvalidInput, match="metadata"):
        await schedules.set("s", "auditor", "Go.", cron="@daily", metadata={"a": object()})
    for tenant in ("acme", "globex"):
        await schedules.set("s", "auditor", "Go.", cron="@daily", tenant=tenant)
    with pytest.raises(NotFound):
        await schedules.delete("s")
    await rt.erase_tenant("acme")
    assert [len(await schedules.list(tenant=each)) for each in ("acme", "globex")] == [0, 1]


def test_the_command_line_sets_lists_and_deletes(tmp_path):
    def run(command):
        return (
            CliRunner()
            .invoke(app, f"{command} --store {tmp_path}/s.db", catch_exceptions=False)
            .stdout
        )

    assert "09:00 JST" in run("set s auditor Go --cron '0 9 * * *' --timezone Asia/Tokyo")
    assert [each["id"] for each in json.loads(run("list --json"))] == ["s"]
    run("delete s")
    assert run("list") == ""
