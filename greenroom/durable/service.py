"""The durable service is the runtime's side of durable agents, and takes in their mail."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from greenroom.actors.server import AgentServer
from greenroom.actors.subscriptions import report_dead_letter
from greenroom.base.errors import GreenroomError, NotFound, Refused
from greenroom.base.scope import DEFAULT_TENANT, check_name
from greenroom.directives.builtin import Tell
from greenroom.durable.activator import Activator
from greenroom.durable.codec import DurableSource, Kinds
from greenroom.runs.manager import Runs
from greenroom.store.agents.ledger import AgentLedger
from greenroom.store.agents.records import Address
from greenroom.supervision.supervisor import DynamicSupervisor


@dataclass(frozen=True, slots=True)
class Receipt:
    """A receipt names a stored message in any process. `send` returns one for `durable.result`."""

    agent_id: str
    id: str
    """The idempotency key, if the message had one."""
    tenant: str = DEFAULT_TENANT


class DurableService:
    """This holds a runtime's kinds of durable agent and, once it is open, their activator."""

    def __init__(
        self, sources: Iterable[DurableSource], runs: Runs, supervisor: DynamicSupervisor
    ) -> None:
        self.kinds, self.runs, self._supervisor = Kinds(sources), runs, supervisor
        self._activator: Activator | None = None
        self._forwarding = asyncio.Lock()

    @property
    def activator(self) -> Activator:
        self.runs.check_open()
        if not self.kinds:
            raise Refused("this runtime has no durable agents; give it Runtime(durable=[...])")
        if self._activator is None or self._activator.is_closed:
            raise Refused("the runtime is not running")
        return self._activator

    async def open(self) -> Activator:
        system = self.runs.system
        ledger = AgentLedger(await self.runs.store.open_agents(), system.clock)
        self._activator = Activator(self.kinds, ledger, self.runs, self._supervisor)
        system.tell_durably = self._tell
        return self._activator

    async def send(
        self, agent: DurableSource | str, id: str, action: Any, tenant: str, key: str | None
    ) -> Receipt:
        kind, address, activator = self.kinds.find(agent), address_of(tenant, id), self.activator
        if key is not None:
            check_name("an idempotency key", key)
        outgoing = activator.context.outgoing(kind, address, action, key)
        stored = activator.ledger.post(
            outgoing, kind.version, kind.agent.mailbox_size, may_repeat=key is not None
        )
        # It is stored, and so must be handled, even if the sender stops waiting.
        stored.add_done_callback(
            lambda _: None if stored.exception() else activator.wake(address, stored.result())
        )
        await asyncio.shield(stored)
        return Receipt(id, outgoing.message.id, tenant)

    def erasing(self, tenant: str) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._activator is None else self._activator.erasing(tenant)

    def _tell(self, tell: Tell, sender: AgentServer) -> Awaitable[None] | None:
        """Take a plain agent's `Tell`, unless that is for a plain agent which is running."""
        address = address_of(sender.scope.tenant, tell.id)
        assert self._activator is not None
        if tell.agent is None and self._activator.context.is_plain(address):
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
        record = await self.activator.ledger.backend.read(lambda rows: rows.record(address))
        if record is None:
            raise NotFound(f"no agent with the id {address.id!r} is running")
        return record.kind


def address_of(tenant: str, id: str) -> Address:
    check_name("a tenant", tenant)
    check_name("an id", id)
    return Address(tenant, id)
