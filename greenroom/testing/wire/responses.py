"""This is the provider's side of OpenAI's Responses protocol."""

from collections.abc import Iterator

from greenroom.base.attachments import Attachment, Image
from greenroom.models.messages import Content, Message, ToolCall
from greenroom.models.model import ModelReply
from greenroom.testing.model import words
from greenroom.testing.replies import event
from greenroom.testing.wire.common import (
    Json,
    as_content,
    halves,
    read_attachment,
    read_tools,
    signature,
    system_messages,
    thought_of,
)

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def read_request(body: Json) -> Json:
    messages, given = system_messages(body.get("instructions")), body["input"]
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in items:
        kind = item.get("type", "message")
        if kind == "message":
            messages.append(Message(item["role"], _read_content(item["content"])))
        elif kind == "function_call_output":
            messages.append(Message("tool", _read_content(item["output"]), call_id=item["call_id"]))
        elif kind == "function_call":
            is_open = messages and messages[-1].role == "assistant"
            said = messages.pop() if is_open else Message("assistant")
            call = ToolCall(item["call_id"], item["name"], item["arguments"])
            messages.append(Message("assistant", said.content, (*said.tool_calls, call)))
    return {
        "messages": tuple(messages),
        "tools": read_tools(body.get("tools", ()), "parameters"),
        "output_schema": body.get("text", {}).get("format", {}).get("schema"),
    }


def whole(reply: ModelReply) -> Json:
    usage, why = reply.usage, _INCOMPLETE.get(reply.finish_reason)
    cache = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 0,
        "model": reply.model,
        "status": "incomplete" if why else "completed",
        "incomplete_details": why and {"reason": why},
        "output": list(_items(reply.message)),
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": cache,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.total_tokens,
            **({} if usage.cost is None else {"cost": float(usage.cost)}),
        },
    }


def opening_events(reply: ModelReply) -> Iterator[bytes]:
    begun: Json = whole(reply) | {"status": "in_progress", "output": [], "usage": None}
    yield event({"type": "response.created", "response": begun})
    for index, item in enumerate(_items(reply.message)):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "function_call":
            name, empty, pieces = (
                "function_call_arguments",
                {"arguments": ""},
                [*halves(item["arguments"])],
            )
        elif item["type"] == "message":
            name, empty, pieces = "output_text", {}, words(reply.message.text)
        else:
            name, empty, pieces = "reasoning_summary_text", {}, words(thought_of(reply.message))
        started: Json = {
            key: [] if isinstance(value, list) else value for key, value in item.items()
        }
        yield event({"type": "response.output_item.added", **place, "item": started | empty})
        for piece in pieces:
            yield event({"type": f"response.{name}.delta", **place, "delta": piece})
        yield event({"type": "response.output_item.done", **place, "item": item})


def closing_events(reply: ModelReply) -> Iterator[bytes]:
    response = whole(reply)
    yield event({"type": f"response.{response['status']}", "response": response})


def _items(message: Message) -> Iterator[Json]:
    if thought := thought_of(message):
        summary = [{"type": "summary_text", "text": thought}]
        sealed = signature(thought)
        yield {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": sealed}
    if message.text:
        content = [{"type": "output_text", "text": message.text, "annotations": []}]
        said = {"role": "assistant", "status": "completed", "content": content}
        yield {"type": "message", "id": "msg_1", **said}
    for call in message.tool_calls:
        named = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        yield {"type": "function_call", "id": f"fc_{call.id}", "status": "completed", **named}


def _read_content(content: str | list[Json]) -> Content:
    return content if isinstance(content, str) else as_content(map(_read_part, content))


def _read_part(part: Json) -> str | Attachment:
    if part["type"] == "input_image":
        return Image(part["image_url"], part.get("detail", "auto"))
    if part["type"] == "input_file":
        return read_attachment(part.get("file_data") or part["file_url"], part.get("filename"))
    return str(part["text"])
