"""These helpers serve the provider's side of every protocol."""

import base64
import hashlib
from collections.abc import Iterable
from typing import Any

from greenroom.base.attachments import Attachment, File, Image
from greenroom.models.messages import Content, Message
from greenroom.tools.tool import ToolSpec

Json = dict[str, Any]


def thought_of(message: Message) -> str:
    return "".join(str(p.data.get("text", "")) for p in message.parts if p.kind == "reasoning")


def signature(thought: str) -> str:
    return base64.b64encode(hashlib.sha256(thought.encode()).digest()).decode()


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def read_tools(tools: Iterable[Json], schema_field: str) -> tuple[ToolSpec, ...]:
    """A provider's own tools have no schema, and are passed over."""
    return tuple(
        ToolSpec(
            name=each["name"],
            description=each.get("description", ""),
            parameters=each.get(schema_field, {}),
        )
        for each in tools
        if schema_field in each or each.get("type", "function") == "function"
    )


def read_attachment(url: str, name: str | None = None, media_type: str = "") -> Attachment:
    media_type = media_type or Image(url).media_type
    return Image(url) if media_type.startswith("image/") else File(url, media_type, name)


def as_content(parts: Iterable[str | Attachment]) -> Content:
    content = tuple(parts)
    return content[0] if len(content) == 1 and isinstance(content[0], str) else content or ""


def system_messages(text: str | None) -> list[Message]:
    return [Message("system", text)] if text else []
