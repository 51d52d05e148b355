"""All time is read from one injected clock, so that a test can replace it."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any, Protocol


class Timer(Protocol):
    """A timer is a pending call, as `Clock.call_later` returns it."""

    def cancel(self) -> None: ...


class Clock:
    """A clock tells the time and sets timers, which are set from the event loop and fire on it.

    This is the real one. A test passes `Runtime(clock=greenroom.testing.VirtualClock())`.
    """

    def now(self) -> float:
        """Seconds since the Unix epoch."""
        return time.time()

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(delay, callback)

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    def timeout(self, seconds: float | None) -> "Deadline":
        """Like `asyncio.timeout`, on this clock."""
        return Deadline(self, seconds)


def call_later_alone(clock: Clock, delay: float, callback: Callable[[], object]) -> Timer:
    """Set a timer without the caller's context, which the loop would keep long after a cancel."""
    return Context().run(clock.call_later, delay, callback)


class Deadline:
    """A deadline cancels its block when the time is up, and raises `TimeoutError` there."""

    __slots__ = ("_clock", "_guard", "_seconds", "_timer")

    def __init__(self, clock: Clock, seconds: float | None) -> None:
        self._clock = clock
        self._seconds = seconds
        self._guard = asyncio.timeout(None)
        self._timer: Timer | None = None

    @property
    def expired(self) -> bool:
        """Tells this deadline from a `TimeoutError` that the block raised for its own reasons."""
        return self._guard.expired()

    async def __aenter__(self) -> "Deadline":
        await self._guard.__aenter__()
        if self._seconds is not None:
            self._timer = call_later_alone(self._clock, self._seconds, self._expire)
        return self

    async def __aexit__(self, *outcome: Any) -> None:
        if self._timer is not None:
            self._timer.cancel()
        await self._guard.__aexit__(*outcome)

    def _expire(self) -> None:
        self._guard.reschedule(0)
