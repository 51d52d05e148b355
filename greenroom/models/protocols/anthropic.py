"""This module writes and reads Anthropic's Messages protocol."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from greenroom.base.attachments import VIEWABLE_TYPES, Attachment, File, base64_of, is_image
from greenroom.base.results import Usage
from greenroom.models.attachments import Unsendable
from greenroom.models.events import Listener
from greenroom.models.failures import Failure
from greenroom.models.messages import Message, Part, ToolCall
from greenroom.models.model import Stream
from greenroom.models.protocols.attempt import (
    NO_REPLY,
    NO_TEXT,
    THINKING_BUDGETS,
    Attempt,
    Json,
    append_turn,
    content_of,
    encode,
    present,
    tool_name,
    with_extra_body,
)
from greenroom.models.protocols.calls import PartialCall, as_text
from greenroom.models.protocols.reader import (
    Piece,
    ReplyReader,
    Text,
    count,
    read_exactly,
    reported_cost,
)

# The protocol needs a limit. Current models allow the first, and every model the second.
_MAX_TOKENS, _SAFE_MAX_TOKENS = 32_000, 4096
_LEAST_BUDGET = 1024
_CACHE = {"type": "ephemeral"}
_KINDS_OF_SCHEMA = frozenset({"$ref", "allOf", "anyOf", "const", "enum", "oneOf", "type"})
_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "pause_turn": "paused",
}


def write(attempt: Attempt) -> bytes:
    settings, refused = attempt.settings, attempt.refused
    default = _SAFE_MAX_TOKENS if "default_token_limit" in refused else _MAX_TOKENS
    limit = settings.max_output_tokens or default
    cache = None if "cache" in refused else settings.extra_body.get("cache_control", _CACHE)
    thinking, effort = _thinking(attempt, limit)
    form = attempt.output.schema and {
        "type": "json_schema",
        "schema": _closed(attempt.output.schema),
    }
    # The prompt has a mark of its own, so that all of an agent's conversations share it.
    system = present({"type": "text", "text": attempt.system, "cache_control": cache})
    body: Json = {
        "model": attempt.model,
        "max_tokens": limit,
        "system": [system] if attempt.system.strip() else None,
        "tools": [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": {"type": "object", **tool.parameters},
            }
            for tool in attempt.tools
        ]
        or None,
        "tool_choice": _tool_choice(attempt),
        "thinking": thinking,
        "output_config": present({"effort": effort, "format": form}) or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "stop_sequences": settings.stop,
        "cache_control": cache,
        "stream": attempt.is_streamed or None,
    }
    body, turns = with_extra_body(body, settings.extra_body), _turns(attempt)
    if "automatic_cache" in refused or cache is None:
        body.pop("cache_control", None)
        if cache is not None and turns and turns[-1]["role"] == "user":
            turns[-1]["content"][-1]["cache_control"] = cache
    return encode({**body, "messages": turns})


def can_enforce(schema: Any) -> bool:
    """Anthropic enforces only objects with fixed fields, and would leave a mapping empty."""
    if isinstance(schema, Mapping):
        is_open = schema.get("additionalProperties", "properties" not in schema) is not False
        if (schema.get("type") == "object" and is_open) or "prefixItems" in schema:
            return False
        fields = schema.get("properties") if schema.get("type") == "object" else None
        if fields and not all(_KINDS_OF_SCHEMA.intersection(each) for each in fields.values()):
            return False  # A field that may hold anything.
        return schema.get("items") != {} and can_enforce(list(schema.values()))
    return not isinstance(schema, list) or all(map(can_enforce, schema))


def _closed(schema: Mapping[str, Any]) -> Json:
    """The SDK moves the keywords that are not enforced into descriptions."""
    import anthropic

    try:
        return dict(anthropic.transform_schema(from_json(encode(schema))))
    except ValueError:
        return dict(schema)  # The provider's refusal then leads to another form.


def _thinking(attempt: Attempt, limit: int) -> tuple[Json | None, str | None]:
    """Return the `thinking` field, and the effort for a model that takes one by name."""
    effort, refused = attempt.settings.reasoning_effort, attempt.refused
    if effort is None or "thinking_this_turn" in refused:
        return None, None
    if effort == "none":
        return {"type": "disabled"}, None
    if "effort_level" not in refused:
        display = None if "reasoning_summary" in refused else "summarized"
        return present({"type": "adaptive", "display": display}), effort.replace("minimal", "low")
    budget = min(THINKING_BUDGETS.get(effort, 24_576), limit * 3 // 4)
    return ({"type": "enabled", "budget_tokens": budget} if budget >= _LEAST_BUDGET else None), None


def _tool_choice(attempt: Attempt) -> Json | None:
    is_serial = attempt.settings.parallel_tool_calls is False and bool(attempt.tools)
    if not (is_serial or attempt.output.is_forced):
        return None
    kind = "any" if attempt.output.is_forced else "auto"
    return present({"type": kind, "disable_parallel_tool_use": is_serial or None})


def _turns(attempt: Attempt) -> list[Json]:
    turns: list[Json] = []
    for message in attempt.request.messages:
        if message.role == "assistant":
            blocks = list(_reply_blocks(message, attempt))
            if all(block["type"].endswith("thinking") for block in blocks):
                blocks.append({"type": "text", "text": NO_REPLY})
            append_turn(turns, "assistant", "content", blocks)
        elif message.role != "system":
            parts = (each for each in content_of(message) if not _is_blank(each))
            blocks = [_block(part) for part in parts] or [{"type": "text", "text": NO_TEXT}]
            if message.role == "tool":
                result = {"type": "tool_result", "tool_use_id": attempt.call_id(message.call_id)}
                failed = {"is_error": True} if message.text.startswith("Error: ") else {}
                blocks = [{**result, "content": blocks, **failed}]
            append_turn(turns, "user", "content", blocks)
    return turns


def _reply_blocks(message: Message, attempt: Attempt) -> Iterator[Json]:
    spaces = ""  # A block of white space alone is refused, so it joins the next.
    for piece, data in message.in_order(attempt.owner):
        if isinstance(piece, ToolCall):
            call = {"name": tool_name(piece), "input": from_json(piece.arguments)}
            yield {**data, "type": "tool_use", "id": attempt.call_id(piece.id), **call}
        elif isinstance(piece, Part):
            if data.get("type") != "thinking" or data.get("signature") or message.tool_calls:
                yield dict(data)  # Thinking that was cut off has no signature.
        elif piece.strip():
            yield {**data, "type": "text", "text": spaces + piece}
            spaces = ""
        else:
            spaces += piece


def _is_blank(part: str | Attachment) -> bool:
    return isinstance(part, str) and not part.strip()


def _block(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data, media_type = base64_of(part), part.media_type
    source = {"type": "base64", "media_type": media_type, "data": data}
    source = {"type": "url", "url": part.url} if data is None else source
    if is_image(part) and (data is None or media_type in VIEWABLE_TYPES):
        return {"type": "image", "source": source}
    if isinstance(part, File) and media_type == "application/pdf":
        return present({"type": "document", "source": source, "title": part.name})
    raise Unsendable(part)


@dataclass(slots=True)
class _Block:
    """A block as it started, and the pieces of its fields that have arrived since."""

    fields: Json
    call: PartialCall | None = None
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def finish(self) -> Piece:
        fields = dict(self.fields)
        for name, pieces in self.pieces.items():
            fields[name] = (fields.get(name) or "") + "".join(pieces)
        kind, arguments = fields["type"], fields.pop("partial_json", "")
        if self.call is not None:
            self.call.pieces = self.pieces["partial_json"] if arguments else self.call.pieces
            return self.call
        if kind == "text":
            return Text(fields["text"], present({"citations": fields.get("citations") or None}))
        if arguments:  # Of a tool that the provider runs.
            fields["input"] = from_json(arguments, allow_partial=True)
        return Part("reasoning" if kind.endswith("thinking") else "other", fields)


class Reader(ReplyReader):
    """This reads a message, which is a list of content blocks."""

    expects = "a message of Anthropic's Messages API"

    def __init__(self, attempt: Attempt, stream: Stream | None, listener: Listener | None) -> None:
        super().__init__(attempt, stream, listener)
        self._blocks: dict[int, _Block] = {}

    def _read(self, chunk: Json, data: bytes) -> None:
        kind = chunk.get("type")
        if kind == "content_block_delta":
            self._read_delta(self._blocks[chunk["index"]], chunk["delta"])
        elif kind == "content_block_start":
            self._start(chunk["index"], read_exactly(data)["content_block"])
        elif kind == "message_delta":
            self._read_end(chunk["delta"], chunk.get("usage"))
        elif kind == "message_stop":
            self.done = True
        elif kind == "message_start" or not self._is_in_events:
            message = read_exactly(data) if b'"tool_use"' in data else chunk
            message = message["message"] if kind == "message_start" else message
            self._model = message.get("model")
            for index, block in enumerate(message["content"]):
                self._start(index, block)
            self._read_end(message, message.get("usage"))

    def _start(self, index: int, fields: Json) -> None:
        block = self._blocks[index] = _Block(fields)
        if fields["type"] == "tool_use":
            standard = ("id", "input", "name", "type")
            extra = present({key: value for key, value in fields.items() if key not in standard})
            given = [as_text(fields.get("input") or None)]
            block.call = PartialCall(str(fields.get("id") or ""), str(fields["name"]), given, extra)

    def _read_delta(self, block: _Block, delta: Json) -> None:
        if delta["type"] == "citations_delta":
            block.fields["citations"] = [*(block.fields.get("citations") or ()), delta["citation"]]
            return
        for name, piece in delta.items():
            if name != "type" and isinstance(piece, str):
                block.pieces.setdefault(name, []).append(piece)
        self._emit_text(delta.get("text", ""))
        self._emit_reasoning(delta.get("thinking"))
        if block.call is not None:
            self._emit_arguments(block.call, delta.get("partial_json", ""))

    def _read_end(self, fields: Json, usage: Json | None) -> None:
        self._usage |= present(usage or {})
        if reason := fields.get("stop_reason"):
            self.finish_reason = _FINISH_REASONS.get(reason, "stop")

    def _pieces(self) -> Iterator[Piece]:
        if self._is_in_events and self.finish_reason is None:
            raise Failure("connection_failed", "the stream ended before the reply did")
        return (block.finish() for block in self._blocks.values())

    def _read_usage(self, usage: Json) -> Usage:
        cached = count(usage, "cache_read_input_tokens")
        stored = count(usage, "cache_creation_input_tokens")
        return Usage(
            1,
            count(usage, "input_tokens") + cached + stored,
            count(usage, "output_tokens"),
            cached,
            count(usage, "output_tokens_details", "thinking_tokens"),
            cache_write_tokens=stored,
            cost=reported_cost(usage),
        )
