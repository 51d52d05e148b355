"""`Translator` turns a run's signals into the events of one AG-UI run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core as ag
from fastapi import Response
from pydantic_core import to_jsonable_python

from greenroom import Clock, Pause, RunResult, Usage, facts
from greenroom.teams.org.faults import shown_error, shown_result
from greenroom.web import streams
from greenroom.web.ag_ui.replies import Events, Reply
from greenroom.web.ag_ui.requests import Approval, unused
from greenroom.web.ag_ui.threads import Place
from greenroom.web.caller import Caller
from greenroom.web.errors import ErrorView
from greenroom.web.schema import moment


def stream(place: Place, request: ag.RunAgentInput, caller: Caller, clock: Clock) -> Response:
    """Closing the connection is the protocol's only way to stop a run, so it cancels this one."""
    run, past = place.run, place.past

    async def events() -> streams.Events:
        translator = Translator(run.id, request)
        for event in translator.begin(past):
            yield None, event
        async for signal in run.signals(past[-1].sequence if past else 0):
            path, sequence = signal.agent_path, signal.sequence or 0
            for event in translator.take(signal.type, path, signal.data, sequence):
                yield None, event
        for event in translator.end():
            yield None, event

    def as_event(error: ErrorView) -> ag.RunErrorEvent:
        return ag.RunErrorEvent(message=error.message, code=error.code)

    on_leave = None if place.is_onlooker else run.cancel
    return streams.send_events(events(), caller, clock, error_event=as_event, on_leave=on_leave)


@dataclass(slots=True)
class _Agent:
    """This is one conversation of the run. The protocol calls all but the root's a subagent."""

    id: str
    name: str
    announcement: ag.SubagentStartedEvent | None
    is_shown: bool
    is_at_work: bool = True
    replies: int = 0
    draft: Reply | None = None
    call_ids: dict[str, str] = field(default_factory=dict)
    """The client's id of each call, by the provider's."""

    @property
    def subagent_run_id(self) -> str | None:
        return self.id if self.announcement and self.is_shown else None


