"""This module writes and reads Gemini's generateContent protocol."""

from collections.abc import Iterator

from pydantic_core import from_json

from greenroom.base.attachments import Attachment, base64_of
from greenroom.base.results import Usage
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
from greenroom.models.protocols.reader import Piece, ReplyReader, Text, count, read_exactly

_SIGNATURE = "thoughtSignature"
# "skip_thought_signature_validator" in base64, which marks a call that Gemini did not make.
_UNSIGNED = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
_FINISH_REASONS = {
    "STOP": "stop",
    "FINISH_REASON_UNSPECIFIED": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "MALFORMED_FUNCTION_CALL": "malformed_call",
    "MALFORMED_RESPONSE": "malformed_call",
    "UNEXPECTED_TOOL_CALL": "malformed_call",
    "TOO_MANY_TOOL_CALLS": "malformed_call",
}


def write(attempt: Attempt) -> bytes:
    settings, output = attempt.settings, attempt.output
    generation = {
        "temperature": settings.temperature,
        "topP": settings.top_p,
        "maxOutputTokens": settings.max_output_tokens,
        "seed": settings.seed,
        "stopSequences": settings.stop,
        "thinkingConfig": _thinking(attempt),
        "responseMimeType": None if output.schema is None else "application/json",
        "responseJsonSchema": output.schema,
    }
    functions = [
        {
            "name": tool.name,
            "description": tool.description,
            "parametersJsonSchema": {"type": "object", **tool.parameters},
        }
        for tool in attempt.tools
    ]
    body: Json = {
        "systemInstruction": {"parts": [{"text": attempt.system}]} if attempt.system else None,
        "tools": [{"functionDeclarations": functions}] if functions else None,
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}} if output.is_forced else None,
        "generationConfig": present(generation),
    }
    return encode({**with_extra_body(body, settings.extra_body), "contents": _turns(attempt)})


def _thinking(attempt: Attempt) -> Json | None:
    if (effort := attempt.settings.reasoning_effort) is None:
        return None
    if effort == "none":
        return {"thinkingBudget": 0}
    if "effort_level" in attempt.refused:
        return {"includeThoughts": True, "thinkingBudget": THINKING_BUDGETS.get(effort, 24_576)}
    return {"includeThoughts": True, "thinkingLevel": effort.replace("max", "high").upper()}


def _turns(attempt: Attempt) -> list[Json]:
    turns: list[Json] = []
    names: dict[str | None, str] = {}
    attached: list[Json] = []
    for message in attempt.request.messages:
        if attached and message.role != "tool":
            turns.append({"role": "user", "parts": attached})
            attached = []
        if message.role == "assistant":
            names = {call.id: tool_name(call) for call in message.tool_calls}
            append_turn(turns, "model", "parts", _reply_parts(message, attempt))
        elif message.role == "tool":
            parts = list(content_of(message))
            text = "\n".join(part for part in parts if isinstance(part, str))
            name = names.get(message.call_id, "_")
            response = {"id": message.call_id, "name": name, "response": {"output": text}}
            append_turn(turns, "user", "parts", [{"functionResponse": response}])
            # Only some models take a file inside a function's response, and all take one after it.
            held = [_part(part) for part in parts if not isinstance(part, str)]
            attached += [{"text": f"The attachments of the result of {name}:"}, *held] * bool(held)
        elif message.role == "user":
            said = [_part(part) for part in content_of(message) if part != ""]
            turns.append({"role": "user", "parts": said or [{"text": NO_TEXT}]})
    return [*turns, {"role": "user", "parts": attached}] if attached else turns


def _reply_parts(message: Message, attempt: Attempt) -> list[Json]:
    parts: list[Json] = []
    for piece, data in message.in_order(attempt.owner):
        if isinstance(piece, ToolCall):
            call = {"id": piece.id, "name": tool_name(piece), "args": from_json(piece.arguments)}
            parts.append({**data, "functionCall": call})
        else:
            parts.append({**data, "text": piece} if isinstance(piece, str) else dict(data))
    # Of the calls of one reply, only the first is signed.
    first = next((part for part in parts if "functionCall" in part), None)
    if first and (message.provider != attempt.owner or "unsigned_calls" in attempt.refused):
        first.setdefault(_SIGNATURE, _UNSIGNED)
    return parts if first or message.text.strip() else [*parts, {"text": NO_REPLY}]


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if (data := base64_of(part)) is None:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": data}}


class Reader(ReplyReader):
    """This reads a response, each event of which has the shape of a whole one."""

    expects = "a response of Gemini's generateContent"

    def __init__(self, attempt: Attempt, stream: Stream | None, listener: Listener | None) -> None:
        super().__init__(attempt, stream, listener)
        self._parts: list[PartialCall | Part | tuple[list[str], Json]] = []
        self._has_candidate = False

    def _read(self, chunk: Json, data: bytes) -> None:
        self._usage |= chunk.get("usageMetadata") or {}
        self._model = chunk.get("modelVersion") or self._model
        if (chunk.get("promptFeedback") or {}).get("blockReason"):
            self.finish_reason = "content_filter"
        chunk = read_exactly(data) if b'"functionCall"' in data else chunk
        for candidate in (chunk.get("candidates") or ())[:1]:
            if candidate.get("index"):
                return
            self._has_candidate = True
            if reason := candidate.get("finishReason"):
                self.finish_reason = _FINISH_REASONS.get(reason, "content_filter")
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._read_part(dict(part))

    def _read_part(self, fields: Json) -> None:
        if function := fields.pop("functionCall", None):
            arguments = as_text(function.get("args"))
            call_id, name = str(function.get("id") or ""), str(function["name"])
            self._parts.append(call := PartialCall(call_id, name, [arguments], fields))
            self._emit_arguments(call, arguments)
        elif (text := fields.pop("text", None)) is None:
            self._parts += [Part("other", fields)] if fields else []
        else:
            (self._emit_reasoning if fields.get("thought") else self._emit_text)(text)
            last = self._parts[-1] if self._parts and self._is_in_events else None
            # A stream cuts one part into many, and its signature may come with any of them.
            if (
                isinstance(last, tuple)
                and last[1].get("thought") == fields.get("thought")
                and not (_SIGNATURE in last[1] and _SIGNATURE in fields)
            ):
                last[0].append(text)
                last[1].update(fields)
            elif text or fields:
                self._parts.append(([text], fields))

    def _pieces(self) -> Iterator[Piece]:
        if not (self._has_candidate or self.finish_reason or self._usage):
            raise Failure("bad_response", "the reply has no candidates")
        for part in self._parts:
            if not isinstance(part, tuple):
                yield part
            elif part[1].get("thought"):
                yield Part("reasoning", {**part[1], "text": "".join(part[0])})
            else:
                yield Text("".join(part[0]), part[1])

    def _read_usage(self, usage: Json) -> Usage:
        read = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        thoughts = count(usage, "thoughtsTokenCount")
        written = count(usage, "candidatesTokenCount") + thoughts
        return Usage(1, read, written, count(usage, "cachedContentTokenCount"), thoughts)
