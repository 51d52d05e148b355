"""This module runs one session with an MCP server, from its opening to its end."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from greenroom.base.clock import Clock
from greenroom.base.errors import LimitReached, summarise
from greenroom.base.extras import needs_extra
from greenroom.tools.mcp.server import McpServer
from greenroom.tools.tool import ToolError

with needs_extra("mcp"):
    import anyio
    import mcp_types as types
    from mcp import Client
    from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

    from greenroom.tools.mcp.transports import transport

MAX_PAGES = 1000
MAX_TOOLS = 10_000

_SECONDS_BETWEEN_LISTENS = 10.0


class SessionExpired(ToolError):
    """The server has forgotten the session, so it did not run the call."""


class Session:
    def __init__(
        self, server: McpServer, clock: Clock, on_listed: Callable[[Sequence[types.Tool]], None]
    ) -> None:
        self.end_reason: str | None = None
        """Why it has ended, or is about to."""
        self._server = server
        self._clock = clock
        self._on_listed = on_listed
        self._list_changed = asyncio.Event()
        self._scope: anyio.CancelScope | None = None

    async def run(self) -> str:
        """Keep the session open, and return why it ended. The SDK needs this all in one task."""
        try:
            # Unlike a task's cancel, this one lets the SDK finish ending the server's process.
            with anyio.CancelScope() as self._scope:
                if self.end_reason is None:
                    await self._serve()
        except Exception as error:
            self.end(self._server.redact(_cause(error)))
        assert self.end_reason is not None
        return self.end_reason

    def end(self, reason: str) -> None:
        self.end_reason = self.end_reason or reason
        if self._scope is not None:
            self._scope.cancel()

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            result = await self._client.call_tool(name, arguments)
        except SessionNotFoundError:
            self.end("it forgot the session")
            raise SessionExpired("The server ended the session. The call did not run.") from None
        except ConnectionClosedError:
            self.end("the connection closed")
            raise ToolError("The connection was lost. The call may or may not have run.") from None
        except MCPError as error:
            raise ToolError(self._server.redact(error.message)) from None
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def _serve(self) -> None:
        client = Client(
            transport(self._server, self.end),
            message_handler=self._on_message,
            cache=None,
            validate_tool_results=False,  # The model reads the text, whatever its shape.
        )
        async with client as self._client, anyio.create_task_group() as listening:
            offer = client.server_capabilities.tools
            if offer is not None and offer.list_changed:
                listening.start_soon(self._listen)
            known = None
            while True:
                self._list_changed.clear()
                if (listed := [] if offer is None else await self._list_tools()) != known:
                    self._on_listed(known := listed)
                await self._list_changed.wait()

    async def _list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
        raise LimitReached(f"its list passes the limit of {MAX_TOOLS:,} tools or {MAX_PAGES} pages")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._list_changed.set()

    async def _listen(self) -> None:
        """Servers of the 2026 protocol tell of changes only while they are asked to."""
        with suppress(ListenNotSupportedError, MCPError):
            while True:
                with suppress(SubscriptionLost):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._list_changed.set()  # For what changed while nobody listened.
                        async for _ in changes:
                            self._list_changed.set()
                self._list_changed.set()  # If the server has gone, listing will find that out.
                await self._clock.sleep(_SECONDS_BETWEEN_LISTENS)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return summarise(error)


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content)) or "[No output.]"


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink() as link:
            return f"[{link.name}]({link.uri})"
        case _:
            return f"[A result of type {block.type} was left out: only text can be shown.]"
