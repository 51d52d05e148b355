"""The half of the SQL store that anybody may call. See `Store` for what each method promises."""

from collections.abc import Mapping, Sequence
from functools import partial

from greenroom.base.clock import Clock
from greenroom.base.limiter import Resource
from greenroom.base.results import Pause
from greenroom.llm.facts import Entry, PauseAnswered
from greenroom.models.messages import Message
from greenroom.store import refusals
from greenroom.store.database import Database
from greenroom.store.records import RunInfo, RunStatus, StorePolicy
from greenroom.store.sql import pauses, reading, sessions, spending, upkeep
from greenroom.store.sql.commits import GroupCommit


class Queries:
    database: Database
    _clock: Clock
    _policy: StorePolicy
    _commits: GroupCommit

    async def get(self, tenant: str, run_id: str) -> RunInfo:
        check_run(tenant, run_id)
        return await self.database.read(partial(reading.get, tenant=tenant, run_id=run_id))

    async def list_runs(
        self,
        tenant: str | None,
        *,
        statuses: Sequence[RunStatus] = (),
        session: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> Sequence[RunInfo]:
        if not _are_names(tenant, session, before, *statuses):
            return []
        return await self.database.read(
            lambda connection: reading.list_runs(
                connection,
                tenant=tenant,
                statuses=statuses,
                session=session,
                before=before,
                limit=limit,
            )
        )

    async def entries(self, tenant: str, run_id: str, after: int = 0) -> Sequence[Entry]:
        check_run(tenant, run_id)
        read = partial(reading.list_entries, tenant=tenant, run_id=run_id, after=after)
        return await self.database.read(read)

    async def list_pauses(self, tenant: str, run_id: str | None = None) -> Sequence[Pause]:
        if not _are_names(tenant, run_id):
            return []
        return await self.database.read(partial(pauses.list_open, tenant=tenant, run_id=run_id))

    async def get_pause(self, tenant: str, run_id: str, pause_id: str) -> Pause:
        _check_pause(tenant, run_id, pause_id)
        return await self.database.read(
            lambda c: pauses.find(c, reading.number(c, tenant, run_id), pause_id)
        )

    async def answer(self, tenant: str, run_id: str, answer: PauseAnswered) -> None:
        _check_pause(tenant, run_id, answer.pause_id)
        now = self._clock.now()
        change = partial(pauses.answer, tenant=tenant, run_id=run_id, given=answer, now=now)
        await self._commits.submit(change, run_id)

    async def request_cancel(self, tenant: str, run_id: str) -> None:
        check_run(tenant, run_id)
        change = partial(pauses.request_cancel, tenant=tenant, run_id=run_id, now=self._clock.now())
        await self._commits.submit(change, run_id)

    async def history(self, tenant: str, session: str) -> Sequence[Message]:
        if not _are_names(tenant, session):
            return ()
        stale = self._clock.now() - self._policy.session_ttl
        stored = await self.database.read(lambda c: sessions.history(c, tenant, session, stale))
        return sessions.decode_history(stored)

    async def spend(
        self,
        tenant: str,
        resource: Resource,
        amount: float,
        *,
        at: float,
        since: float,
        limits: Mapping[Resource, float],
    ) -> Resource | None:
        change = partial(spending.spend, tenant, resource, amount, at, since, limits)
        return await self._commits.submit(change, locks=[("spending", tenant)])

    async def prune(self) -> None:
        while await self._prune_some():
            pass

    async def erase_tenant(self, tenant: str) -> None:
        await self._commits.submit(lambda batch: None)  # Nothing asked for earlier may land later.
        await self.database.erase_tenant(tenant)

    async def _prune_some(self) -> bool:
        prune = partial(upkeep.prune_some, self._policy, self._clock.now())
        return await self.database.write(prune)


def check_run(tenant: str, run_id: str) -> None:
    if not _are_names(tenant, run_id):
        raise refusals.no_such_run(run_id)


def _check_pause(tenant: str, run_id: str, pause_id: str) -> None:
    check_run(tenant, run_id)
    if not _are_names(pause_id):
        raise refusals.no_such_pause(pause_id)


def _are_names(*values: object) -> bool:
    """Nothing is kept under any other value, and a driver would fail a whole batch over it."""
    return all(each is None or (isinstance(each, str) and each.isprintable()) for each in values)
