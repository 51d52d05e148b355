"""These are durable agents' rows in a database. `AgentRows` says what each method promises."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, exists, func, or_, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite

from greenroom.store.agents.records import Address, AgentLease, Record, Snapshot, StoredMessage
from greenroom.store.agents.tables import agents, messages, waits
from greenroom.store.database.heartbeat import Heartbeat, is_unowned
from greenroom.store.records import FINAL
from greenroom.store.runs.tables import runs

WOKEN_PER_POLL = 200
PRUNED_AT_ONCE = 1000

_RECORD_FIELDS = tuple(field.name for field in fields(Record))
_MESSAGE_FIELDS = tuple(field.name for field in fields(StoredMessage))
_IS_AGENT = (agents.c.tenant == bindparam("tenant")) & (agents.c.id == bindparam("id"))
_RECORD = select(*agents.c[_RECORD_FIELDS]).where(_IS_AGENT)
# Erasing takes no advisory lock, and without this a step under way could bring a row back.
_LOCKED_RECORD = _RECORD.with_for_update()
_SNAPSHOT = select(*agents.c[Snapshot._fields]).where(_IS_AGENT, agents.c.state.is_not(None))
_ITS_MESSAGES = select(*messages.c[_MESSAGE_FIELDS]).where(
    messages.c.tenant == bindparam("tenant"), messages.c.agent_id == bindparam("id")
)
_MESSAGE = _ITS_MESSAGES.where(messages.c.id == bindparam("message"))
_MESSAGES = _ITS_MESSAGES.where(messages.c.number.between(bindparam("first"), bindparam("last")))
_HAS_MAIL = (agents.c.sent > agents.c.handled) & (agents.c.retry_at <= bindparam("now"))
_HELD = select(*agents.c["tenant", "id", "token"], _HAS_MAIL).where(
    agents.c.owner == bindparam("me")
)
_PLACE = func.row_number().over(partition_by=agents.c.tenant, order_by=agents.c.wake_at)
_DUE = select(*agents.c["tenant", "id", "wake_at"], _PLACE.label("place")).where(
    agents.c.wake_at <= bindparam("now"), is_unowned(agents.c.owner)
)
_ITS_WAITS = (waits.c.tenant == bindparam("tenant")) & (waits.c.agent_id == bindparam("id"))
_WAITS, _END_WAITS = select(waits.c.run_id).where(_ITS_WAITS), delete(waits).where(_ITS_WAITS)
_ENDED_WAITS = select(*waits.c["tenant", "agent_id"]).where(
    ~exists().where(runs.c.id == waits.c.run_id, runs.c.status.not_in(FINAL))
)


class SqlAgentRows:
    """This is one transaction, which sends each change at once."""

    def __init__(
        self, connection: Connection, heartbeat: Heartbeat, locked: Collection[str] | None
    ) -> None:
        self._connection, self._heartbeat = connection, heartbeat
        self._record = _RECORD if locked is None else _LOCKED_RECORD

    def flush(self) -> None:
        pass

    def record(self, address: Address) -> Record | None:
        row = self._connection.execute(self._record, address._asdict()).first()
        return None if row is None else Record(*row)

    def put_record(self, address: Address, record: Record, snapshot: Snapshot | None) -> None:
        values = {name: getattr(record, name) for name in (*_RECORD_FIELDS, "wake_at")}
        self._put(agents, address._asdict() | values | (snapshot._asdict() if snapshot else {}))

    def records(
        self, tenant: str, after: str, limit: int, failing: bool
    ) -> Sequence[tuple[str, Record]]:
        page = select(agents.c.id, *agents.c[_RECORD_FIELDS]).order_by(agents.c.id).limit(limit)
        page = page.where(agents.c.tenant == tenant, agents.c.id > after)
        page = page.where(agents.c.failures > 0) if failing else page
        return [(id, Record(*rest)) for id, *rest in self._connection.execute(page)]

    def snapshot(self, address: Address) -> Snapshot | None:
        row = self._connection.execute(_SNAPSHOT, address._asdict()).first()
        return None if row is None else Snapshot(*row)

    def message(self, address: Address, id: str) -> StoredMessage | None:
        row = self._connection.execute(_MESSAGE, {**address._asdict(), "message": id}).first()
        return None if row is None else StoredMessage(*row)

    def messages(self, address: Address, first: int, last: int) -> Sequence[StoredMessage]:
        span = {**address._asdict(), "first": first, "last": last}
        found = (StoredMessage(*row) for row in self._connection.execute(_MESSAGES, span))
        return sorted(found, key=lambda message: message.number)

    def put_message(self, address: Address, message: StoredMessage) -> None:
        values = {name: getattr(message, name) for name in _MESSAGE_FIELDS}
        self._put(messages, {"tenant": address.tenant, "agent_id": address.id, **values})

    def put_waits(self, address: Address, run_ids: Sequence[str]) -> None:
        rows = [{"tenant": address.tenant, "agent_id": address.id, "run_id": id} for id in run_ids]
        self._connection.execute(waits.insert(), rows)

    def take_waits(self, address: Address) -> Sequence[str]:
        if run_ids := self._connection.scalars(_WAITS, address._asdict()).all():
            self._connection.execute(_END_WAITS, address._asdict())
        return run_ids

    def ended_waits(self) -> Sequence[Address]:
        return [Address(*row) for row in self._connection.execute(_ENDED_WAITS)]

    def delete(self, address: Address) -> None:
        for column in (agents.c.id, messages.c.agent_id, waits.c.agent_id):
            doomed = delete(column.table).where(column.table.c.tenant == address.tenant)
            self._connection.execute(doomed.where(column == address.id))

    def prune(self, before: float) -> bool:
        old = select(*messages.primary_key).where(messages.c.handled_at <= before)
        is_old = tuple_(*messages.primary_key).in_(old.limit(PRUNED_AT_ONCE))
        return self._connection.execute(delete(messages).where(is_old)).rowcount == PRUNED_AT_ONCE

    def is_alive(self, owner: str) -> bool:
        return self._heartbeat.is_alive(self._connection, owner)

    def held(self, owner: str, now: float) -> Mapping[AgentLease, bool]:
        found = self._connection.execute(_HELD, {"me": owner, "now": now})
        return {AgentLease(Address(*row[:2]), row[2]): bool(row[3]) for row in found}

    def due(self, me: str, versions: Mapping[str, int], now: float) -> Sequence[Address]:
        known = [(agents.c.kind == kind) & (agents.c.version <= v) for kind, v in versions.items()]
        ranked = _DUE.where(or_(*known)).subquery()
        in_turn = (ranked.c.place, ranked.c.wake_at)  # Each tenant's first, then each one's second.
        due = select(ranked.c.tenant, ranked.c.id).order_by(*in_turn).limit(WOKEN_PER_POLL)
        given = {"me": me, "now": now, "agreed": self._heartbeat.now(self._connection)}
        return [Address(*row) for row in self._connection.execute(due, given)]

    def _put(self, table: Table, values: dict[str, Any]) -> None:
        dialect = self._connection.dialect.name
        self._connection.execute(_upsert(dialect, table, tuple(values)), values)


@cache
def _upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Any:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    changed = {name: insert.excluded[name] for name in columns if name not in table.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed)
