"""`Database` says where agents may read, what they may see, and how much at a time."""

import hashlib
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from greenroom import InvalidInput, LimitReached, NotFound, needs_extra
from greenroom.base.checks import check
from greenroom.teams.bi.artifacts import AboveZero
from greenroom.teams.bi.engines.reader import QueryExecutor, Reader
from greenroom.teams.bi.rows import MAX_BYTES, MAX_ROWS, Rows
from greenroom.tools import interrupting

MAX_SQL_CHARACTERS = 100_000

_URL_FORMS = "sqlite:///sales.db, duckdb:///sales.duckdb or postgresql://user@host/sales"

_Opener = Callable[[Sequence[str] | None], AbstractContextManager[Reader]]


class Database:
    """A database is a SQLAlchemy URL, opened for each use, or a host's own `QueryExecutor`.

    `tables` names the tables and views that are visible, as `name`, `schema.name` or `schema.*`.
    With `sample_values=False`, a model sees no value but those that its own queries return.
    """

    def __init__(
        self,
        url: str | QueryExecutor,
        *,
        tables: Iterable[str] | None = None,
        max_rows: int = MAX_ROWS,
        max_bytes: int = MAX_BYTES,
        sample_values: bool = True,
    ) -> None:
        if isinstance(tables, str):
            raise InvalidInput(f"tables is a list of names, as in tables=[{tables!r}]")
        check(AboveZero, max_rows=max_rows, max_bytes=max_bytes)
        self.tables = None if tables is None else tuple(tables)
        self.max_rows = max_rows
        self.max_bytes = max_bytes
        self.sample_values = sample_values
        # Two executors may show different rows to the users of one tenant.
        source = secrets.token_hex() if isinstance(url, QueryExecutor) else url
        self.identity = hashlib.sha256(
            ascii((source, self.tables, sample_values)).encode()
        ).digest()
        """The same for two databases that show the same data. It does not reveal a password."""
        self._open = _opener(url)

    def query(self, sql: str, cancelled: threading.Event | None = None) -> Rows:
        """Run one untrusted query. This blocks, until it ends or `cancelled` is set."""
        if len(sql) > MAX_SQL_CHARACTERS:
            raise LimitReached(f"a query may have {MAX_SQL_CHARACTERS:,} characters at most")
        if "\0" in sql:
            raise InvalidInput("a query cannot hold a NUL character")
        with self.connect(cancelled) as reader, reader.stream(sql) as (columns, rows):
            return replace(Rows.collect(columns, rows, self.max_rows, self.max_bytes), sql=sql)

    @contextmanager
    def connect(self, cancelled: threading.Event | None = None) -> Iterator[Reader]:
        with self._open(self.tables) as reader, interrupting(cancelled, reader.interrupt):
            yield reader


def _opener(url: str | QueryExecutor) -> _Opener:
    if isinstance(executor := url, QueryExecutor):
        with needs_extra("bi"):
            from greenroom.teams.bi.engines.hosted import HostedReader
        return lambda allowed: nullcontext(HostedReader(executor, allowed))
    url = str(url)
    # No error here repeats the URL, which may hold a password.
    scheme, _, rest = url.partition("://")
    engine = scheme.partition("+")[0].lower()
    if engine == "sqlite":
        with needs_extra("bi"):
            from greenroom.teams.bi.engines.sqlite import open_sqlite
        return partial(open_sqlite, _existing_file(rest))
    if engine == "duckdb":
        with needs_extra("bi"):
            from greenroom.teams.bi.engines.duck import open_duckdb
        return partial(open_duckdb, _existing_file(rest))
    if engine in ("postgresql", "postgres"):
        with needs_extra("postgres"):
            from greenroom.teams.bi.engines.postgres import open_postgres, parse_url
        return partial(open_postgres, parse_url(url))
    if engine in ("mysql", "mariadb"):
        with needs_extra("mysql"):
            from greenroom.teams.bi.engines import mysql
        return partial(mysql.open_mysql, mysql.parse_url(url))
    with needs_extra("bi"):
        from greenroom.teams.bi.engines import generic
    return partial(generic.open_generic, generic.parse_url(url, _URL_FORMS))


def _existing_file(rest: str) -> Path:
    if not rest.startswith("/") or rest in ("/", "/:memory:"):
        raise InvalidInput(f"a database's URL names a file after three slashes: {_URL_FORMS}")
    path = Path(rest[1:]).expanduser().absolute()
    if not path.is_file():
        raise NotFound(
            f"there is no database file at {path} (an absolute path follows four slashes)"
        )
    return path
