"""The changes that a run's owner makes."""

from collections.abc import Sequence
from typing import Any

from greenroom.llm.facts import Entry, PauseAnswered, PauseOpened, RunFinished, RunWaiting
from greenroom.store import refusals
from greenroom.store.records import Lease, News, RunInfo, SessionChange
from greenroom.store.sql import pauses, reading, sessions
from greenroom.store.sql.batch import Batch, RunRow
from greenroom.store.sql.codec import encode
from greenroom.store.sql.leases import Heartbeat

Columns = tuple[Any, ...]


def entry_columns(entry: Entry) -> Columns:
    fact = entry.fact
    stored = encode(type(fact), fact)
    return entry.sequence, entry.timestamp, entry.agent_path, fact.signal_type, stored


def create(
    info: RunInfo, details: str, first: Columns, queue: bool, session_ttl: float, batch: Batch
) -> RunInfo:
    connection, tenant, key = batch.connection, info.tenant, info.idempotency_key
    if key is not None:
        batch.flush()
        if (earlier := reading.by_key(connection, tenant, key)) is not None:
            return earlier
    if info.session is not None:
        batch.flush_runs()
        ahead = sessions.queue(connection, tenant, info.session)
        refusals.check_session(info.session, ahead, queue=queue)
        if not ahead:
            sessions.enter(connection, tenant, info.session, info.created_at, session_ttl)
    run = RunRow(
        number=0,
        id=info.id,
        tenant=tenant,
        session=info.session,
        status=info.status,
        updated_at=info.updated_at,
        ended_at=None,
        result_entry=None,
        owner=batch.owner,
        epoch=0,
        is_cancelled=False,
    )
    fixed = {"agent": info.agent, "created_at": info.created_at, "idempotency_key": key}
    batch.add_run(run, {**fixed, "details": details})
    batch.add_entry(run, first)
    return info


def claim(tenant: str, run_id: str, heartbeat: Heartbeat, batch: Batch) -> RunRow | None:
    """The caller knows that this process is not working on it."""
    run = batch.find(tenant, run_id)
    if run.result_entry is not None:
        return None
    if run.owner not in (None, batch.owner) and heartbeat.is_alive(batch.connection, run.owner):
        return None
    if run.status == "queued" and run.session is not None and not run.is_cancelled:
        batch.flush_runs()
        if sessions.queue(batch.connection, tenant, run.session)[0][1] == "waiting":
            return None
    batch.change(run, owner=batch.owner, epoch=run.epoch + 1)
    return run


def take_turn(lease: Lease, now: float, batch: Batch) -> Sequence[str] | None:
    run = batch.held(lease)
    assert run.session is not None
    batch.flush_runs()
    if sessions.queue(batch.connection, run.tenant, run.session)[0][0] != run.id:
        return None
    batch.change(run, status="running", updated_at=now)
    return sessions.history(batch.connection, run.tenant, run.session)


def append(lease: Lease, entry: Entry, columns: Columns, batch: Batch) -> None:
    run, fact = batch.held(lease), entry.fact
    batch.add_entry(run, columns)
    if isinstance(fact, PauseOpened):
        pauses.add(batch, run, fact.pause)
    elif isinstance(fact, PauseAnswered):
        pauses.mark_recorded(batch, run, fact.pause_id)


def settle(
    lease: Lease,
    last: Entry,
    columns: Columns,
    change: SessionChange | None,
    may_have_pauses: bool,
    now: float,
    batch: Batch,
) -> bool:
    run, fact = batch.held(lease), last.fact
    assert isinstance(fact, RunWaiting | RunFinished)
    if isinstance(fact, RunWaiting) and news(lease, batch) != News([]):
        return False
    batch.add_entry(run, columns)
    status = fact.result.status
    batch.change(run, status=status, result_entry=last.sequence, updated_at=now, owner=None)
    if isinstance(fact, RunFinished):
        batch.change(run, ended_at=now)
        if may_have_pauses:
            pauses.close_all(batch, run)
        if run.session is not None:
            batch.flush_runs()
            sessions.leave(batch, run, run.session, change)
    return True


def news(lease: Lease, batch: Batch) -> News:
    run = batch.held(lease)
    return pauses.news(batch.connection, run.number, run.is_cancelled)


def disown(run_id: str, batch: Batch) -> None:
    if (run := batch.get(run_id)) is not None and run.owner == batch.owner:
        batch.change(run, owner=None)


def release(lease: Lease, batch: Batch) -> None:
    batch.change(batch.held(lease), owner=None)
