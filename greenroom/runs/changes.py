"""The change notifier wakes those who wait for something in the store."""

import asyncio
import weakref
from collections.abc import Hashable
from contextlib import suppress

from greenroom.base.clock import Clock


class ChangeNotifier:
    """This process's changes wake a waiter at once. Those of others it finds by looking again."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Not a WeakValueDictionary, whose look-ups are too slow to make for every delta.
        self._events: dict[Hashable, weakref.ref[asyncio.Event]] = {}

    def watch(self, key: Hashable) -> asyncio.Event:
        """Call this before looking, so that no change falls between the look and the wait."""
        if (known := self._events.get(key)) is None or (event := known()) is None:
            event = asyncio.Event()
            self._events[key] = weakref.ref(event, lambda _: self._events.pop(key, None))
        return event

    def notify(self, key: Hashable) -> None:
        if (known := self._events.pop(key, None)) and (event := known()):
            event.set()

    def notify_all(self) -> None:
        for key in list(self._events):
            self.notify(key)

    async def wait(self, change: asyncio.Event, at_most: float | None) -> None:
        with suppress(TimeoutError):
            async with self._clock.timeout(at_most):
                await change.wait()


Changes = ChangeNotifier
