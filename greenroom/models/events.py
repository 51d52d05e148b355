"""These are the payloads of the signals that the gateway sends while a request is at work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class ModelReasoning:
    """This is a piece of the model's reasoning, or of the provider's summary of it."""

    signal_type: ClassVar[str] = "model.reasoning"
    text: str


@dataclass(frozen=True, slots=True)
class ModelArguments:
    """This is a piece of a tool call's arguments. `tool.started` has them whole and checked."""

    signal_type: ClassVar[str] = "model.arguments"
    index: int
    """Counts the calls of one reply from 0."""
    call_id: str
    """The provider's id, which may be blank."""
    tool: str
    text: str


@dataclass(frozen=True, slots=True)
class ModelRetry:
    """A request will be made in about `wait` seconds. It failed, or another met a rate limit.

    A run records this as one of its facts.
    """

    signal_type: ClassVar[str] = "model.retry"
    requires: ClassVar[str] = f"fact:{signal_type}"
    endpoint: str
    """The name of the endpoint that failed."""
    kind: str
    message: str
    wait: float = 0.0
    change: str | None = None
    """What the next attempt does differently, if anything."""


ModelEvent = ModelReasoning | ModelArguments | ModelRetry
Listener = Callable[[ModelEvent], None]
