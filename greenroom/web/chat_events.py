"""This module streams a conversation's messages, with each reply's text as it is written."""

from contextlib import suppress
from typing import Literal

from greenroom import NotFound, RunInfo, facts
from greenroom.teams.org import ChatMessage
from greenroom.teams.org.routing import METADATA_KEY
from greenroom.web.context import Context
from greenroom.web.schema import View
from greenroom.web.streams import Events


class MessageEvent(View):
    """A message is new, or has changed. The event's id is its revision."""

    type: Literal["message"] = "message"
    message: ChatMessage


class DraftEvent(View):
    """`delta` adds to a reply's draft, `reset` empties it, and `consulting` names an agent."""

    type: Literal["delta", "reset", "consulting"]
    message_id: str
    text: str = ""


class AnsweredEvent(View):
    """One of a reply's pauses is closed. While it is at work again, a reply lists none."""

    type: Literal["answered"] = "answered"
    message_id: str
    pause_id: str


ChatEvent = MessageEvent | DraftEvent | AnsweredEvent


async def chat_events(ctx: Context, conversation_id: str, after: int, *, forever: bool) -> Events:
    """A reply that is under way is drafted from its beginning, so resuming loses no text."""
    chat, at = ctx.orchestrator.chat, (ctx.organization, conversation_id)
    read: dict[str, int] = {}
    for message in (await chat.messages(*at, limit=1)).items:
        if message.revision <= after:
            async for event in _draft(ctx, message, read):
                yield event
    async for message in chat.follow(*at, after=after, forever=forever):
        yield message.revision, MessageEvent(message=message)
        async for event in _draft(ctx, message, read):
            yield event


async def _draft(ctx: Context, reply: ChatMessage, read: dict[str, int]) -> Events:
    if reply.status != "writing" or reply.run_id is None:
        return
    with suppress(NotFound):  # The conversation is being deleted.
        run = await ctx.runtime.get_run(reply.run_id, tenant=ctx.organization)
        if run.id not in read:
            yield None, DraftEvent(type="reset", message_id=reply.id)
        async for signal in run.signals(read.setdefault(run.id, 0)):
            read[run.id] = signal.sequence or read[run.id]
            data, is_root = signal.data, "/" not in (signal.agent_path or "")
            if is_root and signal.type == "model.delta":
                yield None, DraftEvent(type="delta", message_id=reply.id, text=data.text)
            elif is_root and signal.type in ("model.requested", "model.reset"):
                yield None, DraftEvent(type="reset", message_id=reply.id)
            elif not is_root and isinstance(data, facts.ConversationStarted):
                name = _shown_name(await run.info(), data.definition.name)
                yield None, DraftEvent(type="consulting", message_id=reply.id, text=name)
            elif isinstance(data, facts.PauseAnswered):
                yield None, AnsweredEvent(message_id=reply.id, pause_id=data.pause_id)


def _shown_name(info: RunInfo, handle: str) -> str:
    """People Expert, for the agent that the run calls people-expert."""
    return str(info.metadata[METADATA_KEY]["agents"].get(handle, {}).get("name", handle))
