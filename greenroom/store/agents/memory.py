"""Durable agents in a runtime that has no store. See `Backend` and `Rows` for the promises."""

import asyncio
import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from greenroom.base.errors import GreenroomError
from greenroom.store.agents.backend import Rows
from greenroom.store.agents.records import Address, Letter, Record, Snapshot, Survey

T = TypeVar("T")


@dataclass(slots=True)
class _Kept:
    record: Record
    snapshot: Snapshot | None = None
    letters: dict[int, Letter] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    waits: Sequence[str] = ()


class MemoryRows:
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

    def letter(self, address: Address, id: str) -> Letter | None:
        kept = self._agents.get(address)
        return kept.letters[kept.numbers[id]] if kept and id in kept.numbers else None

    def letters(self, address: Address, first: int, last: int) -> Sequence[Letter]:
        return [self._agents[address].letters[number] for number in range(first, last + 1)]

    def put_letter(self, address: Address, letter: Letter) -> None:
        kept = self._agents[address]
        kept.letters[letter.number], kept.numbers[letter.id] = letter, letter.number

    def put_waits(self, address: Address, run_ids: Sequence[str]) -> None:
        self._agents[address].waits = run_ids

    def take_waits(self, address: Address) -> Sequence[str]:
        if (kept := self._agents.get(address)) is None:
            return ()
        waits, kept.waits = kept.waits, ()
        return waits

    def delete(self, tenant: str, id: str | None) -> None:
        everyone = (at for at in self._agents if at.tenant == tenant)
        for address in list(everyone) if id is None else [Address(tenant, id)]:
            self._agents.pop(address, None)

    def prune(self, before: float) -> bool:
        for kept in self._agents.values():
            for letter in list(kept.letters.values()):
                if letter.handled_at is not None and letter.handled_at <= before:
                    del kept.letters[letter.number], kept.numbers[letter.id]
        return False

    def is_alive(self, owner: str) -> bool:
        return True


class MemoryBackend:
    owner = "this process"

    def __init__(self) -> None:
        self._rows = MemoryRows()

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def read(self, work: Callable[[Rows], T]) -> T:
        return work(self._rows)

    def write(self, work: Callable[[Rows], T], locks: Collection[Address]) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            outcome.set_result(work(self._rows))
        except GreenroomError as error:
            outcome.set_exception(error)
        return outcome

    async def ended_waits(self) -> Sequence[Address]:
        """No other process can end a run here."""
        return ()

    async def survey(self, versions: Mapping[str, int], now: float, has_holds: bool) -> Survey:
        """No other process can leave work here."""
        return Survey({}, ())
