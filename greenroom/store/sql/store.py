"""The store that outlives its process. See `Store` for what each method promises."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from greenroom.base.clock import Clock
from greenroom.base.errors import StoreError
from greenroom.base.scope import check_name
from greenroom.llm.facts import Entry, PauseOpened
from greenroom.models.messages import Message
from greenroom.store.database import Database
from greenroom.store.records import Chores, Lease, News, RunInfo, SessionChange, StorePolicy
from greenroom.store.sql import owning, pauses, sessions, upkeep
from greenroom.store.sql.batch import Batch, lost
from greenroom.store.sql.codec import encode
from greenroom.store.sql.commits import GroupCommit
from greenroom.store.sql.leases import Heartbeat, Hold
from greenroom.store.sql.queries import Queries, check_run
from greenroom.store.sql.reading import Details
from greenroom.store.sql.tables import STORE

T = TypeVar("T")

POLL_INTERVAL = 0.25
PRUNE_INTERVAL = 600.0
"""Also before the first time, so that a one-off command never prunes by its own policy."""


class SqlStore(Queries):
    """Making one touches nothing, so a process may fork before opening it."""

    def __init__(self, location: str | os.PathLike[str] | Database) -> None:
        self.database = location if isinstance(location, Database) else Database(location)
        self.poll_interval = POLL_INTERVAL
        self._shares_database = self.database is location
        self._holds: dict[str, Hold] = {}
        self._is_open = False

    def __repr__(self) -> str:
        return f"SqlStore({self.database!r})"

    async def open(self, clock: Clock, policy: StorePolicy) -> None:
        try:
            await self.database.install(STORE)
        except BaseException:
            await self._disconnect()
            raise
        self._clock, self._policy = clock, policy
        self._heartbeat = Heartbeat(self.database, clock, policy.lease)
        self._commits = GroupCommit(self.database, self._heartbeat)
        self._prune_at = clock.now() + PRUNE_INTERVAL
        self.poll_interval = min(POLL_INTERVAL, self._heartbeat.interval)
        self._is_open = True

    async def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self._heartbeat.stop()
        try:
            with suppress(StoreError):  # Whoever appended has been told, and leases run out.
                await self._commits.submit(upkeep.retire)
        finally:
            self._holds.clear()
            await self._disconnect()

    async def create(self, run: RunInfo, first: Entry, *, queue: bool) -> RunInfo:
        names = {"session": run.session, "idempotency key": run.idempotency_key}
        locks = [(what, run.tenant, name) for what, name in names.items() if name is not None]
        for what, _, name in locks:
            check_name(f"a run's {what}", name)
        details = encode(Details, Details(run.metadata, run.requires))
        columns, ttl = owning.entry_columns(first), self._policy.session_ttl
        hold = self._holds[run.id] = Hold(Lease(run.id, run.tenant), run.session is not None)
        try:
            change = partial(owning.create, run, details, columns, queue, ttl)
            kept = await self._commits.submit(change, hold=hold, locks=locks)
            hold.is_in_flux = kept is not run
            return kept
        except asyncio.CancelledError:
            # It is stored all the same. Only a caller that gave a key can come back for it.
            if run.idempotency_key is None:
                now = self._clock.now()
                cancel = partial(pauses.request_cancel, tenant=run.tenant, run_id=run.id, now=now)
                self._commits.submit(cancel, run.id)
            raise
        finally:
            self._drop_if_in_flux(hold)

    async def claim(self, tenant: str, run_id: str) -> Lease | None:
        check_run(tenant, run_id)
        earlier = self._holds.get(run_id)
        if earlier is not None and earlier.failure is None:
            await self.get(tenant, run_id)  # Another tenant must not learn that it exists.
            return None
        hold = self._holds[run_id] = Hold(Lease(run_id, tenant, -1), may_have_pauses=True)
        try:
            change = partial(owning.claim, tenant, run_id, self._heartbeat)
            if (run := await self._commits.submit(change, run_id, hold=hold)) is None:
                return None
            hold.lease, hold.has_session = Lease(run_id, tenant, run.epoch), run.session is not None
            hold.is_in_flux = False
            return hold.lease
        finally:
            self._drop_if_in_flux(hold)

    async def take_turn(self, lease: Lease) -> Sequence[Message] | None:
        if not self._hold(lease).has_session:
            return ()
        stored = await self._fenced(lease, partial(owning.take_turn, lease, self._clock.now()))
        return None if stored is None else sessions.decode_history(stored)

    def append(self, lease: Lease, entry: Entry) -> asyncio.Future[None]:
        hold = self._holds.get(lease.run_id)
        if hold is None or hold.lease != lease:
            hold = Hold(lease, failure=lost(lease))
        hold.may_have_pauses |= isinstance(entry.fact, PauseOpened)
        try:
            columns = owning.entry_columns(entry)
        except StoreError as error:
            columns, hold.failure = (), hold.failure or error
        change = partial(owning.append, lease, entry, columns)
        return self._commits.submit(change, lease.run_id, hold=hold)

    async def settle(self, lease: Lease, last: Entry, session: SessionChange | None) -> bool:
        hold, now = self._hold(lease), self._clock.now()
        hold.is_in_flux = True
        try:
            columns, paused = owning.entry_columns(last), hold.may_have_pauses
            change = partial(owning.settle, lease, last, columns, session, paused, now)
            hold.is_in_flux = has_ended = await self._fenced(lease, change)
            return has_ended
        finally:
            self._drop_if_in_flux(hold)

    async def release(self, lease: Lease) -> None:
        hold = self._holds.get(lease.run_id)
        if hold is None or hold.lease != lease:
            raise lost(lease)
        del self._holds[lease.run_id]
        await self._commits.submit(partial(owning.release, lease), lease.run_id)

    async def news(self, lease: Lease) -> News:
        return await self._fenced(lease, partial(owning.news, lease))

    async def poll(self) -> Chores:
        heartbeat, now = self._heartbeat, self._clock.now()
        heartbeat.need(bool(self._holds))
        if self._holds and heartbeat.is_due:
            heartbeat.confirm(await self.database.write(heartbeat.beat))
        if now >= self._prune_at and not await self._prune_some():
            self._prune_at = now + PRUNE_INTERVAL
        held = [hold for hold in self._holds.values() if not hold.is_in_flux]
        found = await self.database.read(partial(upkeep.survey, heartbeat, now))
        if changes := self._tidy(found, now):
            await asyncio.gather(*changes)
            found = await self.database.read(partial(upkeep.survey, heartbeat, now))
        held = [h for h in held if self._holds.get(h.lease.run_id) is h and not h.is_in_flux]
        gone = [hold for hold in held if hold.failure or hold.lease not in found.mine]
        for hold in gone:
            hold.failure = hold.failure or lost(hold.lease)
            del self._holds[hold.lease.run_id]
        cancelled = [lease.run_id for lease, is_cancelled in found.mine.items() if is_cancelled]
        return Chores(found.unowned, cancelled, [hold.lease for hold in gone], self.poll_interval)

    def _tidy(self, found: upkeep.Survey, now: float) -> list[asyncio.Future[None]]:
        """Expire pauses, and let go of the runs that were given up while the store was failing."""
        given_up = [lease.run_id for lease in found.mine if lease.run_id not in self._holds]
        return [self._commits.submit(partial(owning.disown, run), run) for run in given_up] + [
            self._commits.submit(partial(pauses.expire, run_id=run, pause_id=pause, now=now), run)
            for run, pause in found.expired
        ]

    def _hold(self, lease: Lease) -> Hold:
        hold = self._holds.get(lease.run_id)
        if hold is None or hold.lease != lease:
            raise lost(lease)
        if hold.failure is not None:
            raise hold.failure
        return hold

    def _fenced(self, lease: Lease, change: Callable[[Batch], T]) -> asyncio.Future[T]:
        return self._commits.submit(change, lease.run_id, hold=self._hold(lease))

    def _drop_if_in_flux(self, hold: Hold) -> None:
        if hold.is_in_flux and self._holds.get(hold.lease.run_id) is hold:
            del self._holds[hold.lease.run_id]

    async def _disconnect(self) -> None:
        if not self._shares_database:
            await self.database.close()
