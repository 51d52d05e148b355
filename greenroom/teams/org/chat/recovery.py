"""`TurnRecovery` finds the turns that no caller is waiting for."""

from contextlib import AsyncExitStack

from greenroom import Refused, Runtime, Signal, log_error
from greenroom.base.fairness import FairQueue
from greenroom.teams.org.chat.models import TurnStatus
from greenroom.teams.org.chat.state import ChatKey
from greenroom.teams.org.chat.store import ChatStore
from greenroom.teams.org.chat.turns import TurnDriver

SWEEP_INTERVAL = 5.0
_SWEEPS_PER_LOOK_AT_WAITING = 60
"""Only a process with no orchestrator can continue a waiting run unheard."""


class TurnRecovery:
    """Recovery advances a turn when its run resumes here, and polls for the others."""

    def __init__(self, runtime: Runtime, store: ChatStore, turns: TurnDriver) -> None:
        self._runtime = runtime
        self._store = store
        self._turns = turns
        self._started = AsyncExitStack()
        self._sweeps = 0

    async def start(self) -> None:
        if not self._turns.is_open:
            self._started.enter_context(self._runtime.bus.subscribe("run.resumed", self._resumed))
            self._started.push_async_callback(self._runtime.start_poller(self._sweep).stop)
            self._turns.is_open, self._sweeps = True, 0

    async def stop(self) -> None:
        await self._started.aclose()
        await self._turns.close()

    def _resumed(self, signal: Signal) -> None:
        """After an answer, an expiry or a restart, the process that has the run has the turn."""
        if self._turns.is_open and signal.data.session and not signal.data.remember:
            key = ChatKey(str(signal.tenant), signal.data.session)
            self._turns.spawn(self._turns.advance(key), key.organization)

    async def _sweep(self) -> float:
        statuses: list[TurnStatus] = ["working"]
        if self._sweeps % _SWEEPS_PER_LOOK_AT_WAITING == 0:
            statuses.append("waiting")
        unfinished: FairQueue[ChatKey] = FairQueue()
        for each in await self._store.unfinished(statuses):
            unfinished.put(each.organization, each)
        while (key := unfinished.pop()) is not None:
            # The runtime may have resumed runs before this began to listen.
            await self._advance(key, follow=self._sweeps == 0)
        self._sweeps += 1
        return SWEEP_INTERVAL

    async def _advance(self, key: ChatKey, *, follow: bool) -> None:
        try:
            await self._turns.advance(key, follow=follow)
        except Refused:
            pass  # It was deleted meanwhile, or this process is shutting down.
        except Exception as error:
            log_error("a turn is delayed", error, tenant=key.organization)
