"""A poller is the background loop that looks for work which no caller is attending to."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context

from greenroom.base.clock import Clock
from greenroom.base.errors import StoreError
from greenroom.base.log import log_error, logger

Poll = Callable[[], Awaitable[float | None]]

_SECONDS_AFTER_A_FAILURE = 1.0


class Poller:
    """This calls `poll` over and over. `Runtime.start_poller(poll)` makes and starts one.

    `poll` returns the seconds until its next call, or `None` to wait for `wake`. If it raises,
    the error is logged and it is called again a second later.
    """

    def __init__(self, clock: Clock, poll: Poll) -> None:
        self._clock, self._poll = clock, poll
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._loop(), context=Context())

    def wake(self) -> None:
        """Poll again now, or as soon as the poll under way has ended."""
        self._woken.set()

    async def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _loop(self) -> None:
        while True:
            self._woken.clear()
            delay: float | None = _SECONDS_AFTER_A_FAILURE
            try:
                delay = await self._poll()
            except StoreError as error:
                logger().warning("the store is failing", error=str(error))
            except Exception as error:
                log_error("a background poll failed", error)
            with suppress(TimeoutError):
                async with self._clock.timeout(delay):
                    await self._woken.wait()
