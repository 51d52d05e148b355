"""The router takes each directive over the bus to the one executor for its kind."""

from collections.abc import Awaitable, Callable
from dataclasses import InitVar, dataclass
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, Protocol, TypeVar, cast

from greenroom.base.errors import InvalidInput, NotFound
from greenroom.base.scope import Scope
from greenroom.directives.directive import Directive
from greenroom.signals.bus import Bus

D = TypeVar("D", bound=Directive)


class Issuer(Protocol):
    """The issuer is the agent that gave a directive. An executor gets it as second argument."""

    @property
    def id(self) -> str: ...

    @property
    def scope(self) -> Scope: ...

    def announce(self, type: str, data: Any) -> None: ...

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        """Do `work` off the actor. What it returns, unless `None`, comes back as an action."""


@dataclass(frozen=True)
class DirectiveIssued:
    """This is the payload of `directive.<kind>`. It prints and serialises without its content."""

    kind: str
    agent_id: str
    directive: InitVar[Directive]

    def __post_init__(self, directive: Directive) -> None:
        vars(self)["_directive"] = directive  # Not a field, so that no serialiser finds it.

    def reveal(self) -> Directive:
        """The directive itself."""
        return cast(Directive, vars(self)["_directive"])


class Router:
    """The router holds one runtime's executors, by the kind of directive that each carries out."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def add(self, kind: type[D], executor: Callable[[D, Any], Awaitable[Any] | None]) -> None:
        """An async executor runs off the actor. A plain one runs in the step, so must be quick."""
        if not (isinstance(kind, type) and issubclass(kind, Directive)):
            raise InvalidInput(f"an executor is added for a subclass of Directive, not {kind!r}")
        if not callable(executor):
            raise InvalidInput(f"an executor is a function of (directive, agent), not {executor!r}")
        is_async = iscoroutinefunction(executor)

        def receive(issuer: Issuer, directive: D) -> None:
            if not isinstance(directive, kind):
                raise NotFound(f"the executor of '{kind.signal_type}' is for another class, {kind}")
            if is_async:
                issuer.carry_out(directive, partial(executor, directive, issuer))  # type: ignore[arg-type]
            elif (work := executor(directive, issuer)) is not None and isawaitable(work):
                issuer.carry_out(directive, lambda: work)

        self._bus.serve(kind.signal_type, receive)

    def route(self, directive: Directive, issuer: Issuer) -> None:
        if self._bus.wants(directive.signal_type):
            self.announce(directive, issuer)
        self._bus.dispatch(directive.signal_type, issuer, directive)

    def announce(self, directive: Directive, issuer: Issuer) -> None:
        """Tell observers of a directive, without carrying it out."""
        kind = directive.signal_type.removeprefix("directive.")
        issuer.announce(directive.signal_type, DirectiveIssued(kind, issuer.id, directive))
