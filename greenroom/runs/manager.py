"""`Runs` keeps the runs that this process holds, and is how it comes to hold them."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.base.errors import Refused, StoreError
from greenroom.base.fairness import current_tenant
from greenroom.base.log import logger
from greenroom.base.results import RunError, RunResult
from greenroom.base.turnstile import Admission
from greenroom.llm.budgets import Meter
from greenroom.llm.facts import Entry, RunStarted
from greenroom.llm.services import Services
from greenroom.runs.driver import RunDriver
from greenroom.runs.entries import EntryReader
from greenroom.runs.journal import RunJournal
from greenroom.runs.planner import Plan, Planner
from greenroom.runs.release import Release
from greenroom.runs.session_queues import SessionQueues
from greenroom.store.records import Lease, LeaseLost, RunInfo
from greenroom.store.runs.ledger import RunLedger

MAX_DEATHS = 5
"""A run fails once this many of its owners in a row have died without its making progress."""
_MAX_BACKOFF = 60.0
_CRASH_LOOP = RunError(
    "crash_loop",
    f"{MAX_DEATHS} processes in a row died or stalled while working on this run, so it is not "
    "tried again; look for a tool that crashes its process, blocks its loop or uses up its memory",
)


@dataclass(frozen=True, slots=True)
class RunAttempt:
    """This is the work on a run under one lease. It keeps none of the run's state alive."""

    journal: RunJournal
    ended: "asyncio.Future[RunResult[Any] | None]"
    """`None` when the run has passed to another process."""


