"""`Chat` is the public interface to an organization's conversations."""

import uuid
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from greenroom import Approve, Deny, InvalidInput, NotFound, check_name
from greenroom.base.checks import check
from greenroom.teams.org.agents import find
from greenroom.teams.org.chat.models import (
    ChatMessage,
    Conversation,
    ConversationChanges,
    NewConversation,
    NewMessage,
    Turn,
    WhenBusy,
)
from greenroom.teams.org.chat.state import ChatKey, ChatState
from greenroom.teams.org.chat.turns import TurnDriver
from greenroom.teams.org.models import MAX_PAGE, Page, PageSize

Revision = Annotated[int, Field(ge=0, lt=2**31)]


class Chat:
    """This is `orchestrator.chat`, which creates conversations and posts messages to them.

        chat = await orchestrator.chat.create("acme")
        turn = await orchestrator.chat.send("acme", chat.id, "Which goals are at risk?")

    Each method raises `NotFound` alike for a missing conversation and another tenant's.
    """

    def __init__(self, turns: TurnDriver) -> None:
        self._turns, self._store, self._agents = turns, turns.store, turns.agents

    async def create(
        self,
        organization: str,
        conversation: NewConversation | Mapping[str, Any] | None = None,
        *,
        owner: str | None = None,
    ) -> Conversation:
        """Begin a conversation. With an `owner`, the REST API shows it only to that user."""
        if owner is not None:
            check_name("an owner", owner)
        settings = NewConversation.parse(conversation or {})
        await self._check_participants(organization, settings.participant_ids)
        key = ChatKey(organization, str(uuid.uuid4()))
        await self._store.create(key, settings, owner)
        return await self.get(*key)

    async def get(self, organization: str, conversation_id: str) -> Conversation:
        state = await self._store.state(ChatKey(organization, conversation_id))
        return state.view(await self._agents.list(organization), self._turns.memory)

    async def list(
        self, organization: str, *, cursor: str | None = None, limit: int = 50
    ) -> Page[Conversation]:
        """Return a page of conversations, the most recently changed first."""
        check(PageSize, limit=limit)
        everyone = await self._agents.list(organization)
        states, more = await self._store.states(organization, cursor, limit)
        items = tuple(state.view(everyone, self._turns.memory) for state in states)
        return Page[Conversation](items=items, next_cursor=more)

    async def owners(
        self, organization: str, conversation_ids: Iterable[str]
    ) -> Mapping[str, str | None]:
        """Return the `owner` of each of these conversations that exists, by its id."""
        ids = [id for id in dict.fromkeys(conversation_ids) if id.isprintable()]
        return await self._store.owners(organization, ids) if ids else {}

    async def update(
        self,
        organization: str,
        conversation_id: str,
        changes: ConversationChanges | Mapping[str, Any],
    ) -> Conversation:
        given, key = ConversationChanges.parse(changes), ChatKey(organization, conversation_id)
        await self._store.state(key)
        await self._check_participants(organization, given.participant_ids or ())
        await self._store.change(key, lambda state: state.edit(given))
        return await self.get(*key)

    async def share(self, organization: str, conversation_id: str) -> Conversation:
        """Open a private conversation to the whole organization, for good."""
        await self._store.change(ChatKey(organization, conversation_id), ChatState.share)
        return await self.get(organization, conversation_id)

    async def delete(self, organization: str, conversation_id: str) -> None:
        """Stop its turn, and delete its messages and artifacts, and a private one's runs."""
        key = ChatKey(organization, conversation_id)
        while True:
            await self._turns.stop(key)
            if (await self._store.state(key)).owner is not None:
                # Nothing would say whose they are.
                await self._turns.runtime.sessions.delete(conversation_id, tenant=organization)
            if await self._store.delete_if_idle(key):
                break
        await self._turns.files.erase(*key)

    async def messages(
        self, organization: str, conversation_id: str, *, cursor: str | None = None, limit: int = 50
    ) -> Page[ChatMessage]:
        """Return the latest messages, oldest first. The next page has those before them."""
        check(PageSize, limit=limit)
        key = ChatKey(organization, conversation_id)
        found = await self._store.latest(key, limit, cursor)
        more = str(found[0].position) if found and found[0].position > 1 else None
        return Page[ChatMessage](items=tuple(found), next_cursor=more)

    async def post(
        self,
        organization: str,
        conversation_id: str,
        message: str | NewMessage | Mapping[str, Any],
        *,
        when_busy: WhenBusy = "reject",
    ) -> Turn:
        """Begin a turn, and return once its first reply has a run.

        During another turn it raises `Conflict`. With `when_busy="steer"`, the agent that is
        writing reads the message instead, and its reply lists it in `follow_ups`.
        """
        check(WhenBusy, when_busy=when_busy)
        new = NewMessage.parse({"message": message} if isinstance(message, str) else message)
        key = ChatKey(organization, conversation_id)
        begin = self._turns.steer if when_busy == "steer" else self._turns.begin
        return await self._store.turn(key, await begin(key, new))

    async def retry(self, organization: str, conversation_id: str) -> Turn:
        """Have the last message, a failed reply, written again. It keeps its place and its id."""
        key = ChatKey(organization, conversation_id)
        return await self._store.turn(key, await self._turns.retry(key))

    async def send(
        self, organization: str, conversation_id: str, message: str | NewMessage | Mapping[str, Any]
    ) -> Turn:
        """Begin a turn and wait for it, as `post` and then `wait` do."""
        turn = await self.post(organization, conversation_id, message)
        return await self.wait(organization, conversation_id, turn.id)

    async def wait(self, organization: str, conversation_id: str, turn_id: str) -> Turn:
        """Wait until a turn has finished, or waits for a person. Cancelling this stops nothing."""
        return await self._turns.wait(ChatKey(organization, conversation_id), turn_id)

    async def follow(
        self, organization: str, conversation_id: str, *, after: int = 0, forever: bool = False
    ) -> AsyncIterator[ChatMessage]:
        """Yield each message added or changed since revision `after`, until no turn is at work.

        A reply's text, as it is written, is in the signals of the run that it names.
        """
        check(Revision, after=after)
        key = ChatKey(organization, conversation_id)
        while True:
            changed = self._store.watch(key)
            state, batch = await self._store.since(key, after, MAX_PAGE)
            for message in batch:
                after = message.revision
                yield message
            if len(batch) < MAX_PAGE:
                if state.status != "working" and not forever:
                    return
                self._turns.check_open()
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
        key = ChatKey(organization, conversation_id)
        reply = (await self._store.state(key)).reply
        if reply is None or reply.run_id is None:
            raise NotFound("nothing in this conversation waits for an answer")
        run = await self._turns.runtime.get_run(reply.run_id, tenant=organization)
        await run.answer(pause_id, answer, by=by)
        await self._turns.advance(key)
        return await self._store.turn(key, reply.turn_id)

    async def stop(self, organization: str, conversation_id: str) -> Conversation:
        """Cancel the reply being written, and those to come. With no turn, it does nothing."""
        await self._turns.stop(ChatKey(organization, conversation_id))
        return await self.get(organization, conversation_id)

    async def _check_participants(self, organization: str, ids: Sequence[str]) -> None:
        everyone = await self._agents.list(organization)
        try:
            for agent_id in ids:
                find(everyone, agent_id)
        except NotFound as error:
            raise InvalidInput(f"participantIds: {error}") from None
