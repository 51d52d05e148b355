"""Group commit: what is asked for during one transaction all goes into the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from greenroom.base.errors import Refused, StoreError, summarise
from greenroom.store.database import Database
from greenroom.store.records import LeaseLost
from greenroom.store.sql.batch import Batch
from greenroom.store.sql.leases import Heartbeat, Hold

T = TypeVar("T")
LockKey = tuple[str, ...]

MAX_CHANGES = 1_000


@dataclass(slots=True)
class _Change:
    apply: Callable[[Batch], Any]
    run_id: str | None
    hold: Hold | None
    locks: Sequence[LockKey]
    outcome: asyncio.Future[Any]

    def end(self, result: object) -> None:
        if self.hold is not None and isinstance(result, StoreError):
            self.hold.failure = self.hold.failure or result
        if self.outcome.done():
            return
        if isinstance(result, Exception):
            self.outcome.set_exception(result)
            self.outcome.exception()  # Not all are awaited: the next of its lease tells the same.
        else:
            self.outcome.set_result(result)


class GroupCommit:
    def __init__(self, database: Database, heartbeat: Heartbeat) -> None:
        self._database, self._heartbeat = database, heartbeat
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Change] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(
        self,
        apply: Callable[[Batch], T],
        run_id: str | None = None,
        *,
        hold: Hold | None = None,
        locks: Sequence[LockKey] = (),
    ) -> asyncio.Future[T]:
        """Changes are applied in order, on another thread, even if nobody waits for them.

        One that raises `Refused` or `LeaseLost` must have changed nothing, and fails alone.
        """
        outcome: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append(_Change(apply, run_id, hold, locks, outcome))
        if hold is not None:
            self._heartbeat.need()
        if self._draining is None or self._draining.done():
            self._draining = self._loop.create_task(self._drain(), context=Context())
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            if not (changes := self._take()):
                return
            results: Sequence[object]
            try:
                results, beat = await self._database.write(partial(self._apply, changes))
            except StoreError as error:
                results = [error] * len(changes)
            except Exception as error:
                results = [StoreError(f"the store failed: {summarise(error)}")] * len(changes)
            else:
                if beat is not None:
                    self._heartbeat.confirm(beat)
            for change, result in zip(changes, results, strict=True):
                change.end(result)

    def _take(self) -> list[_Change]:
        changes: list[_Change] = []
        while self._waiting and len(changes) < MAX_CHANGES:
            change = self._waiting.popleft()
            if change.hold is not None and change.hold.failure is not None:
                change.end(change.hold.failure)
            else:
                changes.append(change)
        return changes

    def _apply(
        self, changes: Sequence[_Change], connection: Connection
    ) -> tuple[list[object], float | None]:
        for key in sorted({key for change in changes for key in change.locks}):
            self._database.lock(connection, *key)
        run_ids = {change.run_id for change in changes if change.run_id is not None}
        batch = Batch(self._database, connection, self._heartbeat.owner, run_ids)
        results: list[object] = []
        for change in changes:
            try:
                results.append(change.apply(batch))
            except (Refused, LeaseLost) as refusal:
                results.append(refusal)
        batch.flush()
        # So a run is never seen to belong to an owner that is not yet known to be alive.
        must_beat = self._heartbeat.is_due and any(change.hold for change in changes)
        return results, self._heartbeat.beat(connection) if must_beat else None
