"""What a poll looks for, and what pruning deletes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from greenroom.store.records import DAY, Lease, RunInfo, StorePolicy
from greenroom.store.sql import reading
from greenroom.store.sql.batch import Batch
from greenroom.store.sql.leases import Heartbeat
from greenroom.store.sql.pauses import IS_OPEN
from greenroom.store.sql.sessions import IS_EXPIRED, IS_HELD_UP
from greenroom.store.sql.tables import owners, pauses, runs, sessions

PRUNED_AT_ONCE = 200
"""So that the lock is never held for long."""

_IS_ACTIVE = runs.c.result_entry.is_(None)
_IS_MINE = _IS_ACTIVE & (runs.c.owner == bindparam("me"))
_MINE = select(runs.c.id, runs.c.tenant, runs.c.epoch, runs.c.is_cancelled).where(_IS_MINE)
_UNOWNED = reading.RUNS.where(
    _IS_ACTIVE,
    runs.c.owner.is_distinct_from(bindparam("me")),
    ~exists().where(owners.c.id == runs.c.owner, owners.c.alive_until > bindparam("now")),
    ~IS_HELD_UP,
)
_EXPIRED = (
    select(runs.c.id, pauses.c.id)
    .join_from(pauses, runs)
    .where(IS_OPEN, pauses.c.expires_at <= bindparam("now"))
)


@dataclass(frozen=True, slots=True)
class Survey:
    mine: Mapping[Lease, bool]
    """Whether each has been asked to cancel."""
    unowned: Sequence[RunInfo]
    expired: Sequence[tuple[str, str]]
    """The ids of a run and of its pause."""


def survey(heartbeat: Heartbeat, now: float, connection: Connection) -> Survey:
    me = {"me": heartbeat.owner}
    mine = {Lease(*row[:3]): row.is_cancelled for row in connection.execute(_MINE, me)}
    unowned = connection.execute(_UNOWNED, {**me, "now": heartbeat.now(connection)})
    oldest_first = [reading.run_info(row) for row in sorted(unowned, key=lambda row: row.number)]
    expired = [(run, pause) for run, pause in connection.execute(_EXPIRED, {"now": now})]
    return Survey(mine, oldest_first, expired)


def prune_some(policy: StorePolicy, now: float, connection: Connection) -> bool:
    """Returns whether there may be more."""
    stale = select(sessions.c.number).where(IS_EXPIRED).limit(PRUNED_AT_ONCE)
    # Asked twice, because a run may enter the session while this waits for its row.
    is_still_stale = sessions.c.used_at <= bindparam("stale")
    deleting = delete(sessions).where(sessions.c.number.in_(stale), is_still_stale)
    most = connection.execute(deleting, {"stale": now - policy.session_ttl}).rowcount
    if policy.retention is not None:
        old = select(runs.c.number).where(runs.c.ended_at <= now - policy.retention)
        deleting = delete(runs).where(runs.c.number.in_(old.limit(PRUNED_AT_ONCE)))
        most = max(most, connection.execute(deleting).rowcount)
    connection.execute(delete(owners).where(owners.c.alive_until < now - DAY))
    return most == PRUNED_AT_ONCE


def retire(batch: Batch) -> None:
    """Hand back all that this process holds."""
    batch.flush_runs()
    batch.connection.execute(update(runs).where(_IS_MINE).values(owner=None), {"me": batch.owner})
    batch.connection.execute(delete(owners).where(owners.c.id == batch.owner))
