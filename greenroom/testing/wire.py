"""The provider's side of the chat completions format."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from greenroom.base.results import Usage
from greenroom.base.scope import Scope
from greenroom.models.messages import Content, Image, Message, ToolCall
from greenroom.models.model import ModelReply, ModelRequest
from greenroom.testing.model import words
from greenroom.testing.replies import event
from greenroom.tools.tool import ToolSpec

Json = dict[str, Any]


def read_request(body: Json, headers: Mapping[str, str]) -> ModelRequest:
    """The scope never travels, so it is always the default one here."""
    functions = [tool["function"] for tool in body.get("tools", ())]
    return ModelRequest(
        scope=Scope(),
        agent=unquote(headers.get("x-greenroom-agent", "")),
        agent_path=unquote(headers.get("x-greenroom-agent-path", "")),
        messages=tuple(map(_read_message, body["messages"])),
        tools=tuple(
            ToolSpec(
                name=each["name"],
                description=each.get("description", ""),
                parameters=each.get("parameters", {}),
            )
            for each in functions
        ),
        model=body.get("model"),
        output_schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
    )


def completion(reply: ModelReply) -> Json:
    message = {"role": "assistant", "content": reply.message.text or None, **reply.message.extra}
    if reply.message.tool_calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in reply.message.tool_calls]
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return {
        **_envelope("chat.completion", reply.model),
        "choices": [choice],
        "usage": _usage(reply.usage),
    }


def events(reply: ModelReply) -> Iterator[bytes]:
    model = reply.model
    yield delta(model, {"role": "assistant", **reply.message.extra})
    for word in words(reply.message.text):
        yield delta(model, {"content": word})
    for index, call in enumerate(reply.message.tool_calls):
        half = len(call.arguments) // 2
        rest = {"function": {"arguments": call.arguments[half:]}}
        for part in (_call(call, call.arguments[:half]), rest):
            yield delta(model, {"tool_calls": [{"index": index, **part}]})
    yield delta(model, {}, reply.finish_reason)
    envelope = _envelope("chat.completion.chunk", model)
    yield event({**envelope, "choices": [], "usage": _usage(reply.usage)})
    yield b"data: [DONE]\n\n"


def delta(model: str, change: Json, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": change, "finish_reason": finish_reason}
    return event({**_envelope("chat.completion.chunk", model), "choices": [choice]})


def _envelope(kind: str, model: str) -> Json:
    return {"id": "chatcmpl-scripted", "object": kind, "created": 0, "model": model}


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _read_message(message: Json) -> Message:
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    )
    content = _read_content(message.get("content") or "")
    return Message(message["role"], content, calls, message.get("tool_call_id"))


def _read_content(content: str | list[Json]) -> Content:
    if isinstance(content, str):
        return content
    return tuple(part["text"] if "text" in part else Image(**part["image_url"]) for part in content)
