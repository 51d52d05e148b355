"""`ScheduleInfo` is the record of a schedule."""

from dataclasses import dataclass, field
from typing import Any, Literal

from greenroom import Budget

Missed = Literal["run_once", "skip"]
WhenBusy = Literal["queue", "reject"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleInfo:
    """This is a schedule as `Schedules.set` was given it, with its next time and its last run."""

    id: str
    tenant: str
    agent: str
    prompt: str
    cron: str
    timezone: str
    missed: Missed
    session: str | None = None
    when_busy: WhenBusy = "queue"
    budget: Budget | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    pool: str | None = None
    next_at: float
    """It stays in the past while no process that has the agent has its schedules open."""
    last_at: float | None = None
    """The last time that fell due. It has either a run or an error."""
    last_run_id: str | None = None
    last_error: str | None = None
