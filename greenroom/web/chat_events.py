"""This module streams a conversation's messages, with each reply's text as it is written."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from greenroom import NotFound, facts
from greenroom.teams.org import ChatMessage, FollowUp
from greenroom.teams.org.reports import Progress
from greenroom.web.context import Context
from greenroom.web.run_views import agent_names
from greenroom.web.schema import View
from greenroom.web.streams import Events


class MessageEvent(View):
    """A message is new, or has changed. The event's id is its revision."""

    type: Literal["message"] = "message"
    message: ChatMessage


class DraftEvent(View):
    """`delta` and `thinking` add to a reply's draft, and `reset` empties it.

    `consulting` names an agent. `retrying` names the kind of error that a request waits out, or
    nothing once a reply has come.
    """

    type: Literal["delta", "thinking", "reset", "consulting", "retrying"]
    message_id: str
    text: str = ""


class AnsweredEvent(View):
    """One of a reply's pauses is closed. While it is at work again, a reply lists none."""

    type: Literal["answered"] = "answered"
    message_id: str
    pause_id: str


class ProgressEvent(View):
    """These fields of a reply that is being written have changed. `reasoning` is what is final."""

    type: Literal["progress"] = "progress"
    message_id: str
    reasoning: str
    follow_ups: Sequence[FollowUp]


ChatEvent = MessageEvent | DraftEvent | AnsweredEvent | ProgressEvent


@dataclass(slots=True)
class _Reading:
    """This is how far a stream has read one run."""

    sequence: int = 0
    is_retrying: bool = False
    progress: Progress = field(default_factory=Progress)


async def chat_events(ctx: Context, conversation_id: str, after: int, *, forever: bool) -> Events:
    """A reply that is under way is drafted from its beginning, so resuming loses no text."""
    chat, at = ctx.orchestrator.chat, (ctx.organization, conversation_id)
    read: dict[str, _Reading] = {}
    for message in (await chat.messages(*at, limit=1)).items:
        if message.revision <= after:
            async for event in _draft(ctx, message, read):
                yield event
    async for message in chat.follow(*at, after=after, forever=forever):
        yield message.revision, MessageEvent(message=message)
        async for event in _draft(ctx, message, read):
            yield event


async def _draft(ctx: Context, reply: ChatMessage, read: dict[str, _Reading]) -> Events:
    if reply.status != "writing" or reply.run_id is None:
        return
    with suppress(NotFound):  # The conversation is being deleted.
        run = await ctx.runtime.get_run(reply.run_id, tenant=ctx.organization)
        if run.id not in read:
            yield None, DraftEvent(type="reset", message_id=reply.id)
        reading = read.setdefault(run.id, _Reading())
        async for signal in run.signals(reading.sequence):
            reading.sequence = signal.sequence or reading.sequence
            data, is_root = signal.data, "/" not in (signal.agent_path or "")
            if reading.is_retrying and isinstance(data, facts.ModelReplied):
                reading.is_retrying = False
                yield None, DraftEvent(type="retrying", message_id=reply.id)
            if is_root and signal.type == "model.delta":
                yield None, DraftEvent(type="delta", message_id=reply.id, text=data.text)
            elif is_root and signal.type == "model.reasoning":
                yield None, DraftEvent(type="thinking", message_id=reply.id, text=data.text)
            elif (so_far := reading.progress).add(signal.agent_path, data):
                fields = {"reasoning": so_far.reasoning, "follow_ups": so_far.follow_ups}
                yield None, ProgressEvent.model_validate({"message_id": reply.id, **fields})
            elif is_root and signal.type in ("model.requested", "model.reset"):
                yield None, DraftEvent(type="reset", message_id=reply.id)
            elif signal.type == "model.retry":
                reading.is_retrying = True
                yield None, DraftEvent(type="retrying", message_id=reply.id, text=data.kind)
            elif not is_root and isinstance(data, facts.ConversationStarted):
                handle = data.definition.name
                name = agent_names(await run.info()).get(handle, handle)
                yield None, DraftEvent(type="consulting", message_id=reply.id, text=name)
            elif isinstance(data, facts.PauseAnswered):
                yield None, AnsweredEvent(message_id=reply.id, pause_id=data.pause_id)
