"""In a database, each subject's notes are one row, which is erased with its tenant."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter
from sqlalchemy import Column, Connection, MetaData, String, Table, Text, delete, insert, select

from greenroom.memory.notes import Change, Notes
from greenroom.store import Component, Database

_metadata = MetaData()
_memories = Table(
    "greenroom_memories",
    _metadata,
    Column("tenant", String, primary_key=True),
    Column("subject", String, primary_key=True),
    Column("notes", Text, nullable=False),
)
_COMPONENT = Component("memory", _metadata, Path(__file__).with_name("migrations"))
_NOTES = TypeAdapter(Notes)


class SqlNotes:
    """This store reads the database at each call, so every process sees the same notes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, tenant: str, subject: str) -> Notes:
        await self._database.install(_COMPONENT)
        return await self._database.read(lambda connection: _load(connection, tenant, subject))

    async def update(self, tenant: str, subject: str, change: Change) -> None:
        def work(connection: Connection) -> None:
            self._database.lock(connection, "memory", tenant, subject)
            notes = change(_load(connection, tenant, subject))
            connection.execute(delete(_memories).filter_by(tenant=tenant, subject=subject))
            if notes:
                text = _NOTES.dump_json(notes).decode()
                row = {"tenant": tenant, "subject": subject, "notes": text}
                connection.execute(insert(_memories), row)

        await self._database.install(_COMPONENT)
        await self._database.write(work)

    async def subjects(self, tenant: str, after: str, limit: int) -> Sequence[str]:
        subject = _memories.c.subject
        query = select(subject).filter_by(tenant=tenant).where(subject > after)
        page = query.order_by(subject).limit(limit)
        await self._database.install(_COMPONENT)
        return await self._database.read(lambda connection: connection.scalars(page).all())


def _load(connection: Connection, tenant: str, subject: str) -> Notes:
    text = connection.scalar(select(_memories.c.notes).filter_by(tenant=tenant, subject=subject))
    return () if text is None else _NOTES.validate_json(text)
