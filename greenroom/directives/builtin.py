"""These are the directives that every runtime can carry out."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from greenroom.base.budget import Budget
from greenroom.base.errors import GreenroomError
from greenroom.base.frozen import EMPTY
from greenroom.directives.directive import Directive

Restart = Literal["permanent", "transient", "temporary"]

ToAction = Callable[[Any], Any]
"""Turns a result into one of the agent's actions. Often it is the action's class."""


@dataclass(frozen=True, slots=True)
class Emit(Directive):
    """Publish a signal, on `channel` or else on the agent's own channels."""

    type: str
    data: Any = None
    _: KW_ONLY
    channel: str | None = None


@dataclass(frozen=True, slots=True)
class Reply(Directive):
    """Give the ask in hand its result, or answer the `Request` whose address is `to`."""

    value: Any = None
    _: KW_ONLY
    to: str | None = None
    error: GreenroomError | None = None
    """Raised to the asker in place of a result."""


@dataclass(frozen=True, slots=True)
class Tell(Directive):
    """Send an action to an agent of the same tenant."""

    id: str
    action: Any
    _: KW_ONLY
    agent: Any = None
    """A durable agent's class or name, so that the addressee is made if it does not exist."""


@dataclass(frozen=True, slots=True)
class Schedule(Directive):
    """Receive `action` after `delay` seconds. Reusing a key replaces that timer."""

    delay: float
    action: Any
    _: KW_ONLY
    key: str | None = None


@dataclass(frozen=True, slots=True)
class CancelSchedule(Directive):
    """Cancel the timer that `Schedule(..., key=key)` set, if it has not fired."""

    key: str


@dataclass(frozen=True, slots=True)
class Perform(Directive):
    """Call a function off the actor, in a thread unless it is async, and receive its result.

    Without `then` the result is the action itself, and `None` is no action.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    _: KW_ONLY
    then: ToAction | None = None
    timeout: float | None = None


@dataclass(frozen=True, slots=True)
class RunAgent(Directive):
    """Put a prompt to a defined agent, for the same tenant, and receive the `RunResult`."""

    agent: str
    prompt: Any
    _: KW_ONLY
    then: ToAction | None = None
    session: str | None = None
    budget: Budget | None = None
    output_type: Any = None
    metadata: Mapping[str, Any] = EMPTY


@dataclass(frozen=True, slots=True)
class Spawn(Directive):
    """Start a child, which stops when this agent does. `on_exit` receives the child's `Exit`."""

    agent: Any
    """An `Agent` class or instance, or a definition's name."""
    _: KW_ONLY
    id: str | None = None
    state: Any = None
    restart: Restart = "transient"
    on_exit: ToAction | None = None


@dataclass(frozen=True, slots=True)
class StopChild(Directive):
    """Stop the child that this agent started with `Spawn(..., id=id)`."""

    id: str


@dataclass(frozen=True, slots=True)
class Monitor(Directive):
    """Receive the `Exit` of an agent of the same tenant: at once, if it is not running."""

    id: str
    _: KW_ONLY
    then: ToAction | None = None


@dataclass(frozen=True, slots=True)
class Error(Directive):
    """Report a problem. The agent's error policy decides whether it goes on."""

    message: str


@dataclass(frozen=True, slots=True)
class Stop(Directive):
    """End this agent, after the step's other directives."""

    reason: str = ""
