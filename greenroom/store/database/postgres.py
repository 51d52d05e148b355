"""This is what is particular to PostgreSQL, reached directly or through a pooler.

A pooler in transaction mode, such as PgBouncer, gives each transaction any of its connections.
So nothing here outlives a transaction: no prepared statement, and no setting.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from greenroom.store.backend import CommitUnknown
from greenroom.store.database.location import describe

_BEGIN = (
    "SELECT pg_backend_pid(), {transaction_id}, set_config('lock_timeout', '{lock}', true),"
    " set_config('idle_in_transaction_session_timeout', '{idle}', true)"
)
_IS_WORKING = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state = 'active'"
_SECONDS_KNOWN_DOWN = 1.0


class _WatchedConnection(psycopg.Connection[Any]):
    """This connection gives up on a server that keeps its socket open and says nothing.

    That is when a statement has had no answer for a second more than the `Database`'s `timeout`,
    and a second connection does not show it at work.
    """

    max_silence = math.inf
    is_server_working: Callable[[], bool] | None = None
    """Within a transaction, it tells a slow statement from one that will never be answered."""

    def wait(self, gen: PQGen[RV], *args: Any, **options: Any) -> RV:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, gen: PQGen[RV]) -> PQGen[RV]:
        """psycopg resumes this ten times a second, with 0 if the socket has nothing."""
        heard_at = time.monotonic()
        try:
            wanted = next(gen)
            while True:
                ready = yield wanted
                is_overdue = not ready and time.monotonic() - heard_at > self.max_silence
                if is_overdue and not (self.is_server_working and self.is_server_working()):
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer for {self.max_silence:g} s")
                if ready or is_overdue:
                    heard_at = time.monotonic()
                wanted = gen.send(ready)
        except StopIteration as end:
            result: RV = end.value
            return result


class Postgres:
    """This connects to a PostgreSQL server, through psycopg."""

    writers = 3

    def __init__(self, url: URL, timeout: float, readers: int) -> None:
        self._url, self._timeout = url, timeout
        self._down: tuple[float, psycopg.Error] | None = None
        milliseconds = math.ceil(timeout * 1000)
        # `idle` frees the locks of a process that was paused in the middle of a transaction.
        self._begin = partial(_BEGIN.format, lock=milliseconds, idle=max(milliseconds // 2, 5000))
        # Without these, a server that vanishes from the network is awaited for many minutes.
        limits = {
            "connect_timeout": math.ceil(timeout),
            "tcp_user_timeout": max(milliseconds, 5000),
            "keepalives_idle": math.ceil(timeout),
        }
        self.engine = create_engine(
            url,
            connect_args={"client_encoding": "utf8", **limits, **url.query},
            isolation_level="READ COMMITTED",
            pool_size=readers + self.writers,
            hide_parameters=True,
        )
        event.listen(self.engine, "do_connect", self._connect)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Connection]:
        """Commit unless the block raises. An error means that nothing was committed.

        The one exception to that is `CommitUnknown`.
        """
        connection, process, transaction_id = self._open(writes=writes)
        driver: Any = connection.connection.driver_connection
        driver.is_server_working = partial(self._is_working, process)
        try:
            yield connection
            try:
                connection.commit()
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                if writes and not self._was_committed(transaction_id):
                    raise
        finally:
            driver.is_server_working = None
            connection.close()

    def scrub(self) -> None:
        """The server's own vacuuming does it."""

    def _open(self, *, writes: bool, is_retry: bool = False) -> tuple[Connection, int, int]:
        connection = self.engine.connect()
        try:
            if not writes:
                connection.execution_options(isolation_level="REPEATABLE READ")
            begin = self._begin(transaction_id="txid_current()" if writes else "0")
            process, transaction_id, *_ = connection.exec_driver_sql(begin).one()
        except DBAPIError as error:
            connection.close()
            if is_retry or not error.connection_invalidated:
                raise
            return self._open(writes=writes, is_retry=True)  # It had gone stale in the pool.
        return connection, process, transaction_id

    def _connect(self, _: object, __: object, args: Any, options: Any) -> _WatchedConnection:
        # Or each transaction in the queue would wait out a time-out of its own.
        if (down := self._down) is not None and time.monotonic() < down[0]:
            raise type(down[1])(str(down[1]))
        options["prepare_threshold"] = None
        try:
            connection = _WatchedConnection.connect(*args, **options)
        except psycopg.errors.ConnectionTimeout as error:
            self._down = time.monotonic() + _SECONDS_KNOWN_DOWN, error
            raise
        connection.max_silence = self._timeout + 1  # A wait for a lock ends first.
        return connection

    def _ask(self, query: str, value: int) -> Any:
        """Ask on another connection. `None` also means that the server could not be reached."""
        with suppress(DBAPIError), self.engine.connect() as connection:
            return connection.exec_driver_sql(query, (value,)).scalar()
        return None

    def _is_working(self, process: int) -> bool:
        return self._ask(_IS_WORKING, process) is not None

    def _was_committed(self, transaction_id: int) -> bool:
        """Find out what became of a COMMIT whose reply was lost."""
        deadline = time.monotonic() + max(self._timeout, 1)
        while time.monotonic() < deadline:
            status = self._ask("SELECT txid_status(%s::bigint)", transaction_id)
            if status in ("committed", "aborted"):
                return bool(status == "committed")
            time.sleep(0.1)
        raise CommitUnknown(
            f"the store {describe(self._url)} cannot be reached: it went away during a commit, "
            "which may or may not have been saved"
        )
