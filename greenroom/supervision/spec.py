"""These types say what a supervisor needs to know about a child, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, get_args

from greenroom.actors.actor import Supervisor
from greenroom.actors.exits import Exit
from greenroom.actors.future import ActorFuture
from greenroom.actors.mailbox import Phase
from greenroom.base.errors import InvalidInput
from greenroom.base.scope import check_name
from greenroom.directives.builtin import Restart

_RESTARTS = get_args(Restart)


class Child(Protocol):
    """This is what a supervisor can supervise. `LoopActor` is one, and documents the members."""

    id: str
    phase: Phase
    ended: ActorFuture[Exit]
    report_exit: Callable[[Exit], None] | None
    shutdown_timeout: float
    supervisor: Supervisor | None

    def begin(self) -> None: ...
    def restart(self) -> None: ...
    def stop(self) -> None: ...
    def kill(self) -> None: ...
    def terminate(self, exit: Exit) -> None: ...


@dataclass(slots=True)
class ChildSpec:
    """This is a child to start. The caller builds it, so no bad value reaches the supervisor."""

    child: Child
    tenant: str
    restart: Restart
    parent: Child | None = None
    """The agent that started it by `Spawn`. It is listed under that one, and stops with it."""

    def __post_init__(self) -> None:
        check_name("a tenant", self.tenant)
        if self.restart not in _RESTARTS:
            raise InvalidInput(f"restart must be one of {_RESTARTS}, not {self.restart!r}")
        timeout = self.child.shutdown_timeout
        if not (isinstance(timeout, (int, float)) and timeout >= 0):
            raise InvalidInput(f"shutdown_timeout must be 0 or more seconds, not {timeout!r}")


@dataclass(frozen=True, slots=True)
class ChildInfo:
    """This is one child, as `which_children` describes it."""

    id: str
    tenant: str
    name: str
    """The name of its class or definition."""
    phase: Phase
    restart: Restart
    restarts: int
    children: tuple["ChildInfo", ...] = ()
    """Those of a supervisor, those that an agent spawned, or a conversation's sub-agents."""


@dataclass(frozen=True, slots=True)
class ChildCounts:
    """These count a supervisor's children, and the agents that those have spawned."""

    total: int
    active: int
    restarting: int
