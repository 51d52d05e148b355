"""In the database, each schedule is one row, which is erased with its tenant."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    MetaData,
    Select,
    String,
    Table,
    Text,
    delete,
    func,
    insert,
    select,
)

from greenroom import LimitReached
from greenroom.schedules.info import ScheduleInfo
from greenroom.store import Component, Database

T = TypeVar("T")

MAX_PER_TENANT = 1000

_metadata = MetaData()
_schedules = Table(
    "greenroom_schedules",
    _metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("agent", String, nullable=False),
    Column("next_at", Double, nullable=False),
    Column("json", Text, nullable=False),
    Index("greenroom_schedules_by_time", "next_at"),
)
_COMPONENT = Component("schedules", _metadata, Path(__file__).with_name("migrations"))
_INFO = TypeAdapter(ScheduleInfo)
_ALL = select(_schedules.c.json)


class ScheduleRows:
    """This reads and changes schedules. Every call goes to the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_tenant(self, tenant: str, **only: str) -> Sequence[ScheduleInfo]:
        query = _ALL.filter_by(tenant=tenant, **only).order_by(_schedules.c.id)
        return await self._read(lambda connection: _load(connection, query))

    async def due(
        self, agents: Collection[str], now: float, limit: int
    ) -> tuple[Sequence[ScheduleInfo], float | None]:
        """Those that are due, with tenants taking turns, and the earliest time of all."""
        columns = _schedules.c
        known = columns.agent.in_(agents)
        turn = func.row_number().over(partition_by=columns.tenant, order_by=columns.next_at)
        query = (
            _ALL.where(known, columns.next_at <= now).order_by(turn, columns.next_at).limit(limit)
        )

        def read(connection: Connection) -> tuple[Sequence[ScheduleInfo], float | None]:
            earliest = connection.scalar(select(func.min(columns.next_at)).where(known))
            return (_load(connection, query) if earliest and earliest <= now else ()), earliest

        return await self._read(read)

    async def change(
        self, tenant: str, id: str, change: Callable[[ScheduleInfo | None], ScheduleInfo | None]
    ) -> ScheduleInfo | None:
        """Replace a schedule atomically. `None` stands for there being none."""

        def write(connection: Connection) -> ScheduleInfo | None:
            self._database.lock(connection, _schedules.name, tenant)
            old = next(iter(_load(connection, _ALL.filter_by(tenant=tenant, id=id))), None)
            new = change(old)
            count = select(func.count()).where(_schedules.c.tenant == tenant)
            if new and not old and (connection.scalar(count) or 0) >= MAX_PER_TENANT:
                raise LimitReached(f"a tenant may have {MAX_PER_TENANT:,} schedules")
            connection.execute(delete(_schedules).filter_by(tenant=tenant, id=id))
            if new:
                row = {
                    "agent": new.agent,
                    "next_at": new.next_at,
                    "json": _INFO.dump_json(new).decode(),
                }
                connection.execute(insert(_schedules).values(tenant=tenant, id=id, **row))
            return new

        await self._database.install(_COMPONENT)
        return await self._database.write(write)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        await self._database.install(_COMPONENT)
        return await self._database.read(work)


def _load(connection: Connection, query: Select[Any]) -> Sequence[ScheduleInfo]:
    return [_INFO.validate_json(text) for text in connection.scalars(query)]
