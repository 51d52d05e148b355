"""A reader builds a reply from one whole response, or from the events of a streamed one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from pydantic_core import from_json

from greenroom.base import exact_json
from greenroom.base.frozen import EMPTY, freeze
from greenroom.base.results import Usage
from greenroom.models.events import Listener, ModelArguments, ModelReasoning
from greenroom.models.failures import Failure, reported_error
from greenroom.models.messages import Message, Part, ToolCall
from greenroom.models.model import BatchStream, ModelReply, Stream
from greenroom.models.protocols.attempt import Attempt, Json
from greenroom.models.protocols.calls import PartialCall, is_repeat

_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(slots=True)
class Text:
    """This is one stretch of a reply's text, with the fields that the provider put beside it."""

    text: str
    data: Mapping[str, Any] = EMPTY


Piece = Text | PartialCall | Part


class ReplyReader(ABC):
    """A reader is fed one attempt's response. Each protocol says how to read its own events."""

    expects: ClassVar[str]

    def __init__(self, attempt: Attempt, stream: Stream | None, listener: Listener | None) -> None:
        self._attempt = attempt
        self._stream = stream
        self._listener = None if stream is None else listener
        self._written: list[str] = []
        self._unsent: list[str] = []
        """Text that has been read, and joins `_written` when the stream is given it."""
        self._has_signalled = False
        self._is_in_events = False
        self._call_numbers: dict[PartialCall, int] = {}
        self._model: object = None
        self._usage: Json = {}
        self.finish_reason: str | None = None
        self.done = False

    @property
    def is_whole(self) -> bool:
        """Nothing more of use can come."""
        return self.finish_reason is not None

    def add_events(self, events: list[bytes]) -> None:
        self._is_in_events = True
        for data in events:
            if data == b"[DONE]":
                self.done = True
            elif not self.done:
                self.add(data)
        self._send_text()

    def add(self, data: bytes) -> None:
        try:
            chunk = from_json(data, allow_inf_nan=False, cache_strings=False)
            if chunk.get("error"):
                raise reported_error(chunk["error"], data.decode())
            self._read(chunk, data)
        except _MALFORMED:
            shown = data.decode(errors="replace")
            raise Failure("bad_response", f"the reply is not {self.expects}: {shown}") from None

    def retract(self) -> None:
        """Take back what the stream has been given."""
        self._send_text()
        if (self._written or self._has_signalled) and self._stream is not None:
            self._stream.reset()

    def build(self) -> ModelReply:
        self._send_text()
        try:
            pieces = self._with_typed_answer(list(self._pieces()))
            message, usage = self._message(pieces), self._read_usage(self._usage)
            written = "".join(self._written)
        except _MALFORMED:
            raise Failure("bad_response", f"the reply is not {self.expects}") from None
        if self._stream is not None and message.text != written:
            if self._written:
                self.retract()
            if message.text:
                self._stream.delta(message.text)
        reason = self.finish_reason or "stop"
        if reason in ("stop", "tool_calls") or (reason == "malformed_call" and message.tool_calls):
            reason = "tool_calls" if message.tool_calls else "stop"
        is_named = isinstance(self._model, str) and self._model
        model = str(self._model)[:200] if is_named else self._attempt.model
        return ModelReply(message, model, usage, reason)

    @abstractmethod
    def _read(self, chunk: Json, data: bytes) -> None:
        """Take in one event, or the whole response."""

    @abstractmethod
    def _pieces(self) -> Iterable[Piece]:
        """Give what the reply holds, in order."""

    @abstractmethod
    def _read_usage(self, usage: Json) -> Usage: ...

    def _extra(self) -> Json:
        """Give the fields of the whole message that the provider expects back."""
        return {}

    def _emit_text(self, text: str) -> None:
        if text and isinstance(text, str):
            self._unsent.append(text)

    def _send_text(self) -> None:
        texts, self._unsent = self._unsent, []
        self._written += texts
        if texts and isinstance(self._stream, BatchStream):
            self._stream.deltas(texts)
        elif self._stream is not None:
            for text in texts:
                self._stream.delta(text)

    def _emit_reasoning(self, text: object) -> None:
        if self._listener is not None and text and isinstance(text, str):
            self._has_signalled = True
            self._send_text()
            self._listener(ModelReasoning(text))

    def _emit_arguments(self, call: PartialCall, text: str) -> None:
        answer = self._attempt.output.tool
        if self._listener is not None and text and not (answer and call.name == answer.name):
            self._has_signalled = True
            number = self._call_numbers.setdefault(call, len(self._call_numbers))
            self._send_text()
            self._listener(ModelArguments(number, call.id, call.name, text))

    def _with_typed_answer(self, pieces: list[Piece]) -> list[Piece]:
        """Turn a call of the answer's tool into the reply's text."""
        if (tool := self._attempt.output.tool) is None:
            return pieces
        calls = [each for each in pieces if isinstance(each, PartialCall)]
        answers = [each for each in calls if each.name == tool.name]
        if len(answers) < len(calls) or not answers:  # It was made without the others' results.
            return [each for each in pieces if each not in answers]
        answer = answers[0].finish()
        text = answers[0].arguments if answer.problem else answer.arguments
        return [*(each for each in pieces if isinstance(each, Part)), Text(text)]

    def _message(self, pieces: list[Piece]) -> Message:
        texts: list[str] = []
        calls: list[ToolCall] = []
        parts: list[Part] = []
        seen: dict[str, ToolCall] = {}
        is_plain = True
        for piece in pieces:
            if isinstance(piece, Part):
                parts.append(Part(piece.kind, freeze(piece.data)))
                is_plain = False
            elif isinstance(piece, Text):
                if piece.text or piece.data:
                    is_plain = is_plain and not (parts or piece.data)
                    texts.append(piece.text)
                    parts.append(Part("text", freeze(piece.data), len(piece.text)))
            else:
                call = piece.finish(
                    cut_short=self.finish_reason == "length" and piece is pieces[-1]
                )
                # A proxy may close a stream by sending each finished call again.
                if self._is_in_events and call.id in seen and is_repeat(call, seen[call.id]):
                    continue
                if call.id:
                    seen.setdefault(call.id, call)
                calls.append(call)
                parts.append(_CALL)
        text, extra = "".join(texts), self._extra()
        for stop in self._attempt.stop:
            text = text.partition(stop)[0]
        has_fields = extra or any(call.extra for call in calls)
        # Gemini must tell its own calls from those of others, even when they have no signature.
        if is_plain and not has_fields and not (calls and self._attempt.protocol == "gemini"):
            return Message("assistant", text, tuple(calls))
        return Message(
            "assistant",
            text,
            tuple(calls),
            extra=freeze(extra) if extra else EMPTY,
            parts=() if is_plain else tuple(parts),
            provider=self._attempt.provider,
        )


_CALL = Part("call")


def read_exactly(data: bytes) -> Any:
    """Parse a response again without rounding, for arguments that it holds as an object."""
    return exact_json.loads(data.decode())


def count(counts: Any, name: str, inner: str | None = None) -> int:
    """A count is never negative, or a tenant's own endpoint could refill that tenant's budget."""
    if name not in counts:
        return 0
    value = counts[name]
    if inner is not None:
        value = value.get(inner) if type(value) is dict else None
    return int(value) if type(value) in (int, float) and 0 < value < 2**31 else 0


def reported_cost(usage: Json) -> Decimal | None:
    """Return the dollars that OpenRouter, Perplexity or xAI says that it charged."""
    if (cost := usage.get("cost")) is None:
        ticks = _amount(usage.get("cost_in_usd_ticks"))
        return None if ticks is None else ticks / 10**10
    charged = _amount(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if charged is not None and usage.get(
        "is_byok"
    ):  # The router's fee, beside the provider's bill.
        upstream = _amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        return None if upstream is None else charged + upstream
    return charged


def _amount(value: Any) -> Decimal | None:
    is_valid = type(value) in (int, float) and 0 <= value < 1e15
    return Decimal(str(value)) if is_valid else None
