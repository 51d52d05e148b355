"""`TurnRecovery` finds the turns that no caller is waiting for."""

from contextlib import ExitStack
from itertools import count

from greenroom import Refused, Runtime, Signal, log_error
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
        self._listening = ExitStack()

    async def start(self) -> None:
        if not self._turns.is_open:
            self._listening.enter_context(self._runtime.bus.subscribe("run.resumed", self._resumed))
            self._turns.is_open = True
            self._turns.spawn(self._keep_sweeping(), None)

    async def stop(self) -> None:
        self._listening.close()
        await self._turns.close()

    def _resumed(self, signal: Signal) -> None:
        """After an answer, an expiry or a restart, the process that has the run has the turn."""
        if self._turns.is_open and signal.data.session and not signal.data.remember:
            key = ChatKey(str(signal.tenant), signal.data.session)
            self._turns.spawn(self._turns.advance(key), key.organization)

    async def _keep_sweeping(self) -> None:
        for number in count():
            statuses: list[TurnStatus] = ["working"]
            if number % _SWEEPS_PER_LOOK_AT_WAITING == 0:
                statuses.append("waiting")
            try:
                for key in await self._store.unfinished(statuses):
                    # The runtime may have resumed runs before this began to listen.
                    await self._advance(key, follow=number == 0)
            except Exception as error:
                log_error("could not look for unfinished turns", error)
            await self._runtime.clock.sleep(SWEEP_INTERVAL)

    async def _advance(self, key: ChatKey, *, follow: bool) -> None:
        try:
            await self._turns.advance(key, follow=follow)
        except Refused:
            pass  # It was deleted meanwhile, or this process is shutting down.
        except Exception as error:
            log_error("a turn is delayed", error, tenant=key.organization)
