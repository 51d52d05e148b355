"""These are durable agents' rows in a database. `AgentRows` says what each method promises."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, bindparam, case, delete, exists, func, or_, select, tuple_

from greenroom.store.agents.records import (
    Address,
    AgentLease,
    MessageKey,
    Record,
    Snapshot,
    StoredMessage,
)
from greenroom.store.agents.tables import agents, messages, waits
from greenroom.store.database.bulk import execute_values, upsert_sql
from greenroom.store.database.heartbeat import Heartbeat, is_unowned
from greenroom.store.records import FINAL
from greenroom.store.runs.tables import runs

WOKEN_PER_POLL = 200
PRUNED_AT_ONCE = 1000

_AGENT_COLUMNS = (*Address._fields, *Record._fields, "wake_at")
_PUT_RECORDS = upsert_sql(agents, _AGENT_COLUMNS)
_PUT_SNAPSHOTS = upsert_sql(agents, (*_AGENT_COLUMNS, *Snapshot._fields))
_PUT_MESSAGES = upsert_sql(messages, ("tenant", "agent_id", *StoredMessage._fields))
_WANTED = f"({{values}}) AS wanted JOIN {agents.name} AS a ON a.tenant = column1 AND a.id = column2"
_RECORDS = f"SELECT tenant, id, {', '.join(Record._fields)} FROM {_WANTED}"
_PROGRESS = (
    "SELECT a.tenant, a.id, m.id, outcome IS NULL, CASE number WHEN handled + 1 THEN failures END "
    f"FROM {_WANTED} JOIN {messages.name} AS m "
    "ON m.tenant = column1 AND m.agent_id = column2 AND m.id = column3"
)

_IS_AGENT = (agents.c.tenant == bindparam("tenant")) & (agents.c.id == bindparam("id"))
_SNAPSHOT = select(*agents.c[Snapshot._fields]).where(_IS_AGENT, agents.c.state.is_not(None))
_IS_ITS_MAIL = (messages.c.tenant == bindparam("tenant")) & (messages.c.agent_id == bindparam("id"))
_DELETE_AGENT = delete(agents).where(_IS_AGENT)
_DELETE_MESSAGES = delete(messages).where(_IS_ITS_MAIL)
_ITS_MESSAGES = select(*messages.c[StoredMessage._fields]).where(_IS_ITS_MAIL)
_MESSAGE = _ITS_MESSAGES.where(messages.c.id == bindparam("message"))
_MESSAGES = _ITS_MESSAGES.where(messages.c.number.between(bindparam("first"), bindparam("last")))
_HAS_MAIL = (agents.c.sent > agents.c.handled) & (agents.c.retry_at <= bindparam("now"))
_HELD = select(*agents.c["tenant", "id", "token"], case((_HAS_MAIL, agents.c.sent))).where(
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
    """This is one transaction, which costs few statements however many writes it carries.

    The agents in `locked` are read at the start. Changes are kept in memory until `flush`.
    """

    def __init__(
        self, connection: Connection, heartbeat: Heartbeat, locked: Collection[Address] | None
    ) -> None:
        self._connection, self._heartbeat = connection, heartbeat
        # Erasing takes no advisory lock, and without this a step under way could bring a row back.
        must_lock = locked is not None and connection.dialect.name != "sqlite"
        self._select = f"{_RECORDS} FOR UPDATE OF a" if must_lock else _RECORDS
        self._records: dict[Address, Record | None] = {}
        self._changed: dict[Address, Record] = {}
        self._snapshots: dict[Address, Snapshot] = {}
        self._messages: dict[Address, dict[str, StoredMessage]] = {}
        self._read(sorted(locked or ()))

    def flush(self) -> None:
        records = {at: (*at, *record, record.wake_at) for at, record in self._changed.items()}
        stepped = [records.pop(at) + snapshot for at, snapshot in self._snapshots.items()]
        execute_values(self._connection, _PUT_SNAPSHOTS, stepped)
        execute_values(self._connection, _PUT_RECORDS, list(records.values()))
        mail = [at + message for at, its in self._messages.items() for message in its.values()]
        execute_values(self._connection, _PUT_MESSAGES, mail)
        self._changed, self._snapshots, self._messages = {}, {}, {}

    def _read(self, addresses: Sequence[Address]) -> None:
        self._records |= dict.fromkeys(addresses)
        for tenant, id, *record in execute_values(self._connection, self._select, addresses):
            self._records[Address(tenant, id)] = Record(*record)

    def record(self, address: Address) -> Record | None:
        if address not in self._records:
            self._read([address])
        return self._records[address]

    def put_record(self, address: Address, record: Record, snapshot: Snapshot | None) -> None:
        self._records[address] = self._changed[address] = record
        if snapshot is not None:
            self._snapshots[address] = snapshot

    def records(
        self, tenant: str, after: str, limit: int, failing: bool
    ) -> Sequence[tuple[str, Record]]:
        page = select(agents.c.id, *agents.c[Record._fields]).order_by(agents.c.id).limit(limit)
        page = page.where(agents.c.tenant == tenant, agents.c.id > after)
        page = page.where(agents.c.failures > 0) if failing else page
        return [(id, Record(*rest)) for id, *rest in self._connection.execute(page)]

    def snapshot(self, address: Address) -> Snapshot | None:
        if address in self._snapshots:
            return self._snapshots[address]
        row = self._connection.execute(_SNAPSHOT, address._asdict()).first()
        return None if row is None else Snapshot(*row)

    def message(self, address: Address, id: str) -> StoredMessage | None:
        if (changed := self._messages.get(address, {}).get(id)) is not None:
            return changed
        row = self._connection.execute(_MESSAGE, {**address._asdict(), "message": id}).first()
        return None if row is None else StoredMessage(*row)

    def messages(self, address: Address, first: int, last: int) -> Sequence[StoredMessage]:
        span = {**address._asdict(), "first": first, "last": last}
        stored = (StoredMessage(*row) for row in self._connection.execute(_MESSAGES, span))
        found = {each.number: each for each in (*stored, *self._messages.get(address, {}).values())}
        return [found[number] for number in sorted(found) if first <= number <= last]

    def put_message(self, address: Address, message: StoredMessage) -> None:
        self._messages.setdefault(address, {})[message.id] = message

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
        self.flush()
        self._records[address] = None
        for deleting in (_DELETE_AGENT, _DELETE_MESSAGES):
            self._connection.execute(deleting, address._asdict())

    def prune(self, before: float) -> bool:
        old = select(*messages.primary_key).where(messages.c.handled_at <= before)
        is_old = tuple_(*messages.primary_key).in_(old.limit(PRUNED_AT_ONCE))
        return self._connection.execute(delete(messages).where(is_old)).rowcount == PRUNED_AT_ONCE

    def is_alive(self, owner: str) -> bool:
        return self._heartbeat.is_alive(self._connection, owner)

    def held(self, owner: str, now: float) -> Mapping[AgentLease, int | None]:
        found = self._connection.execute(_HELD, {"me": owner, "now": now})
        return {AgentLease(Address(*row[:2]), row[2]): row[3] for row in found}

    def due(self, me: str, versions: Mapping[str, int], now: float) -> Sequence[Address]:
        known = [(agents.c.kind == kind) & (agents.c.version <= v) for kind, v in versions.items()]
        ranked = _DUE.where(or_(*known)).subquery()
        in_turn = (ranked.c.place, ranked.c.wake_at)  # Each tenant's first, then each one's second.
        due = select(ranked.c.tenant, ranked.c.id).order_by(*in_turn).limit(WOKEN_PER_POLL)
        given = {"me": me, "now": now, "agreed": self._heartbeat.now(self._connection)}
        return [Address(*row) for row in self._connection.execute(due, given)]

    def progress(self, keys: Sequence[MessageKey]) -> Mapping[MessageKey, object]:
        found = execute_values(self._connection, _PROGRESS, [(*at, id) for at, id in keys])
        return {(Address(tenant, agent), id): state for tenant, agent, id, *state in found}
