"""`Database` runs transactions off the event loop."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import Field
from sqlalchemy import URL, Connection, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from greenroom.base.checks import check
from greenroom.base.errors import StoreError
from greenroom.base.extras import needs_extra
from greenroom.base.frozen import FrozenDict
from greenroom.base.scope import check_name
from greenroom.store.backend import LockKey, StoreUnavailable
from greenroom.store.database.component import (
    Component,
    erase_rows,
    erase_tenant,
    is_current,
    migrate,
    tenant_tables,
)
from greenroom.store.database.location import describe, locate
from greenroom.store.database.sqlite import Sqlite
from greenroom.store.database.workers import Workers

if TYPE_CHECKING:
    from greenroom.store.database.postgres import Postgres

T = TypeVar("T")

_Timeout = Annotated[float, Field(gt=0, le=3600)]
READERS = 3
_ERASED_AT_FIRST = 50
_SECONDS_TO_ERASE_SOME = 0.04
_DEADLOCK = "40P01"
_LOCK = "SELECT count(pg_advisory_xact_lock(key)) FROM unnest(%s::bigint[]) AS key"
_STATES = FrozenDict(
    {
        # The start of SQLite's name for an error, or of PostgreSQL's code.
        ("SQLITE_BUSY", "SQLITE_LOCKED", "55P03"): "is locked by another connection",
        ("SQLITE_FULL", "53100"): "is full",
        ("SQLITE_READONLY", "25006"): "is read-only",
        ("SQLITE_NOTADB", "SQLITE_CORRUPT", "XX00"): "is damaged, or is not a database",
        ("SQLITE_CANTOPEN",): "cannot be opened",
        ("SQLITE_IOERR", "58030"): "cannot be read or written, and its disk may be full",
        ("OperationalError", "08", "57P"): "cannot be reached",
        ("25P03", "40", "53", "57014"): "is busy",
    }
)


@dataclass(frozen=True, slots=True)
class _Connected:
    """These are one process's connections and the threads that use them."""

    backend: "Sqlite | Postgres"
    readers: Workers
    writers: Workers


