"""Recovery is the runs' background poll: it renews leases, passes on cancels and resumes runs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from greenroom.base.errors import NotFound, StoreError
from greenroom.base.fairness import FairQueue
from greenroom.base.log import logger
from greenroom.llm.facts import RunStarted
from greenroom.runs.manager import Runs
from greenroom.store.records import ACTIVE, LeaseLost, UnownedRun

_CLAIMS_PER_POLL = 50  # So that a backlog neither delays renewal nor all lands on one process.
_SECONDS_BETWEEN_ATTEMPTS = 10.0
_MARKED_PER_POLL = 100

_SUSPECTS_AT_ONCE = {2: 32, 3: 4, 4: 1}
"""A run that kills its process takes all the others along, and nothing shows which one it was.

So the more deaths a run has seen without progress, the fewer such suspects may share a process
with it. The last death that a run is allowed happens with no other suspect there.
"""


class Recovery:
    """This finds the runs that need this process's attention. A `Poller` calls `poll`."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._failed_at: dict[str, float] = {}
        self._last_tenant = ""
        self._models_marked = 0
        self._marking: tuple[int, str] | None = None
        """During a pass over the runs: how many models it is for, and the last run so far."""

    async def poll(self) -> float | None:
        runs = self._runs
        await runs.release_due()
        found = await runs.store.poll(self._can_resume if runs.resumes else None)
        for lease in found.lost:
            if (driver := runs.drivers.get(lease.run_id)) and driver.lease == lease:
                driver.journal.fail(LeaseLost(f"run {lease.run_id} has passed to another process"))
        for run_id in found.cancelled:
            if driver := runs.drivers.get(run_id):
                driver.stop()
        for run_id in found.with_input:
            if driver := runs.drivers.get(run_id):
                driver.read_inbox()
        chosen = self._choose(found.unowned)
        # Together, or each would queue anew behind the reads of all who wait for these runs.
        await asyncio.gather(*map(self._claim, chosen))
        if runs.is_shared and len(runs.planner.added_models) > self._models_marked:
            await self._mark_old_runs()
        return found.next_poll if len(chosen) < _CLAIMS_PER_POLL else runs.store.poll_interval or 0

    async def _mark_old_runs(self) -> None:
        """Note on one page of 0.1.0's unfinished runs which of our added models they need.

        It kept neither that nor a run's prompt, and only a process that has the model can tell.
        """
        store, planner = self._runs.store, self._runs.planner
        models, last = self._marking or (len(planner.added_models), None)
        page = await store.list_runs(
            None, statuses=(*ACTIVE, "waiting"), before=last, limit=_MARKED_PER_POLL
        )
        for info in (each for each in page if not each.prompt):
            with suppress(NotFound):
                request = (await store.entries(info.tenant, info.id))[0].fact
                assert isinstance(request, RunStarted)
                if needs := set(planner.added_models_needed(request)) - set(info.requires):
                    await store.require(info.tenant, info.id, sorted(needs))
        if len(page) == _MARKED_PER_POLL:
            self._marking = models, page[-1].id
        else:
            self._models_marked, self._marking = models, None

    def _can_resume(self, requires: Sequence[str]) -> bool:
        return not self._runs.planner.lacks(requires)

    def _choose(self, unowned: Sequence[UnownedRun]) -> list[UnownedRun]:
        """Take tenants in turn, from where the last poll stopped, and each one's oldest first."""
        recent = self._runs.system.clock.now() - _SECONDS_BETWEEN_ATTEMPTS
        self._failed_at = {id: at for id, at in self._failed_at.items() if at > recent}
        suspects = [each for each in self._runs.store.deaths() if each in _SUSPECTS_AT_ONCE]
        queue, chosen = FairQueue[UnownedRun](), list[UnownedRun]()
        for run in sorted(
            unowned, key=lambda run: (run.tenant <= self._last_tenant, run.tenant, run.deaths)
        ):
            if run.id not in self._failed_at:
                queue.put(run.tenant, run)
        while len(chosen) < _CLAIMS_PER_POLL and (next_run := queue.pop()) is not None:
            if next_run.deaths in _SUSPECTS_AT_ONCE:
                if len(suspects) >= _SUSPECTS_AT_ONCE[max([next_run.deaths, *suspects])]:
                    continue
                suspects.append(next_run.deaths)
            chosen.append(next_run)
            self._last_tenant = next_run.tenant
        return chosen

    async def _claim(self, run: UnownedRun) -> None:
        runs = self._runs
        try:
            info = await runs.store.get(run.tenant, run.id)
            if self._can_resume(info.requires):  # An older version lists none for the poll.
                await runs.claim(info)
                return
        except (StoreError, NotFound) as error:  # One unreadable run must not hold up the rest.
            logger(tenant=run.tenant, run=run.id).warning("not resumed", error=str(error))
        self._failed_at[run.id] = runs.system.clock.now()
