"""A conversation with a model, as an ordinary pure agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from greenroom.actors.agent import Agent
from greenroom.base.errors import StoreError
from greenroom.base.frozen import FrozenList
from greenroom.base.results import RunError
from greenroom.directives.builtin import Stop
from greenroom.directives.directive import Directive
from greenroom.llm import facts
from greenroom.llm.state import ConversationState, OpenCall, fold
from greenroom.models.messages import ToolCall

Decision = tuple[ConversationState, Sequence[Directive]]


@dataclass(frozen=True, slots=True)
class AskModel(Directive):
    """Request the next reply."""


@dataclass(frozen=True, slots=True)
class AdmitTool(Directive):
    """Decide whether a call starts, waits for a person, or is refused."""

    call: ToolCall
    answer: facts.PauseAnswered | None = None


@dataclass(frozen=True, slots=True)
class CallTool(Directive):
    call: ToolCall
    again: bool = False
    """It may have run already, before a crash."""


@dataclass(frozen=True, slots=True)
class Conclude(Directive):
    """Judge the last reply as the answer."""


@dataclass(frozen=True, slots=True)
class Record(Directive):
    """Receive a fact as an action, so that it is journaled like any other."""

    fact: facts.ConversationFact


class Conversation(Agent[ConversationState, facts.ConversationFact]):
    def cmd(self, state: ConversationState, action: facts.ConversationFact) -> Decision:
        state = fold(state, action)
        if isinstance(action, facts.ToolStarted):
            return state, [CallTool(state.call(action.call_id).call)]
        if isinstance(action, facts.ModelReplied) or not state.calls or state.is_waiting:
            return state, pending(state)
        return state, ()  # Other calls of the same reply are still at work.

    def on_start(self, state: ConversationState) -> Decision:
        if any(each.phase == "waiting" for each in state.calls):
            # A child that was waiting may have had its answer since.
            calls = (
                replace(c, phase="started") if c.phase == "waiting" else c for c in state.calls
            )
            state = state.evolve(calls=FrozenList(calls))
        return state, pending(state)

    def on_restart(self, state: ConversationState, in_flight: Sequence[Directive]) -> Decision:
        busy = set(map(_subject, in_flight))
        return state, [each for each in pending(state) if _subject(each) not in busy]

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
    if state.finished is not None or state.is_waiting:
        return [Stop()]
    if state.calls:
        return [_next_for(each) for each in state.calls if each.phase in ("new", "started")]
    return [Conclude() if state.messages[-1].role == "assistant" else AskModel()]


def _next_for(open_call: OpenCall) -> Directive:
    if open_call.phase == "new":
        return AdmitTool(open_call.call, open_call.answer)
    return CallTool(open_call.call, again=True)


def _subject(directive: Directive) -> str | None:
    """The call that a directive is about, or `None` for the conversation itself."""
    if isinstance(directive, AdmitTool | CallTool):
        return directive.call.id
    return getattr(directive.fact, "call_id", None) if isinstance(directive, Record) else None
