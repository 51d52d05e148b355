"""The agent ledger holds the rules for durable agents, in memory and in a database alike."""

import asyncio
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from greenroom.actors.mailbox import MailboxFull
from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, NotFound, StoreError
from greenroom.base.ids import new_id
from greenroom.store.agents.records import (
    Address,
    AgentLease,
    Change,
    MessageKey,
    OutgoingMessage,
    Record,
    Snapshot,
    StoredMessage,
    Wait,
)
from greenroom.store.agents.rows import AgentRows
from greenroom.store.backend import Backend, LeaseState, LockKey
from greenroom.store.records import LeaseLost

T = TypeVar("T")

LOCKS = 256
"""Agents share these, because PostgreSQL has room for only some thousands at once."""
MESSAGES_PER_READ = 64
FIRST_BACKOFF = 1.0
MAX_BACKOFF = 300.0


class Claim(NamedTuple):
    """This is an agent that has just been taken, as the store had it."""

    lease: AgentLease
    record: Record
    snapshot: Snapshot | None
    mail: Sequence[StoredMessage]
    """The first of the messages that wait for it."""


class AgentLedger:
    """These are the rules of ownership and delivery. A tenant's writes keep their order."""

    def __init__(self, backend: Backend[AgentRows], clock: Clock) -> None:
        self.backend = backend
        self._clock = clock

    # For anybody.

    def post(
        self, outgoing: OutgoingMessage, version: int, capacity: int, *, may_repeat: bool
    ) -> asyncio.Future[StoredMessage | None]:
        """Store a message and return it with its number, or `None` if it is a repeat."""

        def post(rows: AgentRows) -> StoredMessage | None:
            record = _addressee(rows, outgoing)
            if may_repeat and rows.message(outgoing.to, outgoing.message.id) is not None:
                return None
            check_version(outgoing.to, record, version)
            check_room(outgoing.to, record.waiting, capacity)
            return _deliver(rows, outgoing, record)

        return self._write(post, outgoing.to)

    def discard(self, address: Address, id: str, outcome: str) -> asyncio.Future[None]:
        def discard(rows: AgentRows) -> None:
            record, message = rows.record(address), rows.message(address, id)
            if record is None or message is None:
                raise no_such_message(address, id)
            if not record.failures or message.number != record.handled + 1:
                raise Conflict(f"message {id!r} is not one that agent {address.id!r} is stuck on")
            self._consume(rows, address, message, outcome)
            rows.put_record(address, _recovered(record._replace(handled=message.number)), None)

        return self._write(discard, address)

    def delete(self, address: Address) -> asyncio.Future[Sequence[str]]:
        """Delete an agent, and return the runs that it was hibernating on."""

        def delete(rows: AgentRows) -> Sequence[str]:
            run_ids = rows.take_waits(address)
            rows.delete(address)
            return run_ids

        return self._write(delete, address)

    def mark_due(self, address: Address) -> asyncio.Future[None]:
        """Make an agent that hibernates on runs due, since one of them has ended."""

        def mark_due(rows: AgentRows) -> None:
            record = rows.record(address)
            if rows.take_waits(address) and record is not None:
                rows.put_record(address, record._replace(due_at=0.0), None)

        return self._write(mark_due, address)

    async def progress(self, keys: Sequence[MessageKey]) -> Mapping[MessageKey, object]:
        return await self.backend.read(lambda rows: rows.progress(keys))

    # For an agent's owner.

    def claim(
        self, address: Address, versions: Mapping[str, int]
    ) -> asyncio.Future[Claim | float | None]:
        """Take an agent, unless another process must have it. If it is not due, say when it is."""
        me = self.backend.owner

        def claim(rows: AgentRows) -> Claim | float | None:
            record = rows.record(address)
            if record is None or record.version > versions.get(record.kind, -1):
                return None
            if record.wake_at is None or record.wake_at > self._clock.now():
                return record.wake_at
            if record.owner not in (None, me) and rows.is_alive(str(record.owner)):
                return None
            is_new = not record.version
            if not is_new and rows.take_waits(address):  # Its owner looks after its runs now.
                record = record._replace(due_at=0.0)
            lease = AgentLease(address, new_id("lease"))
            rows.put_record(address, record._replace(owner=me, token=lease.token), None)
            snapshot = None if is_new else rows.snapshot(address)
            return Claim(lease, record, snapshot, _first_waiting(rows, address, record))

        return self._write(claim, address, lease=LeaseState())

    async def mail(self, lease: AgentLease) -> tuple[Record, Sequence[StoredMessage]]:
        """Return an agent's record, and the first of the messages that wait for it."""

        def mail(rows: AgentRows) -> tuple[Record, Sequence[StoredMessage]]:
            record = _held(rows, lease)
            return record, _first_waiting(rows, lease.address, record)

        return await self.backend.read(mail)

    def commit(
        self, lease: AgentLease, change: Change, state: LeaseState | None = None
    ) -> asyncio.Future[None]:
        address, consumed = lease.address, change.consumed

        def commit(rows: AgentRows) -> None:
            record = _held(rows, lease)
            if consumed is not None and consumed.number != record.handled + 1:
                raise LeaseLost(f"message {consumed.id!r} was discarded while being handled")
            for outgoing in change.outbox:
                _addressee(rows, outgoing)
            outcomes = dict(change.outcomes)
            if consumed is not None:
                self._consume(rows, address, consumed, outcomes.pop(consumed.id, None))
                record = record._replace(handled=consumed.number)
            for id, outcome in outcomes.items():
                message = rows.message(address, id)
                if (
                    message is not None
                    and message.handled_at is not None
                    and message.outcome is None
                ):
                    self._consume(rows, address, message, outcome)
            if consumed is not None or not record.waiting:
                record = _recovered(record)
            record = record._replace(version=change.version, due_at=change.due_at)
            rows.put_record(address, record, change.snapshot)
            for outgoing in change.outbox:
                _deliver(rows, outgoing, _addressee(rows, outgoing))

        addressees = (each.to for each in change.outbox)
        return self._write(commit, address, *addressees, lease=state or LeaseState(), retry=True)

    async def confirm(self, lease: AgentLease, state: LeaseState) -> None:
        """Return once no other process can have the agent, or raise `LeaseLost`."""
        while not self.backend.is_current(state):
            await self._write(lambda r: _held(r, lease), lease.address, lease=state, retry=True)

    def fail(self, lease: AgentLease, message: StoredMessage, error: str) -> asyncio.Future[None]:
        def fail(rows: AgentRows) -> None:
            record = _held(rows, lease)
            if record.handled < message.number:  # Or it was discarded, and no longer counts.
                rows.put_record(lease.address, self._failed(record, error), None)

        return self._write(fail, lease.address)

    def release(
        self,
        lease: AgentLease,
        error: str | None = None,
        rest: float = 0.0,
        wait: Wait | None = None,
    ) -> asyncio.Future[float | None]:
        """Returns when the agent should next wake, which is not for `rest` seconds."""

        def release(rows: AgentRows) -> float | None:
            record, now = _held(rows, lease), self._clock.now()
            if error is not None and record.retry_at <= now:  # Or it has been counted already.
                record = self._failed(record, error)
            if wait is not None:
                rows.put_waits(lease.address, wait.run_ids)
                record = record._replace(due_at=wait.due_at)
            retry_at = max(record.retry_at, now + rest) if rest else record.retry_at
            record = record._replace(owner=None, token=None, retry_at=retry_at)
            rows.put_record(lease.address, record, None)
            return record.wake_at

        return self._write(release, lease.address)

    def _write(
        self,
        work: Callable[[AgentRows], T],
        address: Address,
        *others: Address,
        lease: LeaseState | None = None,
        retry: bool = False,
    ) -> asyncio.Future[T]:
        locks = [_lock_of(each) for each in (address, *others)]
        return self.backend.write(
            work, address, locks=locks, lease=lease, retry=retry, tenant=address.tenant
        )

    def _consume(
        self, rows: AgentRows, address: Address, message: StoredMessage, outcome: str | None
    ) -> None:
        now = self._clock.now()
        rows.put_message(address, StoredMessage(message.id, "", message.number, now, outcome))

    def _failed(self, record: Record, error: str) -> Record:
        backoff = min(FIRST_BACKOFF * 2 ** min(record.failures, 32), MAX_BACKOFF)
        # A database takes neither a NUL nor a lone surrogate.
        error = "".join(each if each.isprintable() else " " for each in error[:2000])
        retry_at = self._clock.now() + backoff
        return record._replace(failures=record.failures + 1, error=error, retry_at=retry_at)


