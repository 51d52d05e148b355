"""One transaction that carries many changes, and costs few statements however many there are."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from greenroom.base.errors import StoreError
from greenroom.store import refusals
from greenroom.store.database import Database
from greenroom.store.records import Lease, LeaseLost, RunStatus
from greenroom.store.sql.tables import entries, runs


@dataclass(slots=True, eq=False)
class RunRow:
    """The part of a run's row that changes are decided by."""

    number: int
    """0 until it is inserted."""
    id: str
    tenant: str
    session: str | None
    status: RunStatus
    updated_at: float
    ended_at: float | None
    result_entry: int | None
    owner: str | None
    epoch: int
    is_cancelled: bool


_COLUMNS = tuple(field.name for field in fields(RunRow))
_CHANGING = _COLUMNS[4:]
# Locked in one order, so that two processes cannot deadlock.
_LOCK = (
    select(*runs.c[_COLUMNS])
    .where(runs.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(runs.c.number)
    .with_for_update(key_share=True)
)
_ADD_RUNS = insert(runs).returning(runs.c.id, runs.c.number)
_UPDATE_RUNS = update(runs).where(runs.c.number == bindparam("row"))
_ENTRIES_A_STATEMENT = 64


class Batch:
    """Runs are read and locked at the start, changed in memory, and written by `flush`."""

    def __init__(
        self, database: Database, connection: Connection, owner: str, run_ids: Collection[str]
    ) -> None:
        self.database, self.connection, self.owner = database, connection, owner
        self.spent: dict[str, tuple[float, Counter[str]]] = {}
        """Each tenant's totals since a time, once they have been read."""
        found = connection.execute(_LOCK, {"ids": list(run_ids)}) if run_ids else ()
        self._runs = {row.id: RunRow(*row) for row in found}
        self._added: dict[RunRow, Mapping[str, Any]] = {}
        self._changed: set[RunRow] = set()
        self._entries: list[tuple[RunRow, tuple[Any, ...]]] = []

    def get(self, run_id: str) -> RunRow | None:
        return self._runs.get(run_id)

    def find(self, tenant: str, run_id: str) -> RunRow:
        run = self._runs.get(run_id)
        if run is None or run.tenant != tenant:
            raise refusals.no_such_run(run_id)
        return run

    def held(self, lease: Lease) -> RunRow:
        """The fence that every write of an owner passes."""
        run = self._runs.get(lease.run_id)
        if run is None or run.epoch != lease.epoch or run.owner != self.owner:
            raise lost(lease)
        return run

    def add_run(self, run: RunRow, other_columns: Mapping[str, Any]) -> None:
        self._runs[run.id] = run
        self._added[run] = other_columns

    def change(self, run: RunRow, **values: Any) -> None:
        for name, value in values.items():
            setattr(run, name, value)
        self._changed.add(run)

    def add_entry(self, run: RunRow, columns: tuple[Any, ...]) -> None:
        self._entries.append((run, columns))

    def flush_runs(self) -> None:
        """Let the statements that follow see the runs as they now are."""
        if self._added:
            rows = [{**_values(run, _COLUMNS[1:]), **more} for run, more in self._added.items()]
            for run_id, number in self.connection.execute(_ADD_RUNS, rows):
                self._runs[run_id].number = number
        if self._changed:
            rows = [{"row": run.number, **_values(run, _CHANGING)} for run in self._changed]
            self.connection.execute(_UPDATE_RUNS, rows)
        self._added, self._changed = {}, set()

    def flush(self) -> None:
        self.flush_runs()
        # One statement for many rows: `executemany` gives up the GIL after each, and then has to
        # win it back from a busy event loop.
        row = f"({', '.join(['?' if self.database.is_sqlite else '%s'] * len(entries.c))})"
        for start in range(0, len(self._entries), _ENTRIES_A_STATEMENT):
            chunk = self._entries[start : start + _ENTRIES_A_STATEMENT]
            self.connection.exec_driver_sql(
                f"INSERT INTO {entries.name} VALUES {', '.join([row] * len(chunk))}",
                tuple(value for run, columns in chunk for value in (run.number, *columns)),
            )
        self._entries = []


def lost(lease: Lease) -> StoreError:
    return LeaseLost(f"run {lease.run_id} was taken over by another process, or erased")


def _values(run: RunRow, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(run, name) for name in names}
