"""Waking those who wait for something in the store."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from weakref import WeakValueDictionary

from greenroom.base.clock import Clock


class Changes:
    """This process's changes wake a waiter at once. Those of others it finds by looking again."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._events: WeakValueDictionary[Hashable, asyncio.Event] = WeakValueDictionary()

    def watch(self, key: Hashable) -> asyncio.Event:
        """Call this before looking, so that no change falls between the look and the wait."""
        return self._events.get(key) or self._events.setdefault(key, asyncio.Event())

    def notify(self, key: Hashable) -> None:
        if key in self._events and (event := self._events.pop(key, None)):
            event.set()

    def notify_all(self) -> None:
        for key in list(self._events):
            self.notify(key)

    async def wait(self, change: asyncio.Event, at_most: float | None) -> None:
        with suppress(TimeoutError):
            async with self._clock.timeout(at_most):
                await change.wait()
