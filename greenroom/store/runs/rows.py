"""`RunRows` is all that the run ledger needs of memory or of a database. It holds no rules."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from greenroom.base.limiter import Resource
from greenroom.base.results import Pause, Usage
from greenroom.llm.facts import Entry, MessageReceived, PauseAnswered
from greenroom.models.messages import Message
from greenroom.store.records import (
    Addressed,
    Lease,
    RunInfo,
    RunStatus,
    SessionChange,
    SessionInfo,
    Spending,
    StorePolicy,
    UsageKey,
)

SessionKey = tuple[str, str]
"""A tenant, and the name of one of its sessions."""
HeldLeases = Mapping[Lease, tuple[bool, bool]]
"""An owner's leases, each with its run's `is_cancelled` and `has_input`."""


@dataclass(slots=True, eq=False)
class RunRow:
    """This is the part of a stored run that the rules decide by, and change in place."""

    id: str
    tenant: str
    session: str | None
    status: RunStatus
    updated_at: float
    owner: str | None
    epoch: int = 0
    is_cancelled: bool = False
    has_input: bool = False
    """Whether it may have answers or messages that its journal lacks."""
    result_entry: int | None = None
    """The sequence of the entry that has its result. A run without one is active."""
    ended_at: float | None = None
    deaths: int = 0
    lost_usage: str | None = None
    """A `Usage`, as JSON."""
    number: int = 0
    """Its key in a database, once it is inserted."""


@dataclass(frozen=True, slots=True)
class RunFilter:
    """These are the arguments of `RunLedger.list_runs`."""

    tenant: str | None
    statuses: Sequence[RunStatus]
    session: str | None
    before: str | None
    limit: int | None


class RunRows(Protocol):
    """This is one transaction's view of the runs' tables."""

    def run(self, run_id: str) -> RunRow | None: ...
    def add_run(self, run: RunRow, info: RunInfo, first: Entry) -> None: ...
    def save(self, run: RunRow) -> None:
        """Keep the changes that were made to `run`."""

    def require(self, run: RunRow, requirement: str) -> None: ...
    def info(self, tenant: str, run_id: str) -> RunInfo | None: ...
    def info_by_key(self, tenant: str, idempotency_key: str) -> RunInfo | None: ...
    def list_runs(self, wanted: RunFilter) -> Sequence[RunInfo]: ...
    def add_entry(self, run: RunRow, entry: Entry) -> None: ...
    def entries(self, run: RunRow, after: int) -> Sequence[Entry]: ...

    def versions(self, run_ids: Sequence[str]) -> Mapping[str, object]:
        """Return for each run that exists a value that changes with its status or its journal."""

    def is_alive(self, owner: str) -> bool: ...
    def held(self, owner: str) -> HeldLeases: ...
    def unowned_requirements(self, me: str) -> Collection[tuple[str, ...]]:
        """Return each `RunInfo.requires` that some `unowned` run has."""

    def unowned(self, me: str, requirements: Collection[tuple[str, ...]]) -> Sequence[RunRow]:
        """Return active runs with no live owner, oldest first, but none behind a waiting one."""

    def add_pause(self, run: RunRow, pause: Pause, *, is_open: bool) -> None: ...
    def pause(self, run: RunRow, pause_id: str) -> tuple[Pause, bool] | None:
        """Return a pause, and whether it is open."""

    def close_pause(self, run: RunRow, pause_id: str, answer: PauseAnswered | None) -> None:
        """Close a pause, and keep `answer` in place of any that it had."""

    def close_pauses(self, run: RunRow) -> None: ...
    def answers(self, run: RunRow) -> Sequence[PauseAnswered]: ...
    def open_pauses(self, tenant: str, run_id: str | None) -> Sequence[Pause]: ...
    def expired_pauses(self, now: float) -> Sequence[tuple[str, str]]:
        """Return the run's id and its own for each open pause whose time is up."""

    def add_message(self, run: RunRow, agent_path: str | None, fact: MessageReceived) -> None: ...
    def has_message(self, run: RunRow, id: str) -> bool: ...
    def clear_message(self, run: RunRow, id: str) -> None:
        """Forget all of a message but its id."""

    def messages(self, run: RunRow) -> Sequence[Addressed]:
        """Return those that have not been cleared, oldest first."""

    def run_with_message(self, session: SessionKey, id: str) -> str | None: ...

    def queue(self, session: SessionKey) -> Sequence[tuple[str, RunStatus]]:
        """Return the id and status of a session's unfinished runs, oldest first."""

    def first_in_sessions(
        self, sessions: Sequence[SessionKey]
    ) -> Mapping[SessionKey, tuple[str, RunStatus]]:
        """Return the first of each session's `queue`, where it has one."""

    def touch_session(self, session: SessionKey, now: float, stale: float | None = None) -> bool:
        """Mark a session as used, unless it is missing or was last used by the time `stale`."""

    def reset_session(self, session: SessionKey, now: float) -> None: ...
    def add_turn(self, session: SessionKey, run: RunRow, change: SessionChange) -> None:
        """Change the history of a session that this transaction has touched."""

    def drop_turn(self, session: SessionKey, run_id: str) -> None:
        """Take back what a run added to its session, if that is still there."""

    def history(self, session: SessionKey, stale: float | None = None) -> Iterable[Message]:
        """Return what the model is shown, decoded as it is read. An expired session has none."""

    def whole_history(self, session: SessionKey, stale: float) -> Iterable[Message]: ...
    def list_sessions(
        self, tenant: str, prefix: str, after: str, limit: int, stale: float
    ) -> Sequence[SessionInfo]: ...
    def truncate_session(self, session: SessionKey, keep: int) -> None:
        """Keep the turns `[:keep]`."""

    def delete_session(self, session: SessionKey) -> None:
        """Delete a session and its runs, all of which have ended."""

    def spent(self, tenant: str, since: float) -> Mapping[Resource, float]:
        """Forget a tenant's spending up to a time, and total the rest."""

    def add_spending(self, tenant: str, at: float, resource: Resource, amount: float) -> None: ...

    def add_usage(self, key: UsageKey, used: Usage) -> None: ...
    def usage(self, tenant: str, days: range) -> Sequence[Spending]: ...

    def prune(self, policy: StorePolicy, now: float) -> bool:
        """Delete some of what has expired. Returns whether there may be more."""
