"""Group commit puts all the writes that arrive during one transaction into the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from sqlalchemy import Connection

from greenroom.base.errors import GreenroomError, StoreError, summarise
from greenroom.store.backend import LeaseState, LockKey
from greenroom.store.database.database import Database
from greenroom.store.database.heartbeat import Heartbeat

COST_PER_TRANSACTION = 1_000


class Flushable(Protocol):
    def flush(self) -> None:
        """Send the changes that were kept back to save statements."""


R = TypeVar("R", bound=Flushable)
T = TypeVar("T")


@dataclass(slots=True, eq=False)
class _Write:
    backend: "SqlBackend[Any]"
    work: Callable[[Any], Any]
    row: str | None
    locks: Sequence[LockKey]
    lease: LeaseState | None
    outcome: asyncio.Future[Any]

    def end(self, result: object) -> None:
        if self.lease is not None and isinstance(result, StoreError):
            self.lease.failure = self.lease.failure or result
        if self.outcome.done():
            return
        if isinstance(result, Exception):
            self.outcome.set_exception(result)
            self.outcome.exception()  # Not all are awaited: the next of its lease tells the same.
        else:
            self.outcome.set_result(result)


class GroupCommit:
    """This is a process's one queue of writes, which runs and durable agents share."""

    def __init__(self, database: Database, heartbeat: Heartbeat) -> None:
        self.database, self.heartbeat = database, heartbeat
        self.loop = asyncio.get_running_loop()
        self._waiting: deque[_Write] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, write: _Write) -> None:
        self._waiting.append(write)
        if write.lease is not None:
            self.heartbeat.need()
        if self._draining is None or self._draining.done():
            self._draining = self.loop.create_task(self._drain(), context=Context())

    async def _drain(self) -> None:
        while writes := self._take():
            results: Sequence[object]
            try:
                results, beat = await self.database.write(partial(self._apply, writes))
            except StoreError as error:
                results = [error] * len(writes)
            except Exception as error:
                results = [StoreError(f"the store failed: {summarise(error)}")] * len(writes)
            else:
                if beat is not None:
                    self.heartbeat.confirm(beat)
            for write, result in zip(writes, results, strict=True):
                write.end(result)

    def _take(self) -> list[_Write]:
        writes, cost = [], 0
        while self._waiting and cost < COST_PER_TRANSACTION:
            write = self._waiting.popleft()
            if write.lease is not None and write.lease.failure is not None:
                write.end(write.lease.failure)
            else:
                writes.append(write)
                cost += write.backend.cost
        return writes

    def _apply(
        self, writes: Sequence[_Write], connection: Connection
    ) -> tuple[list[object], float | None]:
        # In one order everywhere, so that no two processes deadlock.
        for key in sorted({key for write in writes for key in write.locks}):
            self.database.lock(connection, *key)
        rows = {
            backend: backend.make_rows(
                connection,
                self.heartbeat,
                {w.row for w in writes if w.backend is backend and w.row},
            )
            for backend in dict.fromkeys(write.backend for write in writes)
        }
        results: list[object] = []
        failures: dict[LeaseState | None, StoreError] = {}
        for write in writes:
            try:
                results.append(failures.get(write.lease) or write.work(rows[write.backend]))
            except GreenroomError as error:
                results.append(error)
                if write.lease is not None and isinstance(error, StoreError):
                    failures[write.lease] = error
        for each in rows.values():
            each.flush()
        # So nothing is ever seen to belong to an owner that is not yet known to be alive.
        must_beat = self.heartbeat.is_due and any(write.lease for write in writes)
        return results, self.heartbeat.beat(connection) if must_beat else None


@dataclass(frozen=True, eq=False)
class SqlBackend(Generic[R]):
    """This is the `Backend` for one set of tables in a database."""

    commits: GroupCommit
    make_rows: Callable[[Connection, Heartbeat, Collection[str] | None], R]
    """It is given the rows to lock in a write, and `None` in a read."""
    cost: int = 1
    """How long one write takes, in journal entries."""

    @property
    def owner(self) -> str:
        return self.commits.heartbeat.owner

    async def read(self, work: Callable[[R], T]) -> T:
        database, heartbeat = self.commits.database, self.commits.heartbeat
        return await database.read(lambda each: work(self.make_rows(each, heartbeat, None)))

    def write(
        self,
        work: Callable[[R], T],
        row: str | None = None,
        *,
        locks: Sequence[LockKey] = (),
        lease: LeaseState | None = None,
    ) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = self.commits.loop.create_future()
        self.commits.submit(_Write(self, work, row, locks, lease, outcome))
        return outcome

    async def renew(self) -> None:
        await self.commits.heartbeat.renew()
