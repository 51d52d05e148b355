"""The activator wakes durable agents in this process, and puts them back to sleep."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from typing import Any

from greenroom.actors.actor import FAILURES
from greenroom.actors.exits import Exit
from greenroom.base.changes import ChangeNotifier, SharedPoll
from greenroom.base.clock import Timer
from greenroom.base.errors import LimitReached, NotFound, StoreError, summarise
from greenroom.base.log import log_error, logger
from greenroom.durable.alarms import Alarms
from greenroom.durable.codec import Kinds
from greenroom.durable.context import DurableContext
from greenroom.durable.server import DurableServer
from greenroom.runs.handle import LocalRun
from greenroom.runs.manager import Runs
from greenroom.store.agents.ledger import AgentLedger, Claim
from greenroom.store.agents.records import Address, StoredMessage
from greenroom.store.records import LeaseLost
from greenroom.supervision.spec import ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor

_SECONDS_WHEN_BUSY = 1.0


class Activator:
    """This claims each agent that has work, runs it until it ends, and releases it."""

    def __init__(
        self, kinds: Kinds, ledger: AgentLedger, runs: Runs, supervisor: DynamicSupervisor
    ) -> None:
        self.kinds, self.ledger, self.runs, self.system = kinds, ledger, runs, runs.system
        self.awake: dict[Address, DurableServer] = {}
        self.activations: dict[Address, asyncio.Task[None]] = {}
        """One for each agent that is awake, or is being claimed or released."""
        self.changes = ChangeNotifier(self.system.clock)
        self.results = SharedPoll(self.changes, lambda: runs.store.poll_interval, ledger.progress)
        self.context = DurableContext(kinds, ledger, runs, self.changes, self.awake, self.wake)
        self.is_closed = False
        self.deleting: list[Address] = []
        """A poll may find these gone before `delete` hears of it, and that is no lost lease."""
        self._erasing: list[str] = []
        self._supervisor = supervisor
        self._wanted: set[Address] = set()
        self._alarms = Alarms(runs, ledger, self.wake)

    def wake(self, address: Address, stored: StoredMessage | None = None) -> None:
        """Wake an agent, unless it has nothing due or another process has it."""
        if not self._may_wake(address):
            return
        self._wanted.add(address)
        if address in self.awake:
            self.awake[address].inbox.check(stored)
        elif address not in self.activations:
            self.activations[address] = Context().run(
                self.system.start_task, self._activate(address)
            )

    async def delete(self, address: Address) -> None:
        """Delete an agent. An owner elsewhere finds out by itself."""
        self.deleting.append(address)
        try:
            run_ids = await self.ledger.delete(address)
            await self._kill([address], abandons_runs=True)
        finally:
            self.deleting.remove(address)
        self.context.notify_waiters(address)
        for run_id in run_ids:
            with suppress(NotFound):
                info = await self.runs.store.get(address.tenant, run_id)
                await LocalRun[Any](self.runs, info).cancel()

    @asynccontextmanager
    async def erasing(self, tenant: str) -> AsyncIterator[None]:
        """Keep a tenant's agents out of memory while the store erases them and their runs."""
        self._erasing.append(tenant)
        try:
            known = {*self.activations, *self._alarms.addresses}
            await self._kill([at for at in known if at.tenant == tenant], abandons_runs=False)
            yield
        finally:
            self._erasing.remove(tenant)
            self.changes.notify_all()

    def hand_back(self) -> None:
        self.is_closed = True
        for address in self._alarms.addresses:
            self._alarms.clear(address)
        for server in list(self.awake.values()):
            server.hand_back()
        if not self.runs.is_shared:  # Nothing that they went on to do would be kept.
            self.interrupt()

    def interrupt(self) -> None:
        for server in list(self.awake.values()):
            server.request_stop()

    async def wait_until_released(self) -> None:
        if self.activations:
            await asyncio.wait(self.activations.values())
        self.changes.notify_all()

    async def _kill(self, addresses: Iterable[Address], *, abandons_runs: bool) -> None:
        killed = []
        for address in addresses:
            self._alarms.clear(address)
            if (server := self.awake.get(address)) is not None:
                server.abandons_runs = abandons_runs
                server.request_stop(now=True)
                killed.append(server)
        for server in killed:
            await server.ended

    def _may_wake(self, address: Address) -> bool:
        return not self.is_closed and address.tenant not in self._erasing

    async def _activate(self, address: Address) -> None:
        try:
            while address in self._wanted and self._may_wake(address):
                self._wanted.discard(address)
                found = await self.ledger.claim(address, self.kinds.versions)
                if isinstance(found, Claim):
                    self._alarms.clear(address)
                    with suppress(LeaseLost):
                        self._wake_at(address, await self._serve(found))
                else:
                    self._wake_at(address, found)
        except StoreError as error:  # The next poll tries again.
            logger(tenant=address.tenant, agent=address.id).warning("not woken", error=str(error))
        finally:
            self._wanted.discard(address)
            del self.activations[address]

    async def _serve(self, claim: Claim) -> float | None:
        """Run an agent until it ends, and return when it should next wake."""
        address, release = claim.lease.address, partial(self.ledger.release, claim.lease)
        if not self._may_wake(address):
            return await release()
        try:
            server = DurableServer(self.context, claim)
            self._supervisor.start_child(ChildSpec(server, address.tenant, "transient"))
        except LimitReached:
            return await release(rest=_SECONDS_WHEN_BUSY)
        except FAILURES as error:
            log_error("agent could not wake", error, tenant=address.tenant, agent=address.id)
            exit, wait = Exit(address.id, "crashed", summarise(error)), None
        else:
            exit, wait = await self._watch(server), server.wait
            if server.lost_its_store:
                return await release(rest=_SECONDS_WHEN_BUSY)
        wake_at = await release(exit.detail if exit.reason == "crashed" else None, wait=wait)
        if wait is not None and not self.is_closed:
            self._alarms.at_the_end_of(address, wait.run_ids)
        if exit.reason != "stopped":
            self.context.notify_waiters(address)
        return wake_at

    async def _watch(self, server: DurableServer) -> Exit:
        clock, idle_limit = self.system.clock, server.agent.hibernate_after
        timer: Timer

        def hibernate_if_idle() -> None:
            nonlocal timer
            left = server.active_at + idle_limit - clock.now()
            if left <= 0 and server.is_idle:
                server.hibernate()
            else:
                wait = left if left > 0 else _SECONDS_WHEN_BUSY
                timer = clock.call_later(wait, hibernate_if_idle)

        timer = clock.call_later(idle_limit, hibernate_if_idle)
        self.awake[server.lease.address] = server
        server.take_up_pending()
        try:
            return await server.ended
        finally:
            timer.cancel()
            del self.awake[server.lease.address]

    def _wake_at(self, address: Address, at: float | None) -> None:
        if at is None or self.is_closed:
            return
        if (delay := at - self.system.clock.now()) <= 0:
            self._wanted.add(address)
        else:
            self._alarms.after(address, delay)
