"""What each release left behind in a crash opens whole, and goes on."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python

from greenroom import Budget, Message, Receipt, Runtime
from greenroom.testing import Recording, ScriptedModel, VirtualClock
from tests.durability.fixtures.make_desk import PICTURE, SIGNED, Adder
from tests.durability.helpers import TEAM, UP, payer

DESKS = sorted(Path(__file__).with_name("fixtures").glob("desk-*.sqlite"))
pytestmark = pytest.mark.parametrize("desk", DESKS, ids=lambda path: path.stem)


def reopened(desk, folder, model, *, after=60, **options):
    clock = VirtualClock(VirtualClock().now() + after)
    return Runtime(model=model, store=shutil.copy(desk, folder), clock=clock, **options)


def echo(request):
    return f"re: {request.messages[-1].text}"


async def runs_of(runtime):
    listed = await runtime.list_runs(tenant="acme")
    return {info.idempotency_key: await runtime.get_run(info.id, tenant="acme") for info in listed}


def holds(read, stored):
    """Whether all that was stored was read. Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


async def test_every_stored_fact_is_read_back_whole(desk, tmp_path):
    with closing(sqlite3.connect(shutil.copy(desk, tmp_path / "raw"))) as raw:
        rows = raw.execute(
            "SELECT id, sequence, fact FROM greenroom_entries JOIN greenroom_runs ON run = number"
        ).fetchall()
    async with reopened(desk, tmp_path, ScriptedModel([]), resume=False) as runtime:
        runs = await runs_of(runtime)
        statuses = {name: (await run.info()).status for name, run in runs.items()}
        read = {(r.id, e.sequence): e.fact for r in runs.values() for e in await r.entries()}
        assert (await runs["delegated"].result()).output == "done"
        assert (await runs["delegated"].info()).metadata == {"order": 7}
        assert (await runs["failed"].result()).error.kind == "bad_request"
    assert statuses == {
        **dict.fromkeys(["picture", "delegated"], "completed"),
        **dict.fromkeys(["thinking", "paying"], "running"),
        **{name: name for name in ("failed", "waiting", "queued")},
    }
    assert len(read) == len(rows)
    for run_id, sequence, stored in rows:
        assert holds(to_jsonable_python(read[run_id, sequence], fallback=dict), json.loads(stored))


async def test_unfinished_runs_go_on_and_repeat_nothing(desk, tmp_path):
    payments = []
    model = ScriptedModel({**UP, "clerk": echo, "asker": echo})
    async with reopened(desk, tmp_path, model, tools=[payer(payments)]) as runtime:
        runs = await runs_of(runtime)
        [pause] = await runtime.list_pauses(tenant="acme")
        await runs["waiting"].answer(pause.id, "order 8")
        outputs = {name: (await run.result()).output for name, run in runs.items()}
        facts = [entry.fact for entry in await runs["paying"].entries()]
    assert "order 8" in outputs["waiting"]
    assert (outputs["queued"], outputs["paying"], payments) == ("re: And then?", "done", [])
    assert "unknown" in [getattr(fact, "outcome", None) for fact in facts]
    [last] = [each.messages for each in model.requests if each.messages[-1].text == "And then?"]
    assert last[1].content == Message.user(PICTURE).content
    assert to_jsonable_python(last[2], fallback=dict) == to_jsonable_python(SIGNED, fallback=dict)
    assert [m.text for m in last[3:-1]] == [
        "paid 1",
        "A receipt.",
        "And now?",
        "re: And now?",
    ]


@pytest.mark.parametrize(("limit", "status"), [(14, "failed"), (15, "completed")])
async def test_what_a_tenant_spent_still_counts(desk, tmp_path, limit, status):
    options = {"definitions": TEAM, "tenant_budget": Budget(requests=limit), "resume": False}
    async with reopened(desk, tmp_path, ScriptedModel(["Hi."]), **options) as runtime:
        assert (await runtime.run("clerk", "Hi.", tenant="acme")).status == status


async def test_a_durable_agent_keeps_its_state_results_and_timers(desk, tmp_path):
    async with reopened(desk, tmp_path, ScriptedModel([]), after=7200, durable=[Adder]) as runtime:
        assert await runtime.durable.result(Receipt("sum", "1", "acme")) == 1
        await runtime.durable.result(await runtime.send(Adder, "sum", 2, tenant="acme"))
        await runtime.clock.advance(0)
        last = await runtime.send(Adder, "sum", 4, tenant="acme")
        assert await runtime.durable.result(last) == 107


async def test_a_recording_still_replays(desk):
    recording = Recording.load(desk.with_suffix(".json"))
    assert (await recording.replay(definitions=TEAM, tools=[payer([])])).output == "done"
