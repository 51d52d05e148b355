import asyncio

import pytest

from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.testing import wait_until_idle


class Table:
    def __init__(self, clock):
        self.rows, self.polls, self.looks, self.is_down = dict.fromkeys("abc", 0), 0, 0, False
        self.notifier = ChangeNotifier(clock)
        self.poll = SharedPoll(self.notifier, lambda: 1.0, self.versions)

    async def versions(self, keys):
        self.polls += 1
        return {key: self.read(key) for key in keys if key in self.rows}

    def read(self, key):
        if self.is_down:
            raise OSError("down")
        return self.rows.get(key)

    async def changed(self, key):
        while True:
            change = self.notifier.watch(key)
            self.looks += 1
            if (value := self.read(key)) != 0:
                return value
            await self.poll.wait(key, change)

    async def waiting(self, keys):
        tasks = [asyncio.create_task(self.changed(key)) for key in keys]
        await wait_until_idle()
        return tasks


async def test_idle_waiters_share_one_poll_and_only_those_of_a_changed_key_look_again(clock):
    table = Table(clock)
    tasks = await table.waiting("abc" * 20)
    await clock.advance(1)
    table.polls = table.looks = 0
    await clock.advance(10)
    assert (table.polls, table.looks) == (10, 0)
    table.rows["a"] = 1
    del table.rows["b"]
    await clock.advance(1)
    assert ([task.result() for task in tasks[:2]], table.looks) == ([1, None], 40)
    table.rows["c"] = 2
    table.notifier.notify("c")
    await wait_until_idle()
    assert (tasks[2].result(), clock.pending_timers) == (2, 0)


async def test_a_change_before_the_first_poll_is_not_missed(clock):
    table = Table(clock)
    [task] = await table.waiting("a")
    table.rows["a"] = 1
    await clock.advance(1)
    assert task.result() == 1


async def test_a_poll_that_fails_lets_each_waiter_meet_the_error(clock):
    table = Table(clock)
    [task] = await table.waiting("a")
    await clock.advance(2)
    table.is_down = True
    await clock.advance(1)
    with pytest.raises(OSError, match="down"):
        task.result()
