"""This module stores each organization's settings, alerts and recommendations."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from sqlalchemy import Connection, Table, delete, func, or_, select, update

from greenroom import InvalidInput, NotFound, check_name
from greenroom.base.checks import check
from greenroom.store import Database
from greenroom.teams.org import tables
from greenroom.teams.org.models import Page, PageSize
from greenroom.teams.org.monitoring.models import Alert, OrgSettings, Recommendation
from greenroom.teams.org.tables import monitors, upsert, wake_monitor

T = TypeVar("T")
D = TypeVar("D", Alert, Recommendation)

MAX_UNSENT = 1000


class MonitorState(BaseModel):
    """This is what the monitor has yet to do for an organization, and what it has spent."""

    unsent: list[tuple[str, str]] = []
    """Signals to publish, each as its type and its alert's id."""
    digest_at: float | None = None
    advice_day: date | None = None
    advice_given: int = 0


class Documents(Generic[D]):
    """These are one organization's alerts, or its recommendations, within a transaction."""

    def __init__(self, rows: "OrgRows", table: Table, model: type[D]) -> None:
        self._rows: OrgRows = rows
        self._connection: Connection = rows.connection
        self._table: Table = table
        self._model: type[D] = model
        self._ours = table.c.tenant == rows.organization

    def get(self, id: str) -> D | None:
        check_name("an id", id)
        query = select(self._table.c.json).where(self._ours, self._table.c.id == id)
        found = self._connection.scalar(query)
        return None if found is None else self._model.model_validate_json(found)

    def require(self, id: str) -> D:
        if (found := self.get(id)) is None:
            raise NotFound(f"there is no {self._model.__name__.lower()} {id!r:.60}")
        return found

    def list(
        self, statuses: Collection[str], *, before: int | None = None, limit: int | None = None
    ) -> Sequence[D]:
        """Newest first."""
        columns = self._table.c
        query = select(columns.json).where(self._ours, columns.status.in_(statuses))
        if before is not None:
            query = query.where(columns.number < before)
        found = self._connection.scalars(query.order_by(columns.number.desc()).limit(limit))
        return [self._model.model_validate_json(each) for each in found]

    def count(self, statuses: Collection[str]) -> int:
        query = select(func.count()).where(self._ours, self._table.c.status.in_(statuses))
        return int(self._connection.scalar(query) or 0)

    def next_number(self) -> int:
        last = self._connection.scalar(select(func.max(self._table.c.number)).where(self._ours))
        return int(last or 0) + 1

    def save(self, document: D, **changes: Any) -> D:
        new = document.model_copy(update=changes)
        values = {"number": new.number, "status": new.status, "json": new.model_dump_json()}
        key = {"tenant": self._rows.organization, "id": new.id}
        upsert(self._rows.database, self._connection, self._table, **key, **values)
        return new

    def delete(self, id: str) -> None:
        self._connection.execute(delete(self._table).where(self._ours, self._table.c.id == id))

    def keep_newest(self, count: int, statuses: Collection[str]) -> None:
        columns = self._table.c
        alike = self._ours & columns.status.in_(statuses)
        numbers = select(columns.number).where(alike).order_by(columns.number.desc())
        if too_old := self._connection.scalar(numbers.offset(count).limit(1)):
            self._connection.execute(delete(self._table).where(alike, columns.number <= too_old))


class OrgRows:
    """These are one organization's rows, within a transaction."""

    def __init__(self, database: Database, connection: Connection, organization: str) -> None:
        self.database, self.connection, self.organization = database, connection, organization
        self.alerts = Documents(self, tables.alerts, Alert)
        self.recommendations = Documents(self, tables.recommendations, Recommendation)

    @cached_property
    def _monitor(self) -> Any:
        return self.connection.execute(select(monitors).filter_by(tenant=self.organization)).first()

    @property
    def wakes(self) -> int | None:
        """A count that rises with every import. `None` if unmonitored, as after an erasure."""
        return None if self._monitor is None else int(self._monitor.wakes)

    @cached_property
    def settings(self) -> OrgSettings:
        return OrgSettings.model_validate_json(getattr(self._monitor, "settings", None) or "{}")

    @cached_property
    def state(self) -> MonitorState:
        """Changes to it are saved when a write ends."""
        return MonitorState.model_validate_json(getattr(self._monitor, "state", None) or "{}")

    def signal(self, type: str, alert: Alert) -> None:
        """Have the monitor publish a signal once this transaction has committed."""
        self.state.unsent = [*self.state.unsent, (type, alert.id)][-MAX_UNSENT:]
        self.wake()

    def wake(self) -> None:
        wake_monitor(self.database, self.connection, self.organization)

    def set(self, **columns: Any) -> None:
        self.connection.execute(
            update(monitors).filter_by(tenant=self.organization).values(columns)
        )


