import asyncio

import pytest

from greenroom.models.model import ModelError
from greenroom.models.permits import Permits
from greenroom.testing import stall, wait_until_idle
from tests.gateway.rig import RecordingStream, asking, until


async def test_a_tenant_with_a_long_queue_does_not_keep_another_waiting(connect):
    gateway, server = await connect(lambda _: "ok", max_requests=1)
    await gateway.complete(asking("-"))
    await asyncio.gather(*(gateway.complete(asking(name, tenant=name)) for name in "aaaaabbc"))
    assert "".join(each.messages[0].text for each in server.model.requests) == "-aabcabaa"


async def test_the_limit_is_exact_and_cancelling_gives_everything_back(connect, clock):
    gateway, server = await connect(lambda _: stall("x"), max_requests=3)
    tasks = [asyncio.create_task(gateway.complete(asking(), RecordingStream())) for _ in range(8)]
    await until(lambda: len(server.bodies) == 3)
    assert (gateway.in_flight, gateway.waiting) == (3, 5)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    assert (gateway.in_flight, gateway.waiting, clock.pending_timers) == (0, 0, 0)


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_a_permit_is_not_lost_to_a_waiter_cancelled_as_it_is_released(cancel_first):
    permits = Permits(1)
    await permits.acquire("a")
    doomed, after = (asyncio.create_task(permits.acquire("a")) for _ in range(2))
    await wait_until_idle()
    steps = [doomed.cancel, permits.release]
    for step in steps if cancel_first else reversed(steps):
        step()
    await after
    permits.release()
    assert (doomed.cancelled(), permits.held) == (True, 0)


async def test_closing_ends_requests_in_flight_queued_and_yet_to_come(connect):
    gateway, _ = await connect([stall("x")], max_requests=1)
    heard = RecordingStream()
    tasks = [asyncio.create_task(gateway.complete(asking(), heard)) for _ in range(2)]
    await until(lambda: heard.events)
    await gateway.close()
    for request in [*tasks, gateway.complete(asking())]:
        with pytest.raises(ModelError, match="closed"):
            await request


async def ask_for(permits, *routes):
    tasks = [asyncio.create_task(permits.acquire(*route)) for route in routes]
    await wait_until_idle()
    return tasks


def granted(tasks):
    count = sum(task.done() for task in tasks)
    for task in tasks:
        task.cancel()
    return count


@pytest.mark.parametrize(
    ("hung", "healthy"),
    [
        ([("a", "x")] * 99, ("b", "y")),
        ([("a", "x")] * 99, ("b", "x")),
        ([("a", "x")] * 99, ("a", "y")),
        ([("a", "x")] * 99 + [("b", "y")] * 99, ("c", "z")),
        ([(f"tenant {n}", "x") for n in range(99)], ("b", "y")),
        ([("a", f"endpoint {n}") for n in range(99)], ("b", "y")),
    ],
)
async def test_requests_that_hang_leave_a_permit_for_another_tenant_or_endpoint(hung, healthy):
    permits = Permits()
    holders, late = await ask_for(permits, *hung), await ask_for(permits, healthy)
    assert granted(late) == 1
    assert 64 <= granted(holders) < 72


@pytest.mark.parametrize(
    ("limit", "tenant", "most"),
    [(None, "default", 64), (None, "a", 64), (18, "default", 18), (18, "a", 16), (4, "a", 3)],
)
async def test_a_tenant_that_is_alone_uses_nearly_all_permits(limit, tenant, most):
    assert granted(await ask_for(Permits(limit), *[(tenant,)] * 99)) == most


async def test_tenants_that_both_wait_come_to_hold_equal_shares():
    permits = Permits(18)
    first, second = [await ask_for(permits, *[(tenant,)] * 40) for tenant in "ab"]
    for _ in range(12):
        permits.release("a")
    await wait_until_idle()
    assert (granted(first) - 12, granted(second)) == (8, 8)


async def test_a_subclass_that_knows_no_endpoints_still_works():
    class Counting(Permits):
        async def acquire(self, tenant):
            await super().acquire(tenant)

        def release(self):
            super().release()

    permits = Counting(1)
    await permits.acquire("acme", "own")
    assert permits.held == 1
    permits.release("acme", "own")
    assert permits.held == 0
