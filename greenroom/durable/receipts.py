"""These records tell a host about durable agents and their messages."""

from dataclasses import dataclass

from greenroom.base.scope import DEFAULT_TENANT
from greenroom.store.agents.records import Address, Record
from greenroom.store.agents.rows import AgentRows


@dataclass(frozen=True, slots=True)
class Receipt:
    """A receipt names a stored message in any process. `send` returns one for `durable.result`."""

    agent_id: str
    id: str
    """The idempotency key, if the message had one."""
    tenant: str = DEFAULT_TENANT


@dataclass(frozen=True, slots=True)
class DurableInfo:
    """This describes a durable agent, as `rt.durable.list` returns it."""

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


def describe(rows: AgentRows, address: Address, record: Record) -> DurableInfo:
    first = record.handled + 1
    stuck = rows.messages(address, first, first) if record.failures and record.waiting else ()
    return DurableInfo(
        address.id,
        record.kind,
        record.waiting,
        record.failures,
        record.error,
        record.retry_at if record.failures else None,
        Receipt(address.id, stuck[0].id, address.tenant) if stuck else None,
    )
