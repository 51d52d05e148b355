"""Feeds a durable agent its stored messages, one at a time."""

import asyncio
from contextvars import Context
from dataclasses import dataclass
from typing import TYPE_CHECKING

from greenroom.base.clock import Timer
from greenroom.base.errors import StoreError
from greenroom.store.agents.ledger import Ledger
from greenroom.store.agents.records import Letter

if TYPE_CHECKING:
    from greenroom.durable.server import DurableServer


@dataclass(frozen=True, slots=True)
class Delivery:
    letter: Letter
    ended: asyncio.Future[bool]
    """Whether the letter was consumed."""


class Reader:
    def __init__(self, server: "DurableServer", ledger: Ledger) -> None:
        self._server, self._ledger = server, ledger
        self._task: asyncio.Task[None] | None = None
        self._retry: Timer | None = None
        self._may_have_mail = False

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def check(self) -> None:
        self._may_have_mail = True
        if self._task is None and self._server.takes_mail:
            # A stored message is nobody's request by now, so it sees nobody's variables.
            self._task = Context().run(self._server.system.start_task, self._read())

    def stop(self) -> None:
        for each in (self._task, self._retry):
            if each is not None:
                each.cancel()

    async def _read(self) -> None:
        server = self._server
        try:
            while self._may_have_mail and server.takes_mail:
                self._may_have_mail = False
                await self._read_some()
        except StoreError as error:
            server.give_up(error)
        finally:
            self._task = None

    async def _read_some(self) -> None:
        server, clock = self._server, self._server.system.clock
        if server.aside is not None:
            await asyncio.shield(server.aside)
        letters, retry_at = await self._ledger.mail(server.hold)
        if letters and retry_at > clock.now():
            if self._retry is not None:
                self._retry.cancel()
            self._retry = clock.call_later(retry_at - clock.now(), self.check)
            return
        for letter in letters:
            if not server.takes_mail:
                return
            self._may_have_mail = True
            delivery = Delivery(letter, server.system.home.loop.create_future())
            server.mailbox.post(delivery, lane="reserved")
            if not await asyncio.shield(delivery.ended):
                return
