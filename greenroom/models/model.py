"""A model is what a conversation asks for replies. The gateway is one, and a test can be."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from greenroom.base.errors import GreenroomError
from greenroom.base.results import Source, Usage
from greenroom.base.scope import Scope
from greenroom.base.settings import ModelSettings
from greenroom.models.messages import Message
from greenroom.tools.tool import ToolSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """A model request holds all that a model is shown for one reply, and who is asking."""

    scope: Scope
    agent: str
    agent_path: str
    messages: tuple[Message, ...]
    """The whole conversation, with the system prompt first if there is one."""
    tools: tuple[ToolSpec, ...] = ()
    model: str | None = None
    """`None` asks for the endpoint's own model."""
    endpoints: tuple[str, ...] = ()
    """Names to try in order. Empty asks for the default endpoint alone."""
    settings: ModelSettings | None = None
    output_schema: Mapping[str, Any] | None = None
    """A JSON schema. The final reply's text should be JSON that fits it."""
    is_summary: bool = False
    """Whether it asks for a summary of older messages, and not for the agent's own reply."""


@dataclass(frozen=True, slots=True)
class ModelReply:
    """A model reply is one answer: `ModelReply(Message.assistant("Hi"), "m", Usage(1, 9, 2))`."""

    message: Message
    """From the assistant. The conversation replaces call ids that are blank or already used."""
    model: str
    usage: Usage
    """One request and its tokens, not itemised by model."""
    finish_reason: str = "stop"
    """Or "tool_calls", "length", "content_filter", "malformed_call", or "paused" to go on."""
    sources: tuple[Source, ...] = ()
    """Middleware may name what a final reply rests on. The run's result then carries it."""


class Stream(Protocol):
    """A stream receives a reply's text as it is written."""

    def delta(self, text: str) -> None: ...

    def reset(self) -> None:
        """The request is being made again: forget the text so far."""


class BatchStream(ABC):
    """This is a stream that takes all the pieces of one read from the network in one call."""

    @abstractmethod
    def deltas(self, texts: Sequence[str]) -> None: ...

    def delta(self, text: str) -> None:
        self.deltas((text,))


@runtime_checkable
class Model(Protocol):
    """A model is any object with this one method. Give it to `Runtime(model=...)`."""

    async def complete(self, request: ModelRequest, stream: Stream | None) -> ModelReply:
        """Return the next reply, streamed if `stream` is given, or raise `ModelError`."""


class ModelError(GreenroomError):
    """A request failed for good. `kind` becomes the kind of the run's error.

    The conversation treats one kind specially: after "context_overflow" it compacts and asks again.
    """

    def __init__(self, kind: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.retryable = retryable
