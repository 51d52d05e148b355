"""What the runtime needs of a store. One instance serves one runtime, on that runtime's loop."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from greenroom.base.clock import Clock
from greenroom.base.limiter import Resource
from greenroom.base.results import Pause
from greenroom.llm.facts import Entry, PauseAnswered
from greenroom.models.messages import Message
from greenroom.store.records import (
    Chores,
    Lease,
    News,
    RunInfo,
    RunStatus,
    SessionChange,
    StorePolicy,
)


@runtime_checkable
class Store(Protocol):
    """Each method is atomic, and raises `StoreError` if it could not be done.

    One that takes a lease raises `LeaseLost` if the lease is no longer the latest.
    """

    @property
    def poll_interval(self) -> float | None:
        """How often to look for what other processes did. `None` if none can see this store."""

    async def open(self, clock: Clock, policy: StorePolicy) -> None: ...

    async def close(self) -> None:
        """Save what was appended, and hand back every lease."""

    # For a run's owner.

    async def create(self, run: RunInfo, first: Entry, *, queue: bool) -> RunInfo:
        """Add a run, held at epoch 0, or return the earlier one that has its idempotency key."""

    async def claim(self, tenant: str, run_id: str) -> Lease | None:
        """Take an active run, unless a live owner has it or it is queued behind a waiting one."""

    async def take_turn(self, lease: Lease) -> Sequence[Message] | None:
        """Mark a run as running and return its session's history; `None` if another is ahead.

        History expires only before a run's first turn, so a resumed run finds what it left.
        """

    def append(self, lease: Lease, entry: Entry) -> asyncio.Future[None] | None:
        """Add an entry, returning `None` if it is safe already.

        Entries are saved in order, and after one has failed so do all later ones of that lease.
        `PauseOpened` makes a pause answerable, and `PauseAnswered` takes its answer off the news.
        """

    async def settle(self, lease: Lease, last: Entry, session: SessionChange | None) -> bool:
        """Append `RunFinished` or `RunWaiting`, update the run and session, and end the lease.

        A run that has news cannot wait: nothing changes, and this returns `False`.
        """

    async def release(self, lease: Lease) -> None:
        """Hand a run back unfinished, after saving what was appended."""

    async def news(self, lease: Lease) -> News: ...

    async def poll(self) -> Chores:
        """Renew leases, answer pauses that have expired, and now and then prune."""

    # For anybody.

    async def get(self, tenant: str, run_id: str) -> RunInfo: ...

    async def list_runs(
        self,
        tenant: str | None,
        *,
        statuses: Sequence[RunStatus] = (),
        session: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> Sequence[RunInfo]:
        """Newest first. `before` is the id of the last run of the previous page."""

    async def entries(self, tenant: str, run_id: str, after: int = 0) -> Sequence[Entry]: ...

    async def list_pauses(self, tenant: str, run_id: str | None = None) -> Sequence[Pause]:
        """Those that can be answered, oldest first."""

    async def get_pause(self, tenant: str, run_id: str, pause_id: str) -> Pause:
        """Whether or not it can still be answered."""

    async def answer(self, tenant: str, run_id: str, answer: PauseAnswered) -> None:
        """Keep the first answer and refuse others. A waiting run becomes running and unowned."""

    async def request_cancel(self, tenant: str, run_id: str) -> None:
        """Nothing happens to a run that has ended. A waiting one becomes running and unowned."""

    async def history(self, tenant: str, session: str) -> Sequence[Message]: ...

    async def spend(
        self,
        tenant: str,
        resource: Resource,
        amount: float,
        *,
        at: float,
        since: float,
        limits: Mapping[Resource, float],
    ) -> Resource | None:
        """Count `amount` at time `at`, or name a resource whose limit was reached after `since`."""

    async def prune(self) -> None:
        """Delete the sessions and runs that the policy no longer keeps."""

    async def erase_tenant(self, tenant: str) -> None: ...
