"""The runs that this process holds, and how it comes to hold them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from greenroom.base.errors import Refused, StoreError
from greenroom.base.log import logger
from greenroom.base.results import RunError, RunResult
from greenroom.llm.budgets import Meter
from greenroom.llm.facts import Entry, RunStarted
from greenroom.llm.services import Services
from greenroom.runs.changes import Changes
from greenroom.runs.driver import Driver
from greenroom.runs.journal import Feed
from greenroom.runs.planner import Plan, Planner
from greenroom.store.protocol import Store
from greenroom.store.records import Lease, LeaseLost, RunInfo

KEEPER = "keeper"
"""The key that `Changes` wakes the keeper by."""

SHUTDOWN_GRACE = 5.0

_STARTS_PER_TURN = 8


@dataclass(frozen=True, slots=True)
class Stint:
    """One spell of work on a run in this process. It keeps none of the run's state alive."""

    feed: Feed
    ended: "asyncio.Future[RunResult[Any] | None]"
    """`None` when the run has passed to another process."""


class Runs:
    def __init__(
        self,
        services: Services,
        store: Store,
        planner: Planner,
        *,
        resume: bool,
        shutdown_grace: float,
    ) -> None:
        self.system = services.supervisor.system
        self.store = store
        self.planner = planner
        self.changes = Changes(self.system.clock)
        self.drivers: dict[str, Driver] = {}
        self.stints: dict[str, Stint] = {}
        self.group_meters: dict[str, Meter] = {}
        self.to_release: list[Lease] = []
        """Leases that could not be handed back while the store was failing."""
        self.is_closed = False
        self.is_shared = store.poll_interval is not None
        """Whether the store outlives this process."""
        self.resumes = resume or not self.is_shared
        """Whether it continues runs unasked. In memory, nobody else could."""
        self.shutdown_grace = shutdown_grace
        self._services = services
        self._starts = asyncio.Semaphore(_STARTS_PER_TURN)

    def check_open(self) -> None:
        self.system.home.check_running()
        if self.is_closed:
            raise Refused("the runtime has shut down")

    def wake_keeper(self) -> None:
        self.changes.notify(KEEPER)

    async def pace(self) -> None:
        """Thousands of runs started together would move in step, and hold the loop for seconds."""
        self.check_open()
        await self._starts.acquire()
        self.system.home.loop.call_soon(self._starts.release)

    async def begin(
        self, plan: Plan, *, buffered: bool, queue: bool
    ) -> tuple[RunInfo, Stint | None]:
        """Record a run and set to work. There is no stint if its idempotency key was known."""
        self.check_open()
        lease = Lease(plan.info.id, plan.info.tenant)
        feed = Feed(self.system, self.store, self.changes, lease, buffered=buffered)
        first = feed.entry(None, plan.request)
        try:
            info = await self.store.create(plan.info, first, queue=queue)
        except asyncio.CancelledError:
            self._give_back(lease)  # It may have been recorded all the same.
            raise
        if info.id != plan.info.id:
            return info, None
        feed.publish(first)
        return info, self._launch(plan, lease, feed, ())

    async def claim(self, info: RunInfo) -> Stint | None:
        """Continue a run, unless somebody else is."""
        if (stint := self.stints.get(info.id)) is not None or self.is_closed:
            return stint
        # Shielded, because a lease that was granted and then dropped would never be given back.
        return await asyncio.shield(self.system.start_task(self._claim(info)))

    async def close(self) -> None:
        """Hand runs back to a store that outlives this process, and cancel them otherwise."""
        self.is_closed = True
        for driver in self.drivers.values():
            self._stop_for_shutdown(driver)
        grace = self.shutdown_grace
        try:
            with suppress(TimeoutError):
                # In real time too, or a test that fails would hang here on its stopped clock.
                async with self.system.clock.timeout(grace), asyncio.timeout(grace):
                    await self._all_ended()
        finally:
            for driver in self.drivers.values():
                driver.interrupt()
        await self._all_ended()
        self.changes.notify_all()

    async def _all_ended(self) -> None:
        while self.stints:
            await asyncio.wait([stint.ended for stint in self.stints.values()])

    async def _claim(self, info: RunInfo) -> Stint | None:
        if (lease := await self.store.claim(info.tenant, info.id)) is None:
            return None
        try:
            past = await self.store.entries(info.tenant, info.id)
            assert isinstance(past[0].fact, RunStarted)
            plan = self.planner.recall(info, past[0].fact)
        except BaseException:
            self._give_back(lease)
            raise
        if (previous := self.stints.get(info.id)) is not None:
            await asyncio.wait([previous.ended])
        feed = Feed(self.system, self.store, self.changes, lease, buffered=True)
        return self._launch(plan, lease, feed, past)

    def _launch(self, plan: Plan, lease: Lease, feed: Feed, past: Sequence[Entry]) -> Stint:
        services, aside = self._services, self.is_shared and self.resumes
        driver = Driver(services, self.store, self.changes, plan, lease, feed, may_step_aside=aside)
        stint = Stint(feed, self.system.home.loop.create_future())
        self.drivers[lease.run_id], self.stints[lease.run_id] = driver, stint
        if self.is_closed:
            self._stop_for_shutdown(driver)
        if past:
            self._announce("run.resumed", lease, plan.request)
        self.system.start_task(self._drive(driver, stint, past))
        self.changes.notify(lease.run_id)
        return stint

    async def _drive(self, driver: Driver, stint: Stint, past: Sequence[Entry]) -> None:
        run_id, result = driver.lease.run_id, None
        try:
            result = await driver.drive(past, self.group_meters.get(run_id))
            if result is None:
                self._announce("run.suspended", driver.lease, None)
                result = self._left_unfinished(driver)
            elif result.status == "waiting":
                self.wake_keeper()  # Its pauses may expire.
        finally:
            del self.drivers[run_id], self.stints[run_id]
            driver.tree.dissolve()
            stint.ended.set_result(result)
            self.changes.notify(run_id)

    def _left_unfinished(self, driver: Driver) -> RunResult[Any] | None:
        lease, error = driver.lease, driver.feed.error
        if isinstance(error, LeaseLost):
            return None
        self._give_back(lease)
        if driver.has_stepped_aside:
            return None
        if isinstance(error, StoreError):
            logger(tenant=lease.tenant, run=lease.run_id).error("run suspended", error=str(error))
            why = RunError("store", f"{error}; the run continues when the store is back", True)
        else:
            why = RunError("interrupted", "the runtime shut down; another can continue it", True)
        return RunResult(lease.run_id, "failed", error=why, usage=driver.tree.meter.usage)

    def _announce(self, type: str, lease: Lease, data: Any) -> None:
        """News of this process rather than of the run, so it is not among the run's signals."""
        run_id = lease.run_id
        self.system.bus.announce(type, data, source=run_id, tenant=lease.tenant, run_id=run_id)

    def _give_back(self, lease: Lease) -> None:
        self.to_release.append(lease)
        self.wake_keeper()

    def _stop_for_shutdown(self, driver: Driver) -> None:
        if self.is_shared:
            driver.hand_back()
        else:
            driver.stop(RunError("cancelled", "the runtime shut down"))
