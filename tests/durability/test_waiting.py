"""What it costs to wait for a run."""

import asyncio
from collections import Counter

import pytest

from greenroom import Definition, Runtime
from greenroom.testing import ScriptedModel
from tests.durability.helpers import Gate

CLERK = Definition(name="clerk")


def counted(store, *names):
    calls = Counter()
    store.was_called = asyncio.Event()

    def counting(name, method):
        async def call(*args, **options):
            result = await method(*args, **options)
            calls[name] += 1
            store.was_called.set()
            return result

        return call

    for name in names:
        setattr(store, name, counting(name, getattr(store, name)))
    return calls


async def until(store, condition):
    while not condition():
        store.was_called.clear()
        await store.was_called.wait()


@pytest.mark.parametrize(("wait", "looks"), [("result", 20), ("resume", 50)])
async def test_those_who_wait_for_another_process_share_one_poll(process, wait, looks):
    gate = Gate()
    owner, watcher = await process([gate.then("done")]), await process()
    run = await owner.start(CLERK, "Go.")
    await gate.reached.wait()
    handles = [await watcher.get_run(run.id) for _ in range(10)]
    calls = counted(watcher.store, "get", "poll")
    results = asyncio.gather(*(getattr(handle, wait)() for handle in handles))
    await until(watcher.store, lambda: calls["poll"] >= 8)
    assert calls["get"] <= looks  # Each looks at once, and when the poll first sees the run.
    gate.open.set()
    assert {result.output for result in await results} == {"done"}


async def test_a_sessions_queue_is_idle_while_it_waits_and_drains_in_linear_time(process):
    gate = Gate()
    first, second = await process([gate.then("done")]), await process(lambda _: "ok")
    await first.start(CLERK, "Go.", session="s")
    await gate.reached.wait()
    calls = counted(second.store, "take_turn", "poll")
    queued = [await second.start(CLERK, str(n), session="s") for n in range(12)]
    await until(second.store, lambda: calls["take_turn"] >= 12)
    calls["poll"] = 0
    await until(second.store, lambda: calls["poll"] >= 8)
    assert calls["take_turn"] == 12
    assert (await queued.pop(5).cancel()).status == "cancelled"
    gate.open.set()
    await queued[-1].result()
    asked = [int(request.messages[-1].text) for request in second.scripted.requests]
    assert asked == [n for n in range(12) if n != 5]
    assert calls["take_turn"] <= 24


async def test_readers_of_a_stored_run_hold_one_copy_of_it(process):
    owner, watcher = await process(["done"]), await process()
    run_id = (await owner.run(CLERK, "Go.")).run_id
    readers = [(await watcher.get_run(run_id)).signals(after) for after in (0, 0, 1)]
    for reader in readers:
        await anext(reader)
    lasts = [[signal async for signal in reader][-1] for reader in readers]
    assert lasts[0].data is lasts[1].data is lasts[2].data


async def test_a_crowd_of_one_tenant_starts_in_order_and_lets_another_in():
    async with Runtime(model=(model := ScriptedModel(lambda _: "ok"))) as rt:
        crowd = [rt.run(CLERK, str(n), tenant="noisy") for n in range(60)]
        await asyncio.gather(*crowd, rt.run(CLERK, "quiet", tenant="quiet"))
    prompts = [request.messages[-1].text for request in model.requests]
    assert prompts.index("quiet") < 16
    assert [int(each) for each in prompts if each != "quiet"] == list(range(60))
