"""`Turnstile` spreads a crowd of tasks over many turns of the event loop."""

import asyncio

from greenroom.base.fairness import FairQueue

_MOST_TURNS_TO_GIVE_WAY = 16


class Turnstile:
    """A turnstile lets a few tasks through at each turn of the event loop, tenants in turn.

    Thousands of runs that moved in step would hold the loop for seconds. They would also free
    their objects together and then make new ones together, which sets off the garbage collector.

    While the turnstile that it `gives_way_to` has a queue, the loop has more work than it can do.
    This one then lets a task through only in place of one that has left, and now and then.
    """

    def __init__(self, per_turn: int, gives_way_to: "Turnstile | None" = None) -> None:
        self._per_turn = per_turn
        self._other = gives_way_to
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()
        self._passed = 0
        self._turns = 0

    async def wait(self, tenant: str | None) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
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
        self._turns += 1
        is_due = self._turns % _MOST_TURNS_TO_GIVE_WAY == 0
        if self._wake(int(is_due) if self._gives_way else self._per_turn) or self._waiting:
            self._passed = self._per_turn  # A newcomer must not overtake.
            asyncio.get_running_loop().call_soon(self._next_turn)
        else:
            self._passed = 0

    def _wake(self, most: int) -> int:
        woken = 0
        while woken < most and (turn := self._waiting.pop()) is not None:
            if not turn.cancelled():
                turn.set_result(None)
                woken += 1
        return woken
