"""This module has the supervised child that owns the connection to one MCP server."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from greenroom.actors.actor import LoopActor
from greenroom.actors.exits import Exit
from greenroom.actors.system import ActorSystem
from greenroom.base.log import logger
from greenroom.base.scope import Scope
from greenroom.registry.tool_names import MAX_TOOL_NAME, marked_name, valid_name
from greenroom.tools.context import ToolContext
from greenroom.tools.mcp.server import McpServer
from greenroom.tools.mcp.session import Session, SessionExpired
from greenroom.tools.mcp.tenants import TenantSessions
from greenroom.tools.tool import Tool, ToolError

if TYPE_CHECKING:
    import mcp_types

ReplaceTools = Callable[[Sequence[str], Sequence[Tool]], None]
"""Takes back the tools with these names, and offers those in their place."""


@dataclass(frozen=True, slots=True)
class McpStatus:
    """An McpStatus is the payload of `mcp.connected` and `mcp.disconnected`."""

    server: str
    tools: tuple[str, ...]
    reason: str = ""


class McpConnection(LoopActor):
    """An McpConnection lists one server's tools, and takes the calls to them.

    Losing its session is a crash, so reconnecting is the supervisor's restart. The tools stay on
    offer meanwhile, and a call waits for the next session. If the server is `per_tenant`, this
    session only lists, and calls go through the tenants' own.
    """

    def __init__(self, system: ActorSystem, server: McpServer, replace_tools: ReplaceTools) -> None:
        super().__init__(system, f"mcp:{server.name}")
        self.server = server
        self.has_connected = False
        self.problem = ""
        """Why the last session ended."""
        self.first_try_over = asyncio.Event()
        self._replace_tools = replace_tools
        self._names: tuple[str, ...] = ()
        self._ready: Session | None = None
        self._became_ready = asyncio.Event()
        self._tenants = TenantSessions(system, server)

    def on_start(self) -> None:
        seconds = self.server.connect_timeout
        scope = Scope(self.server.list_as)
        self._session = Session(self.server, self.system.clock, scope, self._offer)
        give_up = partial(self._session.end, f"it did not answer within {seconds:g} s")
        self._deadline = self.system.clock.call_later(seconds, give_up)
        self._task = self.system.start_task(self._run())

    def wind_down(self, exit: Exit) -> Awaitable[object]:
        self._session.end("it was stopped")
        self._replace_tools(self._names, ())
        return asyncio.gather(self._task, self._tenants.close())

    async def _run(self) -> None:
        try:
            reason = await self._session.run()
        finally:
            self._deadline.cancel()
            self.first_try_over.set()
        has_changed = self._ready is not None or reason != self.problem
        self._ready, self.problem = None, reason
        if self.phase == "running":
            if has_changed:
                logger(server=self.server.name).warning("no MCP connection", reason=reason)
                self._announce("mcp.disconnected", reason)
            self.exit(Exit(self.id, "crashed", reason))

    def _offer(self, listed: Sequence["mcp_types.Tool"]) -> None:
        if self._session.end_reason is not None:
            return
        names = tool_names(self.server, (each.name for each in listed))
        tools = {each.name: self._tool(names[each.name], each) for each in listed}
        self._replace_tools(self._names, [*tools.values()])
        self._names = tuple(names.values())
        self._deadline.cancel()
        self._ready, self.has_connected = self._session, True
        self._became_ready.set()
        self.first_try_over.set()
        self._announce("mcp.connected")

    def _tool(self, name: str, listed: "mcp_types.Tool") -> Tool:
        hints = listed.annotations
        return Tool(
            name=name,
            description=listed.description or listed.title or "",
            # Some providers refuse an object that has no `properties`.
            parameters={"type": "object", "properties": {}, **listed.input_schema},
            handler=partial(self._call, listed),
            timeout=self.server.timeout,
            approval=self.server.approval,
            idempotent=bool(hints and (hints.read_only_hint or hints.idempotent_hint)),
        )

    async def _call(
        self, tool: "mcp_types.Tool", arguments: dict[str, Any], context: ToolContext[Any]
    ) -> object:
        async def attempt() -> object:
            if not self.server.per_tenant:
                return await (await self._open_session()).call(tool, arguments)
            async with self._tenants.session(context.scope) as session:
                return await session.call(tool, arguments)

        try:
            return await attempt()
        except SessionExpired:
            return await attempt()

    async def _open_session(self) -> Session:
        try:
            async with self.system.clock.timeout(self.server.connect_timeout):
                while self._ready is None or self._ready.end_reason is not None:
                    self._became_ready.clear()
                    await self._became_ready.wait()
        except TimeoutError:
            message = f"The server {self.server.name!r} cannot be reached. The call did not run."
            raise ToolError(message) from None
        return self._ready

    def _announce(self, signal_type: str, reason: str = "") -> None:
        status = McpStatus(self.server.name, self._names, reason)
        self.system.bus.announce(signal_type, status, source=self.id)


def tool_names(server: McpServer, listed: Iterable[str]) -> dict[str, str]:
    """A valid and distinct name for each tool, which does not depend on the list's order."""
    written = {name: server.prefix + name for name in listed}
    uses = Counter(map(valid_name, written.values()))

    def ours(name: str) -> str:
        valid = valid_name(name)
        is_free = valid == name or uses[valid] == 1
        return valid if is_free and len(valid) <= MAX_TOOL_NAME else marked_name(name)

    return {theirs: ours(name) for theirs, name in written.items()}
