"""These classes wake those who wait for something in the store to change."""

import asyncio
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any, Generic, TypeVar

from greenroom.base.clock import Clock

__all__ = ["ChangeNotifier", "SharedPoll"]

K = TypeVar("K", bound=Hashable)


class ChangeNotifier:
    """A notifier wakes the waiters of a key when this process has changed what it names."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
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

    def notify_all(self, where: Callable[[Any], bool] = lambda key: True) -> None:
        for key in filter(where, list(self._events)):
            self.notify(key)

    async def wait(self, change: asyncio.Event, at_most: float | None) -> None:
        with suppress(TimeoutError):
            async with self.clock.timeout(at_most):
                await change.wait()


class SharedPoll(Generic[K]):
    """A shared poll finds what other processes changed, in one read for all who wait.

    `read_versions` gives each key a value that differs after a change, or leaves out one that is
    gone. It is called every `interval()` seconds while anybody waits, or never if that is `None`.
    LISTEN would be sooner, but neither SQLite nor PgBouncer's transaction mode has it.
    """

    def __init__(
        self,
        notifier: ChangeNotifier,
        interval: Callable[[], float | None],
        read_versions: Callable[[Sequence[K]], Awaitable[Mapping[K, object]]],
    ) -> None:
        self.notifier = notifier
        self._interval = interval
        self._read_versions = read_versions
        self._waiters: Counter[K] = Counter()
        self._versions: Mapping[K, object] = {}
        self._task: asyncio.Task[None] | None = None

    async def wait(self, key: K, change: asyncio.Event) -> None:
        """Wait for `change`, from `notifier.watch(key)`. It may be set when nothing changed."""
        if self._task is None and (interval := self._interval()) is not None:
            # In a context of its own, since it works for every waiter and outlives this one.
            self._task = asyncio.create_task(self._poll(interval), context=Context())
        self._waiters[key] += 1
        try:
            await change.wait()
        finally:
            self._waiters[key] -= 1
            if not self._waiters[key]:
                del self._waiters[key]
            if not self._waiters and self._task is not None:
                self._task.cancel()
                self._task = None

    async def _poll(self, interval: float) -> None:
        while True:
            await self.notifier.clock.sleep(interval)
            keys, before = list(self._waiters), self._versions
            try:
                self._versions = await self._read_versions(keys)
            except Exception:
                self._versions = {}  # Each waiter then looks for itself, and meets the error.
            for key in keys:
                # A key that is new here may have changed since its waiter looked.
                if key not in before or self._versions.get(key) != before[key]:
                    self.notifier.notify(key)
