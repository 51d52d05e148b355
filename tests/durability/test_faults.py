"""A fault in the store, or in one run, costs no other work. The simulation mixes them."""

import asyncio
from collections import Counter

import pytest

from greenroom import Budget, Definition, Refused, Runtime, facts, tool
from greenroom.runs import recovery
from greenroom.store.backend import StoreUnavailable
from greenroom.store.runs import sql
from greenroom.testing import ScriptedModel, call
from tests.durability.helpers import TEAM, Gate, payer
from tests.simulation.world import LEASE, Link, ProcessClock, SimulatedStore, World

CLERK = TEAM[2]


@pytest.fixture
async def simulated():
    """Starts runtimes on one simulated database, which `world.down_until` puts out of reach."""
    world, started = World(0), []

    async def start(script, **options):
        link = Link(world, "it", clock := ProcessClock(world.clock))
        store, model = SimulatedStore(world.tables, link), ScriptedModel(script)
        started.append(rt := Runtime(model=model, store=store, clock=clock, lease=LEASE, **options))
        rt.link, rt.scripted = link, model
        await rt.open()
        return rt

    world.start = start
    yield world
    for rt in started:
        rt.link.is_cut = True
        rt.clock.resume()
    closing = asyncio.gather(*(rt.close() for rt in started))
    await world.clock.advance(10)
    await closing


async def outcomes(run):
    return [e.fact.outcome for e in await run.entries() if isinstance(e.fact, facts.ToolFinished)]


async def two_tools_at_work(world):
    quick, slow = Gate(), Gate()
    tools = [payer([], quick), payer([], slow, name="transfer")]
    rt = await world.start([[call("pay"), call("transfer")], "done"], tools=tools, shutdown_grace=5)
    run = await rt.start(CLERK, "Go.")
    await slow.reached.wait()
    return run, quick, slow


async def test_a_failure_shorter_than_the_lease_goes_unnoticed(simulated):
    run, quick, slow = await two_tools_at_work(simulated)
    result, simulated.down_until = asyncio.create_task(run.result()), LEASE - 1
    quick.open.set()
    await simulated.clock.advance(20)
    slow.open.set()
    assert ((await result).output, await outcomes(run)) == ("done", ["ok", "ok"])


@pytest.mark.parametrize(("takes", "outcome"), [(LEASE + 4, "ok"), (LEASE + 7, "unknown")])
async def test_after_a_longer_failure_tools_have_the_grace_and_results_are_kept(
    simulated, takes, outcome
):
    run, quick, slow = await two_tools_at_work(simulated)
    result, simulated.down_until = asyncio.create_task(run.result()), 60
    quick.open.set()
    await simulated.clock.advance(takes)
    slow.open.set()
    assert (await result).error.kind == "store"
    await simulated.clock.advance(60)
    assert ((await run.result()).output, await outcomes(run)) == ("done", ["ok", outcome])


def refuse_long_replies(rt):
    """Like a nearly full disk, this fails each transaction that holds a long reply."""
    commits = rt.store._backend.commits
    append, apply, long = rt.store.append, commits._apply, set()

    def note(lease, entry, **options):
        saving = append(lease, entry, **options)
        if isinstance(entry.fact, facts.ModelReplied) and entry.fact.message.text == "long":
            long.add(saving)
        return saving

    def refuse(writes, connection):
        if any(write.outcome in long for write in writes):
            raise StoreUnavailable("the store is full")
        return apply(writes, connection)

    rt.store.append, commits._apply = note, refuse


async def test_replies_that_cannot_be_saved_count_against_the_budget_and_slow_down(simulated):
    asked = []
    rt = await simulated.start(lambda request: asked.append(simulated.clock.now()) or "long")
    refuse_long_replies(rt)
    run = await rt.start(CLERK, "Go.", budget=Budget(requests=5))
    await simulated.clock.advance(120)
    result = await run.result()
    assert (result.error.kind, result.usage.requests, len(asked)) == ("budget", 5, 5)
    assert asked[4] - asked[3] > asked[1] - asked[0] >= LEASE


async def test_a_write_that_can_never_succeed_holds_up_no_other_run(simulated):
    gate = Gate()
    rt = await simulated.start(lambda request: gate.then(request.messages[-1].text))
    refuse_long_replies(rt)
    runs = [await rt.start(CLERK, prompt) for prompt in ["short"] * 9 + ["long"] + ["short"] * 9]
    await simulated.clock.advance(0)
    gate.open.set()
    await simulated.clock.advance(LEASE / 2)
    statuses = Counter([(await run.info()).status for run in runs])
    assert (statuses, len(rt.scripted.requests)) == ({"completed": 18, "running": 1}, 19)


async def test_an_owner_that_was_replaced_after_its_commit_starts_no_tool(simulated):
    payments, gate = [], Gate()
    old = await simulated.start([gate.then(call("pay"))], tools=[payer(payments)])
    run = await old.start(CLERK, "Go.")
    await gate.reached.wait()
    add_entry = (rows := simulated.tables._runs).add_entry

    def pause_on_start(row, entry):
        add_entry(row, entry)
        if isinstance(entry.fact, facts.ToolStarted):
            old.link.pause(60)

    rows.add_entry = pause_on_start
    gate.open.set()
    await simulated.start(["done"], tools=[payer(payments)])
    await simulated.clock.advance(70)
    assert ((await run.result()).output, payments) == ("done", [])


