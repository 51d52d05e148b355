"""Several runtimes on one store and one virtual clock, with faults that a seed decides.

The ledgers, group commit, heartbeat and runtimes are the real ones. Only the database under them
is simulated: it applies each transaction at one instant, to rows in memory or in SQLite.
"""

from contextlib import nullcontext
from functools import partial
from random import Random

from sqlalchemy import StaticPool, create_engine
from sqlalchemy.dialects import sqlite

from greenroom import Clock, StoreError
from greenroom.store.agents.memory import MemoryAgentRows
from greenroom.store.agents.records import AgentLease
from greenroom.store.agents.sql import SqlAgentRows
from greenroom.store.agents.tables import AGENTS
from greenroom.store.backend import CommitUnknown, StoreUnavailable
from greenroom.store.database.commits import GroupCommit, SqlBackend
from greenroom.store.database.heartbeat import Heartbeat, owners
from greenroom.store.records import Lease
from greenroom.store.runs.histories import HistoryCache
from greenroom.store.runs.ledger import RunLedger
from greenroom.store.runs.memory import MemoryRunRows
from greenroom.store.runs.sql import SqlRunRows
from greenroom.store.runs.tables import STORE
from greenroom.testing import VirtualClock

LEASE = 4.0


class World:
    """This is the database, and the one record of what happened that all the checks read."""

    def __init__(self, seed, *, sql=False):
        self.random, self.clock = Random(seed), VirtualClock(0.0)
        self.trace = []
        self.fault_rate = self.latency = self.down_until = 0.0
        self.pause_rate = 0.0
        self.tables = SqlTables() if sql else MemoryTables(self)

    def note(self, *event):
        self.trace.append((round(self.clock.now(), 3), *event))


class ProcessClock(Clock):
    """While its process is paused, time passes and no timer fires."""

    def __init__(self, clock):
        self.now, self._clock = clock.now, clock
        self._overdue = None

    @property
    def is_paused(self):
        return self._overdue is not None

    def call_later(self, delay, callback):
        timer = Timer(self, callback)
        timer.inner = self._clock.call_later(delay, timer.fire)
        return timer

    def pause(self):
        self._overdue = self._overdue or []

    def resume(self):
        overdue, self._overdue = self._overdue or [], None
        for timer in overdue:
            timer.fire()


class Timer:
    def __init__(self, clock, callback):
        self._clock, self._callback = clock, callback

    def fire(self):
        if self._clock.is_paused:
            self._clock._overdue.append(self)
        elif self._callback is not None:
            self._callback()

    def cancel(self):
        self._callback = None
        self.inner.cancel()


class Link:
    """This is one process's connection to the database. It stands in for a `Database`."""

    is_sqlite = True
    insert = staticmethod(sqlite.insert)

    def __init__(self, world, name, clock):
        self._world, self._name, self._clock = world, name, clock
        self.down_until, self.is_cut = 0.0, False

    def lock_all(self, connection, keys):
        pass

    async def read(self, work):
        return await self._transact(work, ("fails", "hangs"))

    async def write(self, work):
        return await self._transact(work, ("fails", "hangs", "is slow", "is lost", "loses reply"))

    def pause(self, seconds):
        if not self._clock.is_paused:
            self._world.note(self._name, "pauses", seconds)
            self._clock.pause()
            self._world.clock.call_later(seconds, lambda: self.is_cut or self._clock.resume())

    async def _transact(self, work, faults):
        world, random = self._world, self._world.random
        await self._travel()
        fault = random.choice(faults) if random.random() < world.fault_rate else None
        if fault:
            world.note(self._name, "a transaction", fault)
        if fault in ("hangs", "is slow"):
            await self._clock.sleep(random.uniform(0.5, 1.5 * LEASE))
        if self.is_cut:
            raise StoreError("the process is dead")
        if fault in ("fails", "hangs") or world.clock.now() < max(
            world.down_until, self.down_until
        ):
            raise StoreUnavailable("the store cannot be reached")
        if fault == "is lost":
            raise CommitUnknown("the commit may or may not have been saved")
        with world.tables.transaction() as connection:
            result = work(connection)
        if random.random() < world.pause_rate:  # Between a commit and what it allows.
            self.pause(random.uniform(0.5, 2.5) * LEASE)
        await self._travel()
        if fault == "loses reply":
            raise CommitUnknown("the commit may or may not have been saved")
        return result

    async def _travel(self):
        if self._clock.is_paused or self._world.random.random() < self._world.latency:
            await self._clock.sleep(self._world.random.uniform(0, 0.1))


