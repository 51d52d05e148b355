"""`MemoryStore` is the store of a runtime that was given none."""

from collections.abc import Callable

from greenroom.llm.facts import Entry
from greenroom.store.agents.memory import MemoryAgentRows
from greenroom.store.agents.rows import AgentRows
from greenroom.store.backend import Backend, MemoryBackend
from greenroom.store.records import Lease, RunInfo
from greenroom.store.runs.ledger import RunLedger
from greenroom.store.runs.memory import MemoryRunRows
from greenroom.store.runs.rows import RunRow, RunRows


class MemoryStore(RunLedger):
    """This store keeps only the latest finished runs, so that memory stays flat."""

    def __init__(self) -> None:
        self._rows, self._agents = MemoryRunRows(), MemoryAgentRows()
        self._backend = MemoryBackend(self._rows)

    async def open_agents(self) -> Backend[AgentRows]:
        return MemoryBackend(self._agents)

    async def close(self) -> None:
        pass

    async def create(self, info: RunInfo, first: Entry, *, queue: bool) -> RunInfo:
        self._rows.prune(self._policy, self._clock.now())  # An idle runtime does not poll memory.
        return await super().create(info, first, queue=queue)

    async def erase_tenant(self, tenant: str) -> None:
        self._rows.erase(tenant)
        self._agents.erase(tenant)

    def _append(self, lease: Lease, work: Callable[[RunRows, RunRow], None]) -> None:
        work(self._rows, self._fence(self._rows, lease))  # There is nothing to wait for.

    def _next_poll(self) -> float | None:
        due = self._rows.pauses.next_to_expire()
        return None if due is None else due[0] - self._clock.now()
