"""What is kept about a durable agent. Values are JSON text, which only the runtime reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Address(NamedTuple):
    tenant: str
    id: str


@dataclass(frozen=True, slots=True)
class Hold:
    """The right to take an agent's steps. Each claim has a new token, which fences off the last."""

    address: Address
    token: str


@dataclass(frozen=True, slots=True)
class Record:
    """All but the agent's state, so that sending to it does not cost more as it grows."""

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
    state: str
    unfinished: str


@dataclass(frozen=True, slots=True)
class Letter:
    id: str
    action: str
    """Emptied once it has been handled."""
    number: int = 0
    handled_at: float | None = None
    outcome: str | None = None


@dataclass(frozen=True, slots=True)
class Parcel:
    """A letter on its way to an agent, which is made if it does not exist."""

    to: Address
    kind: str
    letter: Letter


@dataclass(frozen=True, slots=True)
class Change:
    """All that one step does to the store."""

    snapshot: Snapshot
    version: int
    due_at: float | None
    consumed: Letter | None
    outcomes: Mapping[str, str]
    """By letter id. Only a letter's first counts."""
    parcels: Sequence[Parcel]


class Wait(NamedTuple):
    """An agent that hibernates with runs in flight needs waking only for these."""

    run_ids: Sequence[str]
    due_at: float | None
    """Of its first timer."""


@dataclass(frozen=True, slots=True)
class Survey:
    held: Mapping[Hold, bool]
    """Whether each has mail to read."""
    due: Sequence[Address]
    """Agents that should be awake, and have no other live owner."""
