"""This is the provider's side of Gemini's generateContent protocol."""

import json
from collections.abc import Iterator

from greenroom.base.attachments import Attachment
from greenroom.models.messages import Message, ToolCall
from greenroom.models.model import ModelReply
from greenroom.testing.model import words
from greenroom.testing.replies import event
from greenroom.testing.wire.common import (
    Json,
    as_content,
    read_attachment,
    read_tools,
    signature,
    system_messages,
    thought_of,
)

_FINISH_REASONS = {
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "malformed_call": "MALFORMED_FUNCTION_CALL",
}


def read_request(body: Json) -> Json:
    instructions = body.get("systemInstruction", {}).get("parts", ())
    messages = system_messages("".join(part["text"] for part in instructions))
    for turn in body["contents"]:
        parts = turn["parts"]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        for result in results:
            text = result["response"].get("output", json.dumps(result["response"]))
            messages.append(Message("tool", text, call_id=result.get("id")))
        calls = tuple(
            ToolCall(call.get("id", ""), call["name"], json.dumps(call["args"], ensure_ascii=False))
            for part in parts
            if (call := part.get("functionCall"))
        )
        content = as_content(filter(None, map(_read_part, parts)))
        if content or calls:
            role = turn.get("role")
            messages.append(Message("assistant" if role == "model" else "user", content, calls))
    functions = [f for tool in body.get("tools", ()) for f in tool.get("functionDeclarations", ())]
    return {
        "messages": tuple(messages),
        "tools": read_tools(functions, "parametersJsonSchema"),
        "output_schema": body.get("generationConfig", {}).get("responseJsonSchema"),
    }


def whole(reply: ModelReply) -> Json:
    return _ended(reply, _parts(reply.message, [reply.message.text]))


def opening_events(reply: ModelReply) -> Iterator[bytes]:
    for part in _parts(reply.message, words(reply.message.text)):
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
        yield event({"candidates": [candidate], "modelVersion": reply.model})


def closing_events(reply: ModelReply) -> Iterator[bytes]:
    yield event(_ended(reply, [{"text": ""}]))


def _ended(reply: ModelReply, parts: list[Json]) -> Json:
    usage, reason = reply.usage, _FINISH_REASONS.get(reply.finish_reason, "STOP")
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "modelVersion": reply.model,
        "usageMetadata": {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens,
            "totalTokenCount": usage.total_tokens,
        },
    }


def _parts(message: Message, texts: list[str]) -> list[Json]:
    calls: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": json.loads(call.arguments)}}
        for call in message.tool_calls
    ]
    parts = [*({"text": text} for text in texts if text), *calls]
    if not (thought := thought_of(message)):
        return parts
    for signed in calls[:1] or parts[-1:]:
        signed["thoughtSignature"] = signature(thought)
    return [{"text": thought, "thought": True}, *parts]


def _read_part(part: Json) -> str | Attachment | None:
    if inline := part.get("inlineData"):
        return read_attachment(f"data:{inline['mimeType']};base64,{inline['data']}")
    if linked := part.get("fileData"):
        return read_attachment(linked["fileUri"], media_type=linked["mimeType"])
    return None if part.get("thought") else part.get("text")
