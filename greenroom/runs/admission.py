"""`Admission` decides when each run that is asked for may start."""

import asyncio

from greenroom.base.fairness import FairQueue

STARTS_PER_TURN = 8


class Admission:
    """Admission starts a few runs at each turn of the event loop, and takes tenants in turn.

    Thousands of runs started together would move in step, and hold the loop for seconds.
    """

    def __init__(self) -> None:
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()
        self._started = 0

    async def wait(self, tenant: str) -> None:
        loop = asyncio.get_running_loop()
        if not self._started:
            loop.call_soon(self._next_turn)
        if self._started < STARTS_PER_TURN:
            self._started += 1
        else:
            self._waiting.put(tenant, turn := loop.create_future())
            await turn

    def _next_turn(self) -> None:
        woken = 0
        while woken < STARTS_PER_TURN and (turn := self._waiting.pop()) is not None:
            if not turn.cancelled():
                turn.set_result(None)
                woken += 1
        # A newcomer must not overtake those that were woken and have yet to run.
        self._started = STARTS_PER_TURN if woken else 0
        if woken:
            asyncio.get_running_loop().call_soon(self._next_turn)
