"""These are the records that a store keeps and reports, besides a run's entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from greenroom.base.checks import check_fields
from greenroom.base.errors import StoreError
from greenroom.base.frozen import EMPTY
from greenroom.base.results import RunResult, Status, Usage
from greenroom.base.scope import Scope
from greenroom.llm.facts import MessageReceived, PauseAnswered
from greenroom.models.messages import Message

RunStatus = Literal["queued", "running"] | Status
ACTIVE: tuple[RunStatus, ...] = ("queued", "running")
FINAL: tuple[RunStatus, ...] = ("completed", "failed", "cancelled")

MAX_QUEUED_PER_SESSION = 100
MAX_UNREAD_MESSAGES = 100
DAY = 86_400.0

Addressed = tuple[str | None, MessageReceived]
"""A message, after the path of the agent that it is for. `None` is the run's own agent."""

_Duration = Annotated[float, Field(gt=0)]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    """This describes a stored run, as `list_runs` and `Run.info` return it."""

    id: str
    tenant: str
    agent: str
    status: RunStatus
    """`queued` while an earlier run has its session, or it waits for a pool's worker."""
    created_at: float
    updated_at: float
    session: str | None = None
    metadata: Mapping[str, Any] = EMPTY
    idempotency_key: str | None = None
    requires: tuple[str, ...] = ()
    """What a process must have to continue it: a `tool:`, `pool:`, `output:`, `endpoint:`, an
    endpoint's own `model:`, an `added_model:` or an `alias:` of one, each with a name.
    """
    result: RunResult[Any] | None = None
    """Set while it waits and once it has ended. A typed output is kept as its JSON value."""
    prompt: str = ""
    """The first 200 characters of its prompt. A run that version 0.1 stored has none."""
    retrying: str | None = None
    """The kind of error, such as `rate_limited`, while its latest fact is a `model.retry`."""

    @property
    def scope(self) -> Scope:
        """The scope that its tools and middleware are given."""
        return Scope(self.tenant, self.session, self.id, self.metadata)


@dataclass(frozen=True, slots=True)
class Lease:
    """A lease is the right to continue a run. A claim's higher epoch fences off earlier ones."""

    run_id: str
    tenant: str
    epoch: int = 0
    deaths: int = field(default=0, compare=False)
    """How many owners have died or stalled since the run last made progress."""
    lost_usage: Usage | None = field(default=None, compare=False)
    """What the run used for replies that the store failed to record."""


class LeaseLost(StoreError):
    """Another process has taken over, or the record was erased."""


@dataclass(frozen=True, slots=True)
class SessionChange:
    """These are the messages that a run leaves in its session."""

    messages: Sequence[Message]
    context: Sequence[Message] | None = None
    """After compaction, all that the model is shown of the session up to here."""


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """This describes a session, as `rt.sessions.list` finds it."""

    name: str
    turns: int
    """How many runs have added to its history."""
    used_at: float


@dataclass(frozen=True, slots=True)
class PendingInput:
    """This is what people have said to a run that its journal does not have yet."""

    answers: Sequence[PauseAnswered] = ()
    cancelled: bool = False
    messages: Sequence[Addressed] = ()


class UnownedRun(NamedTuple):
    """This is an active run that nobody holds, or whose owner's lease has run out."""

    id: str
    tenant: str
    deaths: int
    """What its next `Lease` will say."""


@dataclass(frozen=True, slots=True)
class PollResult:
    """This is what a poll found for this process to do."""

    unowned: Sequence[UnownedRun] = ()
    """Those that this process can resume, oldest first."""
    cancelled: Sequence[str] = ()
    """Runs that it holds, and somebody has asked to cancel."""
    lost: Sequence[Lease] = ()
    next_poll: float | None = None
    """Seconds until the next one is due. `None` when only this process can give cause for one."""
    with_input: Sequence[str] = ()
    """Runs that it holds, and that have answers or messages in the store."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StorePolicy:
    """This says how long leases, sessions and runs last, in seconds."""

    lease: _Duration = 10.0
    """How long a dead process keeps its runs."""
    session_ttl: _Duration = DAY
    """From the end of a session's last run."""
    retention: _Duration | None = 30 * DAY
    """From the end of a run. `None` keeps runs for ever."""

    def __post_init__(self) -> None:
        check_fields(self)


UsageKey = tuple[str, int, str, str]
"""A tenant, the ordinal of a day, a model and an agent."""


@dataclass(frozen=True, slots=True)
class Spending:
    """This is what one of a tenant's agents used of one model on one day, in UTC.

    total = sum((row.usage for row in await rt.spending(tenant="acme")), Usage())
    """

    day: date
    model: str
    agent: str
    usage: Usage
