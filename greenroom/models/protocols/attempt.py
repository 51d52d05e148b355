"""An attempt is one request as it goes to one endpoint. The helpers here serve every protocol."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from greenroom.base.attachments import Attachment, File, base64_of
from greenroom.base.settings import ModelSettings
from greenroom.models.endpoint import Endpoint
from greenroom.models.failures import Failure
from greenroom.models.messages import Message, ToolCall
from greenroom.models.model import ModelRequest
from greenroom.models.refusals import Feature
from greenroom.tools.tool import ToolSpec

Json = dict[str, Any]

NO_REPLY = "[No reply.]"
"""Stands for an empty reply, which providers refuse to read back."""
NO_TEXT = "[Empty.]"
ANSWER = "final_result"
"""Names a typed answer's schema, or its tool."""
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
"""Tokens for each reasoning effort, on models that take no effort by name."""

_CACHED = "_encoded_json"
_RESERVED = frozenset({"contents", "input", "messages", "stream"})
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_PORTABLE_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_TEXT_TYPES = re.compile(r"text/.*|application/(.*\+)?(json|xml|(x-)?yaml|toml|sql)")


@dataclass(frozen=True, slots=True)
class OutputForm:
    """An output form is a schema for the provider to enforce, a tool, or a line in the prompt."""

    schema: Mapping[str, Any] | None = None
    tool: ToolSpec | None = None
    """A call to it becomes the reply's text."""
    is_forced: bool = False
    instruction: str = ""


@dataclass(slots=True, kw_only=True)
class Attempt:
    """An attempt holds all that a protocol needs to write a request and to read its reply."""

    request: ModelRequest
    endpoint: Endpoint
    protocol: str
    provider: str
    """The tag of this protocol and URL."""
    model: str
    given_settings: ModelSettings
    """The request's over the endpoint's."""
    settings: ModelSettings
    """The same, without those that were refused."""
    stop: tuple[str, ...]
    """Stop sequences that are not sent, so that the reply is cut at them here."""
    output: OutputForm
    refused: frozenset[Feature]
    is_streamed: bool

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return (*self.request.tools, self.output.tool) if self.output.tool else self.request.tools

    @property
    def owner(self) -> str:
        """The tag of the replies whose opaque parts are sent back."""
        return "" if "signatures" in self.refused else self.provider

    @property
    def system(self) -> str:
        """All the instructions, for a protocol that takes them apart from the conversation."""
        texts = [each.text for each in self.request.messages if each.role == "system"]
        return "\n\n".join(filter(None, [*texts, self.output.instruction]))

    def call_id(self, given: str | None) -> str:
        """Another provider's id may be too long for this one, or hold other characters."""
        is_portable = self.protocol == "chat" or _PORTABLE_ID.fullmatch(given or "")
        if is_portable and "call_ids" not in self.refused:
            return given or ""
        return hashlib.sha256(str(given).encode(errors="replace")).hexdigest()[:9]

    def encoded(self, message: Message, write: Callable[[Message, "Attempt"], list[Json]]) -> bytes:
        """Every turn sends the whole history, so each message keeps its last encoded form."""
        cached = message.__dict__.get(_CACHED)
        if cached is not None and cached[0] == self.provider and cached[1] == self.refused:
            kept: bytes = cached[2]
            return kept
        data = encode(write(message, self))[1:-1]
        if isinstance(message.content, str):  # An attachment would be held in memory twice.
            message.__dict__[_CACHED] = self.provider, self.refused, data
        return data

    def encoded_head(self, body: Json, write: Callable[[ToolSpec], Json]) -> bytes:
        """Return `body` and the tools, with the closing brace left off. A tool is encoded once."""
        tools, key = [], f"{_CACHED}_{self.protocol}"
        for tool in self.tools:
            if key not in tool.__dict__:
                tool.__dict__[key] = encode(write(tool))
            tools.append(tool.__dict__[key])
        tools += map(encode, body.pop("tools", ()))
        return encode(body)[:-1] + (b',"tools":[%b]' % b",".join(tools) if tools else b"")


def encode(value: Any) -> bytes:
    try:
        try:
            return to_json(value, inf_nan_mode="null")
        except ValueError:  # UTF-8 cannot hold a lone surrogate.
            text = json.dumps(value, ensure_ascii=False, default=to_jsonable_python)
            return text.encode(errors="replace")
    except ValueError as error:
        raise Failure("bad_request", f"the request cannot be written as JSON: {error}") from None


def with_extra_body(body: Json, extra: Mapping[str, Any], *, deep: bool = True) -> Json:
    """Merge the host's own fields in, and leave out every field that is `None`."""
    if extra:
        if clash := _RESERVED.intersection(extra):
            raise Failure("bad_request", f"extra_body may not set {', '.join(sorted(clash))}")
        own_tools = body.get("tools") or ()
        body = _merged(body, extra) if deep else {**body, **extra}
        if "tools" in extra:  # The provider's own tools, such as its web search.
            body["tools"] = [*own_tools, *(extra["tools"] or ())] or None
    return present(body)


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def content_of(message: Message) -> Iterator[str | Attachment]:
    """Yield a message's text and attachments. A text file becomes text, which every model reads."""
    for part in (message.content,) if isinstance(message.content, str) else message.content:
        is_text = isinstance(part, File) and _TEXT_TYPES.fullmatch(part.media_type)
        if isinstance(part, File) and is_text and (data := base64_of(part)) is not None:
            text = base64.b64decode(data).decode("utf-8-sig", errors="replace")
            yield f"[The file {part.name or part.media_type!r} holds:]\n{text}"
        else:
            yield part


def file_name(file: File) -> str:
    return file.name or f"file.{file.media_type.partition('/')[2]}"


def tool_name(call: ToolCall) -> str:
    """A model can make up a name that its own provider then refuses to read back."""
    return _NOT_IN_A_NAME.sub("_", call.name[:64]) or "_"


def append_turn(turns: list[Json], role: str, field: str, parts: list[Json]) -> None:
    """Add to the last turn if it has the same role, for protocols in which roles alternate."""
    if turns and turns[-1]["role"] == role:
        turns[-1][field] += parts
    else:
        turns.append({"role": role, field: parts})


def _merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    merged = dict(base)
    for name, value in extra.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        is_typed = is_nested and "type" in value  # Another type has other fields.
        merged[name] = present(_merged(base[name], value)) if is_nested and not is_typed else value
    return merged
