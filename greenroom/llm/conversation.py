"""A conversation with a model is an ordinary pure agent, whose actions are facts.

Its state is `fold` over its facts, and `pending` gives the directives that are due in a state. So
starting, restarting and resuming are the same thing.
"""

from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, assert_never

from pydantic import SkipValidation
from pydantic_core import from_json, to_json

from greenroom.actors.agent import Agent
from greenroom.actors.state import State
from greenroom.base.errors import StoreError
from greenroom.base.frozen import FrozenList
from greenroom.base.results import Pause, RunError
from greenroom.base.text import cut
from greenroom.directives.builtin import Stop
from greenroom.directives.directive import Directive
from greenroom.llm import facts
from greenroom.llm.compaction import compacted
from greenroom.models.messages import Content, Message, ToolCall
from greenroom.registry.tool_names import TASK

_STILL_OPEN = (
    "No result yet: this call waits for a person. Do not repeat it. "
    "Its result will come in a later message."
)
IN_THE_BACKGROUND = "is at work in the background. Its answer will come in a message."

MAX_CALLS_PER_REPLY = 256

# The state.


@dataclass(frozen=True, slots=True)
class OpenCall:
    """This is a call on its way to a result. A `waiting` one's sub-agent waits for a person."""

    call: ToolCall
    phase: Literal["new", "paused", "started", "waiting", "finished"] = "new"
    pause: Pause | None = None
    answer: facts.PauseAnswered | None = None
    result: Content = ""


@dataclass(frozen=True, slots=True)
class Unread:
    """This is a message in the inbox."""

    id: str
    message: Message
    is_result: bool = False
    """Whether it is the result of a detached call, and not something that was sent."""


class ConversationState(State):
    """This is everything that a conversation knows. Only its actor changes it."""

    messages: SkipValidation[Sequence[Any]] = FrozenList()
    """All but the system prompt. A reply's results join it together, in the order of the calls."""
    calls: SkipValidation[Sequence[Any]] = ()
    """Those of the latest reply, until all have something for the model to read."""
    detached: SkipValidation[Sequence[Any]] = ()
    """Open calls that the model has moved on from. Each one's result goes to the inbox."""
    has_detached_task: bool = False
    """It stays set in later turns of a session, since a change of tools makes caches miss."""
    inbox: SkipValidation[Sequence[Any]] = ()
    message_ids: SkipValidation[frozenset[str]] = frozenset()
    handoff: SkipValidation[Any] = None
    warnings: SkipValidation[Sequence[Any]] = ()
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

    @staticmethod
    def opening(history: Sequence[Message], prompt: Message, **fields: Any) -> "ConversationState":
        messages = FrozenList([*history, prompt])
        call_ids = frozenset(call.id for message in history for call in message.tool_calls)
        fields["has_detached_task"] = bool(call_ids) and _shows_detached_task(history)
        return BLANK.evolve(
            messages=messages, call_ids=call_ids, prompt_index=len(history), **fields
        )

    def evolve(self, **changes: Any) -> Self:
        # Facts are checked where they are made. Checking them again would slow every step.
        evolved, put = object.__new__(type(self)), object.__setattr__
        put(evolved, "__dict__", self.__dict__ | changes)
        put(evolved, "__pydantic_fields_set__", self.__pydantic_fields_set__)
        put(evolved, "__pydantic_extra__", None)
        put(evolved, "__pydantic_private__", None)
        return evolved

    @property
    def is_compacted(self) -> bool:
        return bool(self.archived)

    @property
    def whole_history(self) -> Sequence[Message]:
        """Every message, as if nothing had been compacted."""
        return (*self.archived, *self.messages[self.archived_until :])

    @property
    def open_calls(self) -> list[OpenCall]:
        return [each for each in (*self.calls, *self.detached) if each.phase != "finished"]

    @property
    def pauses(self) -> list[Pause]:
        return [each.pause for each in self.open_calls if each.pause and each.phase == "paused"]

    @property
    def is_waiting(self) -> bool:
        """Whether nothing more can happen until a person answers."""
        return self.finished is None and not _subjects(self)

    def is_detached(self, call_id: str) -> bool:
        return bool(self.detached) and any(each.call.id == call_id for each in self.detached)

    def call(self, call_id: str) -> OpenCall:
        return next(each for each in self.open_calls if each.call.id == call_id)


