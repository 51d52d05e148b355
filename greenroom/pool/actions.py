"""These are the pool manager's actions. They are plain data, so they can cross processes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from greenroom.actors.state import Action, Request


@dataclass(frozen=True, slots=True)
class Claim:
    """A claim says who wants workers, and what for."""

    ticket: str
    """Made by the asker, so that it can take the claim back without having heard the answer."""
    tenant: str
    session: str
    workflow: str
    role: str
    task: str | None = None
    """With a task, the workers go straight to work instead of to the bench."""
    parent: str | None = None
    """The ticket of a claim that waits for this one, and so may lend it its worker."""
    is_run: bool = False
    """Whether it is for a bound run. One tenant's runs may not take a pool's last workers."""


class Allocate(Request):
    """This asks for `count` workers, and is answered with their names."""

    claim: Claim
    count: int = 1
    wait: bool = False
    timeout: float | None = None


class Promote(Action):
    """This moves a worker from a workflow's bench to a task."""

    name: str
    tenant: str
    workflow: str
    task: str


class Release(Action):
    """This sends workers to rest."""

    names: tuple[str, ...]
    tenant: str
    workflow: str | None = None


class ReleaseSession(Action):
    """This sends a session's workers to rest, and refuses its waiting requests."""

    tenant: str
    session: str


class ForceRelease(Action):
    """This makes a worker available at once, whatever it is doing."""

    name: str


class Withdraw(Action):
    """This gives up a ticket's workers, or its place in the queue. It may have neither."""

    ticket: str


class Watch(Request):
    """This is answered when the ticket no longer holds a worker."""

    ticket: str


class Resize(Action):
    """This adds workers, or removes available ones."""

    size: int


class ProcessResting(Action):
    """This frees the workers whose cooldown is over."""


class GetStatus(Action):
    """This is answered with a `PoolStatus`."""

    tenant: str | None = None


class GetSummary(Action):
    """This is answered with a `PoolSummary`."""


class Close(Action):
    """This refuses every waiting request, and stops the manager."""


class RestEnded(Action):
    """This comes from the timer of a cooldown that was to last `until` then."""

    name: str
    until: float


class WaitEnded(Action):
    """This comes from the timer of a request that has waited for its whole time-out."""

    ticket: str


PoolAction = (
    Allocate
    | Promote
    | Release
    | ReleaseSession
    | ForceRelease
    | Withdraw
    | Watch
    | Resize
    | ProcessResting
    | GetStatus
    | GetSummary
    | Close
    | RestEnded
    | WaitEnded
)

Ask = Callable[[PoolAction], Awaitable[Any]]
"""The one way from a handle to its manager: it returns the reply, or raises the refusal.

Actions must arrive in the order they were sent, even when the sender is cancelled meanwhile.
"""
