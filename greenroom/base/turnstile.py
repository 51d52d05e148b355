"""Turnstiles spread a crowd of tasks over many turns of the event loop."""

import asyncio
import gc
import math
from time import monotonic

from greenroom.base.clock import Clock
from greenroom.base.fairness import FairQueue

_SECONDS_FOR_EACH = 0.004
_MOST_PER_TURN = 8
_LONG_QUEUE = 16  # Under a light load too, a few now and then come together.

_SECONDS_TO_CALM_DOWN = 1.0
_PAUSE_WHILE_BEHIND = 0.1
_PAUSE_WHILE_BUSY = 0.025  # A longer one spares the collector more, and leaves the core idle.
_LOOK_AGAIN = 0.001
_OBJECTS_OF_A_RUN = 500


class Turnstile:
    """A turnstile lets `per_turn` tasks through at each turn of the event loop, tenants in turn.

    Thousands of runs that moved in step would hold the loop for seconds. They would also free
    their objects together and then make new ones together, which sets off the garbage collector.
    More pass after a long turn, so that other work on the loop does not starve them.
    """

    def __init__(self, clock: Clock, per_turn: int) -> None:
        self.waiting: FairQueue[asyncio.Future[None]] = FairQueue()
        self.crowded_at = -math.inf
        """When its queue was last long. That is real time, as the load is real under any clock."""
        self._queued_in_a_row = 0
        self._clock = clock
        self._per_turn = per_turn
        self._passed = 0
        self._turned_at = 0.0

    async def wait(self, tenant: str | None) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
            self._turned_at = self._clock.now()
            loop.call_soon(self._next_turn)
        if self._passed < self._per_turn:
            self._passed += 1
        else:
            self._queued_in_a_row = self._queued_in_a_row + 1 if self.waiting else 1
            if self._queued_in_a_row >= _LONG_QUEUE:
                self.crowded_at = monotonic()
            self.waiting.put(tenant, turn := loop.create_future())
            await turn

    def _next_turn(self) -> None:
        before, self._turned_at = self._turned_at, self._clock.now()
        earned = int((self._turned_at - before) / _SECONDS_FOR_EACH)
        self._let_through(max(self._per_turn, min(earned, _MOST_PER_TURN)))

    def _let_through(self, most: int, *, look_again: float = 0.0) -> None:
        woken = 0
        while woken < most and (turn := self.waiting.pop()) is not None:
            if not turn.cancelled():
                turn.set_result(None)
                woken += 1
        self._passed = self._per_turn if woken or self.waiting else 0  # Nobody may overtake.
        if self._passed and look_again:
            asyncio.get_running_loop().call_later(look_again, self._next_turn)
        elif self._passed:
            asyncio.get_running_loop().call_soon(self._next_turn)


class Admission(Turnstile):
    """Runs start through this turnstile, which holds their number steady while the loop is busy.

    The loop is behind while `responses` has a queue, and busy for a second after a long one. A run
    then starts after a pause, or in place of one that has ended. It takes that place when it would
    not set off the collector, which goes by objects made less objects freed.
    """

    def __init__(self, clock: Clock, responses: Turnstile) -> None:
        super().__init__(clock, per_turn=2)
        self._responses = responses
        self._vacant = 0
        self._has_just_opened = False
        self._opened_at = 0.0

    def leave(self) -> None:
        """Say that a run has ended."""
        self._vacant = self._vacant + 1 if self.waiting else 0

    def _next_turn(self) -> None:
        now, is_behind = monotonic(), bool(self._responses.waiting)
        if not is_behind and now - self._responses.crowded_at >= _SECONDS_TO_CALM_DOWN:
            self._vacant, self._opened_at = 0, now
            return super()._next_turn()
        is_due = now - self._opened_at >= (_PAUSE_WHILE_BEHIND if is_behind else _PAUSE_WHILE_BUSY)
        # A run makes its objects over several turns, so just after a start they are not counted.
        has_place = self._vacant > 0 and not self._has_just_opened and _is_far_from_collecting()
        self._has_just_opened = opens = is_due or has_place
        if opens:
            self._vacant, self._opened_at = max(self._vacant - 1, 0), now
        return self._let_through(opens, look_again=0.0 if is_behind or opens else _LOOK_AGAIN)


def _is_far_from_collecting() -> bool:
    threshold = gc.get_threshold()[0] if gc.isenabled() else 0
    return threshold <= _OBJECTS_OF_A_RUN or gc.get_count()[0] + _OBJECTS_OF_A_RUN < threshold
