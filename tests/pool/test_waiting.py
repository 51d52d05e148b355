import asyncio

import pytest

from greenroom import LimitReached, Refused, TimedOut
from greenroom.testing import wait_until_idle


async def queue(pool, session="s", count=1, **options):
    task = asyncio.create_task(pool.allocate(session, "w", count, wait=True, **options))
    await wait_until_idle()
    return task


async def test_the_first_to_come_is_served_first_even_if_it_wants_more(rt, clock):
    pool = await rt.start_pool(size=2)
    await pool.allocate("s", "w", 2)
    large, small = await queue(pool, count=2), await queue(pool)
    await pool.release("Alex")
    await clock.advance(5)
    assert not large.done()
    assert not small.done()
    assert await pool.allocate("s", "w") == []
    await pool.force_release("Betty")
    assert await large == ["Alex", "Betty"]
    await pool.force_release("Betty")
    assert await small == ["Betty"]


async def test_a_wait_ends_at_its_time_out_and_lets_the_next_one_in(rt, clock):
    pool = await rt.start_pool(size=2)
    await pool.allocate("s", "w")
    large, small = await queue(pool, count=2, timeout=3), await queue(pool, timeout=60)
    await clock.advance(2.5)
    assert not large.done()
    await clock.advance(0.5)
    with pytest.raises(TimedOut, match="2 workers within 3 s; 1 of 2 are available"):
        await large
    assert await small == ["Betty"]
    with pytest.raises(TimedOut):
        await pool.allocate("s", "w", timeout=0)


async def test_a_session_at_its_cap_holds_nobody_else_up(rt):
    pool = await rt.start_pool(size=3, cooldown=0, max_per_session=1)
    await pool.allocate("greedy", "w")
    capped = await queue(pool, "greedy")
    assert await pool.allocate("other", "w", wait=True) == ["Betty"]
    assert not capped.done()
    await pool.release("Alex")
    assert await capped == ["Cleo"]


@pytest.mark.parametrize("just_granted", [False, True])
async def test_a_cancelled_wait_keeps_no_place_and_no_worker(rt, just_granted):
    pool = await rt.start_pool(size=1, cooldown=0)
    await pool.allocate("s", "w")
    waiter = await queue(pool)
    if just_granted:
        await pool.release("Alex")
    waiter.cancel()
    await wait_until_idle()
    assert waiter.cancelled()
    summary = await pool.summary()
    assert (summary.waiting, summary.available) == (0, just_granted)


async def test_a_wait_that_could_never_end_is_refused(rt):
    pool = await rt.start_pool(size=3)
    with pytest.raises(LimitReached, match="at most 3"):
        await pool.allocate("s", "w", 4, wait=True)
    await pool.allocate("s", "w")
    waiter = await queue(pool, count=3)
    await pool.resize(2)
    with pytest.raises(LimitReached, match="at most 2"):
        await waiter


async def test_the_queue_is_bounded_at_the_exact_number(rt):
    pool = await rt.start_pool(size=1, max_waiting=2)
    await pool.allocate("s", "w")
    waiters = [await queue(pool), await queue(pool)]
    with pytest.raises(LimitReached, match="2 requests waiting"):
        await pool.allocate("s", "w", wait=True)
    await pool.release_session("s")
    for waiter in waiters:
        with pytest.raises(Refused, match="session 's' was released"):
            await waiter


async def test_stopping_refuses_waiters_and_leaves_nothing_behind(rt, clock):
    before = rt.statistics(), clock.pending_timers
    pool = await rt.start_pool(size=1)
    await pool.release(await pool.allocate("s", "w"))
    waiter = await queue(pool, timeout=60)
    await pool.stop()
    await pool.stop()
    with pytest.raises(Refused, match="was stopped"):
        await waiter
    assert (rt.statistics(), clock.pending_timers) == before
    assert rt.pools == {}
