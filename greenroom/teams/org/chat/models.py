"""These models describe conversations, their messages, and the report of each answer."""

from collections.abc import Sized
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from greenroom.teams.org.models import AgentType, Line, Model, Text

ReplyStatus = Literal["writing", "waiting", "completed", "partial", "failed", "cancelled"]
TurnStatus = Literal["idle", "working", "waiting"]
WhenBusy = Literal["reject", "steer"]


def _at_most(limit: int) -> BeforeValidator:
    """Pydantic counts only a tuple's valid items, so it would check a long bad one to its end."""

    def check_length(items: object) -> object:
        if isinstance(items, Sized) and not isinstance(items, str) and len(items) > limit:
            raise ValueError(f"it may have at most {limit} items, not {len(items):,}")
        return items

    return BeforeValidator(check_length)


Participants = Annotated[tuple[Line, ...], Field(max_length=50), _at_most(50)]
AgentTurns = Annotated[int, Field(ge=1, le=20)]


class ToolUse(Model):
    """This is a tool call that a model made, whether or not it was allowed to run."""

    agent: str
    agent_path: str
    tool: str
    arguments: dict[str, Any]
    outcome: Literal["ok", "error", "timed_out", "denied", "cancelled", "unknown", "pending"]


class AgentFailure(Model):
    """A failure says which agent gave no answer, and why."""

    agent: str
    kind: str
    message: str
    retryable: bool = False


class OpenPause(Model):
    """A question, whose text is `arguments["question"]`, or a tool call to approve."""

    id: str
    kind: Literal["question", "approval"]
    agent: str
    tool: str
    arguments: dict[str, Any]
    expires_at: datetime | None = None


class AnsweredPause(Model):
    """This is a question or an approval that was closed, with what was said and by whom."""

    kind: Literal["question", "approval"]
    agent: str
    tool: str
    arguments: dict[str, Any]
    decision: Literal["answered", "approved", "denied", "expired"]
    text: str = ""
    """The answer, or the reason for a denial."""
    by: str | None = None


class FollowUp(Model):
    """A follow-up is a message that a person sent while a reply was being written."""

    id: str
    message: str
    sender_name: str | None = None
    is_read: bool = False
    after: str = ""
    """What the agent had finished saying when it read this, if anything."""


class AnswerSource(Model):
    """A source is a query that an answer rests on. `handle` names its result's artifact."""

    query: str
    handle: str | None = None


class ArtifactInfo(Model):
    """An artifact is a file of a conversation: an attachment, or something that a run made."""

    name: str
    kind: Literal["attachment", "result", "chart", "export"]
    media_type: str
    size: int


class Report(Model):
    """A report holds a run's answer, with who was consulted and what they used."""

    message: str = ""
    """Empty until there is an answer. It is a model's or a person's text: show it as text."""
    status: ReplyStatus = "completed"
    """`partial` when an agent that was consulted gave no answer, as `message` then says."""
    run_id: str | None = None
    agents_consulted: tuple[str, ...] = ()
    """The names of those that were asked, at any depth, including any that failed."""
    routed_by: Literal["model", "expertise"] | None = None
    tool_calls: tuple[ToolUse, ...] = ()
    context_used: tuple[str, ...] = ()
    """The scopes whose records or findings a specialist was shown."""
    failures: tuple[AgentFailure, ...] = ()
    """The agents that were consulted and gave no answer."""
    error: AgentFailure | None = None
    """Why the agent that was addressed gave none."""
    pauses: tuple[OpenPause, ...] = ()
    answered: tuple[AnsweredPause, ...] = ()
    follow_ups: tuple[FollowUp, ...] = ()
    reasoning: str = ""
    """What the model showed of its thinking. No agent remembers it."""
    sources: tuple[AnswerSource, ...] = ()
    artifacts: tuple[ArtifactInfo, ...] = ()
    """What a person attached, or the tables, charts and exports that the run made."""


class Answer(Report):
    """An answer is the report that `orchestrate` and `consult` return."""

    conversation_id: str | None = None


class ChatMessage(Report):
    """A message is a person's text or an agent's reply.

    A reply is stored as soon as its speaker is chosen, and changes until its run has ended.
    """

    id: str
    conversation_id: str
    turn_id: str
    """The id of the person's message that began the turn."""
    position: int
    """Its place in the conversation, from 1."""
    revision: int
    """The conversation's revision when it last changed: a cursor for `follow`."""
    sender_type: Literal["user", "agent", "assistant"]
    sender_name: str | None = None
    agent_id: str | None = None
    agent_type: AgentType | None = None
    mentions: tuple[str, ...] = ()
    """Agent ids."""
    notices: tuple[str, ...] = ()
    """What did not go as the message asked, such as a mention of an agent that is absent."""
    created_at: datetime

    @property
    def is_open(self) -> bool:
        return self.status in ("writing", "waiting")


class NewMessage(Model):
    """This is a message to post, as in `NewMessage(message="Hi", sender_name="Ada")`."""

    message: Text
    sender_name: Line | None = None
    attachments: Annotated[tuple[Line, ...], Field(max_length=20), _at_most(20)] = ()
    """Names of the conversation's artifacts."""
    idempotency_key: Line | None = None
    """The same sender and key give the same turn."""


class Turn(Model):
    """A turn is a person's message, followed by the replies to it so far."""

    id: str
    conversation_id: str
    status: Literal["working", "waiting", "finished"]
    messages: tuple[ChatMessage, ...]


class Participant(Model):
    """A participant is an agent of a conversation, as a list of members shows it."""

    id: str
    name: str
    role_title: str
    agent_type: AgentType
    avatar_url: str | None
    avatar_color: str | None
    is_active: bool


class NewConversation(Model):
    """These are the settings for `chat.create`, as in `NewConversation(title="Pricing")`."""

    title: Line | None = None
    """By default, the start of the first message."""
    participant_ids: Participants = ()
    """With none, the assistant answers."""
    max_agent_turns: AgentTurns = 4
    """The most replies that one message can lead to."""


class ConversationChanges(Model):
    """These are the changes for `chat.update`. Fields left out or null stay as they are."""

    title: Line | None = None
    participant_ids: Participants | None = None
    max_agent_turns: AgentTurns | None = None


class Conversation(Model):
    """A conversation is shown with its settings and status, and without its messages."""

    id: str
    """Also the session of its runs and artifacts."""
    organization_id: str
    title: str | None
    participants: tuple[Participant, ...]
    max_agent_turns: int
    status: TurnStatus
    message_count: int
    revision: int
    owner: str | None = None
    """The one user who sees it over the API, or null if the organization shares it."""
    memory_seconds: float | None = None
    """How far back an agent remembers it, or null for no limit."""
    memory_messages: int | None = None
    """The most messages that an agent remembers."""
    created_at: datetime
    updated_at: datetime