async def test_a_run_that_kills_each_owner_fails_and_its_neighbours_finish(simulated):
    async def reply(request):
        await rt.clock.sleep(0.5 if request.scope.tenant == "poison" else 2)
        if request.scope.tenant == "poison":
            rt.link.is_cut = True
            rt.clock.pause()
            await rt.clock.sleep(0)
        return "done"

    rt, deaths = await simulated.start(reply), 0
    for tenant in ["a"] * 20 + ["poison"] + ["z"] * 20:
        await rt.start(CLERK, "Go.", tenant=tenant)
    for _ in range(100):
        await simulated.clock.advance(1)
        if rt.link.is_cut:
            rt, deaths = await simulated.start(reply), deaths + 1
    ends = Counter(
        info.result.error and info.result.error.kind for info in await rt.store.list_runs(None)
    )
    assert (deaths, ends) == (5, {None: 40, "crash_loop": 1})


async def test_recovery_takes_tenants_in_turn(simulated, monkeypatch):
    monkeypatch.setattr(recovery, "_CLAIMS_PER_POLL", 2)
    first = await simulated.start(lambda request: Gate().then("lost"))
    for number, tenant in enumerate("aaaabbc"):
        await first.start(CLERK, str(number), tenant=tenant)
    await first.close()
    await simulated.clock.advance(LEASE)
    second = await simulated.start(lambda request: "done")
    await simulated.clock.advance(10)
    assert "".join(each.messages[-1].text for each in second.scripted.requests) == "0461523"


@pytest.mark.parametrize("resume", [True, False])
async def test_an_idle_runtime_decodes_no_run_that_it_will_not_resume(process, monkeypatch, resume):
    first = await process([(gate := Gate()).then("lost")], tools=[payer([])])
    await first.start(CLERK, "Go.")
    await gate.reached.wait()
    await first.close()
    monkeypatch.setattr(sql, "decode", lambda *_: pytest.fail("something was decoded"))
    monkeypatch.setattr(sql, "RunRow", lambda *_: pytest.fail("a run was read"))
    idle = await process(resume=resume)
    assert await recovery.Recovery(idle._runs).poll() == idle.store.poll_interval


@pytest.mark.parametrize(
    ("model", "second_has", "lacks"),
    [("on-prem", False, "added_model:on-prem"), ("private", True, "alias:.*private")],
)
async def test_a_run_on_an_added_model_is_left_to_a_process_that_has_it(
    process, model, second_has, lacks
):
    agent = Definition(name="hr", model=model, tools=["ask_user_question"])
    private = ScriptedModel([call("ask_user_question", question="Sure?"), "done"])
    first = await process(model_aliases={"private": "on-prem"}, resume=False)
    first.add_model("on-prem", private)
    waiting = await first.run(agent, "Salaries.")
    second = await process(lambda request: "leaked")
    if second_has:
        second.add_model("on-prem", private)
    run = await second.get_run(waiting.run_id)
    await run.answer(waiting.pauses[0].id, "Yes.")
    with pytest.raises(Refused, match=lacks):
        await run.resume()
    assert (await (await first.get_run(run.id)).resume()).output == "done"
    assert second.scripted.requests == []


async def test_a_cancelled_request_is_marked_in_its_session(simulated):
    rt = await simulated.start([(gate := Gate()).then("lost"), "done"])
    run = await rt.start(CLERK, "Delete it all.", session="s")
    await gate.reached.wait()
    await run.cancel()
    await rt.run(CLERK, "Hello.", session="s")
    request, note, _ = rt.scripted.requests[-1].messages[1:]
    assert (request.text, note.role, "cancelled" in note.text) == (
        "Delete it all.",
        "assistant",
        True,
    )


class Abort(BaseException):
    pass


@pytest.mark.parametrize("error", [Abort, SystemExit, GeneratorExit])
@pytest.mark.parametrize("is_async", [True, False])
async def test_a_tool_that_raises_a_base_exception_gives_an_error_result(error, is_async):
    def fall() -> str:
        raise error

    async def fall_async() -> str:
        raise error

    falling = tool(name="fall")(fall_async if is_async else fall)
    async with Runtime(model=ScriptedModel([call("fall"), "done"]), tools=[falling]) as rt:
        run = await rt.start(CLERK, "Go.")
        assert ((await run.result()).output, await outcomes(run)) == ("done", ["error"])


async def test_a_model_that_raises_a_base_exception_fails_its_run():
    def fall(request):
        raise Abort

    async with Runtime(model=ScriptedModel(fall)) as rt:
        assert (await rt.run(CLERK, "Go.")).error.kind == "internal"


async def test_calls_past_the_limit_get_a_result_or_else_fail_the_run():
    model, payments = ScriptedModel([[call("pay")] * 258, "done", [call("pay")] * 1025]), []
    async with Runtime(model=model, tools=[payer(payments)]) as rt:
        assert (await rt.run(CLERK, "Go.")).output == "done"
        assert (await rt.run(CLERK, "Go.")).error.kind == "too_many_calls"
    results = [each.text for each in model.requests[1].messages if each.role == "tool"]
    assert (len(payments), results[:256]) == (256, ["paid 1"] * 256)
    assert ["was not run" in each for each in results[256:]] == [True, True]
