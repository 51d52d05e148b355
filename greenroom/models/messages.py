"""What is said in a conversation, in types that belong to no provider."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.base.text import well_formed


@dataclass(frozen=True, slots=True)
class Image:
    """A picture in a prompt. The provider fetches the URL; Greenroom never does."""

    url: str
    detail: Literal["auto", "low", "high"] = "auto"

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> "Image":
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")


Prompt = str | Sequence[str | Image]
Content = str | tuple[str | Image, ...]


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str = "{}"
    """Always the text of a JSON object, so that history can be sent back to any provider."""
    problem: str | None = None
    """Set when the model's own arguments were not a JSON object. Such a call never runs."""
    extra: Mapping[str, Any] = EMPTY
    """Fields that the provider added, and expects back."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: Content = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """On a tool's result: the call that it answers."""
    extra: Mapping[str, Any] = EMPTY
    """Fields that the provider added, and expects back."""

    @classmethod
    def user(cls, prompt: Prompt) -> "Message":
        if isinstance(prompt, str):
            return cls("user", well_formed(prompt))
        if not isinstance(prompt, list | tuple) or not all(
            isinstance(part, str | Image) for part in prompt
        ):
            raise InvalidInput(
                f"a prompt is text, or a list of text and Images, not {prompt!r:.80}"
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
