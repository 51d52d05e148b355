"""Virtual time moves only when a test says so."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass, field

from greenroom.base.clock import Clock, Timer

_MAX_TURNS = 1_000_000


async def wait_until_idle() -> None:
    """Return when the loop has nothing left to do but wait for timers, threads or sockets."""
    # asyncio has no public way to ask whether callbacks are ready to run.
    ready = asyncio.get_running_loop()._ready  # type: ignore[attr-defined]
    for _ in range(_MAX_TURNS):
        await asyncio.sleep(0)
        if not ready:
            return
    raise AssertionError(f"the event loop was still busy after {_MAX_TURNS} turns")


@dataclass(order=True, slots=True)
class _Timer:
    """This is a pending call. Those due together fire in the order they were set."""

    due: float
    order: int
    callback: Callable[[], object] | None = field(compare=False)
    context: Context = field(compare=False)

    def cancel(self) -> None:
        self.callback, self.context = None, Context()


class VirtualClock(Clock):
    """A virtual clock, for `Runtime(clock=...)`, moves only by `await clock.advance(seconds)`."""

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._now = start
        self._timers: list[_Timer] = []
        self._order = itertools.count()

    @property
    def pending_timers(self) -> int:
        return sum(timer.callback is not None for timer in self._timers)

    def now(self) -> float:
        return self._now

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        timer = _Timer(self._now + max(delay, 0), next(self._order), callback, copy_context())
        heapq.heappush(self._timers, timer)
        return timer

    async def advance(self, seconds: float) -> None:
        """Fire the timers that fall due, in order, letting the loop go idle after each."""
        end = self._now + seconds
        await wait_until_idle()
        while self._timers and self._timers[0].due <= end:
            timer = heapq.heappop(self._timers)
            if timer.callback is not None:
                self._now = max(self._now, timer.due)
                timer.context.run(timer.callback)
                await wait_until_idle()
        self._now = end
