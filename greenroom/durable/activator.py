"""Wakes durable agents in this process, and puts them back to sleep."""

import asyncio
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from greenroom.actors.actor import FAILURES
from greenroom.actors.exits import Exit
from greenroom.base.clock import Timer
from greenroom.base.errors import Conflict, LimitReached, NotFound, StoreError, summarise
from greenroom.base.ids import new_id
from greenroom.base.log import log_error, logger
from greenroom.durable.alarms import Alarms
from greenroom.durable.codec import Kind, Kinds
from greenroom.durable.server import DurableServer
from greenroom.runs.changes import Changes
from greenroom.runs.handle import Run
from greenroom.runs.manager import Runs
from greenroom.store.agents.ledger import Claim, Ledger
from greenroom.store.agents.records import Address, Change, Letter, Parcel
from greenroom.store.records import LeaseLost
from greenroom.supervision.spec import ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor

_SECONDS_WHEN_BUSY = 1.0


class Host:
    def __init__(
        self, kinds: Kinds, ledger: Ledger, runs: Runs, supervisor: DynamicSupervisor
    ) -> None:
        self.kinds, self.ledger, self.runs, self.system = kinds, ledger, runs, runs.system
        self.changes = Changes(self.system.clock)
        self.awake: dict[Address, DurableServer] = {}
        self.stays: dict[Address, asyncio.Task[None]] = {}
        """One for each agent that is awake, or is being claimed or released."""
        self.is_closed = False
        self._supervisor = supervisor
        self._wanted: set[Address] = set()
        self._alarms = Alarms(runs, ledger, self.wake)

    def is_plain(self, address: Address) -> bool:
        return address in self.system.agents and address not in self.awake

    def parcel(self, kind: Kind, to: Address, action: Any, key: str | None) -> Parcel:
        if self.is_plain(to):
            raise Conflict(f"the id {to.id!r} belongs to an agent that is not durable")
        return Parcel(to, kind.name, Letter(key or new_id("message"), kind.dump_action(action)))

    def committed(self, address: Address, change: Change) -> None:
        for id in change.outcomes:
            self.changes.notify((address, id))
        for parcel in change.parcels:
            self.wake(parcel.to)

    def wake(self, address: Address) -> None:
        """Does nothing to an agent that has nothing due, or that another process has."""
        if self.is_closed:
            return
        self._wanted.add(address)
        if address in self.awake:
            self.awake[address].reader.check()
        elif address not in self.stays:
            self.stays[address] = Context().run(self.system.start_task, self._stay(address))

    async def delete(self, tenant: str, id: str | None) -> None:
        """Delete one agent, or all of a tenant's. An owner elsewhere finds out by itself."""
        run_ids = await self.ledger.delete(tenant, id)
        known = {*self.stays, *self._alarms.addresses} if id is None else {Address(tenant, id)}
        doomed = [address for address in known if address.tenant == tenant]
        for address in doomed:
            self._alarms.clear(address)
            if (server := self.awake.get(address)) is not None:
                server.abandons_runs = id is not None  # An erased tenant's runs go with it.
                server.kill()
        for server in [self.awake[address] for address in doomed if address in self.awake]:
            await server.ended
        self.changes.notify_all()
        for run_id in run_ids:
            await self._cancel_run(tenant, run_id)

    async def close(self) -> None:
        self.is_closed = True
        for address in self._alarms.addresses:
            self._alarms.clear(address)
        for server in list(self.awake.values()):
            server.hand_back()
        grace = self.runs.shutdown_grace if self.runs.is_shared else 0
        try:
            with suppress(TimeoutError):
                # In real time too, or a test that fails would hang here on its stopped clock.
                async with self.system.clock.timeout(grace), asyncio.timeout(grace):
                    await self._all_released()
        finally:
            for server in list(self.awake.values()):
                server.stop()
        await self._all_released()
        self.changes.notify_all()

    async def _all_released(self) -> None:
        if self.stays:
            await asyncio.wait(self.stays.values())

    async def _stay(self, address: Address) -> None:
        try:
            while address in self._wanted and not self.is_closed:
                self._wanted.discard(address)
                found = await self.ledger.claim(address, self.kinds.versions)
                if isinstance(found, Claim):
                    self._alarms.clear(address)
                    with suppress(LeaseLost):
                        self._wake_at(address, await self._serve(found))
                else:
                    self._wake_at(address, found)
        except StoreError as error:  # The keeper tries again.
            logger(tenant=address.tenant, agent=address.id).warning("not woken", error=str(error))
        finally:
            self._wanted.discard(address)
            del self.stays[address]

    async def _serve(self, claim: Claim) -> float | None:
        """Run an agent until it ends, and return when it should next wake."""
        hold, record, snapshot = claim
        address, release = hold.address, partial(self.ledger.release, hold)
        if self.is_closed:
            return await release()
        try:
            server = DurableServer(self, self.kinds[record.kind], hold, snapshot, record.version)
            self._supervisor.start_child(ChildSpec(server, address.tenant, "transient"))
        except LimitReached:
            return await release(rest=_SECONDS_WHEN_BUSY)
        except FAILURES as error:
            log_error("agent could not wake", error, tenant=address.tenant, agent=address.id)
            exit, wait = Exit(address.id, "crashed", summarise(error)), None
        else:
            exit, wait = await self._watch(server), server.wait
        wake_at = await release(exit.detail if exit.reason == "crashed" else None, wait=wait)
        if wait is not None and not self.is_closed:
            self._alarms.at_the_end_of(address, wait.run_ids)
        if exit.reason != "stopped":
            self.changes.notify_all()
        return wake_at

    async def _watch(self, server: DurableServer) -> Exit:
        clock, patience = self.system.clock, server.agent.hibernate_after
        timer: Timer

        def hibernate_if_idle() -> None:
            nonlocal timer
            left = server.active_at + patience - clock.now()
            if left <= 0 and server.is_idle:
                server.hibernate()
            else:
                wait = left if left > 0 else _SECONDS_WHEN_BUSY
                timer = clock.call_later(wait, hibernate_if_idle)

        timer = clock.call_later(patience, hibernate_if_idle)
        self.awake[server.hold.address] = server
        server.reader.check()
        try:
            return await server.ended
        finally:
            timer.cancel()
            del self.awake[server.hold.address]

    def _wake_at(self, address: Address, at: float | None) -> None:
        if at is None or self.is_closed:
            return
        if (delay := at - self.system.clock.now()) <= 0:
            self._wanted.add(address)
        else:
            self._alarms.after(address, delay)

    async def _cancel_run(self, tenant: str, run_id: str) -> None:
        with suppress(NotFound):
            await Run[Any](self.runs, await self.runs.store.get(tenant, run_id)).cancel()
