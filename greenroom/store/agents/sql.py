"""Durable agents in a database. Writes that arrive together share one transaction."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, delete

from greenroom.base.clock import Clock
from greenroom.base.errors import GreenroomError, StoreError
from greenroom.store.agents.backend import Rows
from greenroom.store.agents.records import Address, Survey
from greenroom.store.agents.rows import SqlRows
from greenroom.store.agents.tables import AGENTS
from greenroom.store.database import Database
from greenroom.store.sql.leases import Heartbeat
from greenroom.store.sql.tables import owners

T = TypeVar("T")

WRITES_PER_TRANSACTION = 128
LOCKS = 256
"""Agents share these, because PostgreSQL has room for only some thousands at once."""


class _Write(NamedTuple):
    work: Callable[[Rows], Any]
    locks: Collection[Address]
    outcome: asyncio.Future[Any]


class SqlBackend:
    def __init__(self, database: Database, clock: Clock, lease: float) -> None:
        self._database, self._clock, self._lease = database, clock, lease
        self._queue: deque[_Write] = deque()
        self._writer: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._database.install(AGENTS)
        self._heartbeat = Heartbeat(self._database, self._clock, self._lease)
        self.owner = self._heartbeat.owner

    async def close(self) -> None:
        self._heartbeat.stop()
        if self._writer is not None:
            await self._writer
        retire = delete(owners).where(owners.c.id == self.owner)
        with suppress(StoreError):  # The lease runs out by itself.
            await self._database.write(lambda connection: connection.execute(retire).close())

    async def read(self, work: Callable[[Rows], T]) -> T:
        return await self._database.read(lambda each: work(SqlRows(each, self._heartbeat)))

    def write(self, work: Callable[[Rows], T], locks: Collection[Address]) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Write(work, locks, outcome))
        if self._writer is None:
            self._writer = Context().run(asyncio.create_task, self._drain())
        return outcome

    async def ended_waits(self) -> Sequence[Address]:
        return await self._database.read(lambda on: SqlRows(on, self._heartbeat).ended_waits())

    async def survey(self, versions: Mapping[str, int], now: float, has_holds: bool) -> Survey:
        heartbeat = self._heartbeat
        heartbeat.need(has_holds)
        if has_holds and heartbeat.is_due:
            heartbeat.confirm(await self._database.write(heartbeat.beat))
        return await self._database.read(lambda on: SqlRows(on, heartbeat).survey(versions, now))

    async def _drain(self) -> None:
        while self._queue:
            count = min(len(self._queue), WRITES_PER_TRANSACTION)
            writes = [self._queue.popleft() for _ in range(count)]
            try:
                results, beaten_at = await self._database.write(partial(self._apply, writes))
                if beaten_at is not None:
                    self._heartbeat.confirm(beaten_at)
            except Exception as error:
                results = [error] * count
            for write, result in zip(writes, results, strict=True):
                if write.outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    write.outcome.set_exception(result)
                else:
                    write.outcome.set_result(result)
        self._writer = None

    def _apply(
        self, writes: Sequence[_Write], connection: Connection
    ) -> tuple[list[Any], float | None]:
        locks = {zlib.crc32(repr(at).encode()) % LOCKS for write in writes for at in write.locks}
        for lock in sorted(locks):  # In one order everywhere, so that no two processes deadlock.
            self._database.lock(connection, "agents", str(lock))
        # A claim must never be seen without a live owner behind it.
        beaten_at = self._heartbeat.beat(connection) if self._heartbeat.is_due else None
        rows, results = SqlRows(connection, self._heartbeat, writes=True), []
        for write in writes:
            try:
                results.append(write.work(rows))
            except GreenroomError as error:
                results.append(error)
        return results, beaten_at
