"""The inbox feeds a durable agent its stored messages, one at a time."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass

from greenroom.actors.actor import LoopActor
from greenroom.actors.server import StoredMail
from greenroom.base.clock import Timer
from greenroom.base.errors import StoreError
from greenroom.store.agents.ledger import AgentLedger
from greenroom.store.agents.records import AgentLease, StoredMessage


@dataclass(frozen=True, slots=True)
class Delivery(StoredMail):
    """This is a stored message in the actor's mailbox."""

    message: StoredMessage
    ended: asyncio.Future[bool]
    """Whether the message was consumed."""


class Inbox:
    """This reads one agent's messages from the store, for as long as the agent is awake."""

    def __init__(
        self,
        actor: LoopActor,
        ledger: AgentLedger,
        lease: AgentLease,
        on_error: Callable[[StoreError], None],
    ) -> None:
        self.is_closed = False
        self._actor, self._ledger, self._lease, self._on_error = actor, ledger, lease, on_error
        self._task: asyncio.Task[None] | None = None
        self._retry: Timer | None = None
        self._may_have_mail = False
        actor.ended.when_done(self._stop)

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def check(self) -> None:
        self._may_have_mail = True
        if self._task is None and self._is_open:
            # A stored message is nobody's request by now, so it sees nobody's variables.
            self._task = Context().run(self._actor.system.start_task, self._read())

    @property
    def _is_open(self) -> bool:
        return self._actor.mailbox.closed is None and not self.is_closed

    def _stop(self) -> None:
        for each in (self._task, self._retry):
            if each is not None:
                each.cancel()

    async def _read(self) -> None:
        try:
            while self._may_have_mail and self._is_open:
                self._may_have_mail = False
                await self._read_some()
        except StoreError as error:
            self._on_error(error)
        finally:
            self._task = None

    async def _read_some(self) -> None:
        system, clock = self._actor.system, self._actor.system.clock
        messages, retry_at = await self._ledger.mail(self._lease)
        if messages and retry_at > clock.now():
            if self._retry is not None:
                self._retry.cancel()
            self._retry = clock.call_later(retry_at - clock.now(), self.check)
            return
        for message in messages:
            if not self._is_open:
                return
            self._may_have_mail = True
            delivery = Delivery(message, system.home.loop.create_future())
            self._actor.mailbox.post(delivery, lane="reserved")
            if not await asyncio.shield(delivery.ended):
                return
