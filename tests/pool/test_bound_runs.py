"""Runs that are bound to a pool, over a real socket."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from greenroom import Definition, Runtime
from greenroom.testing import ScriptedModel, ScriptedServer, SignalRecorder, call, fail, stall

TEAM = [
    Definition(name="lead", description="Leads.", tools=["task"]),
    Definition(name="middle", description="Passes work on.", tools=["task"]),
    Definition(name="clerk", description="Works.", tools=[]),
]


@asynccontextmanager
async def serving(scripts):
    async with (
        ScriptedServer(scripts) as server,
        Runtime(model="scripted", base_url=server.base_url, definitions=TEAM) as rt,
    ):
        yield rt


def delegates(to, children=1, together=None):
    async def reply(request):
        if request.messages[-1].role == "tool":
            return " ".join(m.text for m in request.messages if m.role == "tool")
        if together:
            await together.wait()
        return [call("task", subagent_type=to, prompt="Go.", description="go")] * children

    return reply


@pytest.mark.parametrize("cap", [None, 1])
async def test_a_pool_of_3_with_3_delegating_parents_finishes(cap):
    scripts = {
        "lead": delegates("middle", 2, together=asyncio.Barrier(3)),
        "middle": delegates("clerk", 2),
        "clerk": lambda request: "done",
    }
    async with serving(scripts) as rt:
        # No worker comes back within the test, so every child has to borrow.
        pool = await rt.start_pool(size=3, cooldown=3600, max_per_session=cap)
        results = await asyncio.gather(*(rt.run("lead", "Go.", pool=pool) for _ in range(3)))
        assert [result.unwrap().count("done") for result in results] == [4, 4, 4]
        assert (await pool.summary()).resting == 3


async def test_siblings_run_in_parallel_when_workers_are_free():
    all_three = asyncio.Barrier(3)

    async def clerk(request):
        await all_three.wait()
        summary = await pool.summary()
        await all_three.wait()
        return f"{summary.busy}:{summary.by_role['clerk']}"

    async with serving({"lead": delegates("clerk", 3), "clerk": clerk}) as rt:
        pool = await rt.start_pool(size=5)
        assert (await rt.run("lead", "Go.", pool=pool)).output == "3:3 3:3 3:3"


async def test_no_more_conversations_ask_the_model_at_once_than_there_are_workers():
    asking, most = 0, 0

    async def clerk(request):
        nonlocal asking, most
        asking += 1
        most = max(most, asking)
        await pair.wait()
        asking -= 1
        return "done"

    pair = asyncio.Barrier(2)
    async with serving({"clerk": clerk}) as rt:
        pool = await rt.start_pool(size=2, cooldown=0)
        results = await asyncio.gather(*(rt.run("clerk", "Go.", pool=pool) for _ in range(10)))
    assert [result.output for result in results] == ["done"] * 10
    assert most == 2


async def test_a_worker_that_always_fails_does_not_get_every_job():
    def engineer(request):
        return fail(400) if request.messages[-1].text == "Alex" else "done"

    async with serving({"engineer": engineer}) as rt:
        pool = await rt.start_pool(size=3, cooldown=0)
        outcomes = Counter()
        for _ in range(9):
            async with pool.lease() as worker:
                outcomes[worker.name, (await worker.run(worker.name)).status] += 1
    assert outcomes == {("Alex", "failed"): 3, ("Betty", "completed"): 3, ("Cleo", "completed"): 3}


async def test_force_release_cancels_the_conversations_on_that_worker():
    async with serving({"lead": delegates("clerk"), "clerk": [stall()]}) as rt:
        heard = SignalRecorder(rt.bus)
        pool = await rt.start_pool(size=2)
        run = await rt.start("lead", "Go.", pool=pool, tenant="acme", session="s")
        await heard.wait_for("model.requested", 2)
        [busy] = await pool.workers("busy", tenant="acme", session="s", workflow=run.id)
        await pool.force_release(busy.name)
        assert (await run.result()).status == "cancelled"
        assert (await pool.summary()).available == 2


async def test_a_run_cancelled_in_the_queue_leaves_it():
    async with serving({}) as rt:
        pool = await rt.start_pool(size=1)
        await pool.allocate("s", "w")
        heard = SignalRecorder(rt.bus, "pool.changed")
        run = await rt.start("clerk", "Go.", pool=pool)
        assert (await heard.wait_for("pool.changed")).data.waiting == 1
        await run.cancel()
        assert (await run.result()).status == "cancelled"
        assert (await pool.summary()).waiting == 0


async def test_a_run_that_waits_for_a_person_holds_no_worker():
    asker = Definition(name="asker", description="Asks.", tools=["ask_user_question"])
    script = [call("ask_user_question", question="Which?"), "done"]
    async with serving({"lead": delegates("asker"), "asker": script}) as rt:
        rt.registry.register(asker)
        pool = await rt.start_pool(size=1, cooldown=0)
        run = await rt.start("lead", "Go.", pool=pool)
        [pause] = (await run.result()).pauses
        assert (await pool.summary()).available == 1
        await run.answer(pause.id, "That one.")
        assert (await run.result()).output == "done"


async def test_a_shutdown_leaves_seated_and_queued_runs_for_the_next_pool(tmp_path):
    options = {"definitions": TEAM, "store": tmp_path / "runs.db"}
    async with Runtime(model=ScriptedModel([stall()]), **options) as rt:
        heard = SignalRecorder(rt.bus)
        pool = await rt.start_pool(size=1)
        ids = [(await rt.start("clerk", "Go.", pool=pool)).id for _ in range(2)]
        await heard.wait_for("model.requested")
        await heard.wait_for("pool.changed", 2)
        statistics = rt.statistics()
        assert (statistics.pool_workers, statistics.pool_requests_waiting) == (1, 1)

    async with Runtime(model=ScriptedModel(["done", "done"]), **options) as rt:
        pool = await rt.start_pool(size=2, cooldown=3600)
        assert [(await (await rt.get_run(id)).result()).output for id in ids] == ["done", "done"]
        assert (await pool.summary()).resting == 2


async def test_stopping_the_pool_ends_its_runs_with_a_typed_outcome():
    async with serving({"clerk": [stall()]}) as rt:
        heard = SignalRecorder(rt.bus)
        pool = await rt.start_pool(size=1)
        runs = [await rt.start("clerk", "Go.", pool=pool) for _ in range(2)]
        await heard.wait_for("model.requested")
        await pool.stop()
        seated, queued = [await run.result() for run in runs]
    assert (seated.status, queued.status) == ("cancelled", "failed")
    assert "was stopped" in queued.error.message
