"""A conversation's state, which is a fold over its facts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, assert_never

from pydantic import SkipValidation
from pydantic_core import to_json

from greenroom.actors.state import State
from greenroom.base.frozen import FrozenList
from greenroom.base.results import Pause
from greenroom.llm import facts
from greenroom.llm.history import compacted
from greenroom.models.messages import Message, ToolCall


@dataclass(frozen=True, slots=True)
class OpenCall:
    """A tool call of the latest reply."""

    call: ToolCall
    phase: Literal["new", "paused", "started", "waiting", "finished"] = "new"
    pause: Pause | None = None
    answer: facts.PauseAnswered | None = None
    result: str = ""


class ConversationState(State):
    # Facts are checked where they are made. Checking history again would slow every step.
    messages: SkipValidation[Sequence[Any]] = FrozenList()
    """All but the system prompt. A reply's results join it together, in the order of the calls."""
    calls: SkipValidation[Sequence[Any]] = FrozenList()
    prompt_index: int = 0
    turns: int = 0
    repairs: int = 0
    is_compacted: bool = False
    finish_reason: str = "stop"
    sources: SkipValidation[Sequence[Any]] = ()
    """What the latest reply rests on."""
    finished: SkipValidation[Any] = None

    @classmethod
    def opening(cls, history: Sequence[Message], prompt: Message) -> Self:
        return cls(messages=FrozenList([*history, prompt]), prompt_index=len(history))

    @property
    def open_calls(self) -> list[OpenCall]:
        return [each for each in self.calls if each.phase != "finished"]

    @property
    def is_waiting(self) -> bool:
        """Whether nothing more can happen until a person answers."""
        phases = {each.phase for each in self.open_calls}
        return bool(phases) and phases <= {"paused", "waiting"}

    def call(self, call_id: str) -> OpenCall:
        return next(each for each in self.open_calls if each.call.id == call_id)


def fold(state: ConversationState, fact: facts.ConversationFact) -> ConversationState:
    match fact:
        case facts.ModelReplied(message):
            return state.evolve(
                messages=FrozenList([*state.messages, message]),
                calls=FrozenList(map(OpenCall, message.tool_calls)),
                turns=state.turns + 1,
                finish_reason=fact.finish_reason,
                sources=fact.sources,
            )
        case facts.ToolStarted(call_id):
            return _with_call(state, call_id, phase="started")
        case facts.ToolWaiting(call_id):
            return _with_call(state, call_id, phase="waiting")
        case facts.ToolFinished(call_id):
            return _with_call(state, call_id, phase="finished", result=fact.text)
        case facts.PauseOpened(call_id, pause):
            return _with_call(state, call_id, phase="paused", pause=pause)
        case facts.PauseAnswered():
            return _answered(state, fact)
        case facts.OutputRejected(feedback):
            messages = FrozenList([*state.messages, Message("user", feedback)])
            return state.evolve(messages=messages, repairs=state.repairs + 1)
        case facts.HistoryCompacted():
            kept, index = compacted(state.messages, state.prompt_index, fact)
            return state.evolve(messages=FrozenList(kept), prompt_index=index, is_compacted=True)
        case facts.ConversationFinished():
            return state.evolve(finished=fact)
        case _:
            assert_never(fact)


def _answered(state: ConversationState, answer: facts.PauseAnswered) -> ConversationState:
    call = next(c.call for c in state.open_calls if c.pause and c.pause.id == answer.pause_id)
    if answer.arguments is not None:
        call = replace(call, arguments=to_json(answer.arguments).decode())
    return _with_call(state, call.id, phase="new", call=call, answer=answer)


def _with_call(state: ConversationState, call_id: str, **changes: Any) -> ConversationState:
    calls = FrozenList(replace(c, **changes) if c.call.id == call_id else c for c in state.calls)
    if any(each.phase != "finished" for each in calls):
        return state.evolve(calls=calls)
    results = (Message("tool", each.result, call_id=each.call.id) for each in calls)
    return state.evolve(messages=FrozenList([*state.messages, *results]), calls=FrozenList())
