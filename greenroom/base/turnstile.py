"""`Turnstile` spreads a crowd of tasks over many turns of the event loop."""

import asyncio

from greenroom.base.clock import Clock
from greenroom.base.fairness import FairQueue

_SECONDS_FOR_EACH = 0.004
_MOST_PER_TURN = 8
_SECONDS_TO_GIVE_WAY = 0.1


class Turnstile:
    """A turnstile lets `per_turn` tasks through at each turn of the event loop, tenants in turn.

    Thousands of runs that moved in step would hold the loop for seconds. They would also free
    their objects together and then make new ones together, which sets off the garbage collector.
    More pass after a long turn, so that other work on the loop does not starve them.

    While the turnstile that it `gives_way_to` has a queue, the loop has more work than it can do.
    This one then lets a task through only in place of one that has left, or after a pause.
    """

    def __init__(
        self, clock: Clock, per_turn: int, gives_way_to: "Turnstile | None" = None
    ) -> None:
        self._clock = clock
        self._per_turn = per_turn
        self._other = gives_way_to
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()
        self._passed = 0
        self._turned_at = self._opened_at = 0.0

    async def wait(self, tenant: str | None) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
            self._turned_at = self._opened_at = self._clock.now()
            loop.call_soon(self._next_turn)
        if self._passed < self._per_turn:
            self._passed += 1
        else:
            self._waiting.put(tenant, turn := loop.create_future())
            await turn

    def leave(self) -> None:
        """Say that the work of a task that came through has ended."""
        if self._gives_way:
            self._wake(1)

    @property
    def _gives_way(self) -> bool:
        return self._other is not None and bool(self._other._waiting)

    def _next_turn(self) -> None:
        before, self._turned_at = self._turned_at, self._clock.now()
        if self._gives_way:
            most = int(abs(self._turned_at - self._opened_at) >= _SECONDS_TO_GIVE_WAY)
        else:
            earned = int((self._turned_at - before) / _SECONDS_FOR_EACH)
            most = max(self._per_turn, min(earned, _MOST_PER_TURN))
        if self._wake(most) or self._waiting:
            self._passed = self._per_turn  # A newcomer must not overtake.
            asyncio.get_running_loop().call_soon(self._next_turn)
        else:
            self._passed = 0

    def _wake(self, most: int) -> int:
        woken = 0
        while woken < most and (turn := self._waiting.pop()) is not None:
            if not turn.cancelled():
                turn.set_result(None)
                woken, self._opened_at = woken + 1, self._turned_at
        return woken
