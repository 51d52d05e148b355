"""A session's history, and whose turn it is."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, false, insert, select, update

from greenroom.models.messages import Message
from greenroom.store.records import RunStatus, SessionChange
from greenroom.store.sql.batch import Batch, RunRow
from greenroom.store.sql.codec import decode, encode
from greenroom.store.sql.tables import runs, sessions, turns

_NAMED = (sessions.c.tenant == bindparam("owner")) & (sessions.c.name == bindparam("session"))
IS_EXPIRED = (sessions.c.used_at <= bindparam("stale")) & ~exists().where(
    runs.c.session == sessions.c.name,
    runs.c.tenant == sessions.c.tenant,
    runs.c.ended_at.is_(None),
)
_other = runs.alias()
IS_HELD_UP = (
    (runs.c.status == "queued")
    & (runs.c.is_cancelled == false())
    & exists().where(
        _other.c.session == runs.c.session,
        _other.c.tenant == runs.c.tenant,
        _other.c.ended_at.is_(None),
        _other.c.status == "waiting",
    )
)
"""Of a run that is queued behind one that waits for a person. Nobody need hold it meanwhile."""
_QUEUE = (
    select(runs.c.id, runs.c.status, runs.c.number)
    .where(runs.c.session == bindparam("session"), runs.c.tenant == bindparam("owner"))
    .where(runs.c.ended_at.is_(None))
)
_HISTORY = select(turns.c.messages).join(sessions).where(_NAMED).order_by(turns.c.run)
_LIVE_HISTORY = _HISTORY.where(~IS_EXPIRED)
_TOUCH = update(sessions).where(_NAMED).returning(sessions.c.number)
_TOUCH_IF_FRESH = _TOUCH.where(sessions.c.used_at > bindparam("stale"))
_DELETE = delete(sessions).where(_NAMED)
_ADD = insert(sessions)
_ADD_TURN = insert(turns)


def queue(connection: Connection, tenant: str, session: str) -> list[tuple[str, RunStatus]]:
    """The session's unfinished runs, oldest first."""
    # Sorted here, or SQLite may choose to walk all the tenant's runs in order.
    found = connection.execute(_QUEUE, _key(tenant, session))
    return [(run.id, run.status) for run in sorted(found, key=lambda run: run.number)]


def enter(connection: Connection, tenant: str, session: str, now: float, ttl: float) -> None:
    """Begin afresh if it has expired. From here on, its unfinished runs keep it alive."""
    key = _key(tenant, session)
    if connection.scalar(_TOUCH_IF_FRESH, {**key, "used_at": now, "stale": now - ttl}) is None:
        connection.execute(_DELETE, key)
        connection.execute(_ADD, {"tenant": tenant, "name": session, "used_at": now})


def leave(batch: Batch, run: RunRow, session: str, change: SessionChange | None) -> None:
    connection = batch.connection
    number = connection.scalar(_TOUCH, {**_key(run.tenant, session), "used_at": run.updated_at})
    if change is None or number is None:
        return
    if change.replaces:
        connection.execute(delete(turns).where(turns.c.session == number))
    messages = encode(tuple[Message, ...], tuple(change.messages))
    connection.execute(_ADD_TURN, {"session": number, "run": run.number, "messages": messages})


def history(
    connection: Connection, tenant: str, session: str, stale: float | None = None
) -> Sequence[str]:
    """Still encoded, so that decoding holds no lock. With `stale`, an expired session has none."""
    query = _HISTORY if stale is None else _LIVE_HISTORY
    return connection.scalars(query, {**_key(tenant, session), "stale": stale}).all()


def decode_history(stored: Sequence[str]) -> tuple[Message, ...]:
    return tuple(message for turn in stored for message in decode(tuple[Message, ...], turn))


def _key(tenant: str, session: str) -> dict[str, Any]:
    return {"owner": tenant, "session": session}
