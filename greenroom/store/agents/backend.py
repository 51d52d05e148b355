"""The little that the ledger needs of memory, or of a database."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol, TypeVar

from greenroom.store.agents.records import Address, Letter, Record, Snapshot, Survey

T = TypeVar("T")


class Rows(Protocol):
    """One transaction's view."""

    def record(self, address: Address) -> Record | None: ...
    def put_record(self, address: Address, record: Record, snapshot: Snapshot | None) -> None:
        """Without a snapshot, the one it has is kept."""

    def records(
        self, tenant: str, after: str, limit: int, failing: bool
    ) -> Sequence[tuple[str, Record]]: ...
    def snapshot(self, address: Address) -> Snapshot | None: ...
    def letter(self, address: Address, id: str) -> Letter | None: ...
    def letters(self, address: Address, first: int, last: int) -> Sequence[Letter]: ...
    def put_letter(self, address: Address, letter: Letter) -> None: ...
    def put_waits(self, address: Address, run_ids: Sequence[str]) -> None: ...
    def take_waits(self, address: Address) -> Sequence[str]:
        """Forget the runs that it hibernates on, and return them."""

    def delete(self, tenant: str, id: str | None) -> None: ...
    def prune(self, before: float) -> bool:
        """Delete some of the letters that were handled before then. True if there may be more."""

    def is_alive(self, owner: str) -> bool: ...


class Backend(Protocol):
    owner: str
    """This process, as records name it."""

    async def open(self) -> None: ...
    async def close(self) -> None:
        """Finish the writes, and give up every hold."""

    async def read(self, work: Callable[[Rows], T]) -> T: ...
    def write(self, work: Callable[[Rows], T], locks: Collection[Address]) -> asyncio.Future[T]:
        """Writes land in the order of the calls, even if nobody waits for them.

        `work` may raise only before it has changed anything.
        """

    async def ended_waits(self) -> Sequence[Address]:
        """The agents that hibernate on a run which has ended."""

    async def survey(self, versions: Mapping[str, int], now: float, has_holds: bool) -> Survey:
        """Renew the holds, and look for work on these kinds of agent, up to these versions."""
