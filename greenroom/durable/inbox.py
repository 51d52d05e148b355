"""The inbox feeds a durable agent its stored messages, one at a time."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass

from greenroom.actors.actor import LoopActor
from greenroom.actors.server import StoredMail
from greenroom.base.clock import Timer
from greenroom.base.errors import StoreError
from greenroom.store.agents.ledger import MESSAGES_PER_READ, AgentLedger, Claim
from greenroom.store.agents.records import Record, StoredMessage


@dataclass(slots=True)
class Delivery(StoredMail):
    """This is a stored message in the actor's mailbox. The actor ends it with `Inbox.done`."""

    message: StoredMessage


class Inbox:
    """This hands an agent its stored messages, for as long as it is awake.

    It reads from the store only those that it did not see this process store.
    """

    def __init__(
        self,
        actor: LoopActor,
        ledger: AgentLedger,
        claim: Claim,
        on_error: Callable[[StoreError], None],
    ) -> None:
        self.is_closed = False
        self.is_busy = False
        """Whether a message is being handled, or the store is being read."""
        self._actor, self._ledger, self._on_error = actor, ledger, on_error
        self._lease = claim.lease
        self._reading: asyncio.Task[None] | None = None
        self._retry: Timer | None = None
        self._must_read = False
        self._ready: deque[StoredMessage] = deque()
        """A message stays here until it has been handled."""
        self._last: int | None = None
        """The number of the last one that was made ready. `None` while only the store knows."""
        self._take(claim.record, claim.mail)
        actor.ended.when_done(self._stop)

    def has_seen(self, number: int) -> bool:
        return self._last is not None and number <= self._last

    def holds(self, id: str) -> bool:
        return any(each.id == id for each in self._ready)

    def check(self, stored: StoredMessage | None = None) -> None:
        """Look for mail. `stored` is a message that has just been committed."""
        if stored is None:
            self._must_read = True
        elif self._last == stored.number - 1 and len(self._ready) < MESSAGES_PER_READ:
            self._ready.append(stored)
            self._last = stored.number
        elif not self.has_seen(stored.number):
            self._must_read = True
        self.go_on()

    def done(self, *, is_consumed: bool) -> None:
        if is_consumed:
            self._ready.popleft()
        else:  # The store says when to try it again, unless somebody discards it.
            self._ready.clear()
            self._last, self._must_read = None, True
        self.is_busy = False
        self.go_on()

    def go_on(self) -> None:
        if self.is_busy or self.is_closed or self._actor.mailbox.closed is not None:
            return
        self.is_busy = bool(self._ready) or self._must_read
        # A stored message is nobody's request by now, so it sees nobody's variables.
        if self._ready:
            Context().run(self._actor.mailbox.post, Delivery(self._ready[0]), lane="reserved")
        elif self._must_read:
            self._last, self._must_read = None, False
            self._reading = Context().run(self._actor.system.start_task, self._read())

    def _stop(self) -> None:
        for each in (self._reading, self._retry):
            if each is not None:
                each.cancel()

    async def _read(self) -> None:
        clock = self._actor.system.clock
        try:
            record, messages = await self._ledger.mail(self._lease)
        except StoreError as error:
            return self._on_error(error)
        finally:
            self._reading, self.is_busy = None, False
        if messages and record.retry_at > clock.now():
            if self._retry is not None:
                self._retry.cancel()
            self._retry = clock.call_later(record.retry_at - clock.now(), self.check)
        else:
            self._take(record, messages)
        return self.go_on()

    def _take(self, record: Record, messages: Sequence[StoredMessage]) -> None:
        self._ready.extend(messages)
        self._last = record.handled + len(messages)
        self._must_read = self._must_read or self._last < record.sent
