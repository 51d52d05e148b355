"""Takes each directive over the bus to the one executor for its kind."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, Protocol, TypeVar

from greenroom.base.errors import InvalidInput
from greenroom.base.scope import Scope
from greenroom.directives.directive import Directive
from greenroom.signals.bus import Bus

D = TypeVar("D", bound=Directive)


class Issuer(Protocol):
    """The agent that gave a directive."""

    @property
    def id(self) -> str: ...

    @property
    def scope(self) -> Scope: ...

    def announce(self, type: str, data: Any) -> None: ...

    def carry_out(self, directive: Directive, work: Callable[[], Awaitable[Any]]) -> None:
        """Do `work` off the actor. What it returns, unless `None`, comes back as an action."""


@dataclass(frozen=True, slots=True)
class DirectiveIssued:
    """The payload of `directive.<kind>`. It prints and serialises as a summary, without content."""

    kind: str
    agent_id: str
    reveal: Callable[[], Directive] = field(repr=False, compare=False)
    """Call it to get the directive itself."""


class Router:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def add(self, kind: type[D], executor: Callable[[D, Any], Awaitable[Any] | None]) -> None:
        """An async executor runs off the actor. A plain one runs in the step, so must be quick."""
        if not (isinstance(kind, type) and issubclass(kind, Directive)):
            raise InvalidInput(f"an executor is added for a subclass of Directive, not {kind!r}")
        is_async = iscoroutinefunction(executor)

        def receive(issuer: Issuer, directive: D) -> None:
            if is_async:
                issuer.carry_out(directive, partial(executor, directive, issuer))  # type: ignore[arg-type]
            else:
                executor(directive, issuer)

        self._bus.serve(kind.signal_type, receive)

    def route(self, directive: Directive, issuer: Issuer) -> None:
        signal_type = directive.signal_type
        if self._bus.wants(signal_type):
            kind = signal_type.removeprefix("directive.")
            issuer.announce(signal_type, DirectiveIssued(kind, issuer.id, lambda: directive))
        self._bus.dispatch(signal_type, issuer, directive)
