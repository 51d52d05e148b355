"""`TurnRecovery` finds the turns that no caller is waiting for."""

from contextlib import AsyncExitStack

from greenroom import Signal
from greenroom.base.fairness import FairQueue
from greenroom.teams.org.chat.models import TurnStatus
from greenroom.teams.org.chat.state import ChatKey
from greenroom.teams.org.chat.turns import TurnDriver

SWEEP_INTERVAL = 5.0
_SWEEPS_PER_LOOK_AT_WAITING = 60
"""Only a process with no orchestrator can continue a waiting run unheard."""


class TurnRecovery:
    """Recovery advances a turn when its run resumes here, and polls for the others."""

    def __init__(self, turns: TurnDriver) -> None:
        self._turns = turns
        self._started = AsyncExitStack()
        self._sweeps = 0

    async def start(self) -> None:
        if not self._turns.is_open:
            runtime = self._turns.runtime
            self._started.enter_context(runtime.bus.subscribe("run.resumed", self._resumed))
            self._started.push_async_callback(runtime.start_poller(self._sweep).stop)
            self._turns.is_open, self._sweeps = True, 0

    async def stop(self) -> None:
        await self._started.aclose()
        await self._turns.close()

    def _resumed(self, signal: Signal) -> None:
        """After an answer, an expiry or a restart, the process that has the run has the turn."""
        if self._turns.is_open and signal.data.session and not signal.data.remember:
            self._turns.advance_soon(ChatKey(str(signal.tenant), signal.data.session))

    async def _sweep(self) -> float:
        statuses: list[TurnStatus] = ["working"]
        if self._sweeps % _SWEEPS_PER_LOOK_AT_WAITING == 0:
            statuses.append("waiting")
        unfinished: FairQueue[ChatKey] = FairQueue()
        for each in await self._turns.store.unfinished(statuses):
            unfinished.put(each.organization, each)
        while (key := unfinished.pop()) is not None:
            # The runtime may have resumed runs before this began to listen.
            await self._turns.try_advance(key, follow=self._sweeps == 0)
        self._sweeps += 1
        return SWEEP_INTERVAL
