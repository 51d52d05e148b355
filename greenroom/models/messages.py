"""Messages are what is said in a conversation, in types that belong to no provider."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from greenroom.base.attachments import Attachment, File, Image
from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.base.text import well_formed

__all__ = ["Content", "File", "Image", "Message", "Part", "Prompt", "ToolCall"]

Prompt = str | Sequence[str | File | Image]
Content = str | tuple[str | File | Image, ...]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool call is a model's request to run one tool: `ToolCall("c1", "find", '{"id": 7}')`."""

    id: str
    name: str
    arguments: str = "{}"
    """Always the text of a JSON object, so that history can be sent back to any provider."""
    problem: str | None = None
    """Set when the model's own arguments were not a JSON object. Such a call never runs."""
    extra: Mapping[str, Any] = EMPTY
    """Fields that the provider added, and expects back."""


@dataclass(frozen=True, slots=True)
class Part:
    """A part is one place in the order of a reply.

    Text and calls are held once, by the message, so that changing them there changes what is
    stored and sent. A "text" part stands for the next `length` characters, and a "call" part for
    the next call. The other kinds are opaque.
    """

    kind: Literal["text", "call", "reasoning", "other"]
    data: Mapping[str, Any] = EMPTY
    """What the provider sent, and expects back exactly."""
    length: int = 0


@dataclass(frozen=True)
class Message:
    """A message is one turn of a conversation.

    history = [Message.user("Where is order 7?"), Message.assistant("It has shipped.")]
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: Content = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """On a tool's result: the call that it answers."""
    extra: Mapping[str, Any] = EMPTY
    """Fields that the provider added, and expects back."""
    parts: tuple[Part, ...] = ()
    """The order of a reply. It is empty when the reply is only its text and then its calls."""
    provider: str | None = None
    """Tags the one protocol and URL that `parts`, `extra` and the calls' `extra` go back to."""
    agent: str | None = field(default=None, compare=False)
    """On the last message of a session's turn: the agent that a hand-off left in charge."""

    @classmethod
    def user(cls, prompt: Prompt) -> "Message":
        if isinstance(prompt, str):
            return cls("user", well_formed(prompt))
        if not isinstance(prompt, list | tuple) or not all(
            isinstance(part, str | Attachment) for part in prompt
        ):
            raise InvalidInput(
                f"a prompt is text, or a list of text, Images and Files, not {prompt!r:.80}"
            )
        return cls("user", tuple(well_formed(p) if isinstance(p, str) else p for p in prompt))

    @classmethod
    def assistant(cls, text: str) -> "Message":
        return cls("assistant", well_formed(text))

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part for part in self.content if isinstance(part, str))

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        parts = () if isinstance(self.content, str) else self.content
        return tuple(part for part in parts if not isinstance(part, str))

    def in_order(self, provider: str) -> Iterator[tuple[str | ToolCall | Part, Mapping[str, Any]]]:
        """Yield a reply's text, calls and opaque parts, each with the fields that `provider` gave.

        Another provider gets the text and the calls alone.
        """
        is_own = provider == self.provider
        text, calls, parts = self.text, iter(self.tool_calls), self.parts if is_own else ()
        if sum(part.length for part in parts) != len(text):  # The text has been edited.
            parts = tuple(part for part in parts if part.kind != "text")
            at = next((i for i, part in enumerate(parts) if part.kind == "call"), len(parts))
            parts = (*parts[:at], Part("text", length=len(text)), *parts[at:]) if text else parts
        start = 0
        for part in parts:
            if part.kind == "text":
                yield text[start : (start := start + part.length)], part.data
            elif part.kind != "call":
                yield part, part.data
            elif (call := next(calls, None)) is not None:
                yield call, call.extra
        for call in calls:
            yield call, call.extra if is_own else EMPTY
