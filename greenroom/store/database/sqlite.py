"""This is what is particular to SQLite."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine

from greenroom.base.errors import StoreError
from greenroom.store.backend import StoreUnavailable


class _CursorClosingConnection(sqlite3.Connection):
    """This connection can close all its cursors.

    A result left half read outlives its transaction, and keeps the connection on that old view of
    the data: later reads miss what is new, and writes fail as locked.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._cursors: list[sqlite3.Cursor] = []

    def cursor(self, *args: Any, **options: Any) -> Any:
        self._cursors.append(cursor := super().cursor(*args, **options))
        return cursor

    def close_cursors(self) -> None:
        while self._cursors:
            self._cursors.pop().close()


class Sqlite:
    """This connects to a SQLite file, in WAL mode."""

    writers = 1

    def __init__(self, url: URL, timeout: float) -> None:
        self._path, self._timeout = Path(str(url.database)), timeout
        self._inode: int | None = None
        self.engine = create_engine(url, creator=self._connect, hide_parameters=True)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Connection]:
        self._check_file()
        with self.engine.begin() as connection:
            # A transaction that takes the lock later fails at once if it is busy, without waiting.
            driver: Any = connection.connection.driver_connection
            driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            try:
                yield connection
            finally:
                if not connection.invalidated:
                    driver.close_cursors()

    def scrub(self) -> None:
        """Deleted rows stay in the write-ahead log until it is emptied."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connect(self) -> sqlite3.Connection:
        if not self._path.parent.is_dir():
            raise StoreError(f"the store {self._path} cannot be opened: its folder does not exist")
        connection = sqlite3.connect(
            self._path,
            timeout=self._timeout,
            isolation_level=None,
            check_same_thread=False,
            factory=_CursorClosingConnection,
        )
        try:
            self._use_wal(connection)
            for setting in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error:
            connection.close()
            raise
        self._inode = self._inode or self._path.stat().st_ino
        return connection

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        # When several processes switch a new file at once, SQLite refuses some without waiting.
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _check_file(self) -> None:
        """SQLite would go on writing to a deleted file, where nobody could read it."""
        try:
            is_there = self._inode is None or self._path.stat().st_ino == self._inode
        except OSError:
            is_there = False
        if not is_there:
            gone = f"the store {self._path} is gone: its file was deleted or replaced"
            raise StoreUnavailable(gone)
