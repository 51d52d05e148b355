"""`Pool` is the handle by which a host uses a pool."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, cast

from greenroom.actors.exits import AgentDied
from greenroom.base.checks import Count, Seconds, check
from greenroom.base.ids import new_id
from greenroom.base.runner import Runner
from greenroom.base.scope import DEFAULT_TENANT, Scope, check_name
from greenroom.pool import actions
from greenroom.pool.lease import Worker, allocate, holding, leased
from greenroom.pool.roles import Roles
from greenroom.pool.state import PoolSize, unknown_worker
from greenroom.pool.status import PoolStatus, PoolSummary, Resized, WorkerState, WorkerStatus


class Pool:
    """A pool bounds how many agents work at once.

        pool = await rt.start_pool(size=20)
        result = await rt.run("lead", "Audit these orders.", pool=pool)

    This handle keeps only the roles. It reaches the manager, which has the workers, through `ask`.
    """

    def __init__(self, name: str, ask: actions.Ask, runner: Runner) -> None:
        self.name = name
        self.ask = ask
        self.roles = Roles()
        self._runner = runner

    def __repr__(self) -> str:
        return f"<Pool {self.name!r}>"

    def lease(
        self,
        session: str | None = None,
        workflow: str | None = None,
        role: str = "engineer",
        *,
        task: str = "",
        tenant: str = DEFAULT_TENANT,
        timeout: float | None = None,
    ) -> AbstractAsyncContextManager[Worker]:
        """Wait for a worker, and keep it busy until the block ends, however it ends."""
        ticket = new_id("lease")
        session, workflow = (ticket if name is None else name for name in (session, workflow))
        check(str, **{"a task": task})
        claim = actions.Claim(ticket, tenant, session, workflow, role, task)
        request = self._request(claim, 1, True, timeout)
        return leased(self.ask, request, self.roles.get(role), self._runner)

    async def allocate(
        self,
        session: str,
        workflow: str,
        count: int = 1,
        role: str = "engineer",
        *,
        tenant: str = DEFAULT_TENANT,
        wait: bool = False,
        timeout: float | None = None,
    ) -> list[str]:
        """Put up to `count` workers on a workflow's bench: as many as are free now, maybe none.

        With `wait` or a `timeout`, queue until all of them can be had at once.
        """
        claim = actions.Claim(new_id("bench"), tenant, session, workflow, role)
        request = self._request(claim, count, bool(wait) or timeout is not None, timeout)
        return await allocate(self.ask, request)

    async def promote(
        self, name: str, workflow: str, task: str = "", *, tenant: str = DEFAULT_TENANT
    ) -> WorkerStatus:
        """Move a worker from that workflow's bench to busy."""
        _check_names(worker=name, workflow=workflow, tenant=tenant)
        check(str, **{"a task": task})
        action = actions.Promote(name=name, tenant=tenant, workflow=workflow, task=task)
        return cast(WorkerStatus, await self.ask(action))

    async def release(
        self,
        names: str | Iterable[str],
        *,
        workflow: str | None = None,
        tenant: str = DEFAULT_TENANT,
    ) -> list[str]:
        """Send workers to rest: all of them, or none. With `workflow`, only if they are its own."""
        names = tuple(names) if isinstance(names, Iterable) and type(names) is not str else (names,)
        for name in names:
            _check_names(worker=name, tenant=tenant)
        if workflow is not None:
            _check_names(workflow=workflow)
        return list(await self.ask(actions.Release(names=names, tenant=tenant, workflow=workflow)))

    async def release_session(self, session: str, *, tenant: str = DEFAULT_TENANT) -> list[str]:
        """Send a session's workers to rest, cancel their work, and refuse its waiting requests."""
        _check_names(session=session, tenant=tenant)
        return list(await self.ask(actions.ReleaseSession(tenant=tenant, session=session)))

    async def force_release(self, name: str) -> bool:
        """Cancel a worker's work and make it available at once. False means it already was."""
        _check_names(worker=name)
        return bool(await self.ask(actions.ForceRelease(name=name)))

    async def resize(self, size: int) -> Resized:
        """Only available workers are removed, so the pool may stay larger than `size`."""
        check(PoolSize, size=size)
        return cast(Resized, await self.ask(actions.Resize(size=size)))

    async def process_resting(self) -> list[str]:
        """Free the workers whose cooldown is over, without waiting for their timers."""
        return list(await self.ask(actions.ProcessResting()))

    async def stop(self) -> None:
        """Cancel all work and timers, and refuse every waiting request."""
        with suppress(AgentDied):
            await self.ask(actions.Close())

    async def summary(self) -> PoolSummary:
        return cast(PoolSummary, await self.ask(actions.GetSummary()))

    async def status(self, *, tenant: str | None = None) -> PoolStatus:
        """With `tenant`, a worker that another tenant holds shows only its name and state."""
        if tenant is not None:
            _check_names(tenant=tenant)
        return cast(PoolStatus, await self.ask(actions.GetStatus(tenant=tenant)))

    async def worker(self, name: str, *, tenant: str | None = None) -> WorkerStatus:
        _check_names(worker=name)
        if worker := (await self.status(tenant=tenant)).workers.get(name):
            return worker
        raise unknown_worker(self.name, name)

    async def workers(
        self,
        state: WorkerState | None = None,
        *,
        role: str | None = None,
        session: str | None = None,
        workflow: str | None = None,
        tenant: str | None = None,
    ) -> list[WorkerStatus]:
        """The workers that match everything given."""
        check(WorkerState | None, state=state)
        given = dict(state=state, role=role, session=session, workflow=workflow, tenant=tenant)  # noqa: C408
        return [
            worker
            for worker in (await self.status()).workers.values()
            if all(value in (None, getattr(worker, field)) for field, value in given.items())
        ]

    @asynccontextmanager
    async def seat(
        self, scope: Scope, agent_path: str, parent: Any, revoke: Callable[[], None]
    ) -> AsyncIterator[str]:
        """Hold a worker for one conversation of a bound run. The runtime calls this."""
        ticket = new_id("seat")
        run = scope.run_id or ticket
        role = agent_path.rpartition("/")[2].partition("#")[0]
        claim = actions.Claim(
            ticket, scope.tenant, scope.session or run, run, role, agent_path, parent, is_run=True
        )
        async with holding(self.ask, actions.Allocate(claim=claim, wait=True), revoke):
            yield ticket

    def _request(
        self, claim: actions.Claim, count: int, wait: bool, timeout: float | None
    ) -> actions.Allocate:
        _check_names(tenant=claim.tenant, session=claim.session, workflow=claim.workflow)
        self.roles.get(claim.role)
        check(Count, count=count)
        check(Seconds | None, timeout=timeout)
        return actions.Allocate(claim=claim, count=count, wait=wait, timeout=timeout)


def _check_names(**names: object) -> None:
    for what, name in names.items():
        check_name(f"a {what}'s name", name)
