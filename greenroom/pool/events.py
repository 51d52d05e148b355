"""A pool serves many tenants, so each of its signals names the one that may hear it."""

from dataclasses import dataclass
from typing import Any

from greenroom.actors.server import AgentServer
from greenroom.directives.directive import Directive


@dataclass(frozen=True, slots=True)
class PoolEvent(Directive):
    """This directive publishes a signal about the pool."""

    type: str
    data: Any
    tenant: str | None = None
    """With none, only the host hears it."""


def publish(event: PoolEvent, manager: AgentServer) -> None:
    manager.system.bus.announce(event.type, event.data, source=manager.id, tenant=event.tenant)
