"""Conversations and their messages, in the store."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, delete, select, tuple_, update

from greenroom import Clock, InvalidInput, NotFound, check_name
from greenroom.store import Database
from greenroom.teams.org.chat_models import ChatMessage, NewConversation, Turn, TurnStatus
from greenroom.teams.org.models import now
from greenroom.teams.org.room import Address, Room
from greenroom.teams.org.tables import COMPONENT, conversations, messages

T = TypeVar("T")

_POLL_INTERVAL = 0.25
"""How soon a change made by another process is noticed."""


class ChatStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._watchers: dict[Address, set[asyncio.Event]] = {}

    async def create(self, at: Address, settings: NewConversation) -> None:
        """Does nothing if it exists."""
        await self._prepare(at)
        time = now(self._clock)
        organization, id = at
        room = Room(
            organization=organization, id=id, created_at=time, updated_at=time, **dict(settings)
        )
        adding = self._database.insert(conversations).on_conflict_do_nothing()
        row = {"tenant": organization, "id": id, **_columns(room)}
        await self._database.write(lambda connection: connection.execute(adding, row).close())

    async def change(self, at: Address, edit: Callable[[Room], object]) -> Room:
        """Call `edit` on another thread, while no process can change the conversation."""
        return await self._write(at, lambda connection, room: self._edit(connection, room, edit))

    async def begin_turn(self, at: Address, turn_id: str, begin: Callable[[Room], None]) -> None:
        """Like `change`, but does nothing if the turn exists."""

        def work(connection: Connection, room: Room) -> None:
            if not _messages(connection, _of(at, messages.c.turn == turn_id).limit(1)):
                self._edit(connection, room, begin)

        await self._write(at, work)

    async def delete_if_idle(self, at: Address) -> bool:
        def work(connection: Connection, room: Room) -> bool:
            if room.reply is None:
                connection.execute(delete(messages).where(_in_conversation(at)))
                connection.execute(delete(conversations).where(_is_conversation(at)))
            return room.reply is None

        return await self._write(at, work)

    async def room(self, at: Address) -> Room:
        return (await self._read(at, None))[0]

    async def turn(self, at: Address, turn_id: str) -> Turn:
        check_name("a turn's id", turn_id)
        query = _of(at, messages.c.turn == turn_id).order_by(messages.c.position)
        room, found = await self._read(at, query)
        if not found:
            raise NotFound(f"this conversation has no turn {turn_id!r:.60}")
        status: Any = room.status if found[-1].is_open else "finished"
        return Turn(id=turn_id, conversation_id=room.id, status=status, messages=tuple(found))

    async def latest(self, at: Address, limit: int, before: str | None = None) -> list[ChatMessage]:
        query = _of(at).order_by(messages.c.position.desc()).limit(limit)
        if before is not None:
            if not (isinstance(before, str) and before.isdecimal() and len(before) < 10):
                raise _bad_cursor(before)
            query = query.where(messages.c.position < int(before))
        return (await self._read(at, query))[1][::-1]

    async def since(self, at: Address, revision: int, limit: int) -> tuple[Room, list[ChatMessage]]:
        query = _of(at, messages.c.revision > revision).order_by(messages.c.revision)
        return await self._read(at, query.limit(limit))

    async def rooms(
        self, organization: str, cursor: str | None, limit: int
    ) -> tuple[list[Room], str | None]:
        order = conversations.c.updated_at, conversations.c.id
        query = select(conversations).where(conversations.c.tenant == organization)
        if cursor is not None:
            query = query.where(tuple_(*order) < _place(cursor))
        query = query.order_by(*(column.desc() for column in order)).limit(limit + 1)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        page = rows[:limit]
        more = f"{page[-1].updated_at!r}_{page[-1].id}" if len(rows) > limit else None
        return [Room.model_validate_json(row.json) for row in page], more

    async def unfinished(self, statuses: Sequence[TurnStatus]) -> list[Address]:
        """Of every organization."""
        query = select(conversations.c.tenant, conversations.c.id)
        query = query.where(conversations.c.status.in_(statuses))
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [Address(*row) for row in rows]

    @contextmanager
    def watching(self, at: Address) -> Iterator[Callable[[], Awaitable[None]]]:
        """Gives a function that waits until the conversation may have changed since entry."""
        event = asyncio.Event()

        async def changed() -> None:
            with suppress(TimeoutError):
                async with self._clock.timeout(_POLL_INTERVAL):
                    await event.wait()

        self._watchers.setdefault(at, set()).add(event)
        try:
            yield changed
        finally:
            self._watchers[at].remove(event)
            if not self._watchers[at]:
                del self._watchers[at]

    async def _prepare(self, at: Address) -> None:
        check_name("an organization", at.organization)
        check_name("a conversation's id", at.conversation)
        await self._database.install(COMPONENT)

    async def _read(self, at: Address, query: Select[Any] | None) -> tuple[Room, list[ChatMessage]]:
        def work(connection: Connection) -> tuple[Room, list[ChatMessage]]:
            return _room(connection, at), [] if query is None else _messages(connection, query)

        await self._prepare(at)
        return await self._database.read(work)

    async def _write(self, at: Address, change: Callable[[Connection, Room], T]) -> T:
        def work(connection: Connection) -> T:
            self._database.lock(connection, conversations.name, *at)
            return change(connection, _room(connection, at))

        await self._prepare(at)
        result = await self._database.write(work)
        for event in self._watchers.get(at, ()):
            event.set()
        return result

    def _edit(self, connection: Connection, room: Room, edit: Callable[[Room], object]) -> Room:
        at, room.updated_at = Address(room.organization, room.id), now(self._clock)
        edit(room)
        connection.execute(update(conversations).where(_is_conversation(at)), _columns(room))
        for message in room.unsaved:
            place = {"tenant": at.organization, "conversation": room.id, "turn": message.turn_id}
            values = {"revision": message.revision, "json": message.model_dump_json()}
            connection.execute(
                self._database.insert(messages)
                .values(**place, position=message.position, **values)
                .on_conflict_do_update(index_elements=messages.primary_key, set_=values)
            )
        return room


def _columns(room: Room) -> dict[str, Any]:
    updated_at = room.updated_at.timestamp()
    return {"status": room.status, "updated_at": updated_at, "json": room.model_dump_json()}


def _is_conversation(at: Address) -> ColumnElement[bool]:
    return (conversations.c.tenant == at.organization) & (conversations.c.id == at.conversation)


def _in_conversation(at: Address) -> ColumnElement[bool]:
    return (messages.c.tenant == at.organization) & (messages.c.conversation == at.conversation)


def _of(at: Address, *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(messages.c.json).where(_in_conversation(at), *conditions)


def _room(connection: Connection, at: Address) -> Room:
    found = connection.scalar(select(conversations.c.json).where(_is_conversation(at)))
    if found is None:
        raise NotFound(f"there is no conversation {at.conversation!r:.60}")
    return Room.model_validate_json(found)


def _messages(connection: Connection, query: Select[Any]) -> list[ChatMessage]:
    return [ChatMessage.model_validate_json(each) for each in connection.scalars(query)]


def _place(cursor: str) -> tuple[float, str]:
    time, _, id = str(cursor).partition("_")
    with suppress(ValueError):
        if math.isfinite(float(time)) and id.isprintable():
            return float(time), id
    raise _bad_cursor(cursor)


def _bad_cursor(cursor: object) -> InvalidInput:
    return InvalidInput(f"cursor must be a page's nextCursor, not {cursor!r:.60}")
