"""The rules of ownership and delivery, which are the same in memory and in a database."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from greenroom.actors.mailbox import MailboxFull
from greenroom.base.clock import Clock
from greenroom.base.errors import Conflict, NotFound, StoreError
from greenroom.base.ids import new_id
from greenroom.store.agents.backend import Backend, Rows
from greenroom.store.agents.records import (
    Address,
    Change,
    Hold,
    Letter,
    Parcel,
    Record,
    Snapshot,
    Wait,
)
from greenroom.store.records import LeaseLost

LETTERS_PER_READ = 64
FIRST_BACKOFF = 1.0
MAX_BACKOFF = 300.0


class Claim(NamedTuple):
    hold: Hold
    record: Record
    snapshot: Snapshot | None


class Ledger:
    def __init__(self, backend: Backend, clock: Clock) -> None:
        self.backend = backend
        self._clock = clock

    # For anybody.

    def post(self, parcel: Parcel, version: int, capacity: int) -> asyncio.Future[None]:
        def post(rows: Rows) -> None:
            record = _addressee(rows, parcel)
            if rows.letter(parcel.to, parcel.letter.id) is None:
                check_version(parcel.to, record, version)
                check_room(parcel.to, record.waiting, capacity)
                _deliver(rows, parcel, record)

        return self.backend.write(post, [parcel.to])

    def discard(self, address: Address, id: str, outcome: str) -> asyncio.Future[None]:
        def discard(rows: Rows) -> None:
            record, letter = rows.record(address), rows.letter(address, id)
            if record is None or letter is None:
                raise no_such_letter(address, id)
            if not record.failures or letter.number != record.handled + 1:
                raise Conflict(f"message {id!r} is not one that agent {address.id!r} is stuck on")
            self._consume(rows, address, letter, outcome)
            rows.put_record(address, _recovered(replace(record, handled=letter.number)), None)

        return self.backend.write(discard, [address])

    def delete(self, tenant: str, id: str | None) -> asyncio.Future[Sequence[str]]:
        """For one agent, returns the runs that it was hibernating on."""

        def delete(rows: Rows) -> Sequence[str]:
            run_ids = () if id is None else rows.take_waits(Address(tenant, id))
            rows.delete(tenant, id)
            return run_ids

        return self.backend.write(delete, [] if id is None else [Address(tenant, id)])

    def rouse(self, address: Address) -> asyncio.Future[None]:
        """Make an agent that hibernates on runs due, since one of them has ended."""

        def rouse(rows: Rows) -> None:
            record = rows.record(address)
            if rows.take_waits(address) and record is not None:
                rows.put_record(address, replace(record, due_at=0.0), None)

        return self.backend.write(rouse, [address])

    # For an agent's owner.

    def claim(
        self, address: Address, versions: Mapping[str, int]
    ) -> asyncio.Future[Claim | float | None]:
        """Take an agent, unless another process must have it. If it is not due, say when it is."""
        me = self.backend.owner

        def claim(rows: Rows) -> Claim | float | None:
            record = rows.record(address)
            if record is None or record.version > versions.get(record.kind, -1):
                return None
            if record.wake_at is None or record.wake_at > self._clock.now():
                return record.wake_at
            if record.owner not in (None, me) and rows.is_alive(str(record.owner)):
                return None
            if rows.take_waits(address):  # Its owner looks after its runs from now on.
                record = replace(record, due_at=0.0)
            hold = Hold(address, new_id("hold"))
            rows.put_record(address, replace(record, owner=me, token=hold.token), None)
            return Claim(hold, record, rows.snapshot(address))

        return self.backend.write(claim, [address])

    async def mail(self, hold: Hold) -> tuple[Sequence[Letter], float]:
        """The next letters, and the time before which they must not be tried."""

        def mail(rows: Rows) -> tuple[Sequence[Letter], float]:
            record = _held(rows, hold)
            last = min(record.sent, record.handled + LETTERS_PER_READ)
            waiting = rows.letters(hold.address, record.handled + 1, last) if record.waiting else ()
            return waiting, record.retry_at

        return await self.backend.read(mail)

    def commit(self, hold: Hold, change: Change) -> asyncio.Future[None]:
        address, consumed = hold.address, change.consumed

        def commit(rows: Rows) -> None:
            record = _held(rows, hold)
            if consumed is not None and consumed.number != record.handled + 1:
                raise LeaseLost(f"message {consumed.id!r} was discarded while being handled")
            for parcel in change.parcels:
                _addressee(rows, parcel)
            outcomes = dict(change.outcomes)
            if consumed is not None:
                self._consume(rows, address, consumed, outcomes.pop(consumed.id, None))
                record = replace(record, handled=consumed.number)
            for id, outcome in outcomes.items():
                letter = rows.letter(address, id)
                if letter is not None and letter.handled_at is not None and letter.outcome is None:
                    self._consume(rows, address, letter, outcome)
            if consumed is not None or not record.waiting:
                record = _recovered(record)
            record = replace(record, version=change.version, due_at=change.due_at)
            rows.put_record(address, record, change.snapshot)
            for parcel in change.parcels:
                _deliver(rows, parcel, _addressee(rows, parcel))

        return self.backend.write(commit, [address, *(parcel.to for parcel in change.parcels)])

    def fail(self, hold: Hold, error: str) -> asyncio.Future[None]:
        def fail(rows: Rows) -> None:
            rows.put_record(hold.address, self._failed(_held(rows, hold), error), None)

        return self.backend.write(fail, [hold.address])

    def release(
        self, hold: Hold, error: str | None = None, rest: float = 0.0, wait: Wait | None = None
    ) -> asyncio.Future[float | None]:
        """Returns when the agent should next wake, which is not for `rest` seconds."""

        def release(rows: Rows) -> float | None:
            record, now = _held(rows, hold), self._clock.now()
            if error is not None and record.retry_at <= now:  # Or it has been counted already.
                record = self._failed(record, error)
            if wait is not None:
                rows.put_waits(hold.address, wait.run_ids)
                record = replace(record, due_at=wait.due_at)
            retry_at = max(record.retry_at, now + rest) if rest else record.retry_at
            record = replace(record, owner=None, token=None, retry_at=retry_at)
            rows.put_record(hold.address, record, None)
            return record.wake_at

        return self.backend.write(release, [hold.address])

    def _consume(self, rows: Rows, address: Address, letter: Letter, outcome: str | None) -> None:
        now = self._clock.now()
        rows.put_letter(address, replace(letter, action="", handled_at=now, outcome=outcome))

    def _failed(self, record: Record, error: str) -> Record:
        backoff = min(FIRST_BACKOFF * 2 ** min(record.failures, 32), MAX_BACKOFF)
        # A database takes neither a NUL nor a lone surrogate.
        error = "".join(each if each.isprintable() else " " for each in error[:2000])
        retry_at = self._clock.now() + backoff
        return replace(record, failures=record.failures + 1, error=error, retry_at=retry_at)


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


def no_such_letter(address: Address, id: str) -> NotFound:
    return NotFound(f"agent {address.id!r} has no message {id!r}, or no longer keeps it")


def _held(rows: Rows, hold: Hold) -> Record:
    record = rows.record(hold.address)
    if record is None or record.token != hold.token:
        raise LeaseLost(f"agent {hold.address.id!r} has passed to another process, or was deleted")
    return record


def _addressee(rows: Rows, parcel: Parcel) -> Record:
    record = rows.record(parcel.to) or Record(parcel.kind)
    check_kind(parcel.to, record, parcel.kind)
    return record


def _deliver(rows: Rows, parcel: Parcel, record: Record) -> None:
    rows.put_record(parcel.to, replace(record, sent=record.sent + 1), None)
    rows.put_letter(parcel.to, replace(parcel.letter, number=record.sent + 1))


def _recovered(record: Record) -> Record:
    return replace(record, failures=0, error=None, retry_at=0.0)
