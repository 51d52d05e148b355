"""These types describe a pool, in answers and in signals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from greenroom.base.frozen import FrozenDict
from greenroom.pool.state import Assignment, PoolState

WorkerState = Literal["available", "allocated", "busy", "resting"]


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """`pool.worker(name)` returns this: a worker's state, and whose work it does."""

    name: str
    state: WorkerState
    tenant: str | None = None
    session: str | None = None
    workflow: str | None = None
    role: str | None = None
    task: str | None = None
    since: float | None = None
    """When it was allocated, promoted or released, in seconds since the Unix epoch."""
    rest_until: float | None = None
    rest_left: float | None = None
    """Seconds of cooldown to go."""


@dataclass(frozen=True, slots=True)
class PoolStatus:
    """`pool.status()` returns this: the names in each state, and the details of each name."""

    name: str
    total: int
    available: list[str]
    allocated: list[str]
    busy: list[str]
    resting: list[str]
    waiting: int
    """How many requests are queued."""
    workers: Mapping[str, WorkerStatus]
    queued_runs: Sequence[str] = ()
    """The ids of the bound runs that wait for their first worker."""


@dataclass(frozen=True, slots=True)
class PoolSummary:
    """`pool.summary()` returns these counts. They are also the payload of `pool.changed`."""

    name: str
    total: int
    available: int
    allocated: int
    busy: int
    resting: int
    waiting: int
    by_role: Mapping[str, int]
    """Of the allocated and busy workers."""


@dataclass(frozen=True, slots=True)
class WorkerMoved:
    """This is the payload of `agent.allocated` and `agent.released`."""

    pool: str
    name: str
    session: str
    workflow: str
    role: str


@dataclass(frozen=True, slots=True)
class Resized:
    """`pool.resize()` returns the names that were added and removed."""

    added: list[str]
    removed: list[str]


def summary_of(pool: PoolState) -> PoolSummary:
    claims = [assignments[-1].claim for assignments in pool.held.values()]
    allocated = sum(claim.task is None for claim in claims)
    return PoolSummary(
        name=pool.name,
        total=len(pool.names),
        available=len(pool.available),
        allocated=allocated,
        busy=len(claims) - allocated,
        resting=len(pool.resting),
        waiting=len(pool.waiting),
        by_role=FrozenDict(Counter(claim.role for claim in claims)),
    )


def status_of(pool: PoolState, now: float, tenant: str | None) -> PoolStatus:
    """As `tenant` may see it: of another's worker, only the state."""
    workers = {name: _worker(pool, name, now, tenant) for name in pool.names}
    claims = [r.claim for r in pool.waiting.values() if tenant in (None, r.claim.tenant)]
    return PoolStatus(
        name=pool.name,
        total=len(workers),
        available=[*pool.available],
        allocated=[name for name in pool.held if workers[name].state == "allocated"],
        busy=[name for name in pool.held if workers[name].state == "busy"],
        resting=[*pool.resting],
        waiting=len(claims),
        workers=FrozenDict(workers),
        queued_runs=[each.workflow for each in claims if each.is_run and each.parent is None],
    )


def held_worker(name: str, assignment: Assignment, tenant: str | None) -> WorkerStatus:
    claim = assignment.claim
    state: WorkerState = "allocated" if claim.task is None else "busy"
    if tenant not in (None, claim.tenant):
        return WorkerStatus(name, state)
    return WorkerStatus(
        name,
        state,
        claim.tenant,
        claim.session,
        claim.workflow,
        claim.role,
        claim.task,
        assignment.since,
    )


def _worker(pool: PoolState, name: str, now: float, tenant: str | None) -> WorkerStatus:
    if assignments := pool.held.get(name):
        return held_worker(name, assignments[-1], tenant)
    if rest := pool.resting.get(name):
        left = max(rest.until - now, 0.0)
        return WorkerStatus(
            name, "resting", since=rest.since, rest_until=rest.until, rest_left=left
        )
    return WorkerStatus(name, "available")
