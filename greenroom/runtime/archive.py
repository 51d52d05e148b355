"""The runtime's methods for finding the runs in its store, and erasing them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Any

from greenroom.actors.system import ActorSystem
from greenroom.base.errors import InvalidInput
from greenroom.base.results import Pause
from greenroom.base.scope import DEFAULT_TENANT, check_name
from greenroom.durable.service import Office
from greenroom.runs.handle import Run
from greenroom.runs.manager import Runs
from greenroom.store.protocol import Store
from greenroom.store.records import ACTIVE, STATUSES, RunInfo, RunStatus


class Archive:
    store: Store
    _system: ActorSystem
    _runs: Runs
    _office: Office
    _erasers: list[Callable[[str], Awaitable[object]]]

    async def get_run(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> Run[Any]:
        """Raises `NotFound` alike for a run that does not exist and for another tenant's."""
        self._check_names(tenant=tenant, run_id=run_id)
        return Run(self._runs, await self._system.home.run(self.store.get(tenant, run_id)))

    async def list_runs(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        status: RunStatus | None = None,
        session: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> Sequence[RunInfo]:
        """Newest first. For the next page, give the last one's id as `before`."""
        self._check_names(tenant=tenant, session=session, before=before)
        if type(limit) is not int or limit < 1:
            raise InvalidInput(f"limit must be 1 or more, not {limit!r}")
        if status not in (None, *STATUSES):
            raise InvalidInput(f"status must be one of {', '.join(STATUSES)}, not {status!r:.60}")
        statuses = () if status is None else (status,)
        return await self._system.home.run(
            self.store.list_runs(
                tenant, statuses=statuses, session=session, before=before, limit=limit
            )
        )

    async def list_pauses(self, *, tenant: str = DEFAULT_TENANT) -> Sequence[Pause]:
        """The questions and approvals that wait for an answer, oldest first."""
        self._check_names(tenant=tenant)
        return await self._system.home.run(self.store.list_pauses(tenant))

    async def unfinished_runs(self) -> Sequence[Run[Any]]:
        """Every tenant's runs that are queued, at work or interrupted, oldest first."""
        self._runs.check_open()
        active = await self._system.home.run(self.store.list_runs(None, statuses=ACTIVE))
        return [Run(self._runs, info) for info in reversed(active)]

    async def erase_tenant(self, tenant: str) -> None:
        """Stop a tenant's runs and agents, and delete all that is kept about it."""
        self._check_names(tenant=tenant)
        await self._system.home.run(self._erase_apart(tenant))

    def _check_names(self, *, tenant: str, **optional: str | None) -> None:
        self._runs.check_open()
        check_name("tenant", tenant)
        for what, name in optional.items():
            if name is not None:
                check_name(what, name)

    async def _erase_apart(self, tenant: str) -> None:
        """The caller may be one of the tenant's own tools, which this is about to stop."""
        await asyncio.shield(Context().run(self._system.start_task, self._erase(tenant)))

    async def _erase(self, tenant: str) -> None:
        await self._office.erase_tenant(tenant)
        runs = self._runs
        doomed = [driver for driver in runs.drivers.values() if driver.lease.tenant == tenant]
        ended = [runs.stints[driver.lease.run_id].ended for driver in doomed]
        for driver in doomed:
            driver.stop()
        agents = [agent for key, agent in self._system.agents.items() if key[0] == tenant]
        for agent in agents:
            agent.kill()
        for each in ended:
            await asyncio.shield(each)
        for agent in agents:
            await agent.ended
        await self.store.erase_tenant(tenant)
        runs.changes.notify_all()
        for erase in self._erasers:
            await erase(tenant)
