"""The background work: renewing leases, passing on cancels, and picking up orphaned runs."""

import asyncio
from contextlib import suppress

from greenroom.base.errors import NotFound, StoreError
from greenroom.base.log import log_error, logger
from greenroom.runs.manager import KEEPER, Runs
from greenroom.store.records import LeaseLost, RunInfo

_CLAIMS_PER_POLL = 50  # So that a backlog neither delays renewal nor all lands on one process.
_SECONDS_AFTER_A_FAILURE = 1.0
_SECONDS_BETWEEN_ATTEMPTS = 10.0


async def keep(runs: Runs) -> None:
    failed_at: dict[str, float] = {}
    while True:
        poked = runs.changes.watch(KEEPER)
        delay: float | None = _SECONDS_AFTER_A_FAILURE
        try:
            delay = await _do_chores(runs, failed_at)
        except StoreError as error:
            logger().warning("the store is failing", error=str(error))
        except Exception as error:
            log_error("could not tend the store", error)
        await runs.changes.wait(poked, delay)


async def _do_chores(runs: Runs, failed_at: dict[str, float]) -> float | None:
    chores = await runs.store.poll()
    for lease in chores.lost:
        if (driver := runs.drivers.get(lease.run_id)) and driver.lease == lease:
            driver.feed.fail(LeaseLost(f"run {lease.run_id} has passed to another process"))
    for run_id in chores.cancelled:
        if driver := runs.drivers.get(run_id):
            driver.stop()
    while runs.to_release:
        with suppress(LeaseLost, NotFound):
            await runs.store.release(runs.to_release[0])
        del runs.to_release[0]
    wanted = [info for info in chores.unowned if runs.resumes and not runs.planner.lacks(info)]
    claimed, now = 0, runs.system.clock.now()
    for run_id in [id for id, at in failed_at.items() if now - at >= _SECONDS_BETWEEN_ATTEMPTS]:
        del failed_at[run_id]
    wanted = [info for info in wanted if info.id not in failed_at]
    while wanted:
        # Together, or each would queue anew behind the reads of all who wait for these runs.
        some, wanted = wanted[: _CLAIMS_PER_POLL - claimed], wanted[_CLAIMS_PER_POLL - claimed :]
        claimed += sum(await asyncio.gather(*(_claim(runs, info, failed_at) for info in some)))
        if claimed == _CLAIMS_PER_POLL:
            return runs.store.poll_interval or 0.0
    return chores.next_poll


async def _claim(runs: Runs, info: RunInfo, failed_at: dict[str, float]) -> bool:
    try:
        return await runs.claim(info) is not None
    except (StoreError, NotFound) as error:  # One unreadable run must not hold up the rest.
        logger(tenant=info.tenant, run=info.id).warning("not resumed", error=str(error))
        failed_at[info.id] = runs.system.clock.now()
        return False
