"""This engine hands checked queries to a host's own `QueryExecutor`."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from sqlglot import exp

from greenroom.teams.bi.engines.parsed import checked_select, dialect_named, limited
from greenroom.teams.bi.engines.reader import Column, Key, QueryExecutor, Reader, Stream, Table


class HostedReader(Reader):
    """This reader knows only what the executor says of its tables."""

    default_schema = ""

    def __init__(self, executor: QueryExecutor, allowed: Sequence[str] | None) -> None:
        super().__init__(allowed)
        self.dialect = executor.dialect
        self._executor = executor
        self._cancelled = threading.Event()

    def spell(self, name: str) -> str:
        dialect = dialect_named(self.dialect)
        is_keyword = name.upper() in dialect.tokenizer_class.KEYWORDS
        is_plain = name.isidentifier() and not (is_keyword or dialect.case_sensitive(name))
        return exp.to_identifier(name, quoted=not is_plain).sql(dialect)

    def all_tables(self) -> list[Table]:
        return list(self._columns)

    def columns(self, table: Table) -> list[Column]:
        return self._columns[table]

    def keys(self, table: Table) -> list[Key]:
        return []

    def limited(self, select: str, rows: int) -> str:
        return limited(select, rows, self.dialect)

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        yield self._executor.execute(checked_select(sql, self), self._cancelled)

    def interrupt(self) -> None:
        self._cancelled.set()

    @cached_property
    def _columns(self) -> dict[Table, list[Column]]:
        return {
            Table(*name.rpartition(".")[::2], is_view=False): [
                Column(column, kind, nullable=True) for column, kind in columns.items()
            ]
            for name, columns in self._executor.tables().items()
        }
