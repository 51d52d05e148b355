"""`Schedules` keeps schedules, and starts their runs when they fall due."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf, JsonValue

from greenroom import (
    Budget,
    Conflict,
    InvalidInput,
    LimitReached,
    NotFound,
    Run,
    Runtime,
)
from greenroom.base.checks import check
from greenroom.base.scope import DEFAULT_TENANT, check_names, check_optional_names
from greenroom.base.text import well_formed
from greenroom.schedules.cron import Cron
from greenroom.schedules.info import Missed, ScheduleInfo, WhenBusy
from greenroom.store import Poller

POLL_INTERVAL = 5.0
"""How soon a process sees a schedule that another has set. Those it has seen start on time."""
MISSED_AFTER = 60.0

_AT_ONCE = 32
_Id = Annotated[str, Field(max_length=100)]
_Prompt = Annotated[str, Field(min_length=1, max_length=100_000)]


class Schedules:
    """Schedules start runs by cron expression. They are in the runtime's store, by tenant and id.

        async with Schedules(rt) as schedules:
            await schedules.set("nightly", "auditor", "Check the books.", cron="0 2 * * *")

    Any process can change them. Those that have them open start the runs, and each time gives one
    run however many try, because the time is the run's idempotency key.
    """

    def __init__(self, runtime: Runtime) -> None:
        if (database := getattr(runtime.store, "database", None)) is None:
            raise InvalidInput('schedules need a store, as in Runtime(store="greenroom.db")')
        from greenroom.schedules.sql import ScheduleRows  # On use: SQLAlchemy is optional.

        self._runtime, self._rows = runtime, ScheduleRows(database)
        self._poller: Poller | None = None

    async def open(self) -> None:
        """Start the runs that fall due, of the agents that this runtime has, until it closes."""
        self._poller = self._poller or self._runtime.start_poller(self._poll)

    async def close(self) -> None:
        poller, self._poller = self._poller, None
        if poller is not None:
            await poller.stop()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def set(
        self,
        id: str,
        agent: str,
        prompt: str,
        *,
        cron: str,
        timezone: str = "UTC",
        missed: Missed = "run_once",
        tenant: str = DEFAULT_TENANT,
        session: str | None = None,
        when_busy: WhenBusy = "queue",
        budget: Budget | None = None,
        metadata: Mapping[str, Any] | None = None,
        pool: str | None = None,
        check_agent: bool = True,
    ) -> ScheduleInfo:
        """Add or replace a schedule. With the same times it keeps its place, even if overdue.

        Times that no process saw within a minute give one run between them, or with
        `missed="skip"` none. The options from `tenant` to `pool` are those of each run.
        `check_agent=False` allows an agent that only other processes have.
        """
        check_names(tenant=tenant, id=id, agent=agent)
        check_optional_names(session=session, pool=pool)
        check(_Id, id=id)
        check(_Prompt, prompt=prompt)
        check(Missed, missed=missed)
        check(WhenBusy, when_busy=when_busy)
        check(InstanceOf[Budget] | None, budget=budget)
        check(Mapping[str, JsonValue] | None, metadata=metadata)
        if check_agent:
            self._runtime.registry.get(agent)
        new = ScheduleInfo(
            id=id,
            tenant=tenant,
            agent=agent,
            prompt=well_formed(prompt),
            cron=cron,
            timezone=timezone,
            missed=missed,
            session=session,
            when_busy=when_busy,
            budget=budget,
            metadata=dict(metadata or {}),
            pool=pool,
            next_at=Cron(cron, timezone).after(self._runtime.clock.now()),
        )

        def merge(old: ScheduleInfo | None) -> ScheduleInfo:
            if old is None:
                return new
            has_same_times = (old.cron, old.timezone) == (cron, timezone)
            return replace(
                new,
                next_at=old.next_at if has_same_times else new.next_at,
                last_at=old.last_at,
                last_run_id=old.last_run_id,
                last_error=old.last_error,
            )

        stored = await self._rows.change(tenant, id, merge)
        return stored or new

    async def get(self, id: str, *, tenant: str = DEFAULT_TENANT) -> ScheduleInfo:
        check_names(tenant=tenant, id=id)
        return _found(next(iter(await self._rows.of_tenant(tenant, id=id)), None), id)

    async def list(self, *, tenant: str = DEFAULT_TENANT) -> Sequence[ScheduleInfo]:
        """Return a tenant's schedules, in order of id."""
        check_names(tenant=tenant)
        return await self._rows.of_tenant(tenant)

    async def delete(self, id: str, *, tenant: str = DEFAULT_TENANT) -> None:
        """Delete a schedule, or raise `NotFound`. A run that it has started goes on."""
        check_names(tenant=tenant, id=id)

        def remove(old: ScheduleInfo | None) -> None:
            _found(old, id)

        await self._rows.change(tenant, id, remove)

    async def _poll(self) -> float:
        clock = self._runtime.clock
        agents = [definition.name for definition in self._runtime.registry.list()]
        due, earliest = await self._rows.due(agents, clock.now(), _AT_ONCE)
        for outcome in await asyncio.gather(*map(self._fire, due), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        return (
            POLL_INTERVAL
            if earliest is None
            else min(max(earliest - clock.now(), 0), POLL_INTERVAL)
        )

    async def _fire(self, due: ScheduleInfo) -> None:
        """The run is started first, so a process that dies in between loses nothing."""
        now, run_id, error = self._runtime.clock.now(), None, None
        if due.missed == "skip" and now - due.next_at > MISSED_AFTER:
            now, error = now - MISSED_AFTER, "it was missed"
        else:
            try:
                run_id = (await self._start(due)).id
            except (Conflict, InvalidInput, LimitReached, NotFound) as refusal:
                error = str(refusal)
        next_at = Cron(due.cron, due.timezone).after(now)

        def advance(current: ScheduleInfo | None) -> ScheduleInfo | None:
            if current is None or current.next_at != due.next_at:
                return current
            return replace(
                current, next_at=next_at, last_at=due.next_at, last_run_id=run_id, last_error=error
            )

        await self._rows.change(due.tenant, due.id, advance)

    async def _start(self, due: ScheduleInfo) -> Run[str]:
        return await self._runtime.start(
            due.agent,
            due.prompt,
            tenant=due.tenant,
            idempotency_key=f"schedule:{due.id}:{due.next_at:.0f}",
            session=due.session,
            when_busy=due.when_busy,
            budget=due.budget,
            metadata={**due.metadata, "schedule": due.id, "scheduled_at": due.next_at},
            pool=due.pool,
        )


def _found(schedule: ScheduleInfo | None, id: str) -> ScheduleInfo:
    if schedule is None:
        raise NotFound(f"there is no schedule {id!r:.60}")
    return schedule
