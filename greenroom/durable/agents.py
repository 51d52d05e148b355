"""`DurableAgents` reads and manages durable agents. Every argument and result is plain data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast

from pydantic import Field

from greenroom.actors.agent import Agent
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.state import State
from greenroom.base.checks import Timeout, check
from greenroom.base.errors import InvalidInput, NotFound, Refused, TimedOut
from greenroom.base.loop import on_the_loop
from greenroom.base.scope import DEFAULT_TENANT, check_name
from greenroom.durable.outcomes import dump_outcome, load_outcome
from greenroom.durable.service import DurableService, Receipt, address_of
from greenroom.store.agents.ledger import check_kind, check_version, no_such_message
from greenroom.store.agents.records import Address, Record
from greenroom.store.agents.rows import AgentRows
from greenroom.store.backend import Backend

S = TypeVar("S", bound=State)
_Limit = Annotated[int, Field(ge=1, lt=2**31)]


@dataclass(frozen=True, slots=True)
class DurableInfo:
    """This describes a durable agent, as `rt.durable.list` returns it."""

    id: str
    name: str
    waiting: int
    """Messages that it has yet to handle."""
    failures: int
    """Crashes in a row."""
    error: str | None
    retry_at: float | None
    stuck_on: Receipt | None
    """While it fails, the message that the others wait behind."""


class DurableAgents:
    """This is `rt.durable`, as in `await rt.durable.result(await rt.send(Cart, "c7", action))`."""

    def __init__(self, service: DurableService) -> None:
        self._service, self._home = service, service.runs.system.home

    async def state(
        self, agent: type[Agent[S, Any]] | str, id: str, *, tenant: str = DEFAULT_TENANT
    ) -> S:
        """Return the last state that was committed. It does not wake the agent."""
        kind, address = self._service.kinds.find(agent), address_of(tenant, id)

        def read(rows: AgentRows) -> tuple[Record, Any]:
            if (record := rows.record(address)) is None:
                raise NotFound(f"there is no durable agent with the id {id!r}")
            return record, rows.snapshot(address)

        record, snapshot = await self._home.run(self._backend.read(read))
        check_kind(address, record, kind.name)
        check_version(address, record, kind.version)
        if snapshot is None:
            return cast(S, kind.agent.initial_state())
        return cast(S, kind.load_state(snapshot.state, record.version))

    @on_the_loop
    async def result(self, receipt: Receipt, *, timeout: float | None = None) -> Any:
        """Wait until a message has been handled, and return its `Reply` as JSON data, or `None`."""
        check(Timeout | None, timeout=timeout)
        address, id, activator = _addressed(receipt), receipt.id, self._service.activator

        def look(rows: AgentRows) -> str | None:
            record, message = rows.record(address), rows.message(address, id)
            if record is None or message is None:
                raise no_such_message(address, id)
            if record.error is not None and message.number == record.handled + 1:
                detail = f"{record.error} (the message is kept, and will be tried again)"
                raise AgentDied(Exit(address.id, "crashed", detail))
            return message.outcome

        clock = activator.system.clock
        deadline = None if timeout is None else clock.now() + timeout
        change, server = activator.changes.watch((address, id)), activator.awake.get(address)
        outcome = None if server and server.inbox.holds(id) else await self._backend.read(look)
        while outcome is None:
            left = None if deadline is None else deadline - clock.now()
            if left is not None and left <= 0:
                raise TimedOut(f"agent {address.id!r} gave no result within {timeout} s")
            with suppress(TimeoutError):
                async with clock.timeout(left):
                    await activator.results.wait((address, id), change)
            change, server = activator.changes.watch((address, id)), activator.awake.get(address)
            outcome = server.last_outcome[1] if server and server.last_outcome[0] == id else None
            outcome = outcome or await self._backend.read(look)
        return load_outcome(outcome)

    async def list(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        failing: bool = False,
        after: str | None = None,
        limit: int = 100,
    ) -> Sequence[DurableInfo]:
        """List agents in order of id. For the next page, give the last one's id as `after`."""
        address_of(tenant, "any" if after is None else after)
        check(_Limit, limit=limit)

        def read(rows: AgentRows) -> Sequence[DurableInfo]:
            found = rows.records(tenant, after or "", limit, failing)
            return [_describe(rows, Address(tenant, id), record) for id, record in found]

        return await self._home.run(self._backend.read(read))

    @on_the_loop
    async def discard(self, receipt: Receipt) -> None:
        """Drop the message that an agent is stuck on, so that it goes on to the next."""
        address, id, activator = _addressed(receipt), receipt.id, self._service.activator
        await activator.ledger.discard(address, id, dump_outcome(error=Refused("it was discarded")))
        activator.changes.notify((address, id))
        activator.wake(address)

    async def delete(self, id: str, *, tenant: str = DEFAULT_TENANT) -> None:
        """Delete an agent's state, timers and messages. A later message starts it afresh."""
        await self._home.run(self._service.activator.delete(address_of(tenant, id)))

    @property
    def _backend(self) -> Backend[AgentRows]:
        return self._service.activator.ledger.backend


def _addressed(receipt: Receipt) -> Address:
    if not isinstance(receipt, Receipt):
        raise InvalidInput(f"expected the Receipt that send() returned, not {receipt!r:.60}")
    check_name("a message's id", receipt.id)
    return address_of(receipt.tenant, receipt.agent_id)


def _describe(rows: AgentRows, address: Address, record: Record) -> DurableInfo:
    first = record.handled + 1
    stuck = rows.messages(address, first, first) if record.failures and record.waiting else ()
    return DurableInfo(
        address.id,
        record.kind,
        record.waiting,
        record.failures,
        record.error,
        record.retry_at if record.failures else None,
        Receipt(address.id, stuck[0].id, address.tenant) if stuck else None,
    )
