"""One heartbeat keeps all of a process's leases alive, on runs and durable agents alike.

While the event loop is blocked a thread renews the leases, for up to six of their lengths. Leases
use the PostgreSQL server's clock, so machines' clocks may differ. That server ends the transaction
of a process that is frozen in the middle of a write after 5 seconds.
"""

import asyncio
import threading
import time
from contextlib import suppress

from sqlalchemy import (
    Column,
    Connection,
    Double,
    MetaData,
    Table,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    extract,
    func,
    select,
)
from sqlalchemy.sql import ColumnElement

from greenroom.base.clock import Clock
from greenroom.base.errors import StoreError
from greenroom.base.ids import new_id
from greenroom.store.database.database import Database

BEATS_PER_LEASE = 4
MAX_STALL = 6
"""In leases. An event loop that is blocked for longer is taken for dead."""

# The runs' migrations make it.
owners = Table(
    "greenroom_owners",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("alive_until", Double, nullable=False),
)

_SERVER_TIME = select(cast(extract("epoch", func.clock_timestamp()), Double))


def is_unowned(owner: ColumnElement[str]) -> ColumnElement[bool]:
    """Select the rows that neither `:me` nor any live owner holds at the agreed time `:agreed`."""
    is_alive = exists().where(owners.c.id == owner, owners.c.alive_until > bindparam("agreed"))
    return owner.is_distinct_from(bindparam("me")) & ~is_alive


class Heartbeat:
    """An owner's leases all last until the time in its one row."""

    def __init__(self, database: Database, clock: Clock, lease: float) -> None:
        self.owner = new_id("owner")
        self.interval = lease / BEATS_PER_LEASE
        self.clock, self.lease, self._database = clock, lease, database
        self._beaten_at = self._needed_at = self._unbroken_since = float("-inf")
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._stand_in, name="greenroom-heartbeat", daemon=True).start()

    @property
    def is_due(self) -> bool:
        return not 0 <= self.clock.now() - self._beaten_at < self.interval

    def need(self) -> None:
        """Note that there are leases to keep. A call from the loop shows that it is turning."""
        self._needed_at = self.clock.now()

    async def renew(self) -> None:
        self.need()
        if self.is_due:
            self.confirm(await self._database.write(self.beat))

    def now(self, connection: Connection) -> float:
        """The time that all processes agree on. With SQLite they share one machine's."""
        if self._database.is_sqlite:
            return self.clock.now()
        skew: float = connection.execute(_SERVER_TIME).scalar_one() - time.time()
        return self.clock.now() + skew

    def beat(self, connection: Connection) -> float:
        """Extend the leases. Returns what to give `confirm` once that has committed."""
        began, alive = self.clock.now(), {"alive_until": self.now(connection) + self.lease}
        row = self._database.insert(owners).values(id=self.owner, **alive)
        connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=alive))
        return began

    def confirm(self, beaten_at: float) -> None:
        if self.clock.now() >= self._beaten_at + self.lease:  # Others were free to take over.
            self._unbroken_since = beaten_at
        self._beaten_at = beaten_at

    def has_kept(self, checked_at: float) -> bool:
        """Tell whether a lease that was good at that time still is, with a quarter to spare."""
        age = self.clock.now() - self._beaten_at
        return checked_at >= self._unbroken_since and 0 <= age < self.lease - self.interval

    def is_alive(self, connection: Connection, owner: str) -> bool:
        until = connection.scalar(select(owners.c.alive_until).where(owners.c.id == owner))
        return until is not None and until > self.now(connection)

    def stop(self) -> None:
        self._stopped.set()

    def retire(self, connection: Connection) -> None:
        """End all of this owner's leases now."""
        connection.execute(delete(owners).where(owners.c.id == self.owner))

    def _stand_in(self) -> None:
        """Beat while the loop is too busy to, as when a tool blocks it."""
        while not self._stopped.wait(min(self.interval, 60)):
            if self.is_due and self.clock.now() - self._needed_at < MAX_STALL * self.lease:
                with suppress(StoreError):  # The loop will meet it too, and report it.
                    self.confirm(asyncio.run(self._database.write(self.beat)))
