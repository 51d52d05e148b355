import asyncio

import pytest

from greenroom import (
    BlockingRuntime,
    Conflict,
    Definition,
    InvalidInput,
    LeaseEnded,
    Runtime,
    TimedOut,
)
from greenroom.testing import ScriptedModel, SignalRecorder, stall, wait_until_idle


async def test_a_leased_worker_runs_its_role_for_its_tenant(clock):
    model = ScriptedModel({"poet": ["A verse."]})
    async with Runtime(model=model, clock=clock) as rt:
        pool = await rt.start_pool(size=2)
        pool.roles.register(Definition(name="poet", prompt="Rhyme."), ["verse"])
        async with pool.lease("s", "w", "poet", task="ode", tenant="acme") as worker:
            status = await pool.worker(worker.name)
            assert (status.state, status.role, status.task) == ("busy", "poet", "ode")
            assert (await worker.run("Write.")).output == "A verse."
            with pytest.raises(InvalidInput, match="tenant"):
                await worker.run("Write.", tenant="globex")
        assert (await pool.worker("Alex")).state == "resting"
    [request] = model.requests
    assert request.scope.tenant == "acme"
    assert request.messages[0].text.startswith("Rhyme.")


async def test_a_worker_remembers_within_a_lease_and_carries_nothing_to_the_next(clock):
    model = ScriptedModel(lambda r: "+".join(m.text for m in r.messages if m.role == "user"))
    async with Runtime(model=model, clock=clock) as rt:
        pool = await rt.start_pool(size=1, cooldown=0)
        async with pool.lease("s", "w") as worker:
            await worker.run("one")
            assert (await worker.run("two")).output == "one+two"
        async with pool.lease("s", "w") as again:
            assert again.name == worker.name
            assert (await again.run("three")).output == "three"
            with pytest.raises(LeaseEnded):
                await worker.run("too late")


async def test_a_lease_is_released_on_error(rt):
    pool = await rt.start_pool(size=1)
    with pytest.raises(ZeroDivisionError):
        async with pool.lease():
            _ = 1 / 0
    assert (await pool.summary()).resting == 1
    with pytest.raises(TimedOut):
        async with pool.lease(timeout=0):
            pass


@pytest.mark.parametrize(
    ("interrupt", "error", "state"),
    [
        (lambda pool, task: asyncio.sleep(0, task.cancel()), asyncio.CancelledError, "resting"),
        (lambda pool, task: pool.force_release("Alex"), LeaseEnded, "available"),
        (lambda pool, task: pool.release_session("s"), LeaseEnded, "resting"),
    ],
)
async def test_an_interrupted_lease_cancels_its_run(clock, interrupt, error, state):
    async with Runtime(model=ScriptedModel([stall()]), clock=clock) as rt:
        heard = SignalRecorder(rt.bus)
        pool = await rt.start_pool(size=1)

        async def work():
            async with pool.lease("s") as worker:
                await worker.run("Never ends.")

        task = asyncio.create_task(work())
        await heard.wait_for("model.requested")
        await interrupt(pool, task)
        with pytest.raises(error):
            await task
        assert (await heard.wait_for("run.finished")).data.result.status == "cancelled"
        assert (await pool.worker("Alex")).state == state


async def test_the_end_of_a_revoked_lease_does_not_free_the_next_holders_worker(rt):
    pool = await rt.start_pool(size=1)
    async with pool.lease("s", "w") as worker:
        await pool.force_release(worker.name)
        await pool.allocate("s", "w")
        await wait_until_idle()
        with pytest.raises(LeaseEnded):
            await worker.run("hi")
    assert (await pool.worker("Alex")).state == "allocated"


async def test_pools_are_listed_by_name(rt):
    first, second = await rt.start_pool(), await rt.start_pool(name="reviewers")
    assert rt.pools == {"default": first, "reviewers": second}
    with pytest.raises(Conflict, match="reviewers"):
        await rt.start_pool(name="reviewers")


def test_a_pool_works_from_plain_threads():
    with BlockingRuntime(model=ScriptedModel(["Done.", "Bound."])) as rt:
        pool = rt.start_pool(size=2, cooldown=60)
        with pool.lease(role="planner") as worker:
            assert worker.run("Plan.").output == "Done."
            assert pool.status().busy == [worker.name]
        with pytest.raises(ZeroDivisionError), pool.lease():
            _ = 1 / 0
        assert pool.summary().resting == 2
        assert pool.force_release("Alex")
        rt.registry.register(Definition(name="clerk"))
        assert rt.run("clerk", "Hi.", pool=pool).output == "Bound."
        assert pool.summary().resting == 2
