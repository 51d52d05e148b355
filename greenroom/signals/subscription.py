"""A subscription has a bounded queue, so that a slow subscriber harms nobody else."""

import asyncio
import contextvars
import inspect
from collections import deque
from collections.abc import Callable
from typing import Literal, Self

from greenroom.base.checks import PositiveCount, check
from greenroom.base.errors import InvalidInput
from greenroom.base.log import log_error
from greenroom.base.loop import RuntimeLoop
from greenroom.signals.signal import Signal

Overflow = Literal["drop_oldest", "drop_newest", "close"]
Handler = Callable[[Signal], object]

_SIGNALS_PER_TURN = 64


class Subscription:
    """A subscription is what `bus.subscribe` returns. Close it, or use it in a `with` block.

    It gives signals to its handler or, without one, to `async for signal in subscription`.
    """

    def __init__(
        self, home: RuntimeLoop, handler: Handler | None, max_queue: int, overflow: Overflow
    ) -> None:
        if handler is not None and not callable(handler):
            raise InvalidInput(f"a subscriber is a function that takes a Signal, not {handler!r}")
        check(Overflow, overflow=overflow)
        check(PositiveCount, max_queue=max_queue)
        self.dropped = 0
        """How many signals arrived while the queue was full."""
        self.closed = False
        self.detach: Callable[[], None] = lambda: None
        self.on_finished: Callable[[Subscription], None] = lambda _: None
        """Called once it is closed and its handler has nothing left to do."""
        self._home = home
        self._handler = handler
        self._max_queue = max_queue
        self._overflow = overflow
        self._queue: deque[Signal] = deque()
        # A handler sees the subscriber's context variables, never those of whoever published.
        self._context = contextvars.copy_context()
        self._delivering = False
        self._task: asyncio.Future[object] | None = None
        self._changed = asyncio.Event()

    def offer(self, signal: Signal) -> None:
        """Queue a signal. It runs no user code, so it is safe in the middle of a step."""
        if len(self._queue) >= self._max_queue:
            self.dropped += 1
            if self._overflow == "close":
                self.close()
            if self._overflow != "drop_oldest":
                return
            self._queue.popleft()
        self._queue.append(signal)
        if self._handler is None:
            self._changed.set()
        elif not self._delivering:
            self._delivering = True
            self._home.call_soon(self._deliver, self._context)

    def close(self) -> None:
        """Stop listening. Signals that are already queued are still delivered."""
        self.closed = True
        self.detach()
        if self._home.is_running:
            self._home.call(self._wake)

    async def drain(self) -> None:
        """Wait for the handler to catch up. Cancelling the wait cancels the handler."""
        try:
            while self._delivering:
                self._changed.clear()
                await self._changed.wait()
        finally:
            if self._handler is not None:
                self._queue.clear()
            if self._task is not None:
                self._task.cancel()

    def _deliver(self) -> None:
        assert self._handler is not None
        for _ in range(min(len(self._queue), _SIGNALS_PER_TURN)):
            try:
                result = self._handler(self._queue.popleft())
            except (Exception, asyncio.CancelledError) as error:
                log_error("subscriber failed", error)
                continue
            if result is not None and inspect.isawaitable(result):
                self._task = asyncio.ensure_future(result)
                self._task.add_done_callback(self._handled)
                return
        if self._queue:
            self._home.call_soon(self._deliver, self._context)
        else:
            self._delivering = False
            self._wake()

    def _wake(self) -> None:
        self._changed.set()
        if self.closed and not self._delivering:
            self.on_finished(self)

    def _handled(self, task: asyncio.Future[object]) -> None:
        self._task = None
        if not task.cancelled() and (error := task.exception()) is not None:
            log_error("subscriber failed", error)
        self._deliver()

    def __aiter__(self) -> Self:
        if self._handler is not None:
            raise InvalidInput("this subscription has a handler; subscribe without one to iterate")
        return self

    async def __anext__(self) -> Signal:
        if self.closed and not self._home.is_running:  # What is queued outlasts the runtime.
            signal = self._queue.popleft() if self._queue else None
        else:
            signal = await self._home.run(self._next())
        if signal is None:
            raise StopAsyncIteration
        return signal

    async def _next(self) -> Signal | None:
        while not self._queue and not self.closed:
            self._changed.clear()
            await self._changed.wait()
        return self._queue.popleft() if self._queue else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
