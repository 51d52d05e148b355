"""Facts are the things that can happen in a run.

A fact is three things at once: an action of the conversation agent, a line of the journal, and
the payload of a signal. Stored facts outlive the code, so a field may be added, with a default,
but never renamed or removed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

from greenroom.base.attachments import Attachment
from greenroom.base.budget import Budget
from greenroom.base.frozen import EMPTY
from greenroom.base.results import Pause, RunError, RunResult, Source, Usage
from greenroom.base.settings import ModelSettings
from greenroom.models.events import ModelRetry as ModelRetry
from greenroom.models.messages import Message
from greenroom.registry.definition import Definition
from greenroom.tools.workspace import Workspace

ToolOutcome = Literal["ok", "error", "timed_out", "denied", "cancelled", "unknown"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStarted:
    """A run was asked for. This holds the whole request, so that any process can carry it out."""

    signal_type: ClassVar[str] = "run.started"
    agent: str
    prompt: Message
    definitions: tuple[Definition, ...]
    """The agent's own, then those that the run keeps whatever happens to the registry."""
    budget: Budget
    history: tuple[Message, ...] = ()
    model: str | None = None
    endpoints: tuple[str, ...] = ()
    settings: ModelSettings | None = None
    workspace: Workspace | None = None
    tools: tuple[str, ...] | None = None
    output_type: str | None = None
    pool: str | None = None
    session: str | None = None
    remember: bool = True
    trace: Mapping[str, str] = EMPTY
    """The W3C trace headers of whoever started it."""
    retry_of: str | None = None
    """The failed run that it continues, whose good steps are its next `inherited` facts."""
    inherited: int = 0


@dataclass(frozen=True, slots=True)
class RunWaiting:
    """The run can do no more until a person answers."""

    signal_type: ClassVar[str] = "run.waiting"
    result: RunResult[Any]


@dataclass(frozen=True, slots=True)
class RunRecovered:
    """A process has taken the run up after a crash, a shutdown or a failure of the store."""

    signal_type: ClassVar[str] = "run.recovered"
    requires: ClassVar[str] = f"fact:{signal_type}"


@dataclass(frozen=True, slots=True)
class RunFinished:
    """The run has ended, and this is its last fact."""

    signal_type: ClassVar[str] = "run.finished"
    result: RunResult[Any]


@dataclass(frozen=True, slots=True)
class ConversationStarted:
    """An agent was given a prompt, by the caller or by another agent."""

    signal_type: ClassVar[str] = "conversation.started"
    definition: Definition
    prompt: Message
    tools: tuple[str, ...]
    parent: str | None = None
    """The path of the conversation that delegated, by its tool call `call_id`."""
    call_id: str | None = None
    description: str = ""
    missing_tools: tuple[str, ...] = ()
    """The entries of the definition's `tools` that gave it nothing."""
    instructions: str = ""
    """What middleware added to the definition's prompt for this conversation."""
    delegates: tuple[str, ...] | None = None
    """The only agents that it may delegate to, if middleware withheld any."""
    continues: str | None = None
    """The ended conversation whose place, messages and prompt it takes, as after a hand-off."""
    resumes: str | None = None
    """The sub-agent of this run that it follows up, if `history` is not from an earlier run."""
    history: tuple[Message, ...] = ()
    """The messages of the sub-agent that it follows up."""

    @property
    def requires(self) -> str | None:
        """An older version would pass over these fields, and show the model the wrong history."""
        return "fact:conversation.started#continues" if self.continues or self.history else None

    @property
    def system(self) -> tuple[Message, ...]:
        """The system message, if there is one. The part that never changes comes first."""
        text = "\n\n".join(filter(None, (self.definition.prompt, self.instructions)))
        return (Message("system", text),) if text else ()


@dataclass(frozen=True, slots=True)
class ModelReplied:
    """The model has replied, with text, tool calls or both."""

    signal_type: ClassVar[str] = "model.replied"
    message: Message
    model: str
    usage: Usage
    finish_reason: str = "stop"
    sources: tuple[Source, ...] = ()
    reasoning: str = field(default="", kw_only=True)
    """What its `model.reasoning` signals said. The provider's own form is in `message`."""


@dataclass(frozen=True, slots=True)
class ReplyDiscarded:
    """A request was answered and paid for, and its usage is in no `ModelReplied`.

    Middleware blocked the reply, or asked again.
    """

    signal_type: ClassVar[str] = "model.discarded"
    requires: ClassVar[str] = "fact:model.discarded"
    model: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A call was admitted, and its tool is about to run."""

    signal_type: ClassVar[str] = "tool.started"
    call_id: str
    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ToolWaiting:
    """The agent that a call delegated to waits for a person."""

    signal_type: ClassVar[str] = "tool.waiting"
    call_id: str
    tool: str


@dataclass(frozen=True, slots=True)
class ToolFinished:
    """A call has its one result. A call that was refused has no `ToolStarted` before this."""

    signal_type: ClassVar[str] = "tool.finished"
    call_id: str
    tool: str
    outcome: ToolOutcome
    text: str
    """What the model reads."""
    warning: RunError | None = None
    """Set when a budget kept a sub-agent from doing its task. The run's result repeats it."""
    attachments: tuple[Attachment, ...] = ()
    """The images and files that `text` names."""


