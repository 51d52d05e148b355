"""These routes serve conversations, which every member of an organization shares."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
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
from greenroom.web.context import AdminContext, Context, StreamContext
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Name, Page, Text, offset_of
from greenroom.web.streams import LastEventId, event_stream, streaming

ConversationId = Annotated[str, Path(alias="conversationId")]
Wait = Annotated[bool, Query(description="Answer once the work ends, or waits for a person.")]


class Post(Body):
    """This is a message to post. Its sender is always the caller."""

    message: Text
    attachments: list[Name] = Field([], max_length=20, description="Names of uploaded files.")
    idempotency_key: Name | None = None


def add_routes(router: APIRouter) -> None:
    one = "/conversations/{conversationId}"
    waited: dict[int | str, dict[str, Any]] = {200: {"model": Turn, "description": "With `wait`"}}
    router.get("/conversations")(list_conversations)
    router.post("/conversations", status_code=201)(create_conversation)
    router.get(one)(get_conversation)
    router.put(one)(update_conversation)
    router.delete(one, status_code=204)(delete_conversation)
    router.get(f"{one}/messages")(list_messages)
    router.post(f"{one}/messages", status_code=202, responses=waited)(post_message)
    router.post(f"{one}/answer", status_code=202, responses=waited)(answer_in_conversation)
    router.post(f"{one}/stop")(stop_conversation)
    router.get(f"{one}/events", **streaming(ChatEvent))(follow_conversation)


async def list_conversations(
    ctx: Context, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[Conversation]:
    """Most recently changed first."""
    page = await ctx.orchestrator.chat.list(ctx.organization, cursor=cursor, limit=limit)
    return Page[Conversation].model_validate(page)


async def create_conversation(ctx: Context, body: NewConversation | None = None) -> Conversation:
    return await ctx.orchestrator.chat.create(ctx.organization, body)


async def get_conversation(ctx: Context, id: ConversationId) -> Conversation:
    return await ctx.orchestrator.chat.get(ctx.organization, id)


async def update_conversation(
    ctx: Context, id: ConversationId, body: ConversationChanges
) -> Conversation:
    """Change the title, the participants or the number of replies to a message."""
    return await ctx.orchestrator.chat.update(ctx.organization, id, body)


async def delete_conversation(ctx: AdminContext, id: ConversationId) -> None:
    """Admins only. Its messages and files go too."""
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
    """Begin a turn, whose replies come through `events`. A 409 while another is under way."""
    ctx.count_run()
    message = {**dict(body), "sender_name": ctx.caller.user}
    turn = await ctx.orchestrator.chat.post(ctx.organization, id, message)
    return await _finished(ctx, turn, response) if wait else turn


async def answer_in_conversation(
    ctx: Context, id: ConversationId, body: PauseAnswer, response: Response, wait: Wait = False
) -> Turn:
    """Answer a question or an approval, after which the turn goes on. Only admins approve."""
    turn = await ctx.orchestrator.chat.answer(
        ctx.organization, id, body.pause_id, body.given_by(ctx), by=ctx.caller.user
    )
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
    await ctx.orchestrator.chat.get(ctx.organization, id)
    return event_stream(ctx, chat_events(ctx, id, offset_of(after), forever=forever))


async def _finished(ctx: Context, turn: Turn, response: Response) -> Turn:
    response.status_code = 200
    return await ctx.orchestrator.chat.wait(ctx.organization, turn.conversation_id, turn.id)
