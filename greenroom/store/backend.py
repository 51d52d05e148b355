"""A backend carries out a ledger's transactions, in memory or in a database.

A ledger holds the rules, as functions of one transaction's `Rows`. So each rule is written once.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from greenroom.base.errors import GreenroomError, StoreError

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")
LockKey = tuple[str, ...]


class StoreUnavailable(StoreError):
    """The store is locked, full or out of reach, so the same write may succeed later."""


class CommitUnknown(StoreError):
    """The store went away during a commit, which may or may not have been saved."""


@dataclass(slots=True, eq=False)
class LeaseState:
    """This is what a process knows about the writes that it makes under one lease."""

    failure: StoreError | None = None
    """Once a write has failed no later one may succeed, or the journal would have a hole."""
    checked_at: float = float("-inf")
    """When a write last found the lease to be the latest."""


class Backend(Protocol[R_co]):
    """These are the transactions on one set of tables. A failed one raises `StoreError`."""

    @property
    def owner(self) -> str:
        """The name that rows have for this process."""

    async def read(self, work: Callable[[R_co], T]) -> T: ...

    def write(
        self,
        work: Callable[[R_co], T],
        row: Hashable = None,
        *,
        locks: Sequence[LockKey] = (),
        lease: LeaseState | None = None,
        retry: bool = False,
        tenant: str | None = None,
    ) -> asyncio.Future[T]:
        """Apply writes in the order of the calls, even if nobody waits for them.

        `row` is locked and read beforehand. `work` may raise only before it has changed anything.
        A write that takes or uses a lease names it, and renews the process's leases if that is due.

        With `retry`, a write that the store fails is tried again for as long as a lease lasts.
        Later writes under its lease wait behind it, and all others pass it.

        Writes that name a `tenant` take turns with those of other tenants, and so may pass them.
        """

    def stop_retrying(self) -> None:
        """Give each failed write one last try, and later ones only one."""

    def is_current(self, lease: LeaseState) -> bool:
        """Tell, without asking the store, that no other process can have taken this lease."""

    async def renew(self) -> None:
        """Keep this process's leases alive. Call it at each poll while it has any."""


class MemoryBackend(Generic[R]):
    """This backend applies each write at once, to rows that only this process can see."""

    owner = "this process"

    def __init__(self, rows: R) -> None:
        self.rows = rows

    async def read(self, work: Callable[[R], T]) -> T:
        return work(self.rows)

    def write(self, work: Callable[[R], T], *_: object, **__: object) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            outcome.set_result(work(self.rows))
        except GreenroomError as error:
            outcome.set_exception(error)
        return outcome

    def stop_retrying(self) -> None:
        pass

    def is_current(self, lease: LeaseState) -> bool:
        return True

    async def renew(self) -> None:
        pass
