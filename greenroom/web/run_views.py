"""These views show a run without its definitions, settings, workspace or metadata."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field, model_validator

from greenroom import Pause, RunInfo, Usage, facts
from greenroom.teams.org.faults import shown_error, shown_result
from greenroom.teams.org.routing import METADATA_KEY
from greenroom.web.ownership import given_name, owner_of
from greenroom.web.schema import View, moment

RunStatus = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
ENDED = ("completed", "failed", "cancelled")


class UsageView(View):
    """This counts answered model requests, their tokens and their cost."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_tokens: int = 0
    cost: Decimal | None = Field(default=None, description="Dollars. Null if a price is unknown.")


class RunErrorView(View):
    """This says why there is no answer."""

    kind: str
    message: str
    retryable: bool

    @model_validator(mode="after")
    def _hide_the_host(self) -> "RunErrorView":
        self.message = shown_error(self.kind, self.message)
        return self


class PauseView(View):
    """A pause is a question or a tool call that waits for a person."""

    id: str
    run_id: str
    kind: Literal["question", "approval"]
    tool: str
    arguments: dict[str, Any]
    agent_path: str
    expires_at: datetime | None


class SourceView(View):
    """A source is a query that an answer rests on."""

    query: str
    handle: str | None = Field(description="The name of its result among the artifacts.")


class ResultView(View):
    """This says how a run ended, or what it waits for."""

    output: Any = None
    error: RunErrorView | None = None
    usage: UsageView | None = None
    pauses: Sequence[PauseView] = ()
    warnings: Sequence[RunErrorView] = ()
    sources: Sequence[SourceView] = ()


class RunView(ResultView):
    """This is a run as a list shows it."""

    id: str
    agent: str
    answered_by: str | None = Field(None, description="The agent in charge after any hand-offs.")
    agent_names: Mapping[str, str] = Field(description="What people call an organization's agents.")
    status: RunStatus = Field(description="`queued` behind its session, or for a pool's worker.")
    retrying: str | None = Field(description="The kind of error that a model request waits out.")
    prompt: str = Field(description="Its first 200 characters.")
    session: str | None
    conversation_id: str | None = Field(description="Set if it writes a reply in a conversation.")
    started_by: str | None = Field(description="Null for the runs of conversations and the host.")
    created_at: datetime
    updated_at: datetime


class ToolCallView(View):
    """This is a tool call that a model made."""

    id: str
    tool: str
    arguments: dict[str, Any]
    outcome: facts.ToolOutcome | Literal["pending", "waiting"] = "pending"
    result: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


class RunMessage(View):
    """This is one message of an agent's conversation."""

    role: Literal["user", "assistant"]
    text: str
    time: datetime
    tool_calls: list[ToolCallView]
    reasoning: str = ""
    model: str | None = None
    usage: UsageView | None = None


class RunNode(View):
    """A node is one agent's conversation."""

    path: str
    parent: str | None
    call_id: str | None = Field(description="The parent's tool call that started it.")
    agent: str
    description: str
    status: RunStatus = "running"
    started_at: datetime
    finished_at: datetime | None = None
    error: RunErrorView | None = None
    usage: UsageView = Field(description="Its own, without its children's.")
    messages: list[RunMessage]


class RunDetail(RunView):
    """This is a run with the conversation of each of its agents."""

    prompt: str = Field(description="All of it.")
    tree: Sequence[RunNode] = Field(description="Parents come before their children.")
    last_event_id: str = Field(description="Follow `events` from here to see what comes next.")


def agent_names(info: RunInfo) -> dict[str, str]:
    """People Expert, for the agent that the run calls people-expert."""
    roles = info.metadata.get(METADATA_KEY, {}).get("agents", {})
    return {handle: role["name"] for handle, role in roles.items()}


