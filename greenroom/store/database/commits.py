"""Group commit puts all the writes that arrive during one transaction into the next.

When a transaction fails, the writes that hold somebody's work are set aside by lease and tried
again, with back-off. Each failure halves how many leases are tried together, so a write that can
never succeed, such as one too big for the disk, soon fails alone.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from sqlalchemy import Connection

from greenroom.base.clock import Timer
from greenroom.base.errors import GreenroomError, StoreError, summarise
from greenroom.base.fairness import FairQueue
from greenroom.store.backend import CommitUnknown, LeaseState, LockKey, StoreUnavailable
from greenroom.store.database.database import Database
from greenroom.store.database.heartbeat import Heartbeat

COST_PER_TRANSACTION = 1_000
FIRST_BACKOFF = 0.05
MAX_BACKOFF = 1.0


class Flushable(Protocol):
    """These are rows that may keep changes back until their transaction ends."""

    def flush(self) -> None:
        """Send the changes that were kept back to save statements."""


R = TypeVar("R", bound=Flushable)
T = TypeVar("T")


@dataclass(slots=True, eq=False)
class _Write:
    """This is one queued write, with the future of its result."""

    backend: "SqlBackend[Any]"
    work: Callable[[Any], Any]
    row: Hashable
    locks: Sequence[LockKey]
    lease: LeaseState | None
    retry: bool
    tenant: str | None
    outcome: asyncio.Future[Any]
    retry_until: float = math.inf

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
        self._waiting: deque[tuple[bool, FairQueue[_Write]]] = deque()
        """Stretches of writes that all name a tenant, or all do not. None passes an earlier one."""
        self._draining: asyncio.Task[None] | None = None
        self._failed: dict[object, list[_Write]] = {}
        """The writes that are set aside, by their lease."""
        self._may_retry = True
        self._is_retry_due = False
        self._retry_timer: Timer | None = None
        self._retry_width = COST_PER_TRANSACTION
        self._backoff = FIRST_BACKOFF

    def submit(self, write: _Write) -> None:
        has_tenant = write.tenant is not None
        if not self._waiting or self._waiting[-1][0] != has_tenant:
            self._waiting.append((has_tenant, FairQueue()))
        self._waiting[-1][1].put(write.tenant, write)
        if write.lease is not None:
            self.heartbeat.need()
        self._wake()

    def stop_retrying(self) -> None:
        self._may_retry, self._retry_width = False, COST_PER_TRANSACTION
        self._retry()

    def _wake(self) -> None:
        if self._draining is None or self._draining.done():
            self._draining = self.loop.create_task(self._drain(), context=Context())

    def _retry(self) -> None:
        if self._retry_timer is not None:
            self._retry_timer.cancel()
        self._retry_timer, self._is_retry_due = None, True
        self._wake()

    async def _drain(self) -> None:
        while True:
            retried = self._take_failed()
            if not (writes := retried or self._take_waiting()):
                return
            began = self.heartbeat.clock.now()
            try:
                results, beat = await self.database.write(partial(self._apply, writes))
            except StoreError as error:
                self._set_aside(writes, error, began, was_retry=bool(retried))
            except Exception as error:
                failure = StoreError(f"the store failed: {summarise(error)}")
                self._set_aside(writes, failure, began, was_retry=bool(retried))
            else:
                if beat is not None:
                    self.heartbeat.confirm(beat)
                if retried:
                    self._is_retry_due, self._backoff = True, FIRST_BACKOFF
                    self._retry_width = min(self._retry_width * 2, COST_PER_TRANSACTION)
                for write, result in zip(writes, results, strict=True):
                    if write.lease is not None:
                        write.lease.checked_at = began if beat is None else beat
                    write.end(result)

    def _take_failed(self) -> list[_Write]:
        is_due, self._is_retry_due = self._is_retry_due, False
        leases = list(islice(self._failed, self._retry_width)) if is_due else []
        return [write for lease in leases for write in self._failed.pop(lease)]

    def _take_waiting(self) -> list[_Write]:
        writes, cost = [], 0
        while self._waiting and cost < COST_PER_TRANSACTION:
            if (write := self._waiting[0][1].pop()) is None:
                self._waiting.popleft()
            elif write.lease is not None and write.lease.failure is not None:
                write.end(write.lease.failure)
            elif write.lease in self._failed:
                self._failed[write.lease].append(write)
            else:
                writes.append(write)
                cost += write.backend.cost
        return writes

    def _set_aside(
        self, writes: Sequence[_Write], error: StoreError, began: float, *, was_retry: bool
    ) -> None:
        clock, failed = self.heartbeat.clock, dict[object, list[_Write]]()
        for write in writes:
            failed.setdefault(write.lease or write, []).append(write)
        may_pass = isinstance(error, StoreUnavailable)
        # Any other error is some write's own fault, and only the rest may succeed without it.
        may_retry = (may_pass or len(failed) > 1) and not isinstance(error, CommitUnknown)
        for first, *_ in failed.values():
            until = began + self.heartbeat.lease if may_retry and first.retry else -math.inf
            first.retry_until = min(first.retry_until, until)
        self._failed |= failed
        now = clock.now() if self._may_retry else math.inf
        for lease in [lease for lease, each in self._failed.items() if each[0].retry_until <= now]:
            for write in self._failed.pop(lease):
                write.end(error)
        self._retry_width = max(len(failed) // 2, 1) if was_retry else COST_PER_TRANSACTION
        if not self._failed:
            self._backoff = FIRST_BACKOFF
        elif not may_pass:
            self._is_retry_due = True
        elif self._retry_timer is None:
            self._retry_timer = clock.call_later(self._backoff, self._retry)
            self._backoff = min(self._backoff * 2, MAX_BACKOFF, self.heartbeat.interval)

    def _apply(
        self, writes: Sequence[_Write], connection: Connection
    ) -> tuple[list[object], float | None]:
        self.database.lock_all(connection, {key for write in writes for key in write.locks})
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
    make_rows: Callable[[Connection, Heartbeat, Collection[Any] | None], R]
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
        row: Hashable = None,
        *,
        locks: Sequence[LockKey] = (),
        lease: LeaseState | None = None,
        retry: bool = False,
        tenant: str | None = None,
    ) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = self.commits.loop.create_future()
        self.commits.submit(_Write(self, work, row, locks, lease, retry, tenant, outcome))
        return outcome

    def stop_retrying(self) -> None:
        self.commits.stop_retrying()

    def is_current(self, lease: LeaseState) -> bool:
        return lease.failure is None and self.commits.heartbeat.has_kept(lease.checked_at)

    async def renew(self) -> None:
        await self.commits.heartbeat.renew()
