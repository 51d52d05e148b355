"""This module starts a runtime's MCP connections."""

import asyncio
import importlib
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from greenroom.base.errors import Conflict, InvalidInput
from greenroom.base.scope import DEFAULT_TENANT
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.spec import ChildSpec
from greenroom.supervision.supervisor import DynamicSupervisor
from greenroom.tools.mcp.config import read_mcp_json
from greenroom.tools.mcp.server import McpServer, McpUnavailable

if TYPE_CHECKING:
    from greenroom.tools.mcp.connection import ReplaceTools

McpSource = McpServer | str | os.PathLike[str]

# The waits leave room for far fewer restarts than this, so a server is never given up on.
RECONNECT = RestartPolicy(max_restarts=1000, within=300.0, backoff=0.25, max_backoff=20.0)


def mcp_servers(sources: McpSource | Iterable[McpSource]) -> list[McpServer]:
    """The servers given, and those in the files given."""
    servers: dict[str, McpServer] = {}
    for source in [sources] if isinstance(sources, McpServer | str | os.PathLike) else sources:
        if not isinstance(source, McpServer | str | os.PathLike) or isinstance(sources, dict):
            raise InvalidInput("mcp= takes McpServer objects and the paths of .mcp.json files")
        for server in [source] if isinstance(source, McpServer) else read_mcp_json(source):
            if servers.setdefault(server.prefix, server) is not server:
                raise Conflict(f"two MCP servers would both name their tools {server.prefix}...")
    return [*servers.values()]


async def connect(
    servers: Sequence[McpServer], parent: DynamicSupervisor, replace_tools: "ReplaceTools"
) -> None:
    """Return when each server has been tried once. Stopping `parent` ends them all."""
    if not servers:
        return
    # The SDK takes a second to import, which would freeze the loop.
    await asyncio.to_thread(importlib.import_module, "greenroom.tools.mcp.connection")
    from greenroom.tools.mcp.connection import McpConnection

    supervisor = DynamicSupervisor(parent.system, "mcp", RECONNECT, None)
    parent.start_child(ChildSpec(supervisor, DEFAULT_TENANT, "temporary"))
    connections = [McpConnection(parent.system, server, replace_tools) for server in servers]
    for connection in connections:
        supervisor.start_child(ChildSpec(connection, DEFAULT_TENANT, "permanent"))
    for connection in connections:
        await connection.first_try_over.wait()
        if connection.server.required and not connection.has_connected:
            name = connection.server.name
            hint = ". Its tools are listed as `list_as`" if connection.server.per_tenant else ""
            raise McpUnavailable(
                f"MCP server {name!r} cannot be reached: {connection.problem}{hint}"
            )
