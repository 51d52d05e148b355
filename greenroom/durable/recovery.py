"""Recovery is the durable agents' background poll: it renews leases, wakes agents and prunes."""

import asyncio
from contextlib import suppress

from greenroom.durable.activator import Activator
from greenroom.store.records import LeaseLost
from greenroom.store.runs.ledger import PRUNE_INTERVAL

WAITS_INTERVAL = 1.0
"""Between looks at the runs that agents hibernate on, each of which reads them all."""


class AgentRecovery:
    """This finds the agents that need this process's attention. A `Poller` calls `poll`."""

    def __init__(self, activator: Activator, retention: float | None) -> None:
        self._activator, self._retention = activator, retention
        self._clock, self._backend = activator.system.clock, activator.ledger.backend
        self._waits_at, self._prune_at = self._clock.now(), self._clock.now() + PRUNE_INTERVAL

    async def poll(self) -> float:
        now, interval = self._clock.now(), self._activator.runs.store.poll_interval
        if interval is not None:
            await self._follow_other_processes(now)
        if (retention := self._retention) is not None and now >= self._prune_at:
            has_more = await self._backend.write(lambda rows: rows.prune(now - retention))
            self._prune_at = now if has_more else now + PRUNE_INTERVAL
        return interval or PRUNE_INTERVAL

    async def _follow_other_processes(self, now: float) -> None:
        activator, backend, me = self._activator, self._backend, self._backend.owner
        if activator.activations:
            await backend.renew()
        if now >= self._waits_at:
            ended = await backend.read(lambda rows: rows.ended_waits())
            await asyncio.gather(*map(activator.ledger.mark_due, ended))
            self._waits_at = now + WAITS_INTERVAL
        awake, versions = list(activator.awake.values()), activator.kinds.versions
        held, due = await backend.read(
            lambda rows: (
                rows.held(me, now),
                rows.due(me, versions, now) if activator.runs.resumes else (),
            )
        )
        for server in awake:
            if server.lease.address in activator.deleting:
                continue
            if server.lease not in held:
                server.give_up(LeaseLost(f"agent {server.id!r} has passed to another process"))
            elif (last := held[server.lease]) and not server.inbox.has_seen(last):
                server.inbox.check()
        for address in due:
            activator.wake(address)
        for lease in held:
            if lease.address not in activator.activations:  # It ended while the store was failing.
                with suppress(LeaseLost):
                    await activator.ledger.release(lease)
                    activator.wake(lease.address)
