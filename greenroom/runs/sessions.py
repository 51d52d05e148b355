"""`rt.sessions` lists, reads, cuts back and deletes the sessions in a runtime's store."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from greenroom.base.checks import PositiveCount, check
from greenroom.base.errors import Conflict, NotFound
from greenroom.base.scope import DEFAULT_TENANT, check_names
from greenroom.models.messages import Message
from greenroom.runs.handle import Run
from greenroom.runs.manager import Runs
from greenroom.store.records import ACTIVE, SessionInfo

_DELETE_ATTEMPTS = 5


class Sessions:
    """These are a runtime's sessions. Each call reads the store, so it works from any process.

    Each run that adds to a session's history is one turn:

        for message in await rt.sessions.messages("s1", tenant="acme"):
            print(message.role, message.text)
        await rt.sessions.truncate("s1", -1, tenant="acme")  # Take back the last turn.
    """

    def __init__(self, runs: Runs, get_run: Callable[..., Awaitable[Run[Any]]]) -> None:
        self._runs, self._store, self._home = runs, runs.store, runs.system.home
        self._get_run = get_run  # On a cluster, its handle cancels a run on the run's own shard.
        self._erasers: list[Callable[[str, str], Awaitable[object]]] = []

    async def list(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        prefix: str = "",
        after: str | None = None,
        limit: int = 100,
    ) -> Sequence[SessionInfo]:
        """List the sessions that have not expired, by name. Give a page's last name as `after`."""
        self._check_names(tenant=tenant)
        check(str, prefix=prefix)
        check(str | None, after=after)
        check(PositiveCount, limit=limit)
        return await self._home.run(self._store.list_sessions(tenant, prefix, after, limit))

    async def messages(self, session: str, *, tenant: str = DEFAULT_TENANT) -> Sequence[Message]:
        """Return every message of the finished turns, even those that were compacted.

        A session that is unknown or has expired has none.
        """
        self._check_names(tenant=tenant, session=session)
        return await self._home.run(self._store.whole_history(tenant, session))

    async def truncate(self, session: str, turns: int, *, tenant: str = DEFAULT_TENANT) -> None:
        """Keep the first `turns` turns or, as in a slice, all but the last `-turns`.

        The runs and files of the other turns stay. Raises `Conflict` while a run is unfinished.
        """
        self._check_names(tenant=tenant, session=session)
        check(int, turns=turns)
        await self._home.run(self._store.truncate_session(tenant, session, turns))

    async def delete(self, session: str, *, tenant: str = DEFAULT_TENANT) -> None:
        """Cancel a session's unfinished runs, then delete its history, runs and files.

        It also finds the runs and files of a session that has expired, and is safe to repeat.
        """
        self._check_names(tenant=tenant, session=session)
        await self._home.run(self._runs.system.run_apart(self._delete(tenant, session)))

    def add_eraser(self, erase: Callable[[str, str], Awaitable[object]]) -> None:
        """Have `delete` await `erase(tenant, session)` too, for data kept outside the store."""
        self._erasers.append(erase)

    async def _delete(self, tenant: str, session: str) -> None:
        for _ in range(_DELETE_ATTEMPTS):
            if await self._store.delete_session(tenant, session):
                break
            statuses = (*ACTIVE, "waiting")
            # Newest first, so that no queued run gets its turn.
            for info in await self._store.list_runs(tenant, session=session, statuses=statuses):
                with suppress(NotFound):  # Another process is deleting it too.
                    await (await self._get_run(info.id, tenant=tenant)).cancel()
        else:
            raise Conflict(f"session {session!r} keeps getting new runs, so it was not deleted")
        self._runs.changes.notify_all()
        for erase in self._erasers:
            await erase(tenant, session)

    def _check_names(self, **names: str) -> None:
        self._runs.check_open()
        check_names(**names)
