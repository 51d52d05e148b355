"""Conversations with the assistant, or with a group of agents."""

import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from greenroom import Approve, Deny, InvalidInput, NotFound, Runtime
from greenroom.teams.org.agents import Agents, find
from greenroom.teams.org.chat_models import (
    ChatMessage,
    Conversation,
    ConversationChanges,
    NewConversation,
    NewMessage,
    Turn,
)
from greenroom.teams.org.chat_store import ChatStore
from greenroom.teams.org.files import Files
from greenroom.teams.org.models import Page
from greenroom.teams.org.room import Address
from greenroom.teams.org.turns import Turns

MAX_PAGE = 200


class Chat:
    """Each method raises `NotFound` alike for a missing conversation and another tenant's."""

    def __init__(
        self, runtime: Runtime, agents: Agents, store: ChatStore, turns: Turns, files: Files
    ) -> None:
        self._runtime = runtime
        self._agents = agents
        self._store = store
        self._turns = turns
        self._files = files

    async def create(
        self, organization: str, conversation: NewConversation | Mapping[str, Any] | None = None
    ) -> Conversation:
        settings = NewConversation.parse(conversation or {})
        await self._check_participants(organization, settings.participant_ids)
        at = Address(organization, str(uuid.uuid4()))
        await self._store.create(at, settings)
        return await self.get(*at)

    async def get(self, organization: str, conversation_id: str) -> Conversation:
        room = await self._store.room(Address(organization, conversation_id))
        return room.shown(await self._agents.list(organization))

    async def list(
        self, organization: str, *, cursor: str | None = None, limit: int = 50
    ) -> Page[Conversation]:
        """Most recently changed first."""
        everyone = await self._agents.list(organization)
        rooms, more = await self._store.rooms(organization, cursor, _checked(limit))
        items = tuple(room.shown(everyone) for room in rooms)
        return Page[Conversation](items=items, next_cursor=more)

    async def update(
        self,
        organization: str,
        conversation_id: str,
        changes: ConversationChanges | Mapping[str, Any],
    ) -> Conversation:
        given, at = ConversationChanges.parse(changes), Address(organization, conversation_id)
        await self._store.room(at)
        await self._check_participants(organization, given.participant_ids or ())
        await self._store.change(at, lambda room: room.edit(given))
        return await self.get(*at)

    async def delete(self, organization: str, conversation_id: str) -> None:
        """Stop its turn, and delete its messages and artifacts."""
        at = Address(organization, conversation_id)
        await self._turns.stop(at)
        while not await self._store.delete_if_idle(at):
            await self._turns.stop(at)
        await self._files.erase(*at)

    async def messages(
        self, organization: str, conversation_id: str, *, cursor: str | None = None, limit: int = 50
    ) -> Page[ChatMessage]:
        """The latest messages, oldest first. The next page has those before them."""
        at = Address(organization, conversation_id)
        found = await self._store.latest(at, _checked(limit), cursor)
        more = str(found[0].position) if found and found[0].position > 1 else None
        return Page[ChatMessage](items=tuple(found), next_cursor=more)

    async def post(
        self, organization: str, conversation_id: str, message: str | NewMessage | Mapping[str, Any]
    ) -> Turn:
        """Begin a turn, and return once its first reply has a run. `Conflict` during another."""
        new = NewMessage.parse({"message": message} if isinstance(message, str) else message)
        at = Address(organization, conversation_id)
        return await self._store.turn(at, await self._turns.begin(at, new))

    async def send(
        self, organization: str, conversation_id: str, message: str | NewMessage | Mapping[str, Any]
    ) -> Turn:
        """`post`, then `wait`."""
        turn = await self.post(organization, conversation_id, message)
        return await self.wait(organization, conversation_id, turn.id)

    async def wait(self, organization: str, conversation_id: str, turn_id: str) -> Turn:
        """Wait until a turn has finished, or waits for a person. Cancelling this stops nothing."""
        return await self._turns.wait(Address(organization, conversation_id), turn_id)

    async def follow(
        self, organization: str, conversation_id: str, *, after: int = 0, forever: bool = False
    ) -> AsyncIterator[ChatMessage]:
        """Each message added or changed since revision `after`, until no turn is at work.

        A reply's text, as it is written, is in the signals of the run that it names.
        """
        if type(after) is not int or not 0 <= after < 2**31:
            raise InvalidInput(f"after must be a revision, not {after!r:.60}")
        at = Address(organization, conversation_id)
        while True:
            with self._store.watching(at) as changed:
                room, batch = await self._store.since(at, after, MAX_PAGE)
                for message in batch:
                    after = message.revision
                    yield message
                if len(batch) < MAX_PAGE:
                    if room.status != "working" and not forever:
                        return
                    await changed()
                    self._turns.check_open()

    async def answer(
        self,
        organization: str,
        conversation_id: str,
        pause_id: str,
        answer: str | Approve | Deny,
        *,
        by: str | None = None,
    ) -> Turn:
        """Answer a question or an approval, after which the turn goes on."""
        at = Address(organization, conversation_id)
        reply = (await self._store.room(at)).reply
        if reply is None or reply.run_id is None:
            raise NotFound("nothing in this conversation waits for an answer")
        run = await self._runtime.get_run(reply.run_id, tenant=organization)
        await run.answer(pause_id, answer, by=by)
        await self._turns.advance(at)
        return await self._store.turn(at, reply.turn_id)

    async def stop(self, organization: str, conversation_id: str) -> Conversation:
        """Cancel the reply being written, and those to come. With no turn, it does nothing."""
        await self._turns.stop(Address(organization, conversation_id))
        return await self.get(organization, conversation_id)

    async def _check_participants(self, organization: str, ids: Sequence[str]) -> None:
        everyone = await self._agents.list(organization)
        try:
            for agent_id in ids:
                find(everyone, agent_id)
        except NotFound as error:
            raise InvalidInput(f"participantIds: {error}") from None


def _checked(limit: int) -> int:
    if type(limit) is not int or not 1 <= limit <= MAX_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE}, not {limit!r:.60}")
    return limit