class SimulatedStore(RunLedger):
    poll_interval = LEASE / 4

    def __init__(self, tables, link):
        self._tables, self._link = tables, link

    @property
    def owner(self):
        return self._backend.owner

    async def open(self, clock, policy):
        await super().open(clock, policy)
        heartbeat = self._tables.heartbeat(self._link, clock, policy.lease)
        self._backend = SqlBackend(GroupCommit(self._link, heartbeat), self._tables.run_rows())

    async def open_agents(self):
        return SqlBackend(self._backend.commits, self._tables.agent_rows())

    async def close(self):
        self.stop_retrying()

    async def erase_tenant(self, tenant):
        raise NotImplementedError


class SqlTables:
    """These are the real tables and queries. They cost ten times as much as those in memory."""

    heartbeat = Heartbeat

    def __init__(self):
        self._engine = create_engine("sqlite://", poolclass=StaticPool)
        for tables in (STORE.tables, AGENTS.tables, owners.metadata):
            tables.create_all(self._engine)
        self.transaction = self._engine.begin

    def run_rows(self):
        return partial(SqlRunRows, histories=HistoryCache())

    def agent_rows(self):
        return SqlAgentRows

    def look(self, work):
        with self.transaction() as connection:
            return work(self.run_rows()(connection, None, None))


class MemoryTables:
    """These are the rows of a `MemoryStore`, with what several owners need added."""

    transaction = staticmethod(nullcontext)

    def __init__(self, world):
        self.alive_until, self._clock = {}, world.clock
        self._runs, self._agents = SharedRunRows(), SharedAgentRows()
        self._runs.is_alive = self._agents.is_alive = self._is_alive
        self.heartbeat = partial(MemoryHeartbeat, self.alive_until)

    def run_rows(self):
        return lambda *_: self._runs

    def agent_rows(self):
        return lambda *_: self._agents

    def look(self, work):
        return work(self._runs)

    def _is_alive(self, owner):
        return self.alive_until.get(owner, -1) > self._clock.now()


class MemoryHeartbeat(Heartbeat):
    def __init__(self, alive_until, *arguments):
        super().__init__(*arguments)
        self._alive_until = alive_until

    def beat(self, connection):
        self._alive_until[self.owner] = self.clock.now() + self.lease
        return self.clock.now()


class SharedRunRows(MemoryRunRows):
    def flush(self):
        pass

    def held(self, owner):
        mine = (run for run in self._active() if run.owner == owner)
        return {Lease(r.id, r.tenant, r.epoch): (r.is_cancelled, r.has_input) for r in mine}

    def versions(self, run_ids):
        found = ((self.run(id), each) for id, each in super().versions(run_ids).items())
        return {run.id: (each, run.epoch, self.is_alive(run.owner)) for run, each in found}

    def unowned_requirements(self, me):
        return {self._runs[run.id].first_info.requires for run in self._all_unowned(me)}

    def unowned(self, me, requirements):
        found = self._all_unowned(me)
        return [run for run in found if self._runs[run.id].first_info.requires in requirements]

    def _active(self):
        return [kept.row for kept in self._runs.values() if kept.row.result_entry is None]

    def _all_unowned(self, me):
        free = (run for run in self._active() if run.owner != me and not self.is_alive(run.owner))
        return [run for run in free if not self._is_behind_waiting(run)]

    def _is_behind_waiting(self, run):
        is_queued = run.status == "queued" and not run.is_cancelled
        return is_queued and self.queue((run.tenant, run.session))[0][1] == "waiting"


class SharedAgentRows(MemoryAgentRows):
    def flush(self):
        pass

    def held(self, owner, now):
        return {
            AgentLease(address, record.token): (
                record.sent if record.waiting and record.retry_at <= now else None
            )
            for address, record in self._records()
            if record.owner == owner
        }

    def due(self, me, versions, now):
        return [
            address
            for address, record in self._records()
            if record.wake_at is not None and record.wake_at <= now
            if record.owner != me and not self.is_alive(record.owner)
        ]

    def _records(self):
        return [(address, kept.record) for address, kept in self._agents.items()]
