"""This is the provider's side of Anthropic's Messages protocol."""

import json
from collections.abc import Iterator

from greenroom.base.attachments import Attachment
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

_STOP_REASONS = {
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
    "paused": "pause_turn",
}


def read_request(body: Json) -> Json:
    messages = system_messages(Message("system", _read_content(body.get("system", ""))).text)
    for turn in body["messages"]:
        blocks = [] if isinstance(turn["content"], str) else turn["content"]
        messages += [
            Message("tool", _read_content(block.get("content", "")), call_id=block["tool_use_id"])
            for block in blocks
            if block["type"] == "tool_result"
        ]
        calls = tuple(
            ToolCall(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))
            for block in blocks
            if block["type"] == "tool_use"
        )
        if (content := _read_content(turn["content"])) or calls:
            messages.append(Message(turn["role"], content, calls))
    return {
        "messages": tuple(messages),
        "tools": read_tools(body.get("tools", ()), "input_schema"),
        "output_schema": body.get("output_config", {}).get("format", {}).get("schema"),
    }


def whole(reply: ModelReply) -> Json:
    usage = reply.usage
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [block for block, _, _ in _blocks(reply.message)],
        "stop_reason": _STOP_REASONS.get(reply.finish_reason, "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
        },
    }


def opening_events(reply: ModelReply) -> Iterator[bytes]:
    message = whole(reply)
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield event({"type": "message_start", "message": message | begun})
    for index, (block, empty, deltas) in enumerate(_blocks(reply.message)):
        yield event({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield event({"type": "content_block_delta", "index": index, "delta": delta})
        yield event({"type": "content_block_stop", "index": index})


def closing_events(reply: ModelReply) -> Iterator[bytes]:
    delta, usage = {"stop_reason": whole(reply)["stop_reason"]}, reply.usage.output_tokens
    yield event({"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage}})
    yield event({"type": "message_stop"})


def _blocks(message: Message) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Yield each block, the fields that a stream starts it with, and the deltas that fill them."""
    if thought := thought_of(message):
        signed = {"signature": signature(thought)}
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(thought)]
        block = {"type": "thinking", "thinking": thought, **signed}
        empty = {"thinking": "", "signature": ""}
        yield block, empty, [*deltas, {"type": "signature_delta", **signed}]
    if text := message.text:
        deltas = [{"type": "text_delta", "text": word} for word in words(text)]
        yield {"type": "text", "text": text}, {"text": ""}, deltas
    for call in message.tool_calls:
        used = {"id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(call.arguments)]
        yield {"type": "tool_use", **used}, {"input": {}}, deltas


def _read_content(content: str | list[Json]) -> Content:
    if isinstance(content, str):
        return content
    shown = (block for block in content if block["type"] in ("text", "image", "document"))
    return as_content(map(_read_block, shown))


def _read_block(block: Json) -> str | Attachment:
    if block["type"] == "text":
        return str(block["text"])
    source = block["source"]
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    media_type = "application/pdf" if block["type"] == "document" else ""
    return read_attachment(url, block.get("title"), media_type)
