"""This module joins the fragments of tool calls, however a provider numbers or repeats them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from greenroom.base import exact_json
from greenroom.base.frozen import EMPTY, freeze
from greenroom.models.messages import ToolCall

_STANDARD = frozenset({"custom", "function", "id", "index", "type"})
_MAX_NAME = 256
_MAX_REREAD = 256  # Pieces. Reading them all again for each new one takes quadratic time.


@dataclass(slots=True, eq=False)
class PartialCall:
    """A partial call is a tool call that is still arriving."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def finish(self, *, cut_short: bool = False) -> ToolCall:
        text, problem = self.arguments.strip(), None
        if text in ("", "null") and not cut_short:
            text = "{}"
        elif not _is_object(text):
            if mended := self._mended(text):
                text = mended
            else:
                cause = "were cut off at the output limit" if cut_short else "are not a JSON object"
                text, problem = "{}", f"the arguments {cause}: {text[:200]}"
        extra = freeze(self.extra) if self.extra else EMPTY
        return ToolCall(self.id, self.name[:_MAX_NAME], text, problem, extra)

    def _mended(self, text: str) -> str | None:
        """Find the one object in arguments that were resent, or that were encoded twice."""
        *earlier, last = self.pieces or [""]
        so_far = "".join(earlier).removeprefix("{}")
        if (
            earlier
            and _is_object(last)
            and last.startswith((so_far, earlier[-1].strip() or so_far))
        ):
            return last  # Each piece repeated what came before it.
        with suppress(ValueError):
            values, end = [], 0
            while rest := text[end : end + 100].lstrip():
                value, end = exact_json.load_from(text, text.index(rest[0], end))
                values.append(exact_json.loads(value) if isinstance(value, str) else value)
            filled = [value for value in values if value != {}] or values
            if filled and all(isinstance(each, dict) and each == filled[0] for each in filled):
                return mended if _is_object(mended := exact_json.dumps(filled[0])) else None
        return None


class ChatCalls:
    """These are the calls of one chat completion, whose fragments may lack an index or an id."""

    def __init__(self) -> None:
        self.all: list[PartialCall] = []
        self._by_id: dict[tuple[object, str], PartialCall] = {}
        self._latest: dict[object, PartialCall] = {}

    def add(self, fragment: dict[str, Any], *, whole: bool) -> tuple[PartialCall, str]:
        """Return the call that a fragment belongs to, and its piece of the arguments."""
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), str(fragment.get("id") or "").strip()
        name, piece = str(function.get("name") or ""), as_text(function.get("arguments"))

        call = None if whole else self._find(index, call_id, name)
        if call is None or _starts_another(call, name, piece, index):
            call = PartialCall(call_id)
            self.all.append(call)
        call.id = call.id or call_id
        self._by_id[index, call_id] = self._by_id[None, call_id] = call
        self._latest[index] = self._latest[None] = call

        if name != call.name:  # Some providers repeat the name, and some split it.
            call.name = (name if name.startswith(call.name) else call.name + name)[:_MAX_NAME]
        if piece:
            call.pieces.append(piece)
        for key in fragment.keys() - _STANDARD:
            if fragment[key] is not None:
                call.extra[key] = fragment[key]
        return call, piece

    def _find(self, index: object, call_id: str, name: str) -> PartialCall | None:
        latest = self._latest.get(index)
        if not call_id or (index, call_id) in self._by_id:
            return self._by_id[index, call_id] if call_id else latest
        # A new id starts a call, unless it comes late, or every fragment has one of its own.
        if latest is None or not latest.name or index is None:
            return None
        return latest if not latest.id or not (name or _is_complete(latest)) else None


def as_text(arguments: Any) -> str:
    """Some providers send the arguments as an object, and not as its text."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return exact_json.dumps(arguments)


def is_repeat(call: ToolCall, earlier: ToolCall) -> bool:
    """Say whether a call with the id of an earlier one only sends that call again."""
    if call.name not in (earlier.name, "") or call.problem or earlier.problem:
        return False
    return call.arguments == "{}" or from_json(call.arguments) == from_json(earlier.arguments)


def _starts_another(call: PartialCall, name: str, piece: str, index: object) -> bool:
    """With no new id to go by, a name that follows a finished call starts the next."""
    if not (name and call.name):
        return False
    if name != call.name:
        return bool(call.pieces) or index is None
    if not (piece.startswith("{") and _is_complete(call)):
        return False
    if call.id and call.arguments == "{}":  # A placeholder, which the real arguments follow.
        return False
    is_same_place = index is not None or bool(call.id)
    return not (
        is_same_place and _is_object(piece) and from_json(piece) == from_json(call.arguments)
    )


def _is_complete(call: PartialCall) -> bool:
    is_short = 0 < len(call.pieces) <= _MAX_REREAD
    return is_short and call.pieces[-1].rstrip().endswith("}") and _is_object(call.arguments)


def _is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text, allow_inf_nan=False), dict)
    except (TypeError, ValueError):
        return False
