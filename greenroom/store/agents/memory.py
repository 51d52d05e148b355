"""These are durable agents' rows in memory. `AgentRows` says what each method promises."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from greenroom.store.agents.records import (
    Address,
    AgentLease,
    MessageKey,
    Record,
    Snapshot,
    StoredMessage,
)


@dataclass(slots=True)
class _Kept:
    """This is all that is kept of one durable agent."""

    record: Record
    snapshot: Snapshot | None = None
    messages: dict[int, StoredMessage] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    waits: Sequence[str] = ()


class MemoryAgentRows:
    """These rows are in memory. No other process can leave work in them, so no poll finds any."""

    def __init__(self) -> None:
        self._agents: dict[Address, _Kept] = {}

    def record(self, address: Address) -> Record | None:
        return kept.record if (kept := self._agents.get(address)) else None

    def put_record(self, address: Address, record: Record, snapshot: Snapshot | None) -> None:
        kept = self._agents.get(address) or self._agents.setdefault(address, _Kept(record))
        kept.record, kept.snapshot = record, snapshot or kept.snapshot

    def records(
        self, tenant: str, after: str, limit: int, failing: bool
    ) -> Sequence[tuple[str, Record]]:
        found = (
            (at.id, kept.record)
            for at, kept in self._agents.items()
            if at.tenant == tenant and at.id > after and (kept.record.failures or not failing)
        )
        return heapq.nsmallest(limit, found, key=lambda each: each[0])

    def snapshot(self, address: Address) -> Snapshot | None:
        return self._agents[address].snapshot

    def message(self, address: Address, id: str) -> StoredMessage | None:
        kept = self._agents.get(address)
        return kept.messages[kept.numbers[id]] if kept and id in kept.numbers else None

    def messages(self, address: Address, first: int, last: int) -> Sequence[StoredMessage]:
        return [self._agents[address].messages[number] for number in range(first, last + 1)]

    def put_message(self, address: Address, message: StoredMessage) -> None:
        kept = self._agents[address]
        kept.messages[message.number], kept.numbers[message.id] = message, message.number

    def put_waits(self, address: Address, run_ids: Sequence[str]) -> None:
        self._agents[address].waits = run_ids

    def take_waits(self, address: Address) -> Sequence[str]:
        if (kept := self._agents.get(address)) is None:
            return ()
        waits, kept.waits = kept.waits, ()
        return waits

    def delete(self, address: Address) -> None:
        self._agents.pop(address, None)

    def erase(self, tenant: str) -> None:
        self._agents = {at: kept for at, kept in self._agents.items() if at.tenant != tenant}

    def prune(self, before: float) -> bool:
        for kept in self._agents.values():
            for message in list(kept.messages.values()):
                if message.handled_at is not None and message.handled_at <= before:
                    del kept.messages[message.number], kept.numbers[message.id]
        return False

    def is_alive(self, owner: str) -> bool:
        return True

    def held(self, owner: str, now: float) -> Mapping[AgentLease, int | None]:
        return {}

    def due(self, me: str, versions: Mapping[str, int], now: float) -> Sequence[Address]:
        return ()

    def progress(self, keys: Sequence[MessageKey]) -> Mapping[MessageKey, object]:
        return {}

    def ended_waits(self) -> Sequence[Address]:
        return ()
