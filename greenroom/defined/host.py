"""This module turns a definition into an agent, and carries out that agent's directives."""

import asyncio
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from greenroom.actors.agent import Agent, Subscribe
from greenroom.actors.contract import Contract
from greenroom.actors.server import AgentServer
from greenroom.base.errors import InvalidInput, summarise
from greenroom.base.scope import Scope
from greenroom.defined.agent import Answered, DefinedAction, DefinedAgent, Evict, TakeTurn
from greenroom.defined.triggers import Wake
from greenroom.directives.router import Router
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.registry.schema import StateField, state_type

OWNER = "agent_id"
"""The key, in a run's metadata, of the long-lived agent that started it."""

_REMEMBERED_SCHEMAS = 1024


class DefinedHost:
    """This builds the agent for a definition's name, and starts its runs one at a time."""

    def __init__(
        self,
        registry: Registry,
        router: Router,
        run: Callable[..., Awaitable[Any]],
        idle_seconds: float,
    ) -> None:
        self.contract = lru_cache(_REMEMBERED_SCHEMAS)(_contract)
        self._registry = registry
        self._run = run
        self._idle_seconds = idle_seconds
        self._turns: WeakKeyDictionary[AgentServer, asyncio.Lock] = WeakKeyDictionary()
        router.add(TakeTurn, self._take_turn)
        router.add(Evict, _evict)

    def agent(self, name: str, scope: Scope) -> Agent[Any, Any]:
        definition = self._registry.get(name, scope)
        agent: Agent[Any, Any]
        if definition.agent_module is None:
            agent = DefinedAgent(definition, self.contract(definition.schema), self._idle_seconds)
        else:
            agent = _imported(definition.agent_module)()
        own = [agent.channels] if isinstance(agent.channels, str) else agent.channels
        heard = [Subscribe(t.pattern, Wake(definition, t)) for t in definition.signals.subscribe]
        agent.name = definition.name  # type: ignore[union-attr]
        agent.channels = (*own, *definition.channels.broadcast_to)
        agent.subscriptions = (*agent.subscriptions, *heard)
        return agent

    async def _take_turn(self, turn: TakeTurn, server: AgentServer) -> Answered:
        assert isinstance(server.agent, DefinedAgent)
        definition: Definition = server.agent.definition  # Not the registry's, which may change.
        async with self._turns.setdefault(server, asyncio.Lock()):
            result = await self._run(
                definition, turn.ask.prompt, tenant=server.scope.tenant, metadata={OWNER: server.id}
            )
        return Answered(turn.ask, result)


def _contract(schema: Mapping[str, StateField]) -> Contract:
    return Contract(state_type(schema), DefinedAction)


def _evict(_: Evict, server: AgentServer) -> None:
    is_busy = len(server.mailbox) or any(server.effects)
    if server.id == server.name and not is_busy:
        server.request_stop()


def _imported(path: str) -> type[Agent[Any, Any]]:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InvalidInput(f"agent_module {path!r} is not found: {summarise(error)}") from error
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise InvalidInput(f"agent_module {path!r} is not a subclass of Agent")
    return found
