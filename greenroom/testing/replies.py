"""These are the replies and faults that a script can hold."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY
from greenroom.models.messages import Message
from greenroom.models.model import ModelReply, ModelRequest

# For each kind of error: the status and the code with which a provider reports it.
_PROVIDER_ERRORS = {
    "bad_request": (400, "invalid_value"),
    "context_overflow": (400, "context_length_exceeded"),
    "model_not_found": (404, "model_not_found"),
    "model_timeout": (408, "timeout"),
    "quota_exceeded": (429, "insufficient_quota"),
    "rate_limited": (429, "rate_limit_exceeded"),
    "server_error": (500, "server_error"),
    "unauthorized": (401, "invalid_api_key"),
}


@dataclass(frozen=True, slots=True)
class Call:
    """This is a scripted tool call, as `call` makes it."""

    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Thought:
    """This is scripted reasoning, as `think` makes it."""

    text: str


@dataclass(frozen=True, slots=True)
class Refusal:
    """This is a provider's error response, as `fail` makes it."""

    status: int
    body: str
    retry_after: float | None


@dataclass(frozen=True, slots=True)
class Broken:
    """This is a reply that never ends, as `cut` and `stall` make it."""

    how: Literal["cut", "stall"]
    text: str


@dataclass(frozen=True, slots=True)
class Raw:
    """These are the exact bytes of a response, as `raw` makes them."""

    chunks: tuple[bytes, ...]
    status: int
    headers: Mapping[str, str]


Fault: TypeAlias = Refusal | Broken | Raw
Answer: TypeAlias = (
    str
    | Call
    | Sequence[str | Call | Thought]
    | Mapping[str, Any]
    | BaseModel
    | Message
    | ModelReply
)
Reply: TypeAlias = "Answer | Fault | Callable[[ModelRequest], Reply | Awaitable[Reply]]"


def call(tool: str, /, **arguments: Any) -> Call:
    """The model calls a tool."""
    return Call(tool, json.dumps(to_jsonable_python(arguments), ensure_ascii=False))


def think(text: str) -> Thought:
    """The model reasons first, as in `[think("It is late."), "Sorry."]`."""
    return Thought(text)


def fail(
    error: int | str = 500, message: str = "scripted failure", *, retry_after: float | None = None
) -> Refusal:
    """The provider refuses, with an HTTP status or a kind of error such as "context_overflow"."""
    if isinstance(error, int) and 400 <= error < 600:
        status, code = error, None
    elif isinstance(error, str) and error in _PROVIDER_ERRORS:
        status, code = _PROVIDER_ERRORS[error]
    else:
        raise InvalidInput(
            f"fail() takes a status of 400 to 599 or one of {list(_PROVIDER_ERRORS)}, not {error!r}"
        )
    return Refusal(status, json.dumps({"error": {"message": message, "code": code}}), retry_after)


def cut(text: str = "") -> Broken:
    """The model writes `text`, and the connection drops."""
    return Broken("cut", text)


def stall(text: str = "") -> Broken:
    """The model writes `text`, and then nothing until the caller gives up."""
    return Broken("stall", text)


def raw(
    *chunks: str | bytes | Mapping[str, Any], status: int = 200, headers: Mapping[str, str] = EMPTY
) -> Raw:
    """`ScriptedServer` sends exactly these chunks. A mapping becomes one server-sent event."""
    encoded = (event(chunk) if isinstance(chunk, Mapping) else chunk for chunk in chunks)
    return Raw(tuple(c.encode() if isinstance(c, str) else c for c in encoded), status, headers)


def event(data: Mapping[str, Any]) -> bytes:
    """Write one server-sent event, named by its type if it has one."""
    name = f"event: {data['type']}\n" if isinstance(data.get("type"), str) else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
