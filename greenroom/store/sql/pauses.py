"""Pauses, and what people say to a run while it is out of their hands."""

from typing import Any

from sqlalchemy import Connection, insert, select, true, update

from greenroom.base.results import Pause
from greenroom.llm.facts import PauseAnswered
from greenroom.store import refusals
from greenroom.store.records import News
from greenroom.store.sql.batch import Batch, RunRow
from greenroom.store.sql.codec import decode, encode
from greenroom.store.sql.tables import pauses, runs

IS_OPEN = pauses.c.is_open == true()


def add(batch: Batch, run: RunRow, pause: Pause) -> None:
    batch.flush_runs()
    row = {"run": run.number, "id": pause.id, "expires_at": pause.expires_at}
    is_open = not run.is_cancelled
    batch.connection.execute(
        insert(pauses), {**row, "pause": encode(Pause, pause), "is_open": is_open}
    )


def mark_recorded(batch: Batch, run: RunRow, pause_id: str) -> None:
    _close(batch, run, pauses.c.id == pause_id, answer=None)


def close_all(batch: Batch, run: RunRow) -> None:
    _close(batch, run)


def news(connection: Connection, run_number: int, is_cancelled: bool) -> News:
    unrecorded = select(pauses.c.answer).where(pauses.c.run == run_number)
    unrecorded = unrecorded.where(pauses.c.answer.is_not(None)).order_by(pauses.c.number)
    return News([decode(PauseAnswered, a) for a in connection.scalars(unrecorded)], is_cancelled)


def answer(batch: Batch, *, tenant: str, run_id: str, given: PauseAnswered, now: float) -> None:
    run, this = batch.find(tenant, run_id), pauses.c.id == given.pause_id
    query = select(pauses.c.is_open, pauses.c.expires_at).where(pauses.c.run == run.number, this)
    if (pause := batch.connection.execute(query).first()) is None:
        raise refusals.no_such_pause(given.pause_id)
    if not pause.is_open or (pause.expires_at is not None and pause.expires_at <= now):
        raise refusals.pause_closed(given.pause_id)
    _close(batch, run, this, answer=encode(PauseAnswered, given))
    _wake(batch, run, now)


def expire(batch: Batch, *, run_id: str, pause_id: str, now: float) -> None:
    run, expiry = batch.get(run_id), encode(PauseAnswered, PauseAnswered(pause_id, "expired"))
    if run is not None and _close(batch, run, IS_OPEN, pauses.c.id == pause_id, answer=expiry):
        _wake(batch, run, now)


def request_cancel(batch: Batch, *, tenant: str, run_id: str, now: float) -> None:
    run = batch.find(tenant, run_id)
    if run.ended_at is None:
        batch.change(run, is_cancelled=True)
        close_all(batch, run)
        _wake(batch, run, now)


def list_open(connection: Connection, *, tenant: str, run_id: str | None) -> list[Pause]:
    query = select(pauses.c.number, pauses.c.pause).join(runs)
    query = query.where(IS_OPEN, runs.c.tenant == tenant)
    if run_id is not None:
        query = query.where(runs.c.id == run_id)
    return [decode(Pause, pause) for _, pause in sorted(connection.execute(query))]


def find(connection: Connection, run_number: int, pause_id: str) -> Pause:
    query = select(pauses.c.pause).where(pauses.c.run == run_number, pauses.c.id == pause_id)
    if (pause := connection.scalar(query)) is None:
        raise refusals.no_such_pause(pause_id)
    return decode(Pause, pause)


def _close(batch: Batch, run: RunRow, *conditions: Any, **values: str | None) -> int:
    closing = update(pauses).where(pauses.c.run == run.number, *conditions)
    return batch.connection.execute(closing.values(is_open=False, **values)).rowcount


def _wake(batch: Batch, run: RunRow, now: float) -> None:
    if run.status == "waiting":
        batch.change(run, status="running", result_entry=None, updated_at=now)
