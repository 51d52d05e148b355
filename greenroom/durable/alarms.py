"""Alarms wake hibernating agents in a runtime that has no database to poll."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from greenroom.base.clock import Timer
from greenroom.base.errors import NotFound
from greenroom.runs.manager import Runs
from greenroom.store.agents.ledger import AgentLedger
from greenroom.store.agents.records import Address
from greenroom.store.records import FINAL


class Alarms:
    """These are the timers and the watches on runs of the agents that hibernate in memory."""

    def __init__(self, runs: Runs, ledger: AgentLedger, wake: Callable[[Address], None]) -> None:
        self._runs, self._ledger, self._wake = runs, ledger, wake
        self._timers: dict[Address, Timer] = {}
        self._watches: dict[Address, list[asyncio.Task[None]]] = {}

    @property
    def addresses(self) -> set[Address]:
        return {*self._timers, *self._watches}

    def after(self, address: Address, delay: float) -> None:
        if not self._runs.is_shared:
            if (earlier := self._timers.get(address)) is not None:
                earlier.cancel()
            ring = partial(self._wake, address)
            self._timers[address] = self._runs.system.clock.call_later(delay, ring)

    def at_the_end_of(self, address: Address, run_ids: Iterable[str]) -> None:
        if not self._runs.is_shared:
            start = self._runs.system.start_task
            self._watches[address] = [start(self._watch(address, id)) for id in run_ids]

    def clear(self, address: Address) -> None:
        if (timer := self._timers.pop(address, None)) is not None:
            timer.cancel()
        for watch in self._watches.pop(address, ()):
            watch.cancel()

    async def _watch(self, address: Address, run_id: str) -> None:
        with suppress(NotFound):
            while True:
                change = self._runs.changes.watch(run_id)
                if (await self._runs.store.get(address.tenant, run_id)).status in FINAL:
                    break
                await change.wait()
        await self._ledger.mark_due(address)
        self._wake(address)
