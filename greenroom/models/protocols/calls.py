"""Puts tool calls together from their fragments, however a provider numbers them."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from greenroom.base.frozen import freeze
from greenroom.models.messages import ToolCall

_STANDARD = frozenset({"function", "id", "index", "type"})
_MAX_NAME = 256
_MAX_REREAD = 256  # Pieces. Reading them all again for each new one takes quadratic time.


@dataclass(slots=True)
class PartialCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def finish(self, *, cut_short: bool) -> ToolCall:
        text, problem = self.arguments.strip(), None
        if text in ("", "null") and not cut_short:
            text = "{}"
        elif not _is_object(text):
            cause = "were cut off at the output limit" if cut_short else "are not a JSON object"
            text, problem = "{}", f"the arguments {cause}: {text[:200]}"
        return ToolCall(self.id, self.name, text, problem, freeze(self.extra))


class Calls:
    def __init__(self) -> None:
        self.all: list[PartialCall] = []
        self._by_id: dict[tuple[object, str], PartialCall] = {}
        self._latest: dict[object, PartialCall] = {}

    def add(self, fragment: dict[str, Any], *, whole: bool) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), str(fragment.get("id") or "").strip()
        name, piece = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else to_json(piece).decode()

        call = self._by_id.get((index, call_id)) if call_id else self._latest.get(index)
        if whole or call is None or _starts_another(call, name, piece, index):
            call = self._by_id[index, call_id] = PartialCall(call_id)
            self.all.append(call)
        self._latest[index] = self._latest[None] = call

        if name != call.name:  # Some providers repeat the name, and some split it.
            call.name = (call.name + name)[:_MAX_NAME]
        if piece:
            call.pieces.append(piece)
        for key in fragment.keys() - _STANDARD:
            if fragment[key] is not None:
                call.extra[key] = fragment[key]


def _starts_another(call: PartialCall, name: str, piece: str, index: object) -> bool:
    """With no new id to go by, a name that follows a finished call starts the next."""
    if not (name and call.name):
        return False
    if name != call.name:
        return bool(call.pieces) or index is None
    return (
        piece.startswith("{")
        and 0 < len(call.pieces) <= _MAX_REREAD
        and call.pieces[-1].rstrip().endswith("}")
        and _is_object(call.arguments)
    )


def _is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text, allow_inf_nan=False), dict)
    except ValueError:
        return False
