"""This module shows signals to callers. Only the fields listed here leave the server."""

import json
from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from greenroom import Signal, facts
from greenroom.teams.org import Alert, Digest
from greenroom.teams.org.faults import shown_result
from greenroom.web.run_views import PauseView, ResultView, RunErrorView, SourceView, UsageView
from greenroom.web.schema import View, moment

_FIELDS: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {
        "run.started": ("agent", "retry_of"),
        "run.gap": ("after", "until"),
        "conversation.started": ("parent", "call_id", "description", "continues", "resumes"),
        "conversation.message_received": ("id", "by"),
        "conversation.messages_read": ("ids",),
        "conversation.handed_off": ("call_id", "agent"),
        "tool.detached": ("call_id", "tool"),
        "conversation.finished": ("status", "output", "handed_to"),
        "conversation.compacted": ("dropped",),
        "conversation.output_rejected": ("feedback",),
        "model.requested": ("model", "turn"),
        "model.delta": ("text",),
        "model.reasoning": ("text",),
        "model.arguments": ("index", "call_id", "tool", "text"),
        "model.retry": ("kind", "wait", "change"),
        "model.discarded": ("model",),
        "model.replied": ("model", "finish_reason", "reasoning"),
        "tool.started": ("call_id", "tool", "arguments"),
        "tool.waiting": ("call_id", "tool"),
        "tool.finished": ("call_id", "tool", "outcome"),
        "pause.opened": ("call_id",),
        "pause.answered": ("pause_id", "decision", "text", "arguments", "by"),
        "agent.started": ("agent_id", "name"),
        "agent.restarted": ("agent_id", "name"),
        "agent.state_changed": ("agent_id",),
        "agent.error": ("agent_id",),
        "agent.crashed": ("id", "reason"),
        "agent.stopped": ("id", "reason"),
        "agent.allocated": ("pool", "name", "session", "workflow", "role"),
        "agent.released": ("pool", "name", "session", "workflow", "role"),
        "dead_letter": ("agent_id", "message_type"),
        "directive": ("kind", "agent_id"),
    }
)


class SignalView(View):
    """A signal is one event of a run, an agent or a pool."""

    type: str
    time: datetime
    run_id: str | None = None
    agent_path: str | None = None
    sequence: int | None = None
    data: dict[str, Any] = Field(description="Empty for the types that a host defines.")


def signal_view(signal: Signal) -> SignalView:
    listed = _FIELDS.get("directive" if signal.type.startswith("directive.") else signal.type, ())
    return SignalView(
        type=signal.type,
        time=moment(signal.timestamp),
        run_id=signal.run_id,
        agent_path=signal.agent_path,
        sequence=signal.sequence,
        data={to_camel(name): getattr(signal.data, name) for name in listed} | _parts(signal.data),
    )


def _parts(fact: object) -> dict[str, Any]:
    match fact:
        case Alert() | Digest():
            return fact.model_dump(mode="json")
        case facts.RunStarted():
            return {"prompt": fact.prompt.text}
        case facts.RunWaiting() | facts.RunFinished():
            return {"status": fact.result.status, **dict(ResultView.model_validate(fact.result))}
        case facts.ConversationStarted():
            return {"agent": fact.definition.name, "prompt": fact.prompt.text}
        case facts.ConversationFinished():
            error = RunErrorView.model_validate(fact.error) if fact.error else None
            return {"error": error, "usage": UsageView.model_validate(fact.usage)}
        case facts.ModelReplied():
            calls = [
                {"callId": call.id, "tool": call.name, "arguments": json.loads(call.arguments)}
                for call in fact.message.tool_calls
            ]
            return {
                "text": fact.message.text,
                "toolCalls": calls,
                "usage": UsageView.model_validate(fact.usage),
                "sources": [SourceView.model_validate(each) for each in fact.sources],
            }
        case facts.ReplyDiscarded():
            return {"usage": UsageView.model_validate(fact.usage)}
        case facts.MessageReceived():
            return {"text": fact.message.text}
        case facts.ToolFinished():
            return {"text": shown_result(fact.tool, fact.outcome, fact.text)}
        case facts.PauseOpened():
            return {"pause": PauseView.model_validate(fact.pause)}
    return {}
