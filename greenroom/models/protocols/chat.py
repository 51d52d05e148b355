"""This module writes and reads chat completions, which nearly every provider speaks."""

from collections.abc import Iterator
from typing import Any

from greenroom.base.attachments import Attachment, File, Image, base64_of, is_image
from greenroom.base.results import Usage
from greenroom.models.attachments import Unsendable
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
    tool_name,
    with_extra_body,
)
from greenroom.models.protocols.calls import ChatCalls
from greenroom.models.protocols.reader import (
    Piece,
    ReplyReader,
    Text,
    count,
    read_exactly,
    reported_cost,
)
from greenroom.tools.tool import ToolSpec

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NOT_SENT_BACK = frozenset(
    {"annotations", "audio", "channel", "executed_tools", "function_call", "index", "name", "role"}
)
_WRITTEN_IN_PIECES = ("reasoning", "refusal", "thinking")
_FINISH_REASONS = {"model_length": "length", "max_tokens": "length", "function_call": "stop"}


def write(attempt: Attempt) -> bytes:
    settings, output, refused = attempt.settings, attempt.output, attempt.refused
    tools, limit = attempt.tools, attempt.endpoint.max_tokens_field
    body: Json = {
        "model": attempt.model,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        _OTHER_NAME[limit] if "token_limit_name" in refused else limit: settings.max_output_tokens,
        "seed": settings.seed,
        "stop": settings.stop,
        "reasoning_effort": settings.reasoning_effort,
        # Providers refuse this one in a request without tools.
        "parallel_tool_calls": settings.parallel_tool_calls if tools else None,
    }
    if output.schema is not None:
        schema = {"name": ANSWER, "schema": output.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if output.is_forced:
        body["tool_choice"] = "required"
    if attempt.is_streamed:
        body["stream"] = True
        body["stream_options"] = None if "stream_options" in refused else {"include_usage": True}
    if "other_protocol" in refused and "protocol" in refused:
        body["reasoning_effort"] = settings.reasoning_effort or "none"
    is_routed_claude = attempt.model.startswith("anthropic/") and "cache" not in refused
    if is_routed_claude and attempt.endpoint.base_url.startswith("https://openrouter.ai/"):
        body["cache_control"] = {"type": "ephemeral"}
    body = with_extra_body(body, settings.extra_body, deep=False)
    body.setdefault("model", None)
    return b'%b,"messages":[%b]}' % (
        attempt.encoded_head(body, _tool),
        b",".join(_messages(attempt)),
    )


def _messages(attempt: Attempt) -> Iterator[bytes]:
    messages = attempt.request.messages
    if attempt.output.instruction:  # Many templates take a system message only at the start.
        others = (each for each in messages if each.role != "system")
        messages = (Message("system", attempt.system), *others)
    attached: list[str | Attachment] = []
    for message in messages:
        if attached and message.role != "tool":
            yield _after_results(attached, attempt)
            attached = []
        yield attempt.encoded(message, _message)
        if message.role == "tool" and type(message.content) is not str:
            held = [part for part in content_of(message) if not isinstance(part, str)]
            title = f"The attachments of the result of call {attempt.call_id(message.call_id)}:"
            attached += [title, *held] if held else []
    if attached:
        yield _after_results(attached, attempt)


def _after_results(attached: list[str | Attachment], attempt: Attempt) -> bytes:
    """A tool's message can hold only text, so its attachments follow in one of the user's."""
    between = [{"role": "assistant", "content": "OK"}] * ("user_after_tool" in attempt.refused)
    shown = {"role": "user", "content": [_part(part, attempt) for part in attached]}
    return encode([*between, shown])[1:-1]


def _message(message: Message, attempt: Attempt) -> list[Json]:
    # A message without a tag is the host's own, or was stored before replies had tags.
    is_own = message.provider in (None, attempt.provider)
    is_own = is_own and attempt.refused.isdisjoint(("signatures", "provider_fields"))
    content: Any = message.content
    if message.role == "tool" and not isinstance(content, str):
        content = "\n".join(part for part in content_of(message) if isinstance(part, str))
    elif not isinstance(content, str):
        content = [_part(part, attempt) for part in content_of(message)]
    elif message.parts and is_own:
        ordered = message.in_order(attempt.provider)
        blocks = (
            _part(each, attempt) if isinstance(each, str) else data
            for each, data in ordered
            if not isinstance(each, ToolCall)
        )
        content = list(blocks)
    wire = {**(message.extra if is_own else {}), "role": message.role, "content": content}
    if message.tool_calls:
        wire["content"] = content or None
        wire["tool_calls"] = [_call(call, attempt, is_own) for call in message.tool_calls]
        if "unsigned_calls" in attempt.refused:
            wire["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        if "calls_without_reasoning" in attempt.refused:
            wire.setdefault("reasoning_content", "")
    elif message.role == "assistant" and not (message.text.strip() or message.attachments):
        wire["content"] = NO_REPLY
    if message.call_id is not None:
        wire["tool_call_id"] = attempt.call_id(message.call_id)
    return [wire]


def _part(part: str | Attachment, attempt: Attempt) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, File) or is_image(part):
        detail = part.detail if isinstance(part, Image) else "auto"
        return {"type": "image_url", "image_url": {"url": part.url, "detail": detail}}
    if "file_part" in attempt.refused:
        return {"type": "document_url", "document_url": part.url}
    if base64_of(part) is None and part.media_type != "application/pdf":
        raise Unsendable(part)
    return {"type": "file", "file": {"filename": file_name(part), "file_data": part.url}}


def _call(call: ToolCall, attempt: Attempt, is_own: bool) -> Json:
    function = {"name": tool_name(call), "arguments": call.arguments}
    extra = call.extra if is_own else {}
    return {**extra, "id": attempt.call_id(call.id), "type": "function", "function": function}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


class Reader(ReplyReader):
    """This reads a chat completion, in any of the dialects that providers have."""

    expects = "a chat completion"

    def __init__(self, attempt: Attempt, stream: Stream | None, listener: Listener | None) -> None:
        super().__init__(attempt, stream, listener)
        self._thinking: list[str] = []
        self._calls = ChatCalls()
        self._fields: Json = {}
        self._field_texts: dict[str, list[str]] = {}
        self._has_choice = False

    @property
    def is_whole(self) -> bool:
        return self.done or (self.finish_reason is not None and bool(self._usage))

    def _read(self, chunk: Json, data: bytes) -> None:
        if usage := chunk.get("usage") or ("x_groq" in chunk and chunk["x_groq"].get("usage")):
            self._usage = dict(usage)
        self._model = chunk.get("model") or self._model
        choices = chunk.get("choices")
        if not choices or choices[0].get("index"):
            return
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            self.finish_reason = _FINISH_REASONS.get(reason) or str(reason)
            if error := choice.get("error"):  # A router's provider failed in the middle.
                raise reported_error(error, encode({"error": error}).decode())
        change = choice.get("delta")
        if change and len(change) == 1 and type(text := change.get("content")) is str:
            self._has_choice = True  # Nearly every chunk of a stream ends here.
            if text:
                self._unsent.append(text)
        elif change is not None:
            self._read_change(change, data, "delta")
        elif choice.get("message") is not None:
            self._read_change(choice["message"], data, "message")

    def _read_change(self, change: Json, data: bytes, source: str) -> None:
        self._has_choice = True
        is_whole = source == "message"
        for key, value in change.items():
            if value is None or key in _NOT_SENT_BACK:
                continue
            if is_whole and value and self._is_in_events:
                self._forget(key)
            if key == "content":
                self._read_content(value)
            elif key == "tool_calls":
                if any(
                    type((each.get("function") or {}).get("arguments")) is dict for each in value
                ):
                    value = read_exactly(data)["choices"][0][source][key]
                for fragment in value:
                    self._emit_arguments(*self._calls.add(fragment, whole=is_whole))
            else:
                self._read_field(key, value)

    def _forget(self, key: str) -> None:
        """A stream may close with the whole message, which replaces its pieces."""
        if key == "content":
            self.retract()
            self._written, self._thinking = [], []
        elif key == "tool_calls":
            self._calls = ChatCalls()
        self._fields.pop(key, None)
        self._field_texts.pop(key, None)

    def _read_content(self, content: str | list[Json]) -> None:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block.get("type") == "text":
                self._emit_text(block["text"])
            elif block.get("type") == "thinking":  # Mistral's.
                thought = block.get("thinking") or ""
                text = (
                    thought
                    if isinstance(thought, str)
                    else "".join(t.get("text", "") for t in thought)
                )
                self._thinking.append(text)
                self._emit_reasoning(text)

    def _read_field(self, key: str, value: Any) -> None:
        if isinstance(value, str) and key.startswith(_WRITTEN_IN_PIECES):
            self._field_texts.setdefault(key, []).append(value)
            # Some servers send the same reasoning under two names.
            if key == next((name for name in self._field_texts if name != "refusal"), None):
                self._emit_reasoning(value)
        elif isinstance(value, list):
            self._fields.setdefault(key, []).extend(value)
        else:
            self._fields[key] = value

    def _pieces(self) -> Iterator[Piece]:
        if not self._has_choice:
            raise Failure("bad_response", "the reply has no choices")
        if self.finish_reason in ("error", "insufficient_system_resource"):
            raise Failure("server_error", "the reply ended in an error")
        if thought := "".join(self._thinking):
            thinking = [{"type": "text", "text": thought}]
            yield Part("reasoning", {"type": "thinking", "thinking": thinking})
        if refusal := "".join(self._field_texts.pop("refusal", ())):
            self.finish_reason = "content_filter"
        yield Text("".join(self._written) or refusal)
        yield from self._calls.all

    def _extra(self) -> Json:
        if not (self._fields or self._field_texts):
            return self._fields
        extra: Json = self._fields | {
            key: "".join(parts) for key, parts in self._field_texts.items()
        }
        if self._is_in_events and isinstance(extra.get("reasoning_details"), list):
            extra["reasoning_details"] = _joined_details(extra["reasoning_details"])
        return extra

    def _read_usage(self, usage: Json) -> Usage:
        read, written = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
        if read and (rest := count(usage, "total_tokens") - read - written) > 0:
            # This provider counts reasoning beside the output, or only in the total.
            written, reasoning = written + rest, reasoning or rest
        cached = (
            count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens")
            or count(usage, "cached_tokens")
            or count(usage, "num_cached_tokens")
        )
        stored = count(usage, "prompt_tokens_details", "cache_write_tokens")
        stored = stored or count(usage, "cache_creation_input_tokens")
        cost = reported_cost(usage)
        return Usage(1, read, written, cached, reasoning, cache_write_tokens=stored, cost=cost)


def _joined_details(pieces: list[Json]) -> list[Json]:
    """OpenRouter streams each block of reasoning in pieces, and takes it back only whole."""
    groups: list[list[Json]] = []
    for piece in pieces:
        last = groups[-1][-1] if groups else {}
        is_text = piece.get("type") in ("reasoning.text", "reasoning.summary")
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if is_text and is_same and not last.get("signature"):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    joined = []
    for group in groups:
        block = group[0] | {key: value for each in group for key, value in each.items() if value}
        for key in block.keys() & {"text", "summary"} if len(group) > 1 else ():
            block[key] = "".join(each.get(key) or "" for each in group)
        joined.append(block)
    return joined
