"""This module keeps one MCP session for each tenant that is using a server."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from greenroom.actors.system import ActorSystem
from greenroom.base.clock import Timer
from greenroom.base.errors import InvalidInput
from greenroom.base.scope import Scope
from greenroom.tools.mcp.server import McpServer
from greenroom.tools.mcp.session import Session
from greenroom.tools.tool import ToolError


@dataclass(slots=True, eq=False)
class _Entry:
    """This is one open session, and the calls that are using it."""

    session: Session
    calls: int = 0
    idle_timer: Timer | None = None


class TenantSessions:
    """TenantSessions opens a session at a tenant's first call, and closes it when it is idle.

    Calls share a session only if their tenant and their headers are the same. A lost session is
    not restarted: the next call opens another.
    """

    def __init__(self, system: ActorSystem, server: McpServer) -> None:
        self._system = system
        self._server = server
        self._entries: dict[Hashable, _Entry] = {}
        """The least recently used comes first."""
        self._running: dict[Session, asyncio.Task[None]] = {}
        """Sessions that are closing are here too, and count towards the limit."""
        self._changed = asyncio.Event()
        self._is_closed = False

    @asynccontextmanager
    async def session(self, scope: Scope) -> AsyncIterator[Session]:
        """Lend the scope's session for one call, or raise `ToolError`."""
        clock, entry = self._system.clock, None
        try:
            try:
                async with clock.timeout(self._server.connect_timeout):
                    entry = await self._take(
                        await self._server.resolve("headers", scope), scope.tenant
                    )
                    await entry.session.opened.wait()
                problem = entry.session.end_reason
            except TimeoutError:
                problem = f"no connection within {self._server.connect_timeout:g} s"
            except InvalidInput as error:
                problem = str(error)
            if entry is None or problem:
                name = self._server.name
                raise ToolError(f"The server {name!r} cannot be reached: {problem}. Nothing ran.")
            yield entry.session
        finally:
            if entry is not None:
                self._release(entry)

    async def close(self) -> None:
        self._is_closed = True
        for session in self._running:
            session.end("it was stopped")
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _take(self, server: McpServer, tenant: str) -> _Entry:
        assert not callable(server.headers)
        key = (tenant, frozenset(server.headers.items()))
        while (entry := self._entries.get(key)) is None or entry.session.end_reason:
            if self._is_closed:
                raise InvalidInput("the runtime is closing")
            if len(self._running) < server.max_connections:
                self._open(key, server, tenant)
            else:
                self._make_room()
                self._changed.clear()
                await self._changed.wait()
        self._entries[key] = self._entries.pop(key)
        entry.calls += 1
        if entry.idle_timer is not None:
            entry.idle_timer.cancel()
        return entry

    def _make_room(self) -> None:
        if not any(session.end_reason for session in self._running):
            idle = (entry for entry in self._entries.values() if not entry.calls)
            if (oldest := next(idle, None)) is not None:
                oldest.session.end("another tenant needed its place")

    def _open(self, key: Hashable, server: McpServer, tenant: str) -> None:
        session = Session(server, self._system.clock, Scope(tenant))
        entry = self._entries[key] = _Entry(session)
        # It outlives this call, so it must not keep the call's context variables.
        self._running[session] = Context().run(self._system.start_task, self._run(key, entry))

    async def _run(self, key: Hashable, entry: _Entry) -> None:
        try:
            await entry.session.run()
        finally:
            del self._running[entry.session]
            if self._entries.get(key) is entry:
                del self._entries[key]
            if entry.idle_timer is not None:
                entry.idle_timer.cancel()
            self._changed.set()

    def _release(self, entry: _Entry) -> None:
        entry.calls -= 1
        if entry.calls or entry.session.end_reason:
            return
        if not entry.session.opened.is_set():
            entry.session.end("nobody waits for it")
        else:
            end = partial(entry.session.end, "it was idle")
            entry.idle_timer = self._system.clock.call_later(self._server.idle_timeout, end)
        self._changed.set()
