"""The index of running agents."""

from collections.abc import Mapping
from dataclasses import dataclass

from greenroom.actors.server import AgentServer

Servers = Mapping[tuple[str, str], AgentServer]
"""By tenant and id."""


@dataclass(frozen=True, slots=True)
class RunningAgent:
    id: str
    name: str
    """Of its definition or class."""
    tenant: str
    run_id: str | None
    """Set for a conversation, which lives only while its run is at work."""


def running_agents(servers: Servers, name: str | None, tenant: str | None) -> list[RunningAgent]:
    return [
        RunningAgent(server.id, server.name, server.scope.tenant, server.scope.run_id)
        for server in list(servers.values())
        if name in (None, server.name) and tenant in (None, server.scope.tenant)
    ]
