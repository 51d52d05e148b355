import asyncio
import itertools
from collections import Counter
from functools import partial

import pytest

from greenroom.base.turnstile import Turnstile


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


async def test_one_that_gives_way_is_slowed_and_never_stopped():
    responses = Turnstile(Ticking(0), 1)
    starts = Turnstile(Ticking(0.007), 1, gives_way_to=responses)
    turns = await turns_of(*(each.wait("a") for each in [responses] * 40 + [starts] * 10))
    assert sum(turn < turns[38] for turn in turns[40:]) == 3


async def test_one_that_gives_way_lets_a_task_take_the_place_of_one_that_left():
    responses = Turnstile(Ticking(0), 1)
    starts = Turnstile(Ticking(0), 1, gives_way_to=responses)
    tasks = [asyncio.ensure_future(each.wait("a")) for each in [responses] * 10 + [starts] * 3]
    await asyncio.sleep(0)
    starts.leave()
    await asyncio.sleep(0)
    assert [task.done() for task in tasks[10:]] == [True, True, False]
    await asyncio.wait(tasks)
