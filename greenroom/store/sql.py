"""`SqlStore` is the store that outlives its process."""

import os
from contextlib import suppress
from functools import partial

from greenroom.base.clock import Clock
from greenroom.base.errors import StoreError
from greenroom.store.agents.rows import AgentRows
from greenroom.store.agents.sql import SqlAgentRows
from greenroom.store.agents.tables import AGENTS
from greenroom.store.backend import Backend
from greenroom.store.database import Database
from greenroom.store.database.commits import GroupCommit, SqlBackend
from greenroom.store.database.heartbeat import Heartbeat
from greenroom.store.records import StorePolicy
from greenroom.store.runs.histories import HistoryCache
from greenroom.store.runs.ledger import RunLedger
from greenroom.store.runs.sql import SqlRunRows
from greenroom.store.runs.tables import STORE

POLL_INTERVAL = 0.25
_AGENT_WRITE_COST = 4


class SqlStore(RunLedger):
    """This store keeps runs and durable agents in SQLite or PostgreSQL.

    `Runtime(store="runs.db")` makes one. `location` is a path, a URL or a `Database` that you
    close yourself. Making one touches nothing, so a process may fork before opening it.
    """

    _backend: SqlBackend[SqlRunRows]

    def __init__(self, location: str | os.PathLike[str] | Database) -> None:
        self.database = location if isinstance(location, Database) else Database(location)
        self.poll_interval = POLL_INTERVAL
        self._shares_database = self.database is location
        self._histories = HistoryCache()
        self._is_open = False

    def __repr__(self) -> str:
        return f"SqlStore({self.database!r})"

    async def open(self, clock: Clock, policy: StorePolicy) -> None:
        try:
            await self.database.install(STORE)
        except BaseException:
            await self._disconnect()
            raise
        await super().open(clock, policy)
        heartbeat = Heartbeat(self.database, clock, policy.lease)
        heartbeat.start()
        rows = partial(SqlRunRows, histories=self._histories)
        self._backend = SqlBackend(GroupCommit(self.database, heartbeat), rows)
        self.poll_interval = min(POLL_INTERVAL, heartbeat.interval)
        self._is_open = True

    async def open_agents(self) -> Backend[AgentRows]:
        await self.database.install(AGENTS)
        return SqlBackend(self._backend.commits, SqlAgentRows, _AGENT_WRITE_COST)

    async def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self._backend.commits.heartbeat.stop()
        self.stop_retrying()
        try:
            with suppress(StoreError):  # Whoever appended has been told, and leases run out.
                await self._backend.write(SqlRunRows.retire)
        finally:
            self._held.clear()
            await self._disconnect()

    async def erase_tenant(self, tenant: str) -> None:
        # First, so that other processes stop working for it while the rest is erased.
        await self._backend.write(lambda rows: rows.delete_active(tenant))
        await self.database.erase_tenant(tenant)
        self._histories.erase(tenant)

    async def delete_session(self, tenant: str, session: str) -> bool:
        if is_deleted := await super().delete_session(tenant, session):
            self._histories.forget((tenant, session))
            await self.database.scrub()
        return is_deleted

    async def _disconnect(self) -> None:
        if not self._shares_database:
            await self.database.close()
