"""The monitor checks each organization in the background, after an import and daily."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from greenroom import Refused, Runtime, StoreError, log_error
from greenroom.schedules import Cron
from greenroom.store import Poller
from greenroom.teams.org.monitoring.advice import Advisor
from greenroom.teams.org.monitoring.alerts import Alerts
from greenroom.teams.org.monitoring.learning import Learning
from greenroom.teams.org.monitoring.store import MonitorStore, OrgRows

POLL_INTERVAL = 2.0
LEASE = 60.0
"""How long an organization waits for another process if the one that was checking it has died."""

_AT_ONCE = 4
_RETRY_AFTER = 60.0
_DAY = 86_400


class Monitor:
    """This leases the organizations that are due, and does all that each is owed.

    Every step is safe to repeat. The lease only keeps two processes from sending a signal twice.
    """

    def __init__(
        self,
        runtime: Runtime,
        store: MonitorStore,
        alerts: Alerts,
        learning: Learning,
        advisor: Advisor,
    ) -> None:
        self._clock, self._bus = runtime.clock, runtime.bus
        self._store = store
        self._alerts = alerts
        self._learning = learning
        self._advisor = advisor
        self._start_poller = runtime.start_poller
        self._poller: Poller | None = None
        self._workers: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._poller = self._poller or self._start_poller(self._poll)

    async def stop(self) -> None:
        poller, self._poller = self._poller, None
        if poller is not None:
            await poller.stop()
        for task in self._workers:
            task.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)
        self._workers = []

    async def _poll(self) -> float:
        self._workers = [task for task in self._workers if not task.done()]
        if free := _AT_ONCE - len(self._workers):
            lease, due = await self._claim(free)
            self._workers += [asyncio.create_task(self._work([each], lease)) for each in due]
        return POLL_INTERVAL

    async def _claim(self, most: int) -> tuple[float, Sequence[str]]:
        now = self._clock.now()
        return now + LEASE, await self._store.claim(now, now + LEASE, most)

    async def _work(self, due: Sequence[str], lease: float) -> None:
        """It goes on to others, so that many which fall due together wait for no poll."""
        with suppress(StoreError):  # The poll reports it, and a lease runs out by itself.
            while due:
                await self._attend(due[0], lease)
                lease, due = await self._claim(1)

    async def _attend(self, organization: str, lease: float) -> None:
        due_at, wakes = self._clock.now(), None
        try:
            wakes = await self._store.read(organization, lambda rows: rows.wakes)
            await self._alerts.reconcile(organization)
            await self._send_signals(organization)
            await self._learning.follow_outcomes(organization)
            is_advising = await self._advisor.advance(organization)
            await self._send_digest(organization)
            due_at = await self._store.read(organization, self._next_due)
            due_at = min(due_at, self._clock.now() + POLL_INTERVAL) if is_advising else due_at
            lease_end = self._clock.now()
        except Exception as error:
            if not isinstance(error, Refused):  # A refusal means that the runtime is closing.
                log_error("could not check for alerts", error, tenant=organization)
            lease_end = self._clock.now() + _RETRY_AFTER
        await self._store.release(organization, lease, lease_end, due_at, wakes)

    async def _send_signals(self, organization: str) -> None:
        unsent = await self._store.read(
            organization, lambda rows: [(t, id, rows.alerts.get(id)) for t, id in rows.state.unsent]
        )
        for type, _, alert in unsent:
            if alert:
                self._bus.publish(type, alert, tenant=organization, source="orchestrator")

        def mark_sent(rows: OrgRows) -> None:
            for type, id, _ in unsent:
                with suppress(ValueError):
                    rows.state.unsent.remove((type, id))

        if unsent:
            await self._store.write(organization, mark_sent)

    async def _send_digest(self, organization: str) -> None:
        """Times that were missed give one digest."""
        cron, due_at = await self._store.read(
            organization, lambda rows: (rows.settings.digest, rows.state.digest_at)
        )
        if cron is None or (due_at or 0) > self._clock.now():
            return
        if due_at is not None:
            digest = await self._alerts.digest(organization)
            self._bus.publish("alert.digest", digest, tenant=organization, source="orchestrator")
        await self._store.write(organization, partial(_plan_digest, self._clock.now()))

    def _next_due(self, rows: OrgRows) -> float:
        midnight = (self._clock.now() // _DAY + 1) * _DAY
        snoozes = (alert.snoozed_until for alert in rows.alerts.list(["snoozed"]))
        soonest = min((end.timestamp() for end in snoozes if end), default=midnight)
        due_at = min(midnight, soonest, rows.state.digest_at or midnight)
        return max(due_at, self._clock.now() + POLL_INTERVAL)


def _plan_digest(now: float, rows: OrgRows) -> None:
    digest = rows.settings.digest
    rows.state.digest_at = Cron(digest, rows.settings.timezone).after(now) if digest else None
