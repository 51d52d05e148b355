"""A watchdog ends an attempt that takes too long or falls silent."""

import asyncio
import math
from typing import Any, Self

from greenroom.base.clock import Clock, Timer, call_later_alone
from greenroom.models.failures import Failure


class Watchdog:
    """A watchdog is one timer for both limits. A chunk only notes the time, which is cheap."""

    def __init__(self, clock: Clock, timeout: float) -> None:
        self._clock = clock
        self._timeout = timeout
        self._guard = asyncio.timeout(None)
        self._started = self._last_data = clock.now()
        self._silence = math.inf
        self._timer: Timer | None = None
        self._reason = ""

    async def __aenter__(self) -> Self:
        await self._guard.__aenter__()
        self._check()
        return self

    async def __aexit__(self, *outcome: Any) -> None:
        self._disarm()
        try:
            await self._guard.__aexit__(*outcome)
        except TimeoutError:
            raise Failure("model_timeout", self._reason) from None

    def allow_silence(self, seconds: float) -> None:
        self._silence = seconds
        self.note_data()
        if not self._reason:
            self._disarm()
            self._check()

    def note_data(self) -> None:
        self._last_data = self._clock.now()

    def trip(self, reason: str) -> None:
        if not self._reason:
            self._reason = reason
            self._guard.reschedule(0)

    def _check(self) -> None:
        now = self._clock.now()
        overall = self._started + self._timeout - now
        silence = self._last_data + self._silence - now
        if (left := min(overall, silence)) > 0:
            self._timer = call_later_alone(self._clock, left, self._check)
            return
        self.trip(
            f"the reply took longer than timeout={self._timeout:g} s"
            if overall <= 0
            else f"the reply was silent for stall_timeout={self._silence:g} s"
        )

    def _disarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
