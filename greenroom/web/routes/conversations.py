"""Conversations, which every member of an organization shares."""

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
from greenroom.web.schema import PAGE_SIZE, Body, Cursor, Limit, Name, Page, Text, offset_of
from greenroom.web.streams import LastEventId, event_stream, streaming
from greenroom.web.visit import AdminVisit, StreamVisit, Visit

ConversationId = Annotated[str, Path(alias="conversationId")]
Wait = Annotated[bool, Query(description="Answer once the work ends, or waits for a person.")]


class Post(Body):
    """The sender is always the caller."""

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
    visit: Visit, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[Conversation]:
    """Most recently changed first."""
    page = await visit.orchestrator.chat.list(visit.organization, cursor=cursor, limit=limit)
    return Page[Conversation].model_validate(page)


async def create_conversation(visit: Visit, body: NewConversation | None = None) -> Conversation:
    return await visit.orchestrator.chat.create(visit.organization, body)


async def get_conversation(visit: Visit, id: ConversationId) -> Conversation:
    return await visit.orchestrator.chat.get(visit.organization, id)


async def update_conversation(
    visit: Visit, id: ConversationId, body: ConversationChanges
) -> Conversation:
    """Change the title, the participants or the number of replies to a message."""
    return await visit.orchestrator.chat.update(visit.organization, id, body)


async def delete_conversation(visit: AdminVisit, id: ConversationId) -> None:
    """Admins only. Its messages and files go too."""
    await visit.orchestrator.chat.delete(visit.organization, id)


async def list_messages(
    visit: Visit, id: ConversationId, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ChatMessage]:
    """The latest messages, oldest first. The next page has those before them."""
    chat = visit.orchestrator.chat
    page = await chat.messages(visit.organization, id, cursor=cursor, limit=limit)
    return Page[ChatMessage].model_validate(page)


async def post_message(
    visit: Visit, id: ConversationId, body: Post, response: Response, wait: Wait = False
) -> Turn:
    """Begin a turn, whose replies come through `events`. A 409 while another is under way."""
    visit.count_run()
    message = {**dict(body), "sender_name": visit.caller.user}
    turn = await visit.orchestrator.chat.post(visit.organization, id, message)
    return await _finished(visit, turn, response) if wait else turn


async def answer_in_conversation(
    visit: Visit, id: ConversationId, body: PauseAnswer, response: Response, wait: Wait = False
) -> Turn:
    """Answer a question or an approval, after which the turn goes on. Only admins approve."""
    turn = await visit.orchestrator.chat.answer(
        visit.organization, id, body.pause_id, body.given_by(visit), by=visit.caller.user
    )
    return await _finished(visit, turn, response) if wait else turn


async def stop_conversation(visit: Visit, id: ConversationId) -> Conversation:
    """Cancel the reply that is being written, and those to come."""
    return await visit.orchestrator.chat.stop(visit.organization, id)


async def follow_conversation(
    visit: StreamVisit,
    id: ConversationId,
    after: LastEventId,
    forever: Annotated[bool, Query(description="Stay open between turns.")] = False,
) -> Response:
    """Each message since a revision, and the drafts of replies, until no turn is at work."""
    await visit.orchestrator.chat.get(visit.organization, id)
    return event_stream(visit, chat_events(visit, id, offset_of(after), forever=forever))


async def _finished(visit: Visit, turn: Turn, response: Response) -> Turn:
    response.status_code = 200
    return await visit.orchestrator.chat.wait(visit.organization, turn.conversation_id, turn.id)
