"""These records are kept about a durable agent. Values are JSON text that the runtime reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Address(NamedTuple):
    """An address names a durable agent."""

    tenant: str
    id: str


@dataclass(frozen=True, slots=True)
class AgentLease:
    """This is the right to take an agent's steps. A claim's new token fences off the last."""

    address: Address
    token: str


class Record(NamedTuple):
    """This is an agent's row without its state, so that sending costs no more as that grows."""

    kind: str
    version: int = 0
    """Of its state. 0 until that is first saved."""
    sent: int = 0
    handled: int = 0
    due_at: float | None = None
    """When its unfinished directives next need it awake."""
    failures: int = 0
    error: str | None = None
    retry_at: float = 0.0
    owner: str | None = None
    token: str | None = None

    @property
    def waiting(self) -> int:
        return self.sent - self.handled

    @property
    def wake_at(self) -> float | None:
        due_at = 0.0 if self.waiting else self.due_at
        return None if due_at is None else max(due_at, self.retry_at)


class Snapshot(NamedTuple):
    """A snapshot is an agent's state and its pending directives, after one step."""

    state: str
    unfinished: str


class StoredMessage(NamedTuple):
    """This is a message in an agent's stored inbox."""

    id: str
    action: str
    """Emptied once it has been handled."""
    number: int = 0
    handled_at: float | None = None
    outcome: str | None = None


MessageKey = tuple[Address, str]
"""An agent, and the id of one of its messages."""


class OutgoingMessage(NamedTuple):
    """This is a message on its way to an agent, which is made if it does not exist."""

    to: Address
    kind: str
    message: StoredMessage


class Change(NamedTuple):
    """This is all that one step does to the store."""

    snapshot: Snapshot
    version: int
    due_at: float | None
    consumed: StoredMessage | None
    outcomes: Mapping[str, str]
    """By message id. Only a message's first counts."""
    outbox: Sequence[OutgoingMessage]


class Wait(NamedTuple):
    """An agent that hibernates with runs in flight needs waking only for these."""

    run_ids: Sequence[str]
    due_at: float | None
    """Of its first timer."""