def run_view(info: RunInfo) -> RunView:
    return RunView(
        **dict(ResultView.model_validate(info.result) if info.result else ResultView()),
        id=info.id,
        agent=info.agent,
        answered_by=info.result.agent if info.result else None,
        status=info.status,
        retrying=info.retrying,
        prompt=info.prompt,
        session=given_name(info),
        conversation_id=info.session if METADATA_KEY in info.metadata else None,
        agent_names=agent_names(info),
        started_by=owner_of(info),
        created_at=moment(info.created_at),
        updated_at=moment(info.updated_at),
    )


def run_detail(info: RunInfo, entries: Sequence[facts.Entry], pauses: Sequence[Pause]) -> RunDetail:
    """`pauses` are those still open. The journal may not yet have the answers to the others."""
    builders: dict[str, _NodeBuilder] = {}
    prompt, usage, open_ids = "", Usage(), {pause.id for pause in pauses}
    for entry in entries:
        fact, path = entry.fact, entry.agent_path or ""
        if isinstance(fact, facts.RunStarted):
            prompt = fact.prompt.text
        elif isinstance(fact, facts.ConversationStarted):
            builders[path] = _NodeBuilder(path, fact, moment(entry.timestamp))
        elif isinstance(fact, facts.PauseOpened) and fact.pause.id not in open_ids:
            continue
        elif path in builders:
            builders[path].add(fact, moment(entry.timestamp))
        if isinstance(fact, facts.ModelReplied | facts.ReplyDiscarded):
            usage += fact.usage
    view = run_view(info)
    view.usage = view.usage or UsageView.model_validate(usage)
    tree = [builder.node for builder in builders.values()]
    for node in tree:
        node.status = info.status if node.finished_at is None else node.status
    last = str(entries[-1].sequence) if entries else "0"
    view.prompt, view.pauses = prompt, [PauseView.model_validate(each) for each in pauses]
    return RunDetail(**dict(view), tree=tree, last_event_id=last)


class _NodeBuilder:
    """The builder folds one conversation's facts into its node."""

    def __init__(self, path: str, start: facts.ConversationStarted, time: datetime) -> None:
        self._usage = Usage()
        self._calls: dict[str, ToolCallView] = {}
        self.node = RunNode(
            path=path,
            parent=start.parent,
            call_id=start.call_id,
            agent=start.definition.name,
            description=start.description,
            started_at=time,
            usage=UsageView(),
            messages=[RunMessage(role="user", text=start.prompt.text, time=time, tool_calls=[])],
        )

    def add(self, fact: facts.Fact, time: datetime) -> None:
        node = self.node
        match fact:
            case facts.ModelReplied():
                self._add_reply(fact, time)
            case facts.ToolStarted() if call := self._calls.get(fact.call_id):
                call.started_at, call.outcome = time, "pending"
                call.arguments = dict(fact.arguments)  # A person may have changed them.
            case facts.ToolWaiting() | facts.PauseOpened() if call := self._calls.get(fact.call_id):
                call.outcome = "waiting"
            case facts.ToolFinished() if call := self._calls.get(fact.call_id):
                call.outcome, call.finished_at = fact.outcome, time
                call.result = shown_result(fact.tool, fact.outcome, fact.text)
            case facts.MessageReceived():
                sent = RunMessage(role="user", text=fact.message.text, time=time, tool_calls=[])
                node.messages.append(sent)
            case facts.ConversationFinished():
                node.status, node.finished_at = fact.status, time
                node.error = RunErrorView.model_validate(fact.error) if fact.error else None

    def _add_reply(self, fact: facts.ModelReplied, time: datetime) -> None:
        text, is_summary = fact.message.text, isinstance(fact, facts.HistorySummarised)
        calls = [
            ToolCallView(id=call.id, tool=call.name, arguments=json.loads(call.arguments))
            for call in fact.message.tool_calls
        ]
        self._calls.update((call.id, call) for call in calls)
        self._usage += fact.usage
        self.node.usage = UsageView.model_validate(self._usage)
        self.node.messages.append(
            RunMessage(
                role="assistant",
                text=f"(Summary of the earlier messages) {text}" if is_summary else text,
                time=time,
                tool_calls=calls,
                reasoning=fact.reasoning,
                model=fact.model,
                usage=UsageView.model_validate(fact.usage),
            )
        )
