"""This is the provider's side of chat completions."""

from collections.abc import Iterator

from greenroom.base.attachments import Attachment, Image
from greenroom.base.results import Usage
from greenroom.models.messages import Message, ToolCall
from greenroom.models.model import ModelReply
from greenroom.testing.model import words
from greenroom.testing.replies import event
from greenroom.testing.wire.common import Json, halves, read_attachment, read_tools, thought_of


def read_request(body: Json) -> Json:
    functions = [tool["function"] for tool in body.get("tools", ()) if "function" in tool]
    return {
        "messages": tuple(map(_read_message, body["messages"])),
        "tools": read_tools(functions, "parameters"),
        "output_schema": body.get("response_format", {}).get("json_schema", {}).get("schema"),
    }


def whole(reply: ModelReply) -> Json:
    message = {"role": "assistant", "content": reply.message.text or None, **_fields(reply.message)}
    if reply.message.tool_calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in reply.message.tool_calls]
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    envelope = _envelope("chat.completion", reply.model)
    return {**envelope, "choices": [choice], "usage": _usage(reply.usage)}


def opening_events(reply: ModelReply) -> Iterator[bytes]:
    model = reply.model
    yield _delta(model, {"role": "assistant", **_fields(reply.message)})
    for word in words(reply.message.text):
        yield _delta(model, {"content": word})
    for index, call in enumerate(reply.message.tool_calls):
        first, rest = halves(call.arguments)
        for part in (_call(call, first), {"function": {"arguments": rest}}):
            yield _delta(model, {"tool_calls": [{"index": index, **part}]})


def closing_events(reply: ModelReply) -> Iterator[bytes]:
    yield _delta(reply.model, {}, reply.finish_reason)
    envelope = _envelope("chat.completion.chunk", reply.model)
    yield event({**envelope, "choices": [], "usage": _usage(reply.usage)})
    yield b"data: [DONE]\n\n"


def _fields(message: Message) -> Json:
    thought = thought_of(message)
    return {**({"reasoning_content": thought} if thought else {}), **message.extra}


def _delta(model: str, change: Json, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": change, "finish_reason": finish_reason}
    return event({**_envelope("chat.completion.chunk", model), "choices": [choice]})


def _envelope(kind: str, model: str) -> Json:
    return {"id": "chatcmpl-scripted", "object": kind, "created": 0, "model": model}


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def _usage(usage: Usage) -> Json:
    cache = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        **({} if usage.cost is None else {"cost": float(usage.cost)}),
    }


def _read_message(message: Json) -> Message:
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    )
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = tuple(_read_part(part) for part in content if part["type"] != "thinking")
    return Message(message["role"], content, calls, message.get("tool_call_id"))


def _read_part(part: Json) -> str | Attachment:
    if file := part.get("file"):
        return read_attachment(file["file_data"], file.get("filename"))
    if url := part.get("document_url"):
        return read_attachment(url)
    return str(part["text"]) if "text" in part else Image(**part["image_url"])
