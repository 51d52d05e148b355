"""Runs and their entries, read back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from greenroom.llm.facts import Entry, RunFinished
from greenroom.store import refusals
from greenroom.store.records import ACTIVE, RunInfo, RunStatus
from greenroom.store.sql.codec import decode, decode_fact
from greenroom.store.sql.tables import entries, runs

MAX_INTEGER = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Details:
    """What is kept of a run besides its columns."""

    metadata: Mapping[str, Any]
    requires: tuple[str, ...]


RUNS = select(runs, entries.c.fact).outerjoin(
    entries, (entries.c.run == runs.c.number) & (entries.c.sequence == runs.c.result_entry)
)
_THIS = (runs.c.id == bindparam("id")) & (runs.c.tenant == bindparam("tenant"))
_GET = RUNS.where(_THIS)
_NUMBER = select(runs.c.number).where(_THIS)
_ACTIVE_NUMBERS = select(runs.c.number).where(runs.c.result_entry.is_(None)).correlate(None)
_BY_KEY = RUNS.where(
    runs.c.idempotency_key == bindparam("key"), runs.c.tenant == bindparam("tenant")
)
_ENTRIES = (
    select(entries)
    .where(entries.c.run == bindparam("run"), entries.c.sequence > bindparam("after"))
    .order_by(entries.c.sequence)
)


def run_info(row: Row[Any]) -> RunInfo:
    details = decode(Details, row.details)
    return RunInfo(
        id=row.id,
        tenant=row.tenant,
        agent=row.agent,
        status=row.status,
        created_at=row.created_at,
        updated_at=row.updated_at,
        session=row.session,
        metadata=details.metadata,
        idempotency_key=row.idempotency_key,
        requires=details.requires,
        # `RunWaiting` has the same one field.
        result=None if row.fact is None else decode(RunFinished, row.fact).result,
    )


def get(connection: Connection, *, tenant: str, run_id: str) -> RunInfo:
    if (row := connection.execute(_GET, {"tenant": tenant, "id": run_id}).first()) is None:
        raise refusals.no_such_run(run_id)
    return run_info(row)


def number(connection: Connection, tenant: str, run_id: str) -> int:
    found: int | None = connection.scalar(_NUMBER, {"tenant": tenant, "id": run_id})
    if found is None:
        raise refusals.no_such_run(run_id)
    return found


def by_key(connection: Connection, tenant: str, key: str) -> RunInfo | None:
    row = connection.execute(_BY_KEY, {"tenant": tenant, "key": key}).first()
    return None if row is None else run_info(row)


def list_runs(
    connection: Connection,
    *,
    tenant: str | None,
    statuses: Sequence[RunStatus],
    session: str | None,
    before: str | None,
    limit: int | None,
) -> list[RunInfo]:
    mine = [] if tenant is None else [runs.c.tenant == tenant]
    query = RUNS.order_by(runs.c.number.desc())
    if statuses:
        query = query.where(runs.c.status.in_(statuses))
        if set(statuses) <= set(ACTIVE):  # The same runs, in the terms of an index.
            query = query.where(runs.c.number.in_(_ACTIVE_NUMBERS))
    if session is None:
        query = query.where(*mine)
    else:
        # Apart, or SQLite walks all the tenant's runs to save itself a sort.
        theirs = select(runs.c.number).where(runs.c.session == session, *mine).correlate(None)
        query = query.where(runs.c.number.in_(theirs))
    if before is not None:
        last = select(runs.c.number).where(runs.c.id == before, *mine)
        query = query.where(runs.c.number < (connection.scalar(last) or 0))
    if limit is not None:
        query = query.limit(min(limit, MAX_INTEGER))
    return [run_info(row) for row in connection.execute(query)]


def list_entries(connection: Connection, *, tenant: str, run_id: str, after: int) -> list[Entry]:
    place = {"run": number(connection, tenant, run_id), "after": max(-1, min(after, MAX_INTEGER))}
    return [
        Entry(row.sequence, row.timestamp, row.agent_path, decode_fact(row.type, row.fact))
        for row in connection.execute(_ENTRIES, place)
    ]
