"""A hub that restarts empty, and shards that each find it again when the test says so."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import pytest

from greenroom import LeaseEnded, Runtime
from greenroom.cluster.hub import Hub
from greenroom.cluster.link import Link
from greenroom.cluster.member import SharedPermits, SharedPools
from greenroom.testing import VirtualClock, wait_until_idle
from tests.cluster.one_process import Process

LEASE = 8.0


class Member:
    def __init__(self, hub):
        self.clock = VirtualClock()
        self.link = Link(self.clock, "the hub")
        self.runtime = Runtime()
        self.permits = SharedPermits(self.link)
        self.pools = SharedPools(self.link, self.runtime, is_shard=True)
        self.link.start(hub)

    async def reconnect(self):
        await wait_until_idle()
        await self.clock.advance(1)

    def lease(self, **options):
        return self.runtime.pools["default"].lease(**options)


@pytest.fixture
async def hub(clock):
    process = Process(partial(Hub, 2, 1, LEASE, clock), VirtualClock())
    yield process
    await process.tidy()


@pytest.fixture
async def members(hub):
    both = Member(hub), Member(hub)
    await both[0].pools.start(1, {"cooldown": 0})
    await both[1].pools.catch_up()
    yield both
    for member in both:
        await member.link.close()


@pytest.mark.parametrize("what", ["permit", "worker"])
async def test_what_is_in_use_is_not_given_to_a_shard_that_is_back_sooner(hub, members, what):
    async def take(member, stack):
        if what == "worker":
            await stack.enter_async_context(member.lease())
        else:
            await member.permits.acquire("acme")
            stack.callback(member.permits.release)

    holder, waiter = members
    async with AsyncExitStack() as later:
        async with AsyncExitStack() as first:
            await take(holder, first)
            waiting = asyncio.create_task(take(waiter, later))
            await wait_until_idle()
            hub.restart()
            await waiter.reconnect()
            await holder.reconnect()
            assert not waiting.done()
        await waiting


async def test_a_shard_that_never_comes_back_is_waited_for_only_a_lease(hub, members, clock):
    gone, waiter = members
    await gone.permits.acquire("acme")
    waiting = asyncio.create_task(waiter.permits.acquire("acme"))
    hub.restart()
    await waiter.reconnect()
    await clock.advance(LEASE - 1)
    assert not waiting.done()
    await clock.advance(1)
    assert waiting.done()


async def test_a_lease_ends_if_its_worker_went_to_another_meanwhile(hub, members, clock):
    late, other = members
    async with late.lease(timeout=0) as worker:
        hub.restart()
        await other.reconnect()
        await clock.advance(LEASE)
        async with other.lease():
            await late.reconnect()
            with pytest.raises(LeaseEnded):
                await worker.run("Go")