def check_kind(address: Address, record: Record, kind: str) -> None:
    if record.kind != kind:
        raise Conflict(f"the id {address.id!r} belongs to a {record.kind}, not a {kind}")


def check_version(address: Address, record: Record, version: int) -> None:
    if record.version > version:
        raise StoreError(
            f"agent {address.id!r} was saved by newer code: its state_version is {record.version}, "
            f"and this {record.kind} has {version}"
        )


def check_room(address: Address, waiting: int, capacity: int) -> None:
    if waiting >= capacity:
        raise MailboxFull(
            f"agent {address.id!r} already has {capacity} messages waiting; "
            "send less, or raise its mailbox_size"
        )


def no_such_message(address: Address, id: str) -> NotFound:
    return NotFound(f"agent {address.id!r} has no message {id!r}, or no longer keeps it")


def _held(rows: AgentRows, lease: AgentLease) -> Record:
    record = rows.record(lease.address)
    if record is None or record.token != lease.token:
        raise LeaseLost(f"agent {lease.address.id!r} has passed to another process, or was deleted")
    return record


def _first_waiting(rows: AgentRows, address: Address, record: Record) -> Sequence[StoredMessage]:
    first, last = record.handled + 1, min(record.sent, record.handled + MESSAGES_PER_READ)
    return rows.messages(address, first, last) if record.waiting else ()


def _addressee(rows: AgentRows, outgoing: OutgoingMessage) -> Record:
    record = rows.record(outgoing.to) or Record(outgoing.kind)
    check_kind(outgoing.to, record, outgoing.kind)
    return record


def _deliver(rows: AgentRows, outgoing: OutgoingMessage, record: Record) -> StoredMessage:
    message = StoredMessage(outgoing.message.id, outgoing.message.action, record.sent + 1)
    rows.put_record(outgoing.to, record._replace(sent=message.number), None)
    rows.put_message(outgoing.to, message)
    return message


def _recovered(record: Record) -> Record:
    is_well = not (record.failures or record.retry_at)
    return record if is_well else record._replace(failures=0, error=None, retry_at=0.0)


def _lock_of(address: Address) -> LockKey:
    return "agents", str(zlib.crc32(repr(address).encode()) % LOCKS)