class Translator:
    """This keeps the client's messages, since only a snapshot of them all can take one back."""

    def __init__(self, run_id: str, request: ag.RunAgentInput) -> None:
        self._run_id, self._request = run_id, request
        self._ids: dict[str, Any] = {"thread_id": request.thread_id, "run_id": request.run_id}
        self._agents: dict[str | None, _Agent] = {}
        self._sent: list[Reply | ag.Message] = []
        self._pause_calls: dict[str, str | None] = {}
        self._usage = Usage()
        self._result: RunResult[Any] | None = None

    def begin(self, past: Sequence[facts.Entry]) -> Events:
        """Open the stream. `past` is what the client had from the run's earlier streams."""
        for entry in past:
            list(self.take(entry.fact.signal_type, entry.agent_path, entry.fact, entry.sequence))
        had = tuple(f"{each.id}:" for each in self._sent if isinstance(each, Reply))
        given = self._request.messages
        kept = [m for m in given if not m.id.startswith(self._run_id) or m.id.startswith(had)]
        self._sent, self._usage = [*kept], Usage()
        metadata = {"greenroom": {"runId": self._run_id}}
        yield ag.RunStartedEvent(
            **self._ids, protocol_version=ag.PROTOCOL_VERSION, metadata=metadata
        )
        if names := unused(self._request):
            yield ag.CustomEvent(name="greenroom.unused", value=names)
        if len(kept) < len(given):  # It had some of what is about to be sent again.
            yield self._snapshot()
        for agent in self._agents.values():
            if agent.is_at_work and agent.is_shown and agent.announcement:
                yield agent.announcement

    def take(self, type: str, path: str | None, data: Any, sequence: int) -> Events:
        # An answer from elsewhere may end a wait before this stream ends.
        has_settled = isinstance(data, facts.RunWaiting | facts.RunFinished)
        self._result = data.result if has_settled else None
        if isinstance(data, facts.ModelReplied | facts.ReplyDiscarded):
            self._usage += data.usage.of_model(data.model)
        if isinstance(data, facts.ConversationStarted):
            yield from self._add_agent(str(path), data)
        elif (agent := self._agents.get(path)) is not None and agent.is_shown:
            yield from self._on_piece(agent, type, data, sequence)
            yield from self._on_fact(agent, type, data)

    def end(self) -> Events:
        if (result := self._result) is None:
            message = "the server is stopping; send the request again to follow the run"
            yield ag.RunErrorEvent(message=message, code="unavailable")
            return
        for agent in self._agents.values():
            yield from self._withdraw(agent)
        usage = [_tokens(model, each) for model, each in self._usage.by_model.items()]
        if result.status == "failed" and (error := result.error):
            message = shown_error(error.kind, error.message)
            yield ag.RunErrorEvent(message=message, code=error.kind, usage=usage)
            return
        interrupts = [self._interrupt(pause) for pause in result.pauses]
        for agent in reversed(self._agents.values()):
            if agent.is_at_work and (id := agent.subagent_run_id):
                own = [each.id for each in interrupts if each.subagent_run_id == id]
                suspended = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own)
                yield ag.SubagentFinishedEvent(subagent_run_id=id, outcome=suspended)
        outcome: ag.RunFinishedOutcome = ag.RunFinishedSuccessOutcome()
        if result.status == "waiting":
            outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif result.status == "cancelled":
            outcome = ag.RunFinishedCancelledOutcome()
        warnings = [shown_error(each.kind, each.message) for each in result.warnings]
        yield ag.RunFinishedEvent(
            **self._ids,
            result=to_jsonable_python(result.output) if result.status == "completed" else None,
            outcome=outcome,
            usage=usage,
            metadata={"greenroom": {"warnings": warnings}} if warnings else None,
        )

    def _add_agent(self, path: str, started: facts.ConversationStarted) -> Events:
        id, name, announcement = f"{self._run_id}:{path}", started.definition.name, None
        if (parent := self._agents.get(started.parent)) is not None:
            announcement = ag.SubagentStartedEvent(
                subagent_run_id=id,
                name=name,
                description=started.description or None,
                parent_subagent_run_id=parent.subagent_run_id,
                parent_tool_call_id=parent.call_ids.get(started.call_id or ""),
            )
        # A client from before 1.0 names no version, and has no events for sub-agents.
        is_shown = announcement is None or self._request.protocol_version is not None
        self._agents[path] = _Agent(id, name, announcement, is_shown)
        if announcement and is_shown:
            yield announcement

    def _on_piece(self, agent: _Agent, type: str, data: Any, sequence: int) -> Events:
        match type:
            case "model.delta":
                yield from self._draft(agent).write(data.text)
            case "model.reasoning":
                yield from self._draft(agent).think(data.text, sequence)
            case "model.arguments" if data.tool:
                yield from self._draft(agent).call(data.index, data.tool, data.text)
            case "model.reset" | "model.requested":
                yield from self._withdraw(agent)

    def _on_fact(self, agent: _Agent, type: str, fact: Any) -> Events:
        match fact:
            case facts.ModelReplied() if type == "model.replied":  # Not a summary.
                if not (reply := self._draft(agent)).is_start_of(fact.message):
                    yield from self._withdraw(agent)
                yield from reply.complete(fact.message, fact.reasoning)
                for index, call in enumerate(fact.message.tool_calls):
                    agent.call_ids[call.id] = reply.call_id(index)
                agent.draft, agent.replies = None, agent.replies + 1
            case facts.PauseOpened():
                self._pause_calls[fact.pause.id] = agent.call_ids.get(fact.call_id)
            case facts.ToolFinished() if call_id := agent.call_ids.get(fact.call_id):
                result: dict[str, Any] = {
                    "tool_call_id": call_id,
                    "content": shown_result(fact.tool, fact.outcome, fact.text),
                    "subagent_run_id": agent.subagent_run_id,
                    "metadata": {"greenroom": {"outcome": fact.outcome}},
                }
                self._sent.append(ag.ToolMessage(id=f"{call_id}:result", **result))
                yield ag.ToolCallResultEvent(message_id=f"{call_id}:result", role="tool", **result)
            case facts.ConversationFinished():
                yield from self._withdraw(agent)
                agent.is_at_work = False
                if id := agent.subagent_run_id:
                    yield _end_of_subagent(id, fact)

    def _draft(self, agent: _Agent) -> Reply:
        if agent.draft is None:
            agent.draft = Reply(f"{agent.id}:{agent.replies}", agent.name, agent.subagent_run_id)
            self._sent.append(agent.draft)
        return agent.draft

    def _withdraw(self, agent: _Agent) -> Events:
        """Take back a reply that was never recorded: it was retried, blocked or cut off."""
        if (draft := agent.draft) is not None:
            yield from draft.close()
            if draft.has_content:
                draft.erase()
                yield self._snapshot()

    def _snapshot(self) -> ag.MessagesSnapshotEvent:
        lists = (each.messages() if isinstance(each, Reply) else [each] for each in self._sent)
        by_id = {message.id: message for messages in lists for message in messages}
        return ag.MessagesSnapshotEvent(messages=list(by_id.values()))

    def _interrupt(self, pause: Pause) -> ag.Interrupt:
        is_question, arguments = pause.kind == "question", to_jsonable_python(pause.arguments)
        return ag.Interrupt(
            id=pause.id,
            reason="input_required" if is_question else "tool_call",
            message=str(arguments["question"]) if is_question else f"Approve {pause.tool}?",
            tool_call_id=self._pause_calls.get(pause.id),
            subagent_run_id=self._agents[pause.agent_path].subagent_run_id,
            response_schema={"type": "string"} if is_question else Approval.model_json_schema(),
            expires_at=None if pause.expires_at is None else moment(pause.expires_at).isoformat(),
            metadata={"greenroom": {"tool": pause.tool, "arguments": arguments}},
        )


def _end_of_subagent(id: str, fact: facts.ConversationFinished) -> ag.BaseEvent:
    if (error := fact.error) is None:
        return ag.SubagentFinishedEvent(subagent_run_id=id, result=to_jsonable_python(fact.output))
    message = shown_error(error.kind, error.message)
    return ag.SubagentErrorEvent(subagent_run_id=id, message=message, code=error.kind)


def _tokens(model: str, usage: Usage) -> ag.TokenUsage:
    return ag.TokenUsage(
        model=model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        cached_input_tokens=usage.cached_tokens,
        cache_write_input_tokens=usage.cache_write_tokens,
    )
