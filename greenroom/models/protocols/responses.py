"""This module writes and reads OpenAI's Responses protocol, keeping no state with the provider."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from greenroom.base.attachments import Attachment, File, Image, base64_of, is_image
from greenroom.base.results import Usage
from greenroom.models.events import Listener
from greenroom.models.failures import Failure, reported_error
from greenroom.models.messages import Message, Part, ToolCall
from greenroom.models.model import Stream
from greenroom.models.protocols.attempt import (
    ANSWER,
    NO_REPLY,
    Attempt,
    Json,
    content_of,
    encode,
    file_name,
    present,
    tool_name,
    with_extra_body,
)
from greenroom.models.protocols.calls import PartialCall, as_text
from greenroom.models.protocols.reader import Piece, ReplyReader, Text, count, reported_cost
from greenroom.tools.tool import ToolSpec

_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_REASONING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


def write(attempt: Attempt) -> bytes:
    settings, output, refused = attempt.settings, attempt.output, attempt.refused
    body: Json = {
        "model": attempt.model,
        "instructions": attempt.system or None,
        "store": False,
        "include": None if "encrypted_reasoning" in refused else ["reasoning.encrypted_content"],
        "prompt_cache_key": None if "cache" in refused else _cache_key(attempt),
        "tool_choice": "required" if output.is_forced else None,
        "parallel_tool_calls": settings.parallel_tool_calls if attempt.tools else None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        # It refuses a limit under 16, which chat completions takes.
        "max_output_tokens": settings.max_output_tokens and max(settings.max_output_tokens, 16),
        "stream": attempt.is_streamed or None,
    }
    if effort := settings.reasoning_effort:
        is_summarised = effort != "none" and "reasoning_summary" not in refused
        body["reasoning"] = {"effort": effort} | ({"summary": "auto"} if is_summarised else {})
    if output.schema is not None:
        form = {"type": "json_schema", "name": ANSWER, "schema": output.schema, "strict": False}
        body["text"] = {"format": form}
    messages = (each for each in attempt.request.messages if each.role != "system")
    items = b",".join(attempt.encoded(message, _items) for message in messages)
    head = attempt.encoded_head(with_extra_body(body, settings.extra_body), _tool)
    return b'%b,"input":[%b]}' % (head, items)


def _cache_key(attempt: Attempt) -> str:
    """Requests with the same key go to the same cache. A digest names no tenant."""
    request = attempt.request
    names = encode([request.scope.tenant, request.scope.session, request.agent])
    return hashlib.sha256(names).hexdigest()[:32]


def _items(message: Message, attempt: Attempt) -> list[Json]:
    if message.role == "assistant":
        return _reply_items(message, attempt)
    content: Any = message.content
    if not isinstance(content, str):
        content = [_part(part) for part in content_of(message)]
    if message.role == "user":
        return [{"role": "user", "content": content}]
    call_id = attempt.call_id(message.call_id)
    return [{"type": "function_call_output", "call_id": call_id, "output": content}]


def _reply_items(message: Message, attempt: Attempt) -> list[Json]:
    items: list[Json] = []
    for piece, data in message.in_order(attempt.owner):
        if isinstance(piece, ToolCall):
            call = {"name": tool_name(piece), "arguments": piece.arguments}
            item = {**data, "type": "function_call", "call_id": attempt.call_id(piece.id), **call}
        else:
            item = _message_item(piece, data) if isinstance(piece, str) else dict(data)
        if "id" not in item:
            _drop_last_reasoning(items)
        items.append(item)
    _drop_last_reasoning(items)
    is_empty = not message.text.strip() and all(item.get("role") for item in items)
    return [{"role": "assistant", "content": NO_REPLY}] if is_empty else items


def _drop_last_reasoning(items: list[Json]) -> None:
    """Reasoning is refused without the item that it led to."""
    while items and items[-1].get("type") == "reasoning" and "id" in items[-1]:
        items.pop()


def _message_item(text: str, data: Mapping[str, Any]) -> Json:
    if "id" not in data:
        return present({"role": "assistant", "content": text, "phase": data.get("phase")})
    fields = dict(data)
    block = {"type": "output_text", "text": text, "annotations": fields.pop("annotations", [])}
    return {
        "status": "completed",
        **fields,
        "type": "message",
        "role": "assistant",
        "content": [block],
    }


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if not isinstance(part, File) or is_image(part):
        detail = part.detail if isinstance(part, Image) else "auto"
        return {"type": "input_image", "image_url": part.url, "detail": detail}
    if base64_of(part) is None:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": file_name(part), "file_data": part.url}


def _tool(tool: ToolSpec) -> Json:
    # A strict tool would make the model fill in every optional argument.
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described, "strict": False}


class Reader(ReplyReader):
    """This reads a response, whose events are only a preview of the finished items."""

    expects = "a response of the Responses API"

    def __init__(self, attempt: Attempt, stream: Stream | None, listener: Listener | None) -> None:
        super().__init__(attempt, stream, listener)
        self._finished: dict[object, Json] = {}
        self._calls: dict[object, PartialCall] = {}
        self._output: list[Json] | None = None

    @property
    def is_whole(self) -> bool:
        return self.done

    def _read(self, chunk: Json, data: bytes) -> None:
        kind = chunk.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._emit_text(chunk["delta"])
        elif kind in _REASONING:
            self._emit_reasoning(chunk["delta"])
        elif kind == "response.function_call_arguments.delta":
            if call := self._calls.get(chunk.get("output_index")):
                self._emit_arguments(call, chunk["delta"])
        elif kind == "response.output_item.added" and chunk["item"]["type"] == "function_call":
            self._calls[chunk.get("output_index")] = _call(chunk["item"])
        elif kind == "response.output_item.done":
            item = chunk["item"]
            self._finished[chunk.get("output_index"), item.get("id")] = item
        elif kind == "error":
            raise reported_error(chunk, data.decode())
        elif kind in _ENDS or kind is None:
            self._read_response(chunk if kind is None else chunk["response"])

    def _read_response(self, response: Json) -> None:
        if error := response.get("error"):
            raise reported_error(error, encode({"error": error}).decode())
        status = response.get("status")
        if status in ("failed", "cancelled"):
            raise Failure("server_error", f"the response's status is {status}")
        self._output = list(response.get("output") or () if self._finished else response["output"])
        self._model, self._usage = response.get("model"), dict(response.get("usage") or {})
        self.finish_reason, self.done = "stop", True
        if status in ("queued", "in_progress"):
            self.finish_reason = "queued"
        elif status == "incomplete":
            why = (response.get("incomplete_details") or {}).get("reason")
            self.finish_reason = "content_filter" if why == "content_filter" else "length"

    def _pieces(self) -> Iterator[Piece]:
        if self._output is None:
            raise Failure("connection_failed", "the stream ended before the reply did")
        # An item is taken from its own event, since the last one may encrypt reasoning anew.
        finished = list(self._finished.values())
        by_id = {item["id"]: item for item in finished if item.get("id")}
        listed = [by_id.get(item.get("id"), item) for item in self._output]
        for item in listed if len(listed) >= len(finished) else finished:
            if item["type"] == "function_call":
                yield _call(item)
            elif item["type"] == "message" and item.get("role", "assistant") == "assistant":
                yield self._text(item)
            elif item["type"] == "reasoning":  # Its status is refused as input.
                yield Part("reasoning", present({**item, "status": None}))
            else:
                yield Part("other", item)

    def _text(self, item: Json) -> Text:
        blocks = item.get("content") or []
        if any(block.get("type") == "refusal" for block in blocks):
            self.finish_reason = "content_filter"
        text = "".join(block.get("text") or block.get("refusal") or "" for block in blocks)
        notes = blocks[0].get("annotations") if len(blocks) == 1 else None
        fields = {name: item.get(name) for name in ("id", "phase", "status")}
        return Text(text, present({**fields, "annotations": notes or None}))

    def _read_usage(self, usage: Json) -> Usage:
        return Usage(
            1,
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "output_tokens_details", "reasoning_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            cost=reported_cost(usage),
        )


def _call(item: Json) -> PartialCall:
    standard = ("arguments", "call_id", "name", "status", "type")
    extra = present({name: value for name, value in item.items() if name not in standard})
    arguments = as_text(item.get("arguments"))
    return PartialCall(str(item.get("call_id") or ""), str(item["name"]), [arguments], extra)
