"""Recovery is the runs' background poll: it renews leases, passes on cancels and resumes runs."""

import asyncio
from contextlib import suppress

from greenroom.base.errors import NotFound, StoreError
from greenroom.base.log import logger
from greenroom.runs.manager import Runs
from greenroom.store.records import LeaseLost, RunInfo

_CLAIMS_PER_POLL = 50  # So that a backlog neither delays renewal nor all lands on one process.
_SECONDS_BETWEEN_ATTEMPTS = 10.0


class Recovery:
    """This finds the runs that need this process's attention. A `Poller` calls `poll`."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._failed_at: dict[str, float] = {}

    async def poll(self) -> float | None:
        runs = self._runs
        found = await runs.store.poll()
        for lease in found.lost:
            if (driver := runs.drivers.get(lease.run_id)) and driver.lease == lease:
                error = LeaseLost(f"run {lease.run_id} has passed to another process")
                runs.attempts[lease.run_id].journal.fail(error)
        for run_id in found.cancelled:
            if driver := runs.drivers.get(run_id):
                driver.stop()
        while runs.to_release:
            with suppress(LeaseLost):
                await runs.store.release(runs.to_release[0])
            del runs.to_release[0]
        recent = runs.system.clock.now() - _SECONDS_BETWEEN_ATTEMPTS
        self._failed_at = {id: at for id, at in self._failed_at.items() if at > recent}
        wanted = [
            info
            for info in found.unowned
            if runs.resumes and info.id not in self._failed_at and not runs.planner.lacks(info)
        ]
        room = _CLAIMS_PER_POLL
        while wanted and room:
            # Together, or each would queue anew behind the reads of all who wait for these runs.
            some, wanted = wanted[:room], wanted[room:]
            room -= sum(await asyncio.gather(*map(self._claim, some)))
        return found.next_poll if room else runs.store.poll_interval or 0.0

    async def _claim(self, info: RunInfo) -> bool:
        try:
            return await self._runs.claim(info) is not None
        except (StoreError, NotFound) as error:  # One unreadable run must not hold up the rest.
            logger(tenant=info.tenant, run=info.id).warning("not resumed", error=str(error))
            self._failed_at[info.id] = self._runs.system.clock.now()
            return False
