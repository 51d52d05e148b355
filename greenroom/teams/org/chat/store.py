"""`ChatStore` keeps conversations and their messages in the runtime's database."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, select, tuple_, update

from greenroom import Clock, InvalidInput, NotFound, check_name
from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.store import Database
from greenroom.teams.org.chat.models import ChatMessage, NewConversation, Turn, TurnStatus
from greenroom.teams.org.chat.state import ChatKey, ChatState
from greenroom.teams.org.models import now
from greenroom.teams.org.tables import conversations, messages, read, upsert, write

T = TypeVar("T")

_POLL_INTERVAL = 0.25
"""How soon a change made by another process is noticed."""

_KEYS_PER_QUERY = 250
_VERSIONS = select(conversations.c.tenant, conversations.c.id, conversations.c.json).where(
    conversations.c.tenant.in_(bindparam("tenants")), conversations.c.id.in_(bindparam("ids"))
)


class ChatStore:
    """The store reads and changes conversations, and wakes those who wait for a change."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self.changes = ChangeNotifier(clock)
        self._poll = SharedPoll(self.changes, lambda: _POLL_INTERVAL, self._versions)
        self._in_use: WeakValueDictionary[tuple[ChatKey, str, int], ChatMessage]
        self._in_use = WeakValueDictionary()

    async def create(
        self, key: ChatKey, settings: NewConversation, owner: str | None = None
    ) -> None:
        """Add a conversation, unless it exists."""
        (organization, id), time = _checked(key), now(self._clock)
        state = ChatState(
            organization=organization,
            id=id,
            created_at=time,
            updated_at=time,
            owner=owner,
            **dict(settings),
        )
        adding = self._database.insert(conversations).on_conflict_do_nothing()
        row = {"tenant": organization, "id": id, **_columns(state)}
        await write(self._database, conversations, key, lambda c: c.execute(adding, row).close())

    async def change(self, key: ChatKey, edit: Callable[[ChatState], object]) -> ChatState:
        """Call `edit` on another thread, while no process can change the conversation."""
        return await self._write(key, lambda connection, state: self._edit(connection, state, edit))

    async def begin_turn(
        self, key: ChatKey, turn_id: str, begin: Callable[[ChatState], None]
    ) -> None:
        """Like `change`, but does nothing if the turn exists."""

        def work(connection: Connection, state: ChatState) -> None:
            if not connection.scalar(_select_messages(key, messages.c.turn == turn_id).limit(1)):
                self._edit(connection, state, begin)

        await self._write(key, work)

    async def delete_if_idle(self, key: ChatKey) -> bool:
        def work(connection: Connection, state: ChatState) -> bool:
            if state.reply is None:
                connection.execute(delete(messages).where(_in_conversation(key)))
                connection.execute(delete(conversations).where(_is_conversation(key)))
            return state.reply is None

        return await self._write(key, work)

    async def state(self, key: ChatKey) -> ChatState:
        return (await self._read(key, None))[0]

    async def turn(self, key: ChatKey, turn_id: str) -> Turn:
        check_name("a turn's id", turn_id)
        query = _select_messages(key, messages.c.turn == turn_id).order_by(messages.c.position)
        state, found = await self._read(key, query)
        if not found:
            raise NotFound(f"this conversation has no turn {turn_id!r:.60}")
        status: Any = state.status if found[-1].is_open else "finished"
        return Turn(id=turn_id, conversation_id=state.id, status=status, messages=tuple(found))

    async def latest(
        self, key: ChatKey, limit: int, before: str | None = None
    ) -> list[ChatMessage]:
        query = _select_messages(key).order_by(messages.c.position.desc()).limit(limit)
        if before is not None:
            if not (isinstance(before, str) and before.isdecimal() and len(before) < 10):
                raise _bad_cursor(before)
            query = query.where(messages.c.position < int(before))
        return (await self._read(key, query))[1][::-1]

    async def since(
        self, key: ChatKey, revision: int, limit: int
    ) -> tuple[ChatState, list[ChatMessage]]:
        query = _select_messages(key, messages.c.revision > revision).order_by(messages.c.revision)
        return await self._read(key, query.limit(limit))

    async def states(
        self, organization: str, cursor: str | None, limit: int
    ) -> tuple[list[ChatState], str | None]:
        order = conversations.c.updated_at, conversations.c.id
        query = select(conversations).where(conversations.c.tenant == organization)
        if cursor is not None:
            query = query.where(tuple_(*order) < _parse_cursor(cursor))
        query = query.order_by(*(column.desc() for column in order)).limit(limit + 1)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        page = rows[:limit]
        more = f"{page[-1].updated_at!r}_{page[-1].id}" if len(rows) > limit else None
        return [ChatState.model_validate_json(row.json) for row in page], more

    async def owners(self, organization: str, ids: Sequence[str]) -> Mapping[str, str | None]:
        found = await self._versions([ChatKey(organization, id) for id in ids])
        return {key.conversation: json.loads(state).get("owner") for key, state in found.items()}

    async def unfinished(self, statuses: Sequence[TurnStatus]) -> list[ChatKey]:
        """Return the conversations of every organization that have one of these statuses."""
        query = select(conversations.c.tenant, conversations.c.id)
        query = query.where(conversations.c.status.in_(statuses))
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [ChatKey(*row) for row in rows]

    def watch(self, key: ChatKey) -> Callable[[], Awaitable[None]]:
        """Return a function that waits until the conversation may have changed since this call."""
        return partial(self._poll.wait, key, self.changes.watch(key))

    async def _versions(self, keys: Sequence[ChatKey]) -> Mapping[ChatKey, str]:
        def work(connection: Connection) -> Mapping[ChatKey, str]:
            found = {}
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                tenants, ids = zip(*keys[start : start + _KEYS_PER_QUERY], strict=True)
                rows = connection.execute(_VERSIONS, {"tenants": list({*tenants}), "ids": ids})
                found.update({ChatKey(tenant, id): state for tenant, id, state in rows})
            return found

        return await self._database.read(work)

    async def _read(
        self, key: ChatKey, query: Select[Any] | None
    ) -> tuple[ChatState, list[ChatMessage]]:
        def work(connection: Connection) -> tuple[ChatState, list[ChatMessage]]:
            return _state(connection, key), [] if query is None else _messages(connection, query)

        state, found = await read(self._database, _checked(key).organization, work)
        # Slow readers of a long message then hold one copy of it between them.
        return state, [self._in_use.setdefault((key, m.id, m.revision), m) for m in found]

    async def _write(self, key: ChatKey, change: Callable[[Connection, ChatState], T]) -> T:
        def work(connection: Connection) -> T:
            return change(connection, _state(connection, key))

        result = await write(self._database, conversations, _checked(key), work)
        self.changes.notify(key)
        return result

    def _edit(
        self, connection: Connection, state: ChatState, edit: Callable[[ChatState], object]
    ) -> ChatState:
        key, state.updated_at = ChatKey(state.organization, state.id), now(self._clock)
        edit(state)
        connection.execute(update(conversations).where(_is_conversation(key)), _columns(state))
        for message in state.unsaved:
            place = {"tenant": key.organization, "conversation": state.id, "turn": message.turn_id}
            row = {"revision": message.revision, "json": message.model_dump_json()}
            upsert(self._database, connection, messages, **place, position=message.position, **row)
        return state


