"""This module writes and reads the chat completions protocol."""

import json
import re
from typing import Any
from urllib.parse import quote

from pydantic_core import from_json, to_json, to_jsonable_python

from greenroom.base.frozen import freeze
from greenroom.base.results import Usage
from greenroom.base.settings import ModelSettings
from greenroom.models.endpoint import Endpoint
from greenroom.models.failures import Failure, reported_error
from greenroom.models.messages import Image, Message, ToolCall
from greenroom.models.model import ModelReply, ModelRequest, Stream
from greenroom.models.output import Output
from greenroom.models.protocols.calls import Calls
from greenroom.tools.tool import ToolSpec

Json = dict[str, Any]

_CACHED = "_chat_completions_json"
_RESERVED = frozenset({"messages", "stream", "tools"})
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_MAX_HEADER = 300  # Characters, each of up to 12 bytes once quoted. Servers allow about 8,000.


def write_headers(request: ModelRequest, endpoint: Endpoint) -> Json:
    headers = {
        "x-greenroom-agent": _quote(request.agent),
        "x-greenroom-agent-path": _quote(request.agent_path),
    }
    if endpoint.api_key:
        headers["authorization"] = f"Bearer {endpoint.api_key}"
    return headers | {name.lower(): value for name, value in endpoint.headers.items()}


def write_body(
    request: ModelRequest, endpoint: Endpoint, model: str, output: Output | None, *, streamed: bool
) -> bytes:
    body: Json = {"model": model}
    tools = request.tools
    if output is not None:
        body |= output.fields
        tools += (output.tool,) if output.tool else ()
    if tools:
        body["tools"] = [_tool(tool) for tool in tools]
    if streamed:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    settings = request.settings.over(endpoint.settings) if request.settings else endpoint.settings
    if settings is not None:
        body = _with_settings(body, settings, endpoint)
    try:
        messages = b",".join(map(_encoded, request.messages))
        return b'%b,"messages":[%b]}' % (to_json(body)[:-1], messages)
    except ValueError as error:
        raise Failure("bad_request", f"the request cannot be written as JSON: {error}") from None


def _with_settings(body: Json, settings: ModelSettings, endpoint: Endpoint) -> Json:
    if clash := _RESERVED.intersection(settings.extra_body):
        raise Failure("bad_request", f"extra_body may not set {', '.join(sorted(clash))}")
    fields = {
        **body,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        endpoint.max_tokens_field: settings.max_output_tokens,
        "seed": settings.seed,
        "stop": settings.stop,
        "reasoning_effort": settings.reasoning_effort,
        # Providers refuse this one in a request without tools.
        "parallel_tool_calls": settings.parallel_tool_calls if "tools" in body else None,
        **settings.extra_body,
    }
    return {name: value for name, value in fields.items() if value is not None or name == "model"}


def _encoded(message: Message) -> bytes:
    """Every turn sends the whole history, so each message keeps its own encoded form."""
    cached: bytes | None = message.__dict__.get(_CACHED)
    if cached is None:
        text = json.dumps(
            _message(message), ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python
        )
        cached = message.__dict__[_CACHED] = text.encode(errors="replace")
    return cached


def _message(message: Message) -> Json:
    content = message.content
    wire = {
        **message.extra,
        "role": message.role,
        "content": content if isinstance(content, str) else [_part(part) for part in content],
    }
    if message.tool_calls:
        wire["content"] = wire["content"] or None
        wire["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.call_id is not None:
        wire["tool_call_id"] = message.call_id
    return wire


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url, "detail": part.detail}}


def _call(call: ToolCall) -> Json:
    # A model can make up a name that its own provider then refuses to read back.
    name = _NOT_IN_A_NAME.sub("_", call.name[:64]) or "_"
    function = {"name": name, "arguments": call.arguments}
    return {**call.extra, "id": call.id, "type": "function", "function": function}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _quote(text: str) -> str:
    return quote(text[:_MAX_HEADER], errors="replace")


_NOT_SENT_BACK = frozenset({"annotations", "audio", "function_call", "index", "name", "role"})
_WRITTEN_IN_PIECES = ("reasoning", "refusal", "thinking")


