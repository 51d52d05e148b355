"""Which runs this process holds, and the one heartbeat that keeps them all."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, Double, cast, extract, func, select

from greenroom.base.clock import Clock
from greenroom.base.errors import StoreError
from greenroom.base.ids import new_id
from greenroom.store.database import Database
from greenroom.store.records import Lease
from greenroom.store.sql.tables import owners

BEATS_PER_LEASE = 4
MAX_STALL = 6
"""In leases. An event loop that is blocked for longer is taken for dead."""

_SERVER_TIME = select(cast(extract("epoch", func.clock_timestamp()), Double))


@dataclass(slots=True, eq=False)
class Hold:
    lease: Lease
    has_session: bool = False
    may_have_pauses: bool = False
    is_in_flux: bool = True
    """While it is being taken or ended, the database may rightly disagree."""
    failure: StoreError | None = None
    """Once a write has failed no later one may succeed, or the journal would have a hole."""


class Heartbeat:
    """An owner's leases all last until the time in its one row."""

    def __init__(self, database: Database, clock: Clock, lease: float) -> None:
        self.owner = new_id("owner")
        self.interval = lease / BEATS_PER_LEASE
        self._database, self._clock, self._lease = database, clock, lease
        self._beaten_at = self._needed_at = float("-inf")
        self._stopped = threading.Event()
        threading.Thread(target=self._stand_in, name="greenroom-heartbeat", daemon=True).start()

    @property
    def is_due(self) -> bool:
        return not 0 <= self._clock.now() - self._beaten_at < self.interval

    def need(self, is_needed: bool = True) -> None:
        """Called from the loop, which shows that it is turning."""
        self._needed_at = self._clock.now() if is_needed else float("-inf")

    def now(self, connection: Connection) -> float:
        """The time that all processes agree on. With SQLite they share one machine's."""
        if self._database.is_sqlite:
            return self._clock.now()
        skew: float = connection.execute(_SERVER_TIME).scalar_one() - time.time()
        return self._clock.now() + skew

    def beat(self, connection: Connection) -> float:
        """Returns what to give `confirm` once the transaction has committed."""
        began, alive = self._clock.now(), {"alive_until": self.now(connection) + self._lease}
        row = self._database.insert(owners).values(id=self.owner, **alive)
        connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=alive))
        return began

    def confirm(self, beaten_at: float) -> None:
        self._beaten_at = beaten_at

    def is_alive(self, connection: Connection, owner: str) -> bool:
        until = connection.scalar(select(owners.c.alive_until).where(owners.c.id == owner))
        return until is not None and until > self.now(connection)

    def stop(self) -> None:
        self._stopped.set()

    def _stand_in(self) -> None:
        """Beat while the loop is too busy to, as when a tool blocks it."""
        while not self._stopped.wait(min(self.interval, 60)):
            if self.is_due and self._clock.now() - self._needed_at < MAX_STALL * self._lease:
                with suppress(StoreError):  # The loop will meet it too, and report it.
                    self.confirm(asyncio.run(self._database.write(self.beat)))
