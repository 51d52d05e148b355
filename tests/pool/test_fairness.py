import asyncio

import pytest

from greenroom import Definition, LimitReached, Runtime
from greenroom.testing import ScriptedModel, stall, wait_until_idle

CLERK = Definition(name="clerk")


async def queue(pool, tenant):
    task = asyncio.create_task(pool.allocate("s", "w", wait=True, tenant=tenant))
    await wait_until_idle()
    return task


async def test_tenants_take_turns_and_each_keeps_its_order(rt):
    pool, served = await rt.start_pool(size=1, cooldown=0), []

    async def work(name):
        async with pool.lease(tenant=name[0]):
            served.append(name)

    async with pool.lease():
        names = ["a1", "a2", "a3", "a4", "b1", "b2", "c1"]
        tasks = [asyncio.create_task(work(name)) for name in names]
        await wait_until_idle()
    await asyncio.gather(*tasks)
    assert served == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


async def test_a_free_worker_goes_to_the_tenant_that_uses_the_fewest(rt):
    pool = await rt.start_pool(size=3, cooldown=0)
    await pool.allocate("s", "w", 3, tenant="noisy")
    noisy, quiet = await queue(pool, "noisy"), await queue(pool, "quiet")
    await pool.force_release("Alex")
    assert (await quiet, noisy.done()) == (["Alex"], False)
    noisy.cancel()


@pytest.mark.parametrize("noisy_reply", [stall(), "done"], ids=["hung", "resting"])
async def test_one_tenants_runs_leave_workers_for_another(clock, noisy_reply):
    model = ScriptedModel(lambda request: "ok" if request.scope.tenant == "quiet" else noisy_reply)
    async with Runtime(model=model, clock=clock) as rt:
        pool = await rt.start_pool(size=20, cooldown=60)
        for _ in range(30):
            await rt.start(CLERK, "Go.", pool=pool, tenant="noisy")
        await wait_until_idle()
        assert (await pool.summary()).available == 2
        assert (await rt.run(CLERK, "Go.", pool=pool, tenant="quiet")).output == "ok"


async def test_a_program_without_tenants_uses_every_worker(clock):
    async with Runtime(model=ScriptedModel(lambda _: stall()), clock=clock) as rt:
        pool = await rt.start_pool(size=10)
        for _ in range(10):
            await rt.start(CLERK, "Go.", pool=pool)
        await wait_until_idle()
        assert (await pool.summary()).busy == 10


async def test_a_full_queue_refuses_the_tenant_that_filled_it(rt):
    pool = await rt.start_pool(size=1, cooldown=0, max_waiting=2)
    await pool.allocate("s", "w")
    first, last, quiet = [await queue(pool, tenant) for tenant in ("noisy", "noisy", "quiet")]
    with pytest.raises(LimitReached, match="2 requests waiting"):
        await last
    for waiter in (first, quiet):
        await pool.force_release("Alex")
        assert await waiter == ["Alex"]
