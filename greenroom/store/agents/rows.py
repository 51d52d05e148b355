"""`AgentRows` is all that the agent ledger needs of memory or of a database. It holds no rules."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from greenroom.store.agents.records import (
    Address,
    AgentLease,
    MessageKey,
    Record,
    Snapshot,
    StoredMessage,
)


class AgentRows(Protocol):
    """This is one transaction's view of the durable agents' tables."""

    def record(self, address: Address) -> Record | None: ...
    def put_record(self, address: Address, record: Record, snapshot: Snapshot | None) -> None:
        """Without a snapshot, the one it has is kept."""

    def records(
        self, tenant: str, after: str, limit: int, failing: bool
    ) -> Sequence[tuple[str, Record]]: ...
    def snapshot(self, address: Address) -> Snapshot | None: ...
    def message(self, address: Address, id: str) -> StoredMessage | None: ...
    def messages(self, address: Address, first: int, last: int) -> Sequence[StoredMessage]: ...
    def put_message(self, address: Address, message: StoredMessage) -> None: ...
    def put_waits(self, address: Address, run_ids: Sequence[str]) -> None: ...
    def take_waits(self, address: Address) -> Sequence[str]:
        """Forget the runs that an agent hibernates on, and return them."""

    def delete(self, address: Address) -> None:
        """Delete an agent's record and messages."""

    def prune(self, before: float) -> bool:
        """Delete some messages that were handled before then. Returns whether there may be more."""

    # What other processes did.

    def is_alive(self, owner: str) -> bool: ...
    def held(self, owner: str, now: float) -> Mapping[AgentLease, int | None]:
        """Return an owner's leases, each with its last message's number if it has mail to read."""

    def due(self, me: str, versions: Mapping[str, int], now: float) -> Sequence[Address]:
        """Return agents of these kinds and versions that should be awake, and have no owner."""

    def progress(self, keys: Sequence[MessageKey]) -> Mapping[MessageKey, object]:
        """Return for each message that exists a value that changes when it ends or fails."""

    def ended_waits(self) -> Sequence[Address]:
        """Return the agents that hibernate on a run which has ended."""
