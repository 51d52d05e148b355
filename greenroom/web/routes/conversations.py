"""These routes serve conversations, which an organization shares unless they are private."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from pydantic import Field

from greenroom.teams.org import (
    ChatMessage,
    Conversation,
    ConversationChanges,
    NewConversation,
    Turn,
)
from greenroom.web.answers import PauseAnswer
from greenroom.web.chat_events import ChatEvent, chat_events
from greenroom.web.context import Context, StreamContext
from greenroom.web.ownership import visible_conversation
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Name, Page, Text, offset_of
from greenroom.web.streams import LastEventId, event_stream, streaming


async def _visible_id(ctx: Context, id: Annotated[str, Path(alias="conversationId")]) -> str:
    return (await visible_conversation(ctx, id)).id


ConversationId = Annotated[str, Depends(_visible_id)]
Wait = Annotated[bool, Query(description="Answer once the work ends, or waits for a person.")]


class NewChat(NewConversation):
    """These are the settings of a new conversation."""

    private: bool = False
    """Whether only the caller sees it, until they share it."""


class Post(Body):
    """This is a message to post. Its sender is always the caller."""

    message: Text
    attachments: list[Name] = Field([], max_length=20, description="Names of uploaded files.")
    idempotency_key: Name | None = None
    when_busy: Literal["reject", "steer"] = Field(
        "reject", description="With `steer`, an agent that is writing a reply reads the message."
    )


def add_routes(router: APIRouter) -> None:
    one = "/conversations/{conversationId}"
    waited: dict[int | str, dict[str, Any]] = {200: {"model": Turn, "description": "With `wait`"}}
    router.get("/conversations")(list_conversations)
    router.post("/conversations", status_code=201)(create_conversation)
    router.get(one)(get_conversation)
    router.put(one)(update_conversation)
    router.delete(one, status_code=204)(delete_conversation)
    router.post(f"{one}/share")(share_conversation)
    router.get(f"{one}/messages")(list_messages)
    router.post(f"{one}/messages", status_code=202, responses=waited)(post_message)
    router.post(f"{one}/answer", status_code=202, responses=waited)(answer_in_conversation)
    router.post(f"{one}/retry", status_code=202, responses=waited)(retry_reply)
    router.post(f"{one}/stop")(stop_conversation)
    router.get(f"{one}/events", **streaming(ChatEvent))(follow_conversation)


async def list_conversations(
    ctx: Context, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[Conversation]:
    """Most recently changed first. Without others' private ones, a page may be short or empty."""
    page = await ctx.orchestrator.chat.list(ctx.organization, cursor=cursor, limit=limit)
    shown = [each for each in page.items if each.owner in (None, ctx.caller.user)]
    return Page[Conversation](items=shown, next_cursor=page.next_cursor)


async def create_conversation(ctx: Context, body: NewChat | None = None) -> Conversation:
    settings = dict(body or NewChat())
    owner = ctx.caller.user if settings.pop("private") else None
    return await ctx.orchestrator.chat.create(ctx.organization, settings, owner=owner)


async def get_conversation(ctx: Context, id: ConversationId) -> Conversation:
    return await ctx.orchestrator.chat.get(ctx.organization, id)


async def update_conversation(
    ctx: Context, id: ConversationId, body: ConversationChanges
) -> Conversation:
    """Change the title, the participants or the number of replies to a message."""
    return await ctx.orchestrator.chat.update(ctx.organization, id, body)


async def share_conversation(ctx: Context, id: ConversationId) -> Conversation:
    """Open the caller's private conversation to the whole organization, for good."""
    return await ctx.orchestrator.chat.share(ctx.organization, id)


async def delete_conversation(ctx: Context, id: ConversationId) -> None:
    """For admins, and the owner of a private one. Its messages, files and private runs go too."""
    if (await visible_conversation(ctx, id)).owner is None:
        ctx.require_admin("delete a shared conversation")
    await ctx.orchestrator.chat.delete(ctx.organization, id)


async def list_messages(
    ctx: Context, id: ConversationId, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ChatMessage]:
    """The latest messages, oldest first. The next page has those before them."""
    chat = ctx.orchestrator.chat
    page = await chat.messages(ctx.organization, id, cursor=cursor, limit=limit)
    return Page[ChatMessage].model_validate(page)


async def post_message(
    ctx: Context, id: ConversationId, body: Post, response: Response, wait: Wait = False
) -> Turn:
    """Begin a turn, whose replies come through `events`. During another, see `whenBusy`."""
    ctx.count_run()
    message = {**dict(body), "sender_name": ctx.caller.user}
    when_busy = message.pop("when_busy")
    turn = await ctx.orchestrator.chat.post(ctx.organization, id, message, when_busy=when_busy)
    return await _finished(ctx, turn, response) if wait else turn


async def answer_in_conversation(
    ctx: Context, id: ConversationId, body: PauseAnswer, response: Response, wait: Wait = False
) -> Turn:
    """Answer a question or an approval, after which the turn goes on. Only admins approve."""
    turn = await ctx.orchestrator.chat.answer(
        ctx.organization, id, body.pause_id, body.given_by(ctx), by=ctx.caller.user
    )
    return await _finished(ctx, turn, response) if wait else turn


async def retry_reply(
    ctx: Context, id: ConversationId, response: Response, wait: Wait = False
) -> Turn:
    """Have the last message written again. A 409 unless it is a reply that failed."""
    ctx.count_run()
    turn = await ctx.orchestrator.chat.retry(ctx.organization, id)
    return await _finished(ctx, turn, response) if wait else turn


async def stop_conversation(ctx: Context, id: ConversationId) -> Conversation:
    """Cancel the reply that is being written, and those to come."""
    return await ctx.orchestrator.chat.stop(ctx.organization, id)


async def follow_conversation(
    ctx: StreamContext,
    id: ConversationId,
    after: LastEventId,
    forever: Annotated[bool, Query(description="Stay open between turns.")] = False,
) -> Response:
    """Each message since a revision, and the drafts of replies, until no turn is at work."""
    return event_stream(ctx, chat_events(ctx, id, offset_of(after), forever=forever))


async def _finished(ctx: Context, turn: Turn, response: Response) -> Turn:
    response.status_code = 200
    return await ctx.orchestrator.chat.wait(ctx.organization, turn.conversation_id, turn.id)
