import asyncio
import itertools
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from greenroom.base import turnstile as module
from greenroom.base.turnstile import Admission, Turnstile


class Ticking:
    """A clock on which each turn of a turnstile takes this long."""

    def __init__(self, seconds):
        self.now = partial(next, itertools.count(0, seconds))


async def turns_of(*callers):
    """The turn of the loop at which each caller returned."""
    tasks, turns, turn = [asyncio.ensure_future(each) for each in callers], {}, 0
    while len(turns) < len(tasks):
        await asyncio.sleep(0)
        turn += 1
        turns = {task: turn for task in tasks if task.done()} | turns
    return [turns[task] for task in tasks]


async def test_a_few_pass_at_each_turn_in_order_and_another_tenant_does_not_wait_for_them():
    turnstile = Turnstile(Ticking(0), 3)
    *crowd, other = await turns_of(*(turnstile.wait("a") for _ in range(30)), turnstile.wait("b"))
    assert crowd == sorted(crowd)
    assert max(Counter([*crowd, other]).values()) == 3
    assert other == crowd[3]


@pytest.mark.parametrize(("seconds", "most"), [(0.001, 1), (0.013, 3), (60, 8), (-60, 1)])
async def test_more_pass_after_a_long_turn_up_to_a_limit(seconds, most):
    turnstile = Turnstile(Ticking(seconds), 1)
    turns = await turns_of(*(turnstile.wait("a") for _ in range(30)))
    assert max(Counter(turns).values()) == most


async def test_a_waiter_that_is_cancelled_holds_up_nobody():
    turnstile = Turnstile(Ticking(0), 1)
    tasks = [asyncio.ensure_future(turnstile.wait("a")) for _ in range(4)]
    await asyncio.sleep(0)
    tasks[1].cancel()
    await asyncio.wait(tasks)
    assert [task.cancelled() for task in tasks] == [False, True, False, False]


@pytest.fixture
def machine(monkeypatch):
    """The real time and the collector's count, which stand still until a test moves them."""
    machine = SimpleNamespace(now=0.0, count=0, threshold=700, enabled=True)
    collector = SimpleNamespace(
        get_count=lambda: [machine.count],
        get_threshold=lambda: [machine.threshold],
        isenabled=lambda: machine.enabled,
    )
    monkeypatch.setattr(module, "monotonic", lambda: machine.now)
    monkeypatch.setattr(module, "gc", collector)
    monkeypatch.setattr(module, "_LOOK_AGAIN", 0)
    return machine


@asynccontextmanager
async def crowd(responses):
    """Ten runs that want to start, beside some responses. `started()` counts after some turns."""
    queue = Turnstile(Ticking(0), 1)
    admission = Admission(Ticking(0), queue)
    tasks = [asyncio.ensure_future(e.wait("a")) for e in [queue] * responses + [admission] * 10]

    async def started(turns=8):
        for _ in range(turns):
            await asyncio.sleep(0)
        return sum(task.done() for task in tasks[responses:])

    yield admission, started
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_while_the_loop_is_behind_runs_are_slowed_and_never_stopped(machine):
    async with crowd(100) as (_, started):
        assert await started() == 2
        machine.now = 0.05
        assert await started() == 2
        machine.now = 0.1
        assert await started() == 3


async def test_after_a_long_queue_they_start_slowly_for_a_second(machine):
    async with crowd(20) as (_, started):
        assert await started(turns=30) == 2
        machine.now = 0.03
        assert await started() == 3
        machine.now = 1
        assert await started() == 10


async def test_a_short_queue_holds_them_up_only_while_it_lasts(machine):
    async with crowd(5) as (_, started):
        assert await started(turns=30) == 10


@pytest.mark.parametrize(
    ("setting", "value"), [("count", 0), ("threshold", 50_000), ("enabled", False)]
)
async def test_a_run_takes_the_place_of_another_when_no_collection_is_near(machine, setting, value):
    machine.count = 600
    async with crowd(100) as (admission, started):
        await started()
        admission.leave()
        admission.leave()
        assert await started() == 2
        setattr(machine, setting, value)
        assert await started() == 4