@dataclass(frozen=True, slots=True)
class ToolDetached:
    """A call goes on in the background. The model reads `text` now, and its result as a message."""

    signal_type: ClassVar[str] = "tool.detached"
    requires: ClassVar[str] = f"fact:{signal_type}"
    call_id: str
    tool: str
    text: str


@dataclass(frozen=True, slots=True)
class MessageReceived:
    """A message has reached an agent's inbox, from `Run.send` or from its parent."""

    signal_type: ClassVar[str] = "conversation.message_received"
    requires: ClassVar[str] = f"fact:{signal_type}"
    id: str
    message: Message
    by: str | None = None


@dataclass(frozen=True, slots=True)
class MessagesRead:
    """These messages leave the inbox for the history, so that the next request has them.

    A background call's result has the call's id. Calls that wait for a person are detached.
    """

    signal_type: ClassVar[str] = "conversation.messages_read"
    requires: ClassVar[str] = f"fact:{signal_type}"
    ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class HandedOff:
    """An agent gives its conversation to another, once the calls of this reply have ended."""

    signal_type: ClassVar[str] = "conversation.handed_off"
    requires: ClassVar[str] = f"fact:{signal_type}"
    call_id: str
    agent: str


@dataclass(frozen=True, slots=True)
class PauseOpened:
    """A call waits for a person's answer or approval."""

    signal_type: ClassVar[str] = "pause.opened"
    call_id: str
    pause: Pause


@dataclass(frozen=True, slots=True)
class PauseAnswered:
    """A pause was answered, or has expired."""

    signal_type: ClassVar[str] = "pause.answered"
    pause_id: str
    decision: Literal["answered", "approved", "denied", "expired"]
    text: str = ""
    """The answer to a question, or the reason for a denial."""
    arguments: Mapping[str, Any] | None = None
    """Set when the person changed them."""
    by: str | None = None
    message_id: str | None = None
    """Of the message that brought it, by which a sender's retry can be recognised."""


@dataclass(frozen=True, slots=True)
class OutputRejected:
    """The answer did not fit the run's output type, and the model is asked to mend it."""

    signal_type: ClassVar[str] = "conversation.output_rejected"
    feedback: str


@dataclass(frozen=True, slots=True)
class HistoryCompacted:
    """The first `dropped` messages go, except for the prompt, and tool results may be cut."""

    signal_type: ClassVar[str] = "conversation.compacted"
    dropped: int
    max_result_length: int | None = None
    cleared: int = 0
    """The long tool results among this many first messages are cleared."""


@dataclass(frozen=True, slots=True)
class HistorySummarised(ModelReplied):
    """This reply is a summary, which replaces the first `dropped` messages, except for the prompt.

    It is paid for like any other. If the model wrote nothing, nothing is dropped.
    """

    signal_type: ClassVar[str] = "conversation.summarised"
    requires: ClassVar[str] = "fact:conversation.summarised"
    dropped: int = 0


@dataclass(frozen=True, slots=True)
class ConversationFinished:
    """A conversation has ended, with an answer or an error."""

    signal_type: ClassVar[str] = "conversation.finished"
    status: Literal["completed", "failed", "cancelled"]
    output: Any = None
    error: RunError | None = None
    usage: Usage = field(default_factory=Usage)
    """Its own, and that of everything it delegated to."""
    handed_to: str | None = None
    """The agent that answers in its place."""


ConversationFact = (
    ModelReplied
    | ToolStarted
    | ToolWaiting
    | ToolDetached
    | ToolFinished
    | MessageReceived
    | MessagesRead
    | HandedOff
    | PauseOpened
    | PauseAnswered
    | OutputRejected
    | HistoryCompacted
    | HistorySummarised
    | ConversationFinished
)
Fact = (
    RunStarted
    | RunWaiting
    | RunRecovered
    | RunFinished
    | ConversationStarted
    | ModelRetry
    | ReplyDiscarded
    | ConversationFact
)


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry is a fact in its place in a run's journal."""

    sequence: int
    """Rises through the run, though not by one: signals that are not recorded have numbers too."""
    timestamp: float
    agent_path: str | None
    """`None` for a fact about the whole run."""
    fact: Fact


CLAIM_SPAN = 1_000_000_000
"""Each owner of a run numbers from its epoch times this, above all that an earlier one gave out."""


def is_known(name: str) -> bool:
    """Whether this version has a kind of fact, or its field, as a `fact:` requirement names it."""
    type, _, field = name.partition("#")
    kinds = (kind for kind in get_args(Fact) if kind.signal_type == type)
    return any(not field or field in kind.__dataclass_fields__ for kind in kinds)


def failed_call(call_id: str, tool: str, why: str, outcome: ToolOutcome = "error") -> ToolFinished:
    return ToolFinished(call_id, tool, outcome, f"Error: {why}")


def unknown_call(call_id: str, tool: str) -> ToolFinished:
    why = "its outcome is unknown. It was interrupted after it started, and may have taken effect."
    return failed_call(call_id, tool, f"{why} Check before you repeat it.", "unknown")
