"""A store keeps an attachment's bytes once, and totals what each tenant spends."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import func, select

from greenroom import Definition, File, Image, Message, ModelReply, Runtime, Usage, tool
from greenroom.store import Spending
from greenroom.store.runs import files, tables
from greenroom.testing import ScriptedModel, call, fail

BYTES = random.Random(0).randbytes(30_000)
PNG, PDF = Image.from_bytes(BYTES), File.from_bytes(BYTES[::-1], "application/pdf", "a.pdf")
CLERK = Definition(name="clerk", description="Looks.", tools=["fetch"])
SQL = ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]


@tool
async def fetch() -> File:
    return PDF


@pytest.fixture
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "runs.db" if request.param == "sqlite" else None


async def sizes(rt, *columns):
    def measure(connection):
        return [connection.scalar(select(func.sum(func.length(each)))) or 0 for each in columns]

    return await rt.store.database.read(measure)


@pytest.mark.parametrize("location", SQL, indirect=True)
async def test_bytes_are_stored_once_read_back_whole_and_go_with_their_last_user(location, clock):
    model = ScriptedModel([call("fetch"), "One.", "Two.", "Other.", "Brief."])
    options = {"definitions": [CLERK], "tools": [fetch], "model": model, "clock": clock}
    options |= {"store": location, "retention": 10, "session_ttl": 20}
    async with Runtime(**options) as rt:
        first = await rt.run("clerk", ["See", PNG], session="s")
    async with Runtime(**options) as rt:
        entries = await (await rt.get_run(first.run_id)).entries()
        assert entries[0].fact.prompt.attachments == (PNG,)
        await clock.advance(11)
        await rt.store.prune()  # The run goes, and its session stays.
        await rt.run("clerk", ["Again", PNG], session="s")
        assert [a for each in model.requests[-1].messages for a in each.attachments] == [
            PNG,
            PDF,
            PNG,
        ]
        columns = tables.files.c.data, tables.entries.c.fact, tables.turns.c.messages
        kept, *texts = await sizes(rt, *columns)
        assert (kept, sum(texts) < 20_000) == (2 * len(BYTES), True)
        await rt.run("clerk", [PNG], tenant="other")
        assert await sizes(rt, columns[0]) == [3 * len(BYTES)]
        await rt.store.erase_tenant("other")
        assert await sizes(rt, columns[0]) == [2 * len(BYTES)]
        await rt.run("clerk", [Image.from_bytes(BYTES[1:])], session="brief")
        await rt.sessions.delete("brief")
        assert await sizes(rt, columns[0]) == [2 * len(BYTES)]
        await clock.advance(21)
        await rt.store.prune()
        assert await sizes(rt, columns[0]) == [0]


@pytest.mark.parametrize(
    "text",
    [
        ";base64,\\/" + "a" * 64,
        ";base64,/" + "a" * 64,
        ";base64," + "A" * 5001,
        ";base64," + "A" * 4997 + "B==",
        PNG.url,
    ],
    ids=len,
)
def test_any_text_comes_back_as_it_was(text):
    stored, found = files.take_out(json.dumps([text, PDF.url]))
    assert json.loads(files.put_back(stored, found)) == [text, PDF.url]


@pytest.mark.parametrize("location", ["memory", *SQL], indirect=True)
async def test_spending_is_totalled_by_day_model_and_agent_and_outlives_its_runs(location, clock):
    used = Usage(1, 100, 10, 30, 4, cache_write_tokens=20, cost=Decimal("0.00000001875"))
    asking = call("task", subagent_type="clerk", prompt="Look")
    scripts = {
        "lead": [[asking, asking], "Done."],
        "clerk": lambda _: ModelReply(Message.assistant("Seen."), "small", used),
    }
    agents = [Definition(name="lead", tools=["task"]), CLERK]
    clock._now = 1_800_057_599.0  # The last second of a day.
    day = datetime.fromtimestamp(clock.now(), UTC).date()
    options = {"store": location, "clock": clock, "retention": 1, "tools": [fetch]}
    async with Runtime(model=ScriptedModel(scripts), definitions=agents, **options) as rt:
        result = await rt.run("lead", "Go", tenant="acme")
        await clock.advance(2)
        for tenant in ("acme", "acme", "other"):
            await rt.run("clerk", "Go", tenant=tenant)
        await rt.store.prune()
        unpriced = replace(result.usage.by_model["scripted"], cost=None)
        tomorrow = Spending(day + timedelta(1), "small", "clerk", used + used)
        assert await rt.spending(tenant="acme") == [
            Spending(day, "scripted", "lead", unpriced),
            Spending(day, "small", "clerk", used + used),
            tomorrow,
        ]
        assert await rt.spending(tenant="acme", since=tomorrow.day, until=tomorrow.day) == [
            tomorrow
        ]
        await rt.store.erase_tenant("acme")
        assert [len(await rt.spending(tenant=each)) for each in ("acme", "other")] == [0, 1]


async def test_a_retry_does_not_count_the_steps_that_it_takes_over_again():
    model = ScriptedModel([call("fetch"), fail(500), "Done."])
    async with Runtime(model=model, definitions=[CLERK], tools=[fetch]) as rt:
        run = await rt.start("clerk", "Go")
        await run.result()
        assert (await (await run.retry()).result()).output == "Done."
        assert [row.usage.requests for row in await rt.spending()] == [2]
