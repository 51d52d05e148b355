"""What a host is told about durable agents and their messages."""

from dataclasses import dataclass

from greenroom.base.scope import DEFAULT_TENANT
from greenroom.store.agents.backend import Rows
from greenroom.store.agents.records import Address, Record


@dataclass(frozen=True, slots=True)
class Receipt:
    """Names a stored message, in any process."""

    agent_id: str
    id: str
    """The idempotency key, if the message had one."""
    tenant: str = DEFAULT_TENANT


@dataclass(frozen=True, slots=True)
class DurableInfo:
    id: str
    name: str
    waiting: int
    """Messages that it has yet to handle."""
    failures: int
    """Crashes in a row."""
    error: str | None
    retry_at: float | None
    stuck_on: Receipt | None
    """While it fails, the message that the others wait behind."""


def describe(rows: Rows, address: Address, record: Record) -> DurableInfo:
    first = record.handled + 1
    stuck = rows.letters(address, first, first) if record.failures and record.waiting else ()
    return DurableInfo(
        address.id,
        record.kind,
        record.waiting,
        record.failures,
        record.error,
        record.retry_at if record.failures else None,
        Receipt(address.id, stuck[0].id, address.tenant) if stuck else None,
    )