class Runs:
    """This starts and resumes runs, gives each a driver, and hands them back at shutdown."""

    def __init__(
        self,
        services: Services,
        store: RunLedger,
        planner: Planner,
        *,
        resume: bool,
        grace: float,
        wake_recovery: Callable[[], None],
    ) -> None:
        self.services = services
        self.system = services.supervisor.system
        self.store = store
        self.planner = planner
        self.changes = ChangeNotifier(self.system.clock)
        self.drivers: dict[str, RunDriver] = {}
        self.attempts: dict[str, RunAttempt] = {}
        self.group_meters: dict[str, Meter] = {}
        self.is_closed = False
        self.is_shared = store.poll_interval is not None
        """Whether the store outlives this process."""
        self.resumes = resume or not self.is_shared
        """Whether it continues runs unasked. In memory, nobody else could."""
        self.wake_recovery = wake_recovery
        self.grace = grace
        """Seconds that a tool may go on for, once its run has to be left to another process."""
        responses = (services.default_gateway or services.gateway).turnstile
        self.admission = Admission(self.system.clock, responses)
        """Runs start through it, so a crowd waits here while the loop has responses to read."""
        self._claims: set[asyncio.Task[RunAttempt | None]] = set()
        self._releases: dict[Lease, Release] = {}
        self._backoffs: dict[str, tuple[float, float]] = {}
        """For a run that the store failed lately: when, and how long it waits the next time."""
        self._poll = SharedPoll(self.changes, lambda: store.poll_interval, store.versions)
        self._queues = SessionQueues(store, self.changes)
        self._readers: WeakValueDictionary[tuple[str, str], EntryReader] = WeakValueDictionary()

    def check_open(self) -> None:
        self.system.home.check_running()
        if self.is_closed:
            raise Refused("the runtime has shut down")

    async def wait_for_change(self, run_id: str, change: asyncio.Event) -> None:
        """Wait for `change`, from `changes.watch(run_id)`, whichever process has the run."""
        await self._poll.wait(run_id, change)

    def entry_reader(self, tenant: str, run_id: str) -> EntryReader:
        """Return the run's reader, which is shared for as long as anybody keeps it."""
        if (reader := self._readers.get((tenant, run_id))) is None:
            reader = self._readers[tenant, run_id] = EntryReader(self.store, tenant, run_id)
        return reader

    async def begin(
        self, plan: Plan, *, buffered: bool, queue: bool
    ) -> tuple[RunInfo, RunAttempt | None]:
        """Record a run and set to work. There is no attempt if its idempotency key was known."""
        self.check_open()
        lease = Lease(plan.info.id, plan.info.tenant)
        journal = RunJournal(self.system, self.store, self.changes, lease, buffered=buffered)
        first = journal.entry(None, plan.request)
        try:
            info = replace(plan.info, prompt=plan.request.prompt.text[:200])
            info = await self.store.create(info, first, queue=queue)
        except asyncio.CancelledError:
            self._give_back(Release(lease))  # It may have been recorded all the same.
            raise
        if info.id != plan.info.id:
            return info, None
        journal.publish(first)
        return info, self._launch(plan, lease, journal, ())

    async def claim(self, info: RunInfo) -> RunAttempt | None:
        """Continue a run, unless somebody else is."""
        if (attempt := self.attempts.get(info.id)) is not None or self.is_closed:
            return attempt
        # Shielded, because a lease that was granted and then dropped would never be given back.
        self._claims.add(claiming := self.system.start_task(self._claim(info)))
        claiming.add_done_callback(partial(self._claim_ended, info.id))
        return await asyncio.shield(claiming)

    def hand_back(self) -> None:
        """Hand runs back to a store that outlives this process, and cancel them otherwise."""
        self.is_closed = True
        for driver in self.drivers.values():
            self._stop_for_shutdown(driver)

    def interrupt(self) -> None:
        for driver in self.drivers.values():
            driver.interrupt()
        self.store.stop_retrying()

    async def release_due(self) -> None:
        """Hand back the runs that were left unfinished. One that fails is kept for next time."""
        now = math.inf if self.is_closed else self.system.clock.now()

        async def release(each: Release) -> None:
            with suppress(StoreError):
                await each.carry_out(self.store)
                self._releases.pop(each.lease, None)
                self.changes.notify(each.lease.run_id)  # Somebody here may be waiting to claim it.

        await asyncio.gather(
            *(release(each) for each in self._releases.values() if each.not_before <= now)
        )

    async def wait_until_released(self) -> None:
        while self.attempts or self._claims:
            ending: list[asyncio.Future[Any]] = [each.ended for each in self.attempts.values()]
            ending += self._claims
            await asyncio.wait(ending)
        await self.release_due()
        self.changes.notify_all()

    def _claim_ended(self, run_id: str, claiming: "asyncio.Task[RunAttempt | None]") -> None:
        self._claims.discard(claiming)
        if claiming.cancelled() or claiming.exception():  # Its caller may have left.
            self.changes.notify(run_id)  # Others here that wanted the run were waiting for this.

    async def _claim(self, info: RunInfo) -> RunAttempt | None:
        if (lease := await self.store.claim(info.tenant, info.id)) is None:
            return None
        try:
            past = await self.store.entries(info.tenant, info.id)
            assert isinstance(past[0].fact, RunStarted)
            plan = self.planner.recall(info, past[0].fact)
        except BaseException:
            self._give_back(Release(lease))
            raise
        if (previous := self.attempts.get(info.id)) is not None:
            await asyncio.wait([previous.ended])
        journal = RunJournal(self.system, self.store, self.changes, lease, buffered=True)
        return self._launch(plan, lease, journal, past)

    def _launch(
        self, plan: Plan, lease: Lease, journal: RunJournal, past: Sequence[Entry]
    ) -> RunAttempt:
        driver = RunDriver(
            self.services,
            self.store,
            self._queues,
            plan,
            lease,
            journal,
            may_step_aside=self.is_shared and self.resumes,
            grace=self.grace,
        )
        attempt = RunAttempt(journal, self.system.home.loop.create_future())
        self.drivers[lease.run_id], self.attempts[lease.run_id] = driver, attempt
        if lease.deaths >= MAX_DEATHS:
            driver.stop(_CRASH_LOOP)
        if self.is_closed:
            self._stop_for_shutdown(driver)
        if past:
            self._announce("run.resumed", lease, plan.request)
        self.system.start_task(self._attempt(driver, attempt, past))
        self.changes.notify(lease.run_id)
        return attempt

    async def _attempt(self, driver: RunDriver, attempt: RunAttempt, past: Sequence[Entry]) -> None:
        run_id, result = driver.lease.run_id, None
        current_tenant.set(driver.lease.tenant)
        try:
            result = await driver.drive(past, self.group_meters.get(run_id))
            if result is None:
                self._announce("run.suspended", driver.lease, None)
                result = self._left_unfinished(driver)
            elif result.status == "waiting":
                self.wake_recovery()  # Its pauses may expire.
        finally:
            del self.drivers[run_id], self.attempts[run_id]
            attempt.journal.tool_results = []
            driver.tree.close()
            attempt.ended.set_result(result)
            self.admission.leave()
            self.changes.notify(run_id)

    def _left_unfinished(self, driver: RunDriver) -> RunResult[Any] | None:
        lease, error = driver.lease, driver.journal.error
        if isinstance(error, LeaseLost):
            return None
        self._give_back(Release(lease) if error is None else self._after_failure(driver))
        if driver.has_stepped_aside:
            return None
        if error is not None:
            logger(tenant=lease.tenant, run=lease.run_id).error("run suspended", error=str(error))
            why = RunError("store", f"{error}; the run continues when the store is back", True)
        else:
            why = RunError("interrupted", "the runtime shut down; another can continue it", True)
        return RunResult(lease.run_id, "failed", error=why, usage=driver.tree.meter.usage)

    def _announce(self, type: str, lease: Lease, data: Any) -> None:
        """Signal something about this process, which is not among the run's own signals."""
        run_id = lease.run_id
        self.system.bus.announce(type, data, source=run_id, tenant=lease.tenant, run_id=run_id)

    def _after_failure(self, driver: RunDriver) -> Release:
        """Each failure in a row doubles the wait, since each attempt may pay for a request."""
        run_id, meter, now = driver.lease.run_id, driver.tree.meter, self.system.clock.now()
        _, wait = self._backoffs.pop(run_id, (now, 0.0))
        self._backoffs[run_id] = now, min(max(2 * wait, 1.0), _MAX_BACKOFF)
        while next(iter(self._backoffs.values()))[0] < now - 10 * _MAX_BACKOFF:
            del self._backoffs[next(iter(self._backoffs))]
        spent = replace(meter.usage, requests=meter.requests) if meter.agents else None
        return Release(driver.lease, now + wait, spent, driver.journal.tool_results)

    def _give_back(self, release: Release) -> None:
        self._releases[release.lease] = release
        self.wake_recovery()

    def _stop_for_shutdown(self, driver: RunDriver) -> None:
        if self.is_shared:
            driver.hand_back()
        else:
            driver.stop(RunError("cancelled", "the runtime shut down"))
