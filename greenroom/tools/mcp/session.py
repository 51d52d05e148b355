"""This module runs one session with an MCP server, from its opening to its end."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from greenroom.base.attachments import VIEWABLE_TYPES, Attachment, File, Image
from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput, LimitReached, summarise
from greenroom.base.extras import needs_extra
from greenroom.base.scope import Scope
from greenroom.tools.mcp.server import McpServer
from greenroom.tools.results import result_text
from greenroom.tools.tool import ToolError

with needs_extra("mcp"):
    import anyio
    import mcp_types as types
    from mcp import Client
    from mcp.client.oauth import OAuthError
    from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

    from greenroom.tools.mcp import resources
    from greenroom.tools.mcp.transports import transport

MAX_PAGES = 1000
MAX_TOOLS = 10_000

_SECONDS_BETWEEN_LISTENS = 10.0


class SessionExpired(ToolError):
    """The server has forgotten the session, so it did not run the call."""


class Session:
    """A Session is one conversation with a server, with the credentials of one scope.

    With `on_listed`, it lists the server's tools, and again whenever they change.
    """

    def __init__(
        self,
        server: McpServer,
        clock: Clock,
        scope: Scope,
        on_listed: Callable[[Sequence[types.Tool]], None] | None = None,
    ) -> None:
        self.opened = asyncio.Event()
        """Set once it is ready for calls, or has ended."""
        self.end_reason: str | None = None
        """Why it has ended, or is about to."""
        self._server = server
        self._clock = clock
        self._scope = scope
        self._on_listed = on_listed
        self._list_changed = asyncio.Event()
        self._cancel_scope: anyio.CancelScope | None = None

    async def run(self) -> str:
        """Keep the session open, and return why it ended. The SDK needs this all in one task."""
        try:
            # Unlike a task's cancel, this one lets the SDK finish ending the server's process.
            with anyio.CancelScope() as self._cancel_scope:
                if self.end_reason is None:
                    await self._serve()
        except Exception as error:
            self.end(self._server.redact(_cause(error)))
        assert self.end_reason is not None
        return self.end_reason

    def end(self, reason: str) -> None:
        self.end_reason = self.end_reason or reason
        self.opened.set()
        if self._cancel_scope is not None:
            self._cancel_scope.cancel()

    async def call(self, tool: types.Tool, arguments: dict[str, Any]) -> str:
        try:
            if isinstance(tool, resources.ResourceTool):
                result = await resources.call(self._client, tool, arguments)
            else:
                result = await self._client.call_tool(tool.name, arguments)
        except OAuthError as error:
            raise ToolError(f"{_cause(error)}. The call did not run.") from None
        except SessionNotFoundError:
            self.end("it forgot the session")
            raise SessionExpired("The server ended the session. The call did not run.") from None
        except ConnectionClosedError:
            self.end("the connection closed")
            lost = f"The connection was lost: {self.end_reason}."
            raise ToolError(f"{lost} The call may or may not have run.") from None
        except MCPError as error:
            raise ToolError(self._server.redact(error.message)) from None
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def _serve(self) -> None:
        self._server = await self._server.resolve("headers", self._scope)
        self._server = await self._server.resolve("auth", self._scope)
        client = Client(
            transport(self._server, self.end),
            message_handler=self._on_message,
            cache=None,
            validate_tool_results=False,  # The model reads the text, whatever its shape.
        )
        async with client as self._client, anyio.create_task_group() as listening:
            self.opened.set()
            if self._on_listed is None:
                return await anyio.sleep_forever()
            offer = client.server_capabilities.tools
            if offer is not None and offer.list_changed:
                listening.start_soon(self._listen)
            known = None
            while True:
                self._list_changed.clear()
                if (listed := await self._callable_tools()) != known:
                    self._on_listed(known := listed)
                await self._list_changed.wait()

    async def _callable_tools(self) -> list[types.Tool]:
        listed = [] if self._client.server_capabilities.tools is None else await self._list_tools()
        if await self._has_resources():
            taken = {tool.name for tool in listed}
            listed += (each for each in (resources.LIST, resources.READ) if each.name not in taken)
        # Such a tool can only be started as a task, which the SDK's client cannot do.
        return [t for t in listed if not t.execution or t.execution.task_support != "required"]

    async def _has_resources(self) -> bool:
        """Many servers declare resources and have none, though another tenant may have some."""
        if self._client.server_capabilities.resources is None:
            return False
        with suppress(MCPError):
            return self._server.per_tenant or bool(await resources.listing(self._client))
        return False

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
        changes = types.ToolListChangedNotification | types.ResourceListChangedNotification
        if isinstance(message, changes):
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
    if isinstance(error, OAuthError):  # Its text may quote the authorization server.
        return f"Authorization failed ({type(error).__name__}, {error.reason})"
    return str(error) if isinstance(error, InvalidInput) else summarise(error)


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    parts = list(map(_part, result.content))
    if all(isinstance(part, str) for part in parts):
        return "\n".join(map(str, parts)) or "[No output.]"
    return result_text(parts)


def _part(block: types.ContentBlock) -> str | Attachment:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink() as link:
            return f"[{link.name}]({link.uri})"
        case types.ImageContent(data=data, mime_type=kind) if kind in VIEWABLE_TYPES:
            return Image(f"data:{kind};base64,{''.join(data.split())}")
        case types.EmbeddedResource(
            resource=types.BlobResourceContents(blob=data, mime_type=str(kind), uri=uri)
        ) if kind in VIEWABLE_TYPES:
            name = str(uri).rpartition("/")[2] or None
            return File(f"data:{kind};base64,{''.join(data.split())}", kind, name)
        case _:
            shown = "only text, images and PDFs can be shown"
            return f"[A result of type {block.type} was left out: {shown}.]"
