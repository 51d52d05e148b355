"""A small model often writes a tool call into its reply's text, where no server finds it."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from greenroom import Message, ModelReply, ModelRequest, ToolCall

Proceed = Callable[[ModelRequest], Awaitable[ModelReply]]
"""The rest of the way to the model, as `Middleware.around_model` is given it."""

_START = re.compile(r'\{\s*"(name|subagent_type)"\s*:')


def written_call(request: ModelRequest, reply: ModelReply) -> tuple[str, dict[str, Any]] | None:
    """Return the name and arguments of the first offered tool that the text calls, as JSON."""
    text, offered = reply.message.text[:20_000], [spec.name for spec in request.tools]
    for start in list(_START.finditer(text))[:20]:
        try:
            # A query in such a call often has real line breaks.
            found, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        is_task = start[1] == "subagent_type"
        name, arguments = ("task", found) if is_task else (found["name"], found.get("arguments"))
        if name in delegates_in(request) and isinstance(arguments, dict):  # Taken for a tool.
            name, arguments = "task", {**arguments, "subagent_type": name}
        if name in offered and isinstance(arguments, dict):
            return name, arguments
    return None


def calling(reply: ModelReply, call_id: str, tool: str, arguments: dict[str, Any]) -> ModelReply:
    """Return the reply as if it had ended in this call, which is then run and recorded as usual."""
    call = ToolCall(call_id, tool, json.dumps(arguments, ensure_ascii=False))
    message = replace(reply.message, tool_calls=(call,))
    return replace(reply, message=message, finish_reason="tool_calls")


def turn_start(messages: Sequence[Message]) -> int:
    """Return the index of the user's last message."""
    return max((n for n, message in enumerate(messages) if message.role == "user"), default=0)


def delegates_in(request: ModelRequest) -> list[str]:
    """Return the names of the agents that the request's `task` tool offers."""
    task = next((spec for spec in request.tools if spec.name == "task"), None)
    return list(task.parameters["properties"]["subagent_type"]["enum"]) if task else []