class Database:
    """This is a SQLite file or a PostgreSQL database, usable from any loop.

        async with Database("runs.db") as database:
            rows = await database.read(lambda connection: connection.execute(query).all())

    It connects on first use, and again if used after `close`. `timeout` is how many seconds to
    wait for a lock, a connection or a server that has fallen silent.
    """

    def __init__(self, location: str | os.PathLike[str], *, timeout: float = 10.0) -> None:
        check(_Timeout, timeout=timeout)
        self._url, self._timeout = locate(location), timeout
        self._guard = threading.Lock()
        self._installed: set[str] = set()
        # By process id: a forked child has none of the threads, and must leave the sockets alone.
        self._connected: dict[int, _Connected] = {}

    def __repr__(self) -> str:
        return f"Database({describe(self._url)!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_sqlite(self) -> bool:
        return self._url.get_backend_name() == "sqlite"

    async def install(self, component: Component) -> None:
        """Create or migrate a component's tables. Once that is done, a call costs nothing."""
        if component.name in self._installed:
            return
        is_ready = partial(is_current, component=component, store=describe(self._url))

        def upgrade(connection: Connection) -> None:
            self.lock(connection, "migrations")
            if not is_ready(connection):  # Another process may have got there first.
                migrate(connection, component)

        if not await self.read(is_ready):
            await self.write(upgrade)
        self._installed.add(component.name)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Call `work` on another thread, with one unchanging view of the data."""
        connected = self._connect()
        return await connected.readers.submit(lambda: self._run(connected, work, writes=False))

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Call `work` on another thread, and commit unless it raises.

        On PostgreSQL writes overlap, so `lock` whatever you check before changing it. If the
        server ends a deadlock by rolling `work` back, it is called once more. If the reply to
        the commit is lost, the server is asked what became of it.
        """
        connected = self._connect()
        return await connected.writers.submit(lambda: self._run(connected, work, writes=True))

    def lock(self, connection: Connection, *key: str) -> None:
        """Within a write: hold `key` against every process until the transaction ends."""
        self.lock_all(connection, [key])

    def lock_all(self, connection: Connection, keys: Collection[LockKey]) -> None:
        """Lock several keys, in an order that is the same everywhere and so cannot deadlock."""
        if keys and not self.is_sqlite:  # There, a write holds the whole file.
            digests = (blake2b(repr(key).encode(), digest_size=8).digest() for key in sorted(keys))
            connection.exec_driver_sql(_LOCK, ([int.from_bytes(each) >> 1 for each in digests],))

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    async def erase_tenant(self, tenant: str) -> None:
        """Delete a tenant's rows from every component that was ever installed here.

        It takes many short transactions, so that other tenants can write meanwhile.
        """
        check_name("a tenant", tenant)
        for table, key in await self.read(tenant_tables):
            try:
                await self._erase_gradually(tenant, table, key)
            except StoreUnavailable:
                raise
            except StoreError:  # Rows that refer to each other can only go together.
                continue
        # This takes what was added meanwhile, so there is a moment at which nothing is left.
        await self.write(lambda connection: erase_tenant(connection, tenant))
        await self.scrub()

    async def scrub(self) -> None:
        """Leave no copy of deleted rows in SQLite's files. PostgreSQL does so when it vacuums."""
        connected = self._connect()
        with self._explained():
            await connected.writers.submit(connected.backend.scrub)

    async def close(self) -> None:
        """Finish the transactions under way, and disconnect."""
        with self._guard:
            connected = self._connected.pop(os.getpid(), None)
        if connected is not None:
            await connected.readers.stop()
            await connected.writers.stop()
            connected.backend.engine.dispose()

    def _connect(self) -> _Connected:
        with self._guard:
            if (process := os.getpid()) not in self._connected:
                backend = self._make_backend()
                workers = Workers(READERS), Workers(backend.writers)
                self._connected[process] = _Connected(backend, *workers)
            return self._connected[process]

    def _make_backend(self) -> "Sqlite | Postgres":
        if self.is_sqlite:
            return Sqlite(self._url, self._timeout)
        with needs_extra("postgres"):
            from greenroom.store.database.postgres import Postgres
        return Postgres(self._url, self._timeout, READERS)

    async def _erase_gradually(self, tenant: str, table: str, key: list[str]) -> None:
        count = _ERASED_AT_FIRST
        while True:
            began = time.monotonic()
            if await self.write(partial(erase_rows, tenant, table, key, count)) < count:
                return
            took = time.monotonic() - began
            count = (
                count * 2 if took < _SECONDS_TO_ERASE_SOME else max(count // 2, _ERASED_AT_FIRST)
            )
            await asyncio.sleep(took)  # SQLite has no queue: another process must find it free.

    def _run(self, connected: _Connected, work: Callable[[Connection], T], *, writes: bool) -> T:
        def attempt() -> T:
            with connected.backend.transaction(writes=writes) as connection:
                return work(connection)

        with self._explained():
            try:
                return attempt()
            except DBAPIError as error:
                if getattr(error.orig, "sqlstate", None) != _DEADLOCK:
                    raise
            return attempt()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            raise _store_error(self._url, error) from None


def _store_error(url: URL, error: BaseException) -> StoreError:
    """Put a driver's error into words that say what to look at."""
    cause = getattr(error, "orig", None) or error
    code = (
        getattr(cause, "sqlite_errorname", None)
        or getattr(cause, "sqlstate", None)
        or type(cause).__name__.replace("ConnectionTimeout", "OperationalError")
    )
    state = next((words for codes, words in _STATES.items() if code.startswith(codes)), "failed")
    # Later lines quote the statement and its values.
    detail = str(cause).partition("\n")[0]
    for secret in (url.password, *url.normalized_query.get("password", ())):
        detail = detail.replace(secret, "***") if secret else detail
    kind = StoreError if state == "failed" else StoreUnavailable
    return kind(f"the store {describe(url)} {state}: {detail}")