BLANK = ConversationState.model_construct(set(ConversationState.model_fields))


def first_state(
    started: facts.ConversationStarted,
    history: Sequence[Message],
    predecessor: ConversationState | None,
) -> ConversationState:
    """The state that a conversation starts in. `history` is the run's, which sub-agents lack."""
    if predecessor is not None:
        fresh = {"turns": 0, "repairs": 0, "warnings": (), "finished": None, "handoff": None}
        return predecessor.evolve(**fresh, is_parked=True)
    earlier = history if started.parent is None else started.history
    return ConversationState.opening(earlier, started.prompt, is_parked=True)


def last_states(
    entries: Iterable[facts.Entry], history: Sequence[Message] = ()
) -> dict[str, ConversationState]:
    """Fold a run's journal into the state of each of its conversations, by path."""
    states: dict[str, ConversationState] = {}
    for entry in entries:
        if (path := entry.agent_path) is None:
            continue
        if isinstance(fact := entry.fact, facts.ConversationStarted):
            states[path] = first_state(fact, history, states.get(fact.continues or ""))
        elif isinstance(fact, facts.ConversationFact):
            states[path] = fold(states[path], fact)
    return states


def fold(state: ConversationState, fact: facts.ConversationFact) -> ConversationState:  # noqa: C901
    """The state after one more fact."""
    match fact:
        case facts.HistorySummarised(dropped=0):
            return state.evolve(measured_tokens=None)
        case facts.HistorySummarised() | facts.HistoryCompacted():
            return _compacted(state, fact)
        case facts.ModelReplied(message):
            return state.evolve(
                messages=FrozenList([*state.messages, message]),
                calls=tuple(map(OpenCall, message.tool_calls)),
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
        case facts.ToolDetached(call_id):
            return _detach(state, state.call(call_id), fact.text)
        case facts.ToolFinished():
            return _with_result(state, fact)
        case facts.MessageReceived(id, message):
            inbox = (*state.inbox, Unread(id, message))
            return state.evolve(inbox=inbox, message_ids=state.message_ids | {id})
        case facts.MessagesRead(ids):
            return _read(state, ids)
        case facts.HandedOff():
            return state.evolve(handoff=fact)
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


def _read(state: ConversationState, ids: Collection[str]) -> ConversationState:
    for each in state.calls:  # No provider takes a message between a call and its result.
        if each.phase != "finished":
            state = _detach(state, each, _STILL_OPEN)
    read = (each.message for each in state.inbox if each.id in ids)
    inbox = tuple(each for each in state.inbox if each.id not in ids)
    return state.evolve(messages=FrozenList([*state.messages, *read]), inbox=inbox)


def _detach(state: ConversationState, open_call: OpenCall, text: str) -> ConversationState:
    has_task = state.has_detached_task or open_call.call.name == TASK
    state = _with_call(state, open_call.call.id, phase="finished", result=text)
    return state.evolve(detached=(*state.detached, open_call), has_detached_task=has_task)


def _shows_detached_task(history: Sequence[Message]) -> bool:
    tasks = {call.id for message in history for call in message.tool_calls if call.name == TASK}
    results = (message.text for message in history if message.call_id in tasks)
    return any(text.endswith((IN_THE_BACKGROUND, _STILL_OPEN)) for text in results)


def _with_result(state: ConversationState, fact: facts.ToolFinished) -> ConversationState:
    if fact.warning is not None:
        state = state.evolve(warnings=(*state.warnings, fact.warning))
    if state.handoff and state.handoff.call_id == fact.call_id and fact.outcome != "ok":
        state = state.evolve(handoff=None)
    if not state.is_detached(fact.call_id):
        return _with_call(state, fact.call_id, phase="finished", result=_content(fact.text, fact))
    call = state.call(fact.call_id).call
    notice = (
        f"[Your earlier call {call.name}({cut(call.arguments, 200)}) has ended. "
        f"What follows is its result, not a message from the user.]\n{fact.text}"
    )
    return state.evolve(
        detached=tuple(each for each in state.detached if each.call.id != call.id),
        inbox=(
            *state.inbox,
            Unread(call.id, Message("user", _content(notice, fact)), is_result=True),
        ),
    )


def _content(text: str, fact: facts.ToolFinished) -> Content:
    return (text, *fact.attachments) if fact.attachments else text


def _with_call(state: ConversationState, call_id: str, **changes: Any) -> ConversationState:
    if state.is_detached(call_id):
        changed = (replace(c, **changes) if c.call.id == call_id else c for c in state.detached)
        return state.evolve(detached=tuple(changed))
    calls = tuple(replace(c, **changes) if c.call.id == call_id else c for c in state.calls)
    if any(each.phase != "finished" for each in calls):
        return state.evolve(calls=calls)
    results = (Message("tool", each.result, call_id=each.call.id) for each in calls)
    return state.evolve(messages=FrozenList([*state.messages, *results]), calls=())


# The directives. Each carries all that its executor needs to know of the state.


@dataclass(frozen=True, slots=True)
class AskModel(Directive):
    """Request the `turn`th reply, to `messages`. Its executor is `model_calls.ask_model`."""

    messages: Sequence[Message]
    turn: int = 1
    prompt_index: int = 0
    used_call_ids: frozenset[str] = frozenset()
    measured_tokens: int | None = 0
    has_detached_task: bool = False
    """The model is then offered `task_control` too."""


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
    earlier_text: str = ""
    """If `text` is blank, what the model wrote beside its calls since the prompt."""


@dataclass(frozen=True, slots=True)
class Record(Directive):
    """Receive a fact as an action, so that it is journaled like any other."""

    fact: facts.ConversationFact


@dataclass(frozen=True, slots=True)
class Park(Directive):
    """Tell whoever waits for the answer that a person must act first."""


@dataclass(frozen=True, slots=True)
class Abort(Directive):
    """Fail, once the calls that are still open have been stopped and given their results."""

    reason: RunError


# The agent.


@dataclass(frozen=True, slots=True)
class Proceed:
    """This action is no fact: it sets to work, and looks again at sub-agents that waited."""


Decision = tuple[ConversationState, Sequence[Directive]]
Subject = str | None
"""A call's id, or `None` for the conversation itself. Each has at most one directive in flight."""

_AT_WORK = ("new", "started")
_UNASKED = {facts.MessageReceived, facts.PauseAnswered, facts.ToolDetached, facts.HandedOff}


class Conversation(Agent[ConversationState, facts.ConversationFact | Proceed]):
    """This agent asks a model, runs the tools that it calls, and asks again."""

    def cmd(self, state: ConversationState, action: facts.ConversationFact | Proceed) -> Decision:
        if isinstance(action, Proceed):
            return _proceed(state)
        if _is_superseded(state, action):
            return state, () if type(action) in _UNASKED else pending(state)
        if state.is_parked:
            return fold(state, action), ()
        if isinstance(action, facts.ConversationFinished) and action.error and state.detached:
            return state, [Abort(action.error)]
        # What was due before this fact is in flight, except for the directive that gave the fact.
        busy = _subjects(state) - _settled_by(action)
        state = fold(state, action)
        if isinstance(action, facts.ToolStarted):
            return state, [_call_tool(state.call(action.call_id), again=False)]
        return _decide(state, busy)

    def on_restart(self, state: ConversationState, in_flight: Sequence[Directive]) -> Decision:
        return (state, ()) if state.is_parked else _decide(state, set(map(_subject, in_flight)))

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


def pending(state: ConversationState, busy: Collection[Subject] = ()) -> list[Directive]:
    """What has to happen next, but for the subjects that have a directive in flight."""
    if state.finished is not None:
        return [Stop()]
    due = [
        _next_for(each, state, place)
        for place, each in enumerate((*state.calls, *state.detached))
        if each.phase in _AT_WORK and each.call.id not in busy
    ]
    if None not in busy and _has_turn(state):
        due.append(_next_turn(state))
    return due if due or _subjects(state) else [Park()]


def read_inbox(state: ConversationState) -> facts.MessagesRead:
    return facts.MessagesRead(tuple(each.id for each in state.inbox))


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


def _decide(state: ConversationState, busy: Collection[Subject]) -> Decision:
    due = pending(state, busy)
    return state.evolve(is_parked=True) if due and type(due[0]) is Park else state, due


def _proceed(state: ConversationState) -> Decision:
    def retried(calls: Sequence[OpenCall]) -> Sequence[OpenCall]:
        return tuple(replace(c, phase="started") if c.phase == "waiting" else c for c in calls)

    busy = () if state.is_parked else _subjects(state)
    calls, detached = retried(state.calls), retried(state.detached)
    return _decide(state.evolve(calls=calls, detached=detached, is_parked=False), busy)


def _is_superseded(state: ConversationState, fact: facts.ConversationFact) -> bool:
    """Such a fact changes nothing, and is not recorded."""
    if type(fact) is facts.ConversationFinished:  # A message came in just before the answer.
        return bool(state.inbox) and fact.status == "completed" and fact.handed_to is None
    if type(fact) is facts.HandedOff:
        return state.handoff is not None
    return type(fact) is facts.MessageReceived and fact.id in state.message_ids


def _has_turn(state: ConversationState) -> bool:
    """Whether the conversation itself has something to do, apart from its calls."""
    if state.calls:
        return bool(state.inbox) and not any(each.phase in _AT_WORK for each in state.calls)
    return not state.detached or bool(state.inbox) or state.messages[-1].role != "assistant"


def _next_turn(state: ConversationState) -> Directive:
    if state.handoff is not None and not (state.calls or state.detached):
        return Record(facts.ConversationFinished("completed", handed_to=state.handoff.agent))
    if state.inbox:
        return Record(read_inbox(state))
    # A provider that runs tools of its own may pause a long turn, and goes on when asked again.
    if (last := state.messages[-1]).role == "assistant" and state.finish_reason != "paused":
        this_turn = () if last.text.strip() else state.messages[state.prompt_index :]
        earlier = "\n\n".join(m.text for m in this_turn if m.role == "assistant" and m.text)
        return Conclude(last.text, state.finish_reason, state.repairs, earlier.strip())
    return AskModel(
        state.messages,
        state.turns + 1,
        state.prompt_index,
        state.call_ids,
        state.measured_tokens,
        state.has_detached_task,
    )


def _next_for(open_call: OpenCall, state: ConversationState, place: int) -> Directive:
    call = open_call.call
    if MAX_CALLS_PER_REPLY <= place < len(state.calls):
        why = f"it was not run, as one reply may make {MAX_CALLS_PER_REPLY} calls. Call it again."
        return Record(facts.failed_call(call.id, call.name, why))
    if open_call.phase == "started":
        return _call_tool(open_call, again=True)
    if open_call.pause is None and any(_repeats(call, each) for each in state.detached):
        why = "the same call is still open. Wait for its result, which will come in a message."
        return Record(facts.failed_call(call.id, call.name, why))
    return AdmitTool(call, open_call.answer)


def _repeats(call: ToolCall, earlier: OpenCall) -> bool:
    """Or a person could be asked twice, and approve twice, what was wanted once."""
    if earlier.pause is None or earlier.call.name != call.name:
        return False
    return bool(from_json(call.arguments) == earlier.pause.arguments)


def _call_tool(open_call: OpenCall, *, again: bool) -> CallTool:
    answer = open_call.answer
    return CallTool(open_call.call, again, answer is not None and answer.arguments is not None)


def _subjects(state: ConversationState) -> set[Subject]:
    """The subjects of the directives that are due in a state."""
    calls = (*state.calls, *state.detached)
    subjects: set[Subject] = {each.call.id for each in calls if each.phase in _AT_WORK}
    if _has_turn(state):
        subjects.add(None)
    return subjects


def _settled_by(fact: facts.ConversationFact) -> set[Subject]:
    """The subject of the directive that gave a fact. Some facts come from outside, unasked."""
    return set() if type(fact) in _UNASKED else {getattr(fact, "call_id", None)}


def _subject(directive: Directive) -> Subject:
    if isinstance(directive, AdmitTool | CallTool):
        return directive.call.id
    return getattr(directive.fact, "call_id", None) if isinstance(directive, Record) else None