def _checked(key: ChatKey) -> ChatKey:
    check_name("an organization", key.organization)
    check_name("a conversation's id", key.conversation)
    return key


def _columns(state: ChatState) -> dict[str, Any]:
    updated_at = state.updated_at.timestamp()
    return {"status": state.status, "updated_at": updated_at, "json": state.model_dump_json()}


def _is_conversation(key: ChatKey) -> ColumnElement[bool]:
    return (conversations.c.tenant == key.organization) & (conversations.c.id == key.conversation)


def _in_conversation(key: ChatKey) -> ColumnElement[bool]:
    return (messages.c.tenant == key.organization) & (messages.c.conversation == key.conversation)


def _select_messages(key: ChatKey, *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(messages.c.json).where(_in_conversation(key), *conditions)


def _state(connection: Connection, key: ChatKey) -> ChatState:
    found = connection.scalar(select(conversations.c.json).where(_is_conversation(key)))
    if found is None:
        raise NotFound(f"there is no conversation {key.conversation!r:.60}")
    return ChatState.model_validate_json(found)


def _messages(connection: Connection, query: Select[Any]) -> list[ChatMessage]:
    return [ChatMessage.model_validate_json(each) for each in connection.scalars(query)]


def _parse_cursor(cursor: str) -> tuple[float, str]:
    time, _, id = str(cursor).partition("_")
    with suppress(ValueError):
        if math.isfinite(float(time)) and id.isprintable():
            return float(time), id
    raise _bad_cursor(cursor)


def _bad_cursor(cursor: object) -> InvalidInput:
    return InvalidInput(f"cursor must be a page's nextCursor, not {cursor!r:.60}")
