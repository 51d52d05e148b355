"""`SessionQueues` wakes a run that is queued on a session when its turn has come."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import partial

from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.base.errors import StoreError
from greenroom.store.runs.ledger import RunLedger
from greenroom.store.runs.rows import SessionKey


class SessionQueues:
    """The store knows each session's order, so this only watches who is first in it.

    A queue costs one read when a run ahead stops in this process, and a place in the shared poll
    for those of other processes. The length of the queue does not matter.
    """

    def __init__(self, store: RunLedger, changes: ChangeNotifier) -> None:
        self._store = store
        self._changes = changes
        self._poll = SharedPoll(changes, lambda: store.poll_interval, store.first_in_sessions)
        self._queued: dict[SessionKey, set[str]] = {}
        self._watchers: dict[SessionKey, asyncio.Task[None]] = {}

    @contextmanager
    def joined(self, session: SessionKey, run_id: str) -> Iterator[None]:
        self._queued.setdefault(session, set()).add(run_id)
        try:
            yield
        finally:
            self._queued[session].remove(run_id)
            if not self._queued[session]:
                del self._queued[session]
                if watcher := self._watchers.pop(session, None):
                    watcher.cancel()

    def watch(self, session: SessionKey, run_id: str) -> Callable[[], Awaitable[None]]:
        """Return a function that waits until a run that has joined should look again."""
        return partial(self._wait, session, self._changes.watch((session, run_id)))

    def wake(self, session: SessionKey | None, run_id: str) -> None:
        self._changes.notify((session, run_id))

    def left(self, session: SessionKey | None) -> None:
        """Say that this process has stopped working on a run of the session."""
        self._changes.notify(session)

    async def _wait(self, session: SessionKey, change: asyncio.Event) -> None:
        if session not in self._watchers:
            self._watchers[session] = asyncio.create_task(self._watch(session), context=Context())
        await change.wait()

    async def _watch(self, session: SessionKey) -> None:
        seen = None
        while True:
            change = self._changes.watch(session)
            try:
                first = (await self._store.first_in_sessions([session])).get(session)
            except StoreError:
                first = None  # Each run then looks for itself, and meets the error.
            if first is None or first != seen:
                # Runs behind one that waits for a person may leave memory.
                alone = None if first is None or first[1] == "waiting" else first[:1]
                for run_id in alone or self._queued[session]:
                    self.wake(session, run_id)
            seen = first
            await self._poll.wait(session, change)
