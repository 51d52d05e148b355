"""This is `rt.durable` for programs that have threads and no event loop."""

from collections.abc import Awaitable, Sequence
from typing import Any, Protocol, TypeVar

from greenroom.actors.agent import Agent
from greenroom.actors.state import State
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.durable.agents import DurableAgents
from greenroom.durable.receipts import DurableInfo, Receipt

S = TypeVar("S", bound=State)
T = TypeVar("T")


class _Wait(Protocol):
    def __call__(self, work: Awaitable[T]) -> T: ...


class BlockingDurableAgents:
    """This is `DurableAgents`, with calls that block."""

    def __init__(self, agents: DurableAgents, wait: _Wait) -> None:
        self._agents, self._wait = agents, wait

    def state(
        self, agent: type[Agent[S, Any]] | str, id: str, *, tenant: str = DEFAULT_TENANT
    ) -> S:
        return self._wait(self._agents.state(agent, id, tenant=tenant))

    def result(self, receipt: Receipt, *, timeout: float | None = None) -> Any:
        return self._wait(self._agents.result(receipt, timeout=timeout))

    def list(
        self,
        *,
        tenant: str = DEFAULT_TENANT,
        failing: bool = False,
        after: str | None = None,
        limit: int = 100,
    ) -> Sequence[DurableInfo]:
        return self._wait(
            self._agents.list(tenant=tenant, failing=failing, after=after, limit=limit)
        )

    def discard(self, receipt: Receipt) -> None:
        self._wait(self._agents.discard(receipt))

    def delete(self, id: str, *, tenant: str = DEFAULT_TENANT) -> None:
        self._wait(self._agents.delete(id, tenant=tenant))