class MonitorStore:
    """This runs transactions on one organization's rows, and leases the organizations due."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, organization: str, work: Callable[[OrgRows], T]) -> T:
        rows = partial(OrgRows, self._database, organization=organization)
        return await tables.read(self._database, organization, lambda c: work(rows(c)))

    async def write(self, organization: str, work: Callable[[OrgRows], T]) -> T:
        def saving(connection: Connection) -> T:
            result = work(rows := OrgRows(self._database, connection, organization))
            if "state" in vars(rows):
                rows.set(state=rows.state.model_dump_json())
            return result

        # The lock that imports take, so none commits between a look at `wakes` and the end.
        return await tables.write(self._database, tables.records, (organization,), saving)

    async def claim(self, now: float, until: float, most: int) -> Sequence[str]:
        """Lease some of the organizations that are due. With none, it writes nothing."""
        is_free = or_(monitors.c.leased_until.is_(None), monitors.c.leased_until <= now)
        is_due = (monitors.c.due_at <= now) & is_free
        # Whoever was last checked longest ago comes first.
        turn = func.coalesce(monitors.c.leased_until, 0)
        due = select(monitors.c.tenant).where(is_due).order_by(turn).limit(most)
        if not (found := await self._database.read(lambda c: c.scalars(due).all())):
            return ()
        lease = (
            update(monitors).where(is_due, monitors.c.tenant.in_(found)).values(leased_until=until)
        )
        return await self._database.write(
            lambda c: c.scalars(lease.returning(monitors.c.tenant)).all()
        )

    async def release(
        self, organization: str, lease: float, now: float, due_at: float, wakes: int | None
    ) -> None:
        """End a lease. The organization stays due if it was woken since `wakes` was read."""

        def work(rows: OrgRows) -> None:
            held = update(monitors).filter_by(tenant=organization, leased_until=lease)
            postponed = {"due_at": due_at} if rows.wakes == wakes else {}
            rows.connection.execute(held.values(leased_until=now, **postponed))

        await self.write(organization, work)


class Settings:
    """These are each organization's settings, as `orchestrator.settings`."""

    def __init__(self, store: MonitorStore) -> None:
        self._store = store

    async def get(self, organization: str) -> OrgSettings:
        return await self._store.read(organization, lambda rows: rows.settings)

    async def update(
        self, organization: str, changes: OrgSettings | Mapping[str, Any]
    ) -> OrgSettings:
        """Change only the fields that are given, as in `update("acme", {"advice": True})`."""
        given = OrgSettings.parse(changes)
        sent = {to_camel(name): getattr(given, name) for name in given.model_fields_set}

        def change(rows: OrgRows) -> OrgSettings:
            old = rows.settings
            new = OrgSettings.parse(old.model_dump() | sent)
            if (new.digest, new.timezone) != (old.digest, old.timezone):
                rows.state.digest_at = None
            rows.wake()
            rows.set(settings=new.model_dump_json())
            return new

        return await self._store.write(organization, change)

    async def shows_pay(self, organization: str, *, as_admin: bool) -> bool:
        return as_admin or (await self.get(organization)).pay_visible_to == "members"


def check_paging(cursor: str | None, limit: int) -> int | None:
    """Returns the number that a cursor stands for."""
    check(PageSize, limit=limit)
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 9):
        raise InvalidInput(f"{cursor!r:.60} is not a cursor that this list gave out")
    return int(cursor) if cursor else None


def first_page(found: Sequence[D], limit: int) -> Page[D]:
    more = str(found[limit - 1].number) if len(found) > limit else None
    return Page(items=tuple(found[:limit]), next_cursor=more)
