"""A conversation with a model is an ordinary pure agent, whose actions are facts.

Its state is `fold` over its facts, and `pending` gives the directives that are due in a state. So
starting, restarting and resuming are the same thing.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, assert_never

from pydantic import SkipValidation
from pydantic_core import to_json

from greenroom.actors.agent import Agent
from greenroom.actors.state import State
from greenroom.base.errors import StoreError
from greenroom.base.frozen import FrozenList
from greenroom.base.results import Pause, RunError
from greenroom.directives.builtin import Stop
from greenroom.directives.directive import Directive
from greenroom.llm import facts
from greenroom.llm.compaction import compacted
from greenroom.models.messages import Message, ToolCall

MAX_CALLS_PER_REPLY = 256

# The state.


@dataclass(frozen=True, slots=True)
class OpenCall:
    """A tool call of the latest reply. It is `waiting` while its sub-agent waits for a person."""

    call: ToolCall
    phase: Literal["new", "paused", "started", "waiting", "finished"] = "new"
    pause: Pause | None = None
    answer: facts.PauseAnswered | None = None
    result: str = ""


class ConversationState(State):
    """Everything that a conversation knows. Only its actor changes it."""

    messages: SkipValidation[Sequence[Any]] = FrozenList()
    """All but the system prompt. A reply's results join it together, in the order of the calls."""
    calls: SkipValidation[Sequence[Any]] = FrozenList()
    call_ids: SkipValidation[frozenset[str]] = frozenset()
    """Of every call so far, those that compaction dropped included."""
    prompt_index: int = 0
    turns: int = 0
    repairs: int = 0
    archived: SkipValidation[Sequence[Any]] = ()
    """Every message up to the latest compaction, as it was."""
    archived_until: int = 0
    """Where the messages since then begin."""
    measured_tokens: int | None = 0
    """Of the latest request and its reply, 0 if unknown, or `None` after a summary that failed."""
    finish_reason: str = "stop"
    sources: SkipValidation[Sequence[Any]] = ()
    """What the latest reply rests on."""
    finished: SkipValidation[Any] = None
    is_parked: bool = False
    """Whether it only takes note of facts, and issues nothing until `Proceed`."""

    @classmethod
    def opening(cls, history: Sequence[Message], prompt: Message, **fields: Any) -> Self:
        messages = FrozenList([*history, prompt])
        call_ids = frozenset(call.id for message in history for call in message.tool_calls)
        return cls(messages=messages, call_ids=call_ids, prompt_index=len(history), **fields)

    def evolve(self, **changes: Any) -> Self:
        # Facts are checked where they are made. Checking them again would slow every step.
        return self.model_copy(update=changes)

    @property
    def is_compacted(self) -> bool:
        return bool(self.archived)

    @property
    def whole_history(self) -> Sequence[Message]:
        """Every message, as if nothing had been compacted."""
        return (*self.archived, *self.messages[self.archived_until :])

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
    """The state after one more fact."""
    match fact:
        case facts.HistorySummarised(dropped=0):
            return state.evolve(measured_tokens=None)
        case facts.HistorySummarised() | facts.HistoryCompacted():
            return _compacted(state, fact)
        case facts.ModelReplied(message):
            return state.evolve(
                messages=FrozenList([*state.messages, message]),
                calls=FrozenList(map(OpenCall, message.tool_calls)),
                call_ids=state.call_ids.union(call.id for call in message.tool_calls),
                turns=state.turns + 1,
                finish_reason=fact.finish_reason,
                sources=fact.sources,
                measured_tokens=fact.usage.total_tokens - fact.usage.reasoning_tokens,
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
        case facts.ConversationFinished():
            return state.evolve(finished=fact)
        case _:
            assert_never(fact)


def _compacted(
    state: ConversationState, fact: facts.HistoryCompacted | facts.HistorySummarised
) -> ConversationState:
    kept, index = compacted(state.messages, state.prompt_index, fact)
    return state.evolve(
        messages=FrozenList(kept),
        prompt_index=index,
        archived=state.whole_history,
        archived_until=len(kept),
        measured_tokens=0,
    )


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


# The directives. Each carries all that its executor needs to know of the state.


@dataclass(frozen=True, slots=True)
class AskModel(Directive):
    """Request the reply to `messages`, which will be the conversation's `turn`th."""

    messages: Sequence[Message]
    turn: int = 1
    prompt_index: int = 0
    used_call_ids: frozenset[str] = frozenset()
    measured_tokens: int | None = 0


@dataclass(frozen=True, slots=True)
class AdmitTool(Directive):
    """Decide whether a call starts, waits for a person, or is refused."""

    call: ToolCall
    answer: facts.PauseAnswered | None = None


@dataclass(frozen=True, slots=True)
class CallTool(Directive):
    """Run a call that was admitted."""

    call: ToolCall
    again: bool = False
    """It may have run already, before a crash."""
    is_edited: bool = False
    """A person changed its arguments."""


@dataclass(frozen=True, slots=True)
class Conclude(Directive):
    """Judge the last reply as the answer."""

    text: str
    finish_reason: str
    repairs: int


@dataclass(frozen=True, slots=True)
class Record(Directive):
    """Receive a fact as an action, so that it is journaled like any other."""

    fact: facts.ConversationFact


@dataclass(frozen=True, slots=True)
class Park(Directive):
    """Tell whoever waits for the answer that a person must act first."""


# The agent.


@dataclass(frozen=True, slots=True)
class Proceed:
    """The one action that is no fact: somebody waits for the answer, so set to work."""


Decision = tuple[ConversationState, Sequence[Directive]]


class Conversation(Agent[ConversationState, facts.ConversationFact | Proceed]):
    """The agent that asks a model, runs the tools that it calls, and asks again."""

    def cmd(self, state: ConversationState, action: facts.ConversationFact | Proceed) -> Decision:
        if isinstance(action, Proceed):
            return _proceed(state)
        state = fold(state, action)
        if state.is_parked:
            return state, ()
        if isinstance(action, facts.ToolStarted):
            return state, [_call_tool(state.call(action.call_id), again=False)]
        if isinstance(action, facts.ModelReplied) or not state.calls or state.is_waiting:
            return _decide(state)
        return state, ()  # Other calls of the same reply are still at work.

    def on_restart(self, state: ConversationState, in_flight: Sequence[Directive]) -> Decision:
        if state.is_parked:
            return state, ()
        busy = set(map(_subject, in_flight))
        state, due = _decide(state)
        return state, [each for each in due if _subject(each) not in busy]

    def on_directive_failed(
        self, state: ConversationState, directive: Directive, error: Exception
    ) -> Decision:
        why = type(error).__name__  # Its text is unchecked, and may hold a key.
        if isinstance(directive, AdmitTool | CallTool):
            call = directive.call
            return state, [Record(facts.failed_call(call.id, call.name, f"it raised {why}."))]
        if isinstance(error, StoreError):  # Not of the kind "store", which says that it goes on.
            failure = RunError("unavailable", str(error), retryable=True)
        else:
            failure = RunError("internal", f"{type(directive).__name__} raised {why}; see the log")
        return state, [Record(facts.ConversationFinished("failed", error=failure))]


def pending(state: ConversationState) -> list[Directive]:
    """What has to happen next, supposing that nothing is in flight."""
    if state.finished is not None:
        return [Stop()]
    if state.calls:
        due = [
            _next_for(each, place)
            for place, each in enumerate(state.calls)
            if each.phase in ("new", "started")
        ]
        return due or [Park()]
    if (last := state.messages[-1]).role == "assistant":
        return [Conclude(last.text, state.finish_reason, state.repairs)]
    turn, measured = state.turns + 1, state.measured_tokens
    return [AskModel(state.messages, turn, state.prompt_index, state.call_ids, measured)]


def closing_facts(
    state: ConversationState, reason: RunError, inherited: Container[str] = ()
) -> list[facts.ConversationFact]:
    """What ends a conversation that is cut short: a result for each open call, then its end.

    The `inherited` calls were started by an earlier owner, so a cancel here did not stop them.
    """
    closing: list[facts.ConversationFact] = []
    for each in state.open_calls:
        why = "cancelled before it finished." if each.phase == "started" else "cancelled."
        if each.call.id in inherited:
            closing.append(facts.unknown_call(each.call.id, each.call.name))
        else:
            closing.append(facts.failed_call(each.call.id, each.call.name, why, "cancelled"))
    status: Any = "cancelled" if reason.kind == "cancelled" else "failed"
    return [*closing, facts.ConversationFinished(status, error=reason)]


def _decide(state: ConversationState) -> Decision:
    due = pending(state)
    return state.evolve(is_parked=True) if isinstance(due[0], Park) else state, due


def _proceed(state: ConversationState) -> Decision:
    # A sub-agent that was waiting may have had its answer since.
    calls = (replace(c, phase="started") if c.phase == "waiting" else c for c in state.calls)
    return _decide(state.evolve(calls=FrozenList(calls), is_parked=False))


def _next_for(open_call: OpenCall, place: int) -> Directive:
    if place >= MAX_CALLS_PER_REPLY:
        why = f"it was not run, as one reply may make {MAX_CALLS_PER_REPLY} calls. Call it again."
        return Record(facts.failed_call(open_call.call.id, open_call.call.name, why))
    if open_call.phase == "new":
        return AdmitTool(open_call.call, open_call.answer)
    return _call_tool(open_call, again=True)


def _call_tool(open_call: OpenCall, *, again: bool) -> CallTool:
    answer = open_call.answer
    return CallTool(open_call.call, again, answer is not None and answer.arguments is not None)


def _subject(directive: Directive) -> str | None:
    """The call that a directive is about, or `None` for the conversation itself."""
    if isinstance(directive, AdmitTool | CallTool):
        return directive.call.id
    return getattr(directive.fact, "call_id", None) if isinstance(directive, Record) else None
