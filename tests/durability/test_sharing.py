"""Several runtimes on one store."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

from greenroom import Approve, Budget, Conflict, NotFound
from greenroom.store.database import heartbeat as heartbeats
from greenroom.testing import call
from tests.durability.helpers import DOWN, TEAM, UP, Gate, payer, result_in

CLERK = TEAM[2]


async def test_a_paused_owner_that_wakes_can_neither_write_nor_act(process):
    payments, gate = [], Gate()
    old = await process([gate.then(call("pay"))], frozen=True, tools=[payer(payments)])
    run = await old.start(CLERK, "Go.")
    await gate.reached.wait()
    new = await process(["done"], tools=[payer(payments)])
    await result_in(new, run)
    recorded = await run.entries()

    gate.open.set()
    assert (await run.result()).output == "done"
    assert (await run.entries(), payments) == (recorded, [])


async def test_a_child_that_works_for_longer_than_a_lease_is_not_started_again(process, clock):
    payments, gate = [], Gate()
    scripts = {name: [*DOWN.get(name, [call("pay")]), *UP[name]] for name in UP}
    tools = [payer(payments, gate, timeout=None)]
    owner = await process(scripts, clock=clock, definitions=TEAM, tools=tools)
    rival = await process(clock=clock, tools=tools)
    run = await owner.start("lead", "Go.")
    await gate.reached.wait()
    for _ in range(10):
        await clock.advance(3)
        await owner.store.poll()
        assert await rival.store.claim("default", run.id) is None
    gate.open.set()
    assert ((await run.result()).output, len(payments)) == ("done", 1)


async def test_leases_are_renewed_while_the_loop_is_blocked(process, monkeypatch):
    renewed, confirm = threading.Event(), heartbeats.Heartbeat.confirm

    def note(heartbeat, at):
        confirm(heartbeat, at)
        if threading.current_thread() is not threading.main_thread():
            renewed.set()

    monkeypatch.setattr(heartbeats.Heartbeat, "confirm", note)
    owner = await process([lambda request: str(renewed.wait(30))], lease=0.4)
    assert (await owner.run(CLERK, "Go.")).output == "True"


@pytest.mark.slow
@pytest.mark.parametrize("location", ["postgres"], indirect=True)
async def test_a_machine_whose_clock_is_ahead_takes_nobodys_run(process, monkeypatch, clock):
    gate = Gate()
    run = await (await process([gate.then("done")])).start(CLERK, "Go.")
    await gate.reached.wait()
    monkeypatch.setattr(heartbeats, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    monkeypatch.setattr(clock, "now", heartbeats.time.time)
    rival = await process(clock=clock, resume=False)
    assert await rival.store.claim("default", run.id) is None


async def test_of_many_runtimes_one_continues_an_orphan(process):
    gate, asked = Gate(), []
    first = await process([gate.then("lost")], frozen=True)
    run = await first.start(CLERK, "Go.")
    await gate.reached.wait()
    others = await asyncio.gather(*(process(lambda r: asked.append(r) or "done") for _ in range(4)))
    results = await asyncio.gather(*(result_in(each, run) for each in others))
    assert ([each.output for each in results], len(asked)) == (["done"] * 4, 1)


async def test_one_idempotency_key_in_two_runtimes_is_one_run(process):
    both = [await process(["first"]), await process(["second"])]
    results = await asyncio.gather(*(rt.run(CLERK, "Go.", idempotency_key="k") for rt in both * 3))
    assert results == [results[0]] * 6
    assert sum(len(each.scripted.requests) for each in both) == 1


async def test_another_runtime_follows_from_a_cursor_and_leaving_cancels_nothing(process):
    gate = Gate()
    run = await (await process([gate.then("done")])).start(CLERK, "Go.")
    there = await (await process()).get_run(run.id)
    reader = there.signals()
    first = await anext(reader)
    await reader.aclose()
    gate.open.set()
    rest = [signal.type async for signal in there.signals(after=first.sequence)]
    assert first.type == "run.started"
    assert rest == [
        "conversation.started",
        "model.replied",
        "conversation.finished",
        "run.finished",
    ]
    assert (await there.result()).output == "done"


async def test_another_runtime_cancels_a_run_in_the_middle_of_a_tool(process):
    gate = Gate()
    owner = await process([call("pay")], tools=[payer([], gate)])
    run = await owner.start(CLERK, "Go.")
    await gate.reached.wait()
    there = await (await process()).get_run(run.id)
    assert (await there.cancel()).status == (await run.result()).status == "cancelled"


async def test_of_two_answers_from_runtimes_without_the_tool_one_is_taken(process):
    payments = []
    owner = await process([call("pay"), "done"], tools=[payer(payments, approval=True)])
    waiting = await owner.run(CLERK, "Go.")
    runs = [await (await process()).get_run(waiting.run_id) for _ in range(2)]
    answers = (run.answer(waiting.pauses[0].id, Approve()) for run in runs)
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert {type(each) for each in outcomes} == {type(None), Conflict}
    assert ((await runs[0].result()).output, len(payments)) == ("done", 1)


async def test_runs_of_one_session_never_overlap_across_runtimes(process):
    both = [await process(lambda request: str(len(request.messages) // 2)) for _ in range(2)]
    results = await asyncio.gather(*(rt.run(CLERK, "Count.", session="s") for rt in both * 4))
    assert sorted(each.output for each in results) == list("12345678")


async def test_a_tenants_budget_is_shared_by_all_runtimes(process):
    both = [await process(lambda r: "ok", tenant_budget=Budget(requests=5)) for _ in range(2)]
    results = await asyncio.gather(*(rt.run(CLERK, "Go.", tenant="acme") for rt in both * 6))
    assert sum(each.status == "completed" for each in results) == 5
    assert (await both[0].run(CLERK, "Go.", tenant="other")).output == "ok"


async def test_a_runtime_prunes_old_runs_by_itself(process, clock):
    runtime = await process(["done"], clock=clock, retention=3600)
    result = await runtime.run(CLERK, "Go.")
    await clock.advance(3600)
    await runtime.store.poll()
    with pytest.raises(NotFound):
        await runtime.get_run(result.run_id)


async def test_erasing_a_tenant_stops_its_run_in_another_runtime(process):
    payments, gate = [], Gate()
    owner = await process([gate.then(call("pay"))], tools=[payer(payments)])
    run = await owner.start(CLERK, "Go.", tenant="acme", session="s")
    await gate.reached.wait()
    await (await process()).erase_tenant("acme")
    gate.open.set()
    with pytest.raises(NotFound):
        await run.result()
    assert (await owner.list_runs(tenant="acme"), payments) == ([], [])
