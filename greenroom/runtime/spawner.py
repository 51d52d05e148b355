"""The runtime's methods for agents written in code."""

from typing import Any, TypeVar, Unpack, overload

from greenroom.actors.agent import Agent, Outcome
from greenroom.actors.exits import Exit
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import State
from greenroom.actors.system import ActorSystem
from greenroom.base.errors import Conflict
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.durable.receipts import Receipt
from greenroom.durable.service import Office
from greenroom.supervision.agents import AgentSource, SpawnOptions
from greenroom.supervision.ref import SupervisorRef

S = TypeVar("S", bound=State)
A = TypeVar("A")


class Spawner:
    supervisor: SupervisorRef
    _system: ActorSystem
    _office: Office

    @overload
    async def spawn(
        self, agent: type[Agent[S, A]] | Agent[S, A], **options: Unpack[SpawnOptions]
    ) -> AgentRef[S, A]: ...
    @overload
    async def spawn(self, agent: str, **options: Unpack[SpawnOptions]) -> AgentRef[Any, Any]: ...
    async def spawn(self, agent: Any, **options: Unpack[SpawnOptions]) -> Any:
        """Start a supervised agent from its class, an instance, or a definition's name."""
        return await self.supervisor.spawn(agent, **options)

    def lookup(self, id: str, *, tenant: str = DEFAULT_TENANT) -> AgentRef[Any, Any] | None:
        """The agent with that id, if it is running."""
        server = self._system.agents.get((tenant, id))
        return None if server is None else AgentRef(server)

    async def execute(
        self,
        agent: AgentSource,
        action: Any,
        *,
        timeout: float | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Outcome[Any]:
        """Ask the agent that has `id`, starting it first if need be. `id` defaults to its name."""
        return await self._system.home.run(self._execute(agent, action, timeout, options))

    async def send(
        self,
        agent: type[Agent[Any, A]] | str,
        id: str,
        action: A,
        *,
        tenant: str = DEFAULT_TENANT,
        idempotency_key: str | None = None,
    ) -> Receipt:
        """Store a message for a durable agent, which is made or woken to handle it once."""
        sending = self._office.send(agent, id, action, tenant, idempotency_key)
        return await self._system.home.run(sending)

    async def stop(self, id: str, *, tenant: str = DEFAULT_TENANT, now: bool = False) -> Exit:
        """Stop an agent and all it started. Raises `NotFound` if it is not running."""
        ref: AgentRef[Any, Any] = AgentRef(self._system.find(tenant, id))
        return await ref.stop(now=now)

    async def _execute(
        self, agent: Any, action: Any, timeout: float | None, options: SpawnOptions
    ) -> Outcome[Any]:
        kind = agent if isinstance(agent, type) else type(agent)
        name = agent if isinstance(agent, str) else getattr(agent, "name", None) or kind.__name__
        id = options["id"] = options.get("id") or name
        tenant = options.get("tenant", DEFAULT_TENANT)
        while (ref := self.lookup(id, tenant=tenant)) is None or not ref.is_alive():
            if ref is not None:
                await ref.wait()
                continue
            try:
                ref = await self.spawn(agent, **options)
                break
            except Conflict:
                if self.lookup(id, tenant=tenant) is None:  # Otherwise another caller came first.
                    raise
        else:
            if ref.name != name:
                raise Conflict(f"the id {id!r} belongs to a {ref.name}, not a {name}")
        return await ref.ask(action, timeout=timeout)
