"""Builds a reply from one whole response, or from the chunks of a streamed one."""

from typing import Any

from pydantic_core import from_json

from greenroom.base.frozen import freeze
from greenroom.base.results import Usage
from greenroom.models.calls import Calls
from greenroom.models.failures import Failure, reported_error
from greenroom.models.messages import Message
from greenroom.models.model import ModelReply, Stream
from greenroom.models.output import Output

Json = dict[str, Any]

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
        if self._output is not None:
            if self._output.tool is not None:
                answers = [call for call in calls if call.name == self._output.tool.name]
                # An answer given beside other calls was made without their results.
                calls = [call for call in calls if call.name != self._output.tool.name]
                text = (answers[0].arguments or "{}") if answers and not calls else text
            text = self._output.unwrap(text)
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
