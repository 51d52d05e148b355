"""Guardrails apply the middleware's filters to what goes into a run, and to what a model writes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from greenroom.base.checks import Count, check
from greenroom.base.scope import Scope
from greenroom.base.text import well_formed
from greenroom.llm.facts import RunStarted
from greenroom.llm.middleware import Middleware
from greenroom.models.messages import Message
from greenroom.models.model import ModelReply, Stream

_HoldBack = Count | Literal["all"]
_GROWTH_BETWEEN_FILTERINGS = 1.01
"""The whole text is filtered each time, so doing it at every delta would take quadratic time."""


def overriding(layers: Sequence[Middleware], method: str) -> list[Middleware]:
    """The layers that have their own `method`. A hook that none has then costs nothing."""
    inherited = getattr(Middleware, method)
    return [each for each in layers if getattr(type(each), method, inherited) is not inherited]


async def filter_text(layers: Sequence[Middleware], text: str, scope: Scope) -> str:
    for layer in overriding(layers, "filter_input"):
        text = _text_from("filter_input", await layer.filter_input(text, scope))
    return text


async def filter_message(layers: Sequence[Middleware], message: Message, scope: Scope) -> Message:
    """Filter each text of a person's message, and leave its attachments as they are."""
    if message.role != "user":
        return message
    if isinstance(message.content, str):
        return replace(message, content=await filter_text(layers, message.content, scope))
    parts = [
        await filter_text(layers, part, scope) if isinstance(part, str) else part
        for part in message.content
    ]
    return replace(message, content=tuple(parts))


async def filter_request(
    layers: Sequence[Middleware], request: RunStarted, scope: Scope
) -> RunStarted:
    if not overriding(layers, "filter_input"):
        return request
    history = tuple([await filter_message(layers, each, scope) for each in request.history])
    prompt = await filter_message(layers, request.prompt, scope)
    return replace(request, prompt=prompt, history=history)


class OutputFilter:
    """This stream passes on a reply's text only as `filter_output` and `hold_back` allow."""

    def __init__(self, layers: Sequence[Middleware], scope: Scope, stream: Stream | None) -> None:
        self._filters = overriding(layers, "filter_output")[::-1]  # The outermost comes last.
        self._scope, self._stream = scope, stream
        for each in self._filters:
            check(_HoldBack, hold_back=each.hold_back)
        if any(each.hold_back == "all" for each in layers):
            self._hold_back = math.inf
        else:
            self._hold_back = max(int(each.hold_back) for each in self._filters)
        self._pieces: list[str] = []
        self._length = self._filtered_length = 0
        self._sent = ""

    @classmethod
    def of(
        cls, layers: Sequence[Middleware], scope: Scope, stream: Stream | None
    ) -> "OutputFilter | None":
        """Return `None` if no layer filters or holds text."""
        if not layers:
            return None
        holds = any(each.hold_back == "all" for each in layers)
        return cls(layers, scope, stream) if holds or overriding(layers, "filter_output") else None

    def delta(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._length > max(self._hold_back, self._filtered_length * _GROWTH_BETWEEN_FILTERINGS):
            self._pieces, self._filtered_length = ["".join(self._pieces)], self._length
            try:
                filtered = self._filter(self._pieces[0])
            except Exception:  # It is raised again for the whole reply, once that has been charged.
                self._hold_back = math.inf
                return
            settled = filtered[: max(len(filtered) - int(self._hold_back), 0)]
            if not filtered.startswith(self._sent) or len(settled) > len(self._sent):
                self._send(settled)

    def reset(self) -> None:
        self._pieces, self._length, self._filtered_length = [], 0, 0
        self._send("")

    def finish(self, reply: ModelReply) -> ModelReply:
        """Filter the reply that `around_model` returned, and send the rest of it."""
        text = self._filter(reply.message.text) if reply.message.text else ""
        self._send(text)
        if text == reply.message.text:
            return reply
        return replace(reply, message=replace(reply.message, content=text))

    def _filter(self, text: str) -> str:
        for layer in self._filters:
            text = _text_from("filter_output", layer.filter_output(text, self._scope))
        return text

    def _send(self, text: str) -> None:
        if self._stream is not None:
            if not text.startswith(self._sent):
                self._stream.reset()
                self._sent = ""
            if len(text) > len(self._sent):
                self._stream.delta(text[len(self._sent) :])
            self._sent = text


def _text_from(hook: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{hook} must return text, not {type(text).__name__}")
    return well_formed(text)