class ReplyBuilder:
    def __init__(self, model: str, output: Output | None, stream: Stream | None) -> None:
        self._asked_for = model
        self._output = output
        self._stream = stream
        self._model: object = None
        self._text: list[str] = []
        self._calls = Calls()
        self._extra: Json = {}
        self._extra_text: dict[str, list[str]] = {}
        self._usage: Json | None = None
        self._has_choice = False
        self.finish_reason: str | None = None
        self.done = False

    @property
    def is_whole(self) -> bool:
        """Nothing more of use can come."""
        return self.done or (self.finish_reason is not None and self._usage is not None)

    def add_events(self, events: list[bytes]) -> None:
        for data in events:
            if data == b"[DONE]":
                self.done = True
            elif not self.done:
                self.add(data)

    def add(self, data: bytes) -> None:
        try:
            text = self._read(from_json(data, allow_inf_nan=False, cache_strings=False), data)
        except (AttributeError, LookupError, TypeError, ValueError):
            shown = data.decode(errors="replace")
            raise Failure("bad_response", f"the reply is not a chat completion: {shown}") from None
        if text:
            self._text.append(text)
            if self._stream is not None:
                self._stream.delta(text)

    def retract(self) -> None:
        """Take back what the stream has been given."""
        if self._text and self._stream is not None:
            self._stream.reset()

    def build(self) -> ModelReply:
        if not self._has_choice:
            raise Failure("bad_response", "the reply has no choices")
        reason = self.finish_reason or "stop"
        if reason == "error":
            raise Failure("server_error", "the reply ended in an error")
        extra = self._extra | {key: "".join(parts) for key, parts in self._extra_text.items()}
        text = written = "".join(self._text)
        if refusal := extra.pop("refusal", None):
            text, reason = text or str(refusal), "content_filter"
        calls = self._calls.all
        if self._output is not None and self._output.tool is not None:
            answers = [call for call in calls if call.name == self._output.tool.name]
            # An answer given beside other calls was made without their results.
            calls = [call for call in calls if call.name != self._output.tool.name]
            text = (answers[0].arguments or "{}") if answers and not calls else text
        if text != written and self._stream is not None:
            self.retract()
            self._stream.delta(text)
        if reason in ("stop", "tool_calls"):
            reason = "tool_calls" if calls else "stop"
        finished = tuple(
            call.finish(cut_short=reason == "length" and call is calls[-1]) for call in calls
        )
        model = self._model[:200] if isinstance(self._model, str) else self._asked_for
        message = Message("assistant", text, finished, extra=freeze(extra))
        return ModelReply(message, model, _usage(self._usage or {}), reason)

    def _read(self, chunk: Json, data: bytes) -> str:
        if error := chunk.get("error"):
            raise reported_error(error, data.decode())
        if usage := chunk.get("usage"):
            self._usage = dict(usage)
        self._model = chunk.get("model") or self._model
        choices = chunk.get("choices")
        if not choices or choices[0].get("index"):
            return ""
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            self.finish_reason = str(reason)
        change = choice.get("delta")
        whole = change is None
        if whole and (change := choice.get("message")) is None:
            return ""
        self._has_choice = True
        if len(change) == 1 and type(text := change.get("content")) is str:
            return text  # Nearly every chunk of a stream.
        return self._read_change(change, whole)

    def _read_change(self, change: Json, whole: bool) -> str:
        text = ""
        for key, value in change.items():
            if value is None or key in _NOT_SENT_BACK:
                continue
            if key == "content":
                text = value if isinstance(value, str) else _text_of(value)
            elif key == "tool_calls":
                for fragment in value:
                    self._calls.add(fragment, whole=whole)
            elif isinstance(value, str) and key.startswith(_WRITTEN_IN_PIECES):
                self._extra_text.setdefault(key, []).append(value)
            elif isinstance(value, list):
                self._extra.setdefault(key, []).extend(value)
            else:
                self._extra[key] = value
        return text


def _text_of(parts: list[Json]) -> str:
    return "".join(part["text"] for part in parts if part.get("type") == "text")


def _usage(usage: Json) -> Usage:
    read, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
    reasoning = _count(usage.get("completion_tokens_details"), "reasoning_tokens")
    if _count(usage, "total_tokens") == read + written + reasoning:
        written += reasoning  # This provider counts reasoning beside the output, not within it.
    return Usage(1, read, written, cached or _count(usage, "prompt_cache_hit_tokens"), reasoning)


def _count(counts: object, name: str) -> int:
    # Never negative, or a tenant's own endpoint could refill that tenant's budget.
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0
