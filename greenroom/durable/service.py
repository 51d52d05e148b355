"""The runtime's side of durable agents: opening and closing, and taking in their mail."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any

from greenroom.actors.server import AgentServer
from greenroom.actors.subscriptions import report_dead_letter
from greenroom.base.errors import GreenroomError, InvalidInput, NotFound, Refused
from greenroom.base.scope import check_name
from greenroom.directives.builtin import Tell
from greenroom.durable.activator import Host
from greenroom.durable.codec import DurableSource, Kinds
from greenroom.durable.receipts import Receipt
from greenroom.durable.recovery import keep_agents
from greenroom.runs.manager import Runs
from greenroom.store.agents.backend import Backend
from greenroom.store.agents.ledger import Ledger
from greenroom.store.agents.memory import MemoryBackend
from greenroom.store.agents.records import Address
from greenroom.store.records import StorePolicy
from greenroom.supervision.supervisor import DynamicSupervisor


class Office:
    def __init__(
        self, sources: Iterable[DurableSource], runs: Runs, supervisor: DynamicSupervisor
    ) -> None:
        self.kinds, self.runs, self._supervisor = Kinds(sources), runs, supervisor
        self._host: Host | None = None
        self._forwarding = asyncio.Lock()

    @property
    def host(self) -> Host:
        self.runs.check_open()
        if not self.kinds:
            raise Refused("this runtime has no durable agents; give it Runtime(durable=[...])")
        if self._host is None or self._host.is_closed:
            raise Refused("the runtime is not running")
        return self._host

    @asynccontextmanager
    async def serving(self, policy: StorePolicy, *, resume: bool) -> AsyncIterator[None]:
        if not self.kinds:
            yield
            return
        system, backend = self.runs.system, _backend_for(self.runs, policy)
        await backend.open()
        ledger = Ledger(backend, system.clock)
        host = self._host = Host(self.kinds, ledger, self.runs, self._supervisor)
        system.tell_durably = self._tell
        keeping = keep_agents(host, resume=resume, retention=policy.retention)
        keeper = Context().run(asyncio.create_task, keeping)
        try:
            yield
        finally:
            try:
                # Together, so that they share one grace. The keeper renews the holds meanwhile.
                await asyncio.gather(host.close(), self.runs.close())
            finally:
                keeper.cancel()
            await asyncio.wait([keeper])
            await backend.close()

    async def send(
        self, agent: DurableSource | str, id: str, action: Any, tenant: str, key: str | None
    ) -> Receipt:
        kind, address, host = self.kinds.find(agent), address_of(tenant, id), self.host
        if key is not None:
            check_name("an idempotency key", key)
        parcel = host.parcel(kind, address, action, key)
        stored = host.ledger.post(parcel, kind.version, kind.agent.mailbox_size)
        # It is stored, and so must be handled, even if the sender stops waiting.
        stored.add_done_callback(lambda _: None if stored.exception() else host.wake(address))
        await asyncio.shield(stored)
        return Receipt(id, parcel.letter.id, tenant)

    async def erase_tenant(self, tenant: str) -> None:
        if self._host is not None:
            await self._host.delete(tenant, None)

    def _tell(self, tell: Tell, sender: AgentServer) -> Awaitable[None] | None:
        """Takes a plain agent's `Tell`, unless that is for a plain agent which is running."""
        address = address_of(sender.scope.tenant, tell.id)
        if tell.agent is None and self._host is not None and self._host.is_plain(address):
            return None
        # A task of its own, so that the message is sent even if its sender stops in the same step.
        return asyncio.shield(self.runs.system.start_task(self._forward(address, tell, sender)))

    async def _forward(self, to: Address, tell: Tell, sender: AgentServer) -> None:
        try:
            async with self._forwarding:  # Which keeps them in order.
                agent = tell.agent or await self._kind_of(to)
                await self.send(agent, to.id, tell.action, to.tenant, None)
        except GreenroomError as error:
            report_dead_letter(sender, to.id, tell.action, str(error))
            raise

    async def _kind_of(self, address: Address) -> str:
        record = await self.host.ledger.backend.read(lambda rows: rows.record(address))
        if record is None:
            raise NotFound(f"no agent with the id {address.id!r} is running")
        return record.kind


def address_of(tenant: str, id: str) -> Address:
    check_name("a tenant", tenant)
    check_name("an id", id)
    return Address(tenant, id)


def _backend_for(runs: Runs, policy: StorePolicy) -> Backend:
    if runs.store.poll_interval is None:
        return MemoryBackend()
    if (database := getattr(runs.store, "database", None)) is None:
        raise InvalidInput("durable agents need a SQLite or PostgreSQL store, or none")
    from greenroom.store.agents.sql import SqlBackend

    return SqlBackend(database, runs.system.clock, policy.lease)
