"""An agent is a pure function over immutable state, which asks for effects with directives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Generic, TypeVar

from greenroom.actors.contract import Contract
from greenroom.actors.state import State
from greenroom.base.checks import PositiveCount, check
from greenroom.base.errors import StoreError, summarise
from greenroom.base.scope import check_name
from greenroom.directives.builtin import Error, ToAction
from greenroom.directives.directive import Directive
from greenroom.signals.patterns import normal_pattern

S = TypeVar("S", bound=State)
A = TypeVar("A")


@dataclass(frozen=True, slots=True)
class ErrorPolicy:
    """This says how many `Error` directives stop an agent. Each also signals `agent.error`.

    Set `error_policy = ErrorPolicy.stop_after(3)` on the agent's class.
    """

    limit: int | None

    @classmethod
    def report(cls) -> "ErrorPolicy":
        return cls(None)

    @classmethod
    def stop(cls) -> "ErrorPolicy":
        return cls(1)

    @classmethod
    def stop_after(cls, errors: int) -> "ErrorPolicy":
        check(PositiveCount, errors=errors)
        return cls(errors)


@dataclass(frozen=True, slots=True)
class Subscribe:
    """A subscription turns its tenant's matching signals into an agent's actions.

    Set `subscriptions = [Subscribe("order.*", then=to_action)]` on the agent's class. Without
    `then` the signal is the action, and `then` may return `None` to skip one.
    """

    pattern: str
    then: ToAction | None = None
    _: KW_ONLY
    channel: str | None = None

    def __post_init__(self) -> None:
        normal_pattern(self.pattern)
        if self.channel is not None:
            check_name("a channel", self.channel)


@dataclass(slots=True)
class Outcome(Generic[S]):
    """This holds the `state`, `result` and `directives` of the step that answered an `ask`."""

    state: S
    result: Any
    """The value of the step's `Reply`, or `None`."""
    directives: Sequence[Directive]


class Agent(ABC, Generic[S, A]):
    """This is the base of agents written in code. No method may do I/O or read a clock.

    class Counter(Agent[Total, int]):
        def cmd(self, state, action):
            return state.evolve(total=state.total + action), [Emit("counted")]
    """

    channels: Sequence[str] = ()
    """Where its signals and state changes are broadcast."""
    subscriptions: Sequence[Subscribe] = ()
    error_policy: ErrorPolicy = ErrorPolicy.report()
    mailbox_size: int = 10_000
    max_outstanding: int = 10_000
    """How many timers, effects, children and unanswered requests it may have at once."""
    reply_timeout: float | None = 60.0
    """How long a `Request` may go without its `Reply`."""
    state_version: int = 1
    """For a durable agent. Raise it when the stored state needs `migrate`."""
    hibernate_after: float = 30.0
    """How many seconds a durable agent stays in memory with nothing to do."""

    contract: ClassVar[Contract] = Contract(State, Any)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.contract = Contract.declared_by(cls, Agent)

    @abstractmethod
    def cmd(self, state: S, action: A) -> tuple[S, Sequence[Directive]]:
        """Return the next state, and what should happen. Raise `Refused` to turn an action down."""

    def initial_state(self) -> S:
        return self.contract.check_state({})  # type: ignore[return-value]

    def migrate(self, stored: dict[str, Any], from_version: int) -> Mapping[str, Any]:
        """Turn the JSON of a durable agent's older state into that of `state_version`."""
        raise StoreError(
            f"{type(self).__name__} needs a migrate() for state stored at version {from_version}"
        )

    def on_start(self, state: S) -> tuple[S, Sequence[Directive]]:
        """The first step, taken again whenever the agent starts afresh."""
        return state, ()

    def on_restart(self, state: S, in_flight: Sequence[Directive]) -> tuple[S, Sequence[Directive]]:
        """The first step after a crash. Only the directives in `in_flight` will still report."""
        return state, ()

    def on_before_cmd(self, state: S, action: A) -> tuple[S, Sequence[Directive]]:
        """Its state goes into `cmd`, and its directives go before those of `cmd`."""
        return state, ()

    def on_after_cmd(
        self, state: S, action: A, directives: Sequence[Directive]
    ) -> tuple[S, Sequence[Directive]]:
        """Has the last word on the step's state and directives."""
        return state, directives

    def on_directive_failed(
        self, state: S, directive: Directive, error: Exception
    ) -> tuple[S, Sequence[Directive]]:
        return state, [Error(f"{type(directive).__name__} failed: {summarise(error)}")]
