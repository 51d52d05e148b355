"""This module sets up the SDK's stdio and streamable HTTP transports for one server."""

import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from greenroom.tools.mcp.server import McpServer

_NO_SUCH_SESSION = re.compile(rb"session|not initialized", re.IGNORECASE)


@asynccontextmanager
async def transport(server: McpServer, on_end: Callable[[str], None]) -> AsyncIterator[Any]:
    """`on_end` hears at once when the server exits or turns us away, even between calls."""
    if server.url:
        assert not callable(server.headers)
        assert not callable(server.auth)

        async def notice_refusal(response: httpx2.Response) -> None:
            # To an OAuth provider, a 401 is the first step of getting a token.
            if response.status_code == httpx2.codes.UNAUTHORIZED and server.auth is None:
                on_end("it answered 401 Unauthorized; check `headers`")

        async with (
            httpx2.AsyncClient(
                headers=server.headers,
                auth=server.auth,
                timeout=None,  # Deadlines run on the runtime's clock.
                event_hooks={"response": [notice_refusal, _correct_stale_session]},
            ) as http,
            streamable_http_client(server.url, http_client=http) as streams,
        ):
            yield streams
    else:
        assert server.command is not None
        parameters = StdioServerParameters(
            command=server.command,
            args=[os.fspath(argument) for argument in server.args],
            env=dict(server.env),  # The SDK adds a short list of harmless variables.
            cwd=None if server.cwd is None else Path(server.cwd),
        )
        # `sys.stderr` may have been replaced by something that a process cannot inherit.
        async with stdio_client(parameters, sys.__stderr__ or sys.stderr) as (reader, writer):
            yield _EndReporter(reader, on_end), writer


async def _correct_stale_session(response: httpx2.Response) -> None:
    """The protocol says 404 for an unknown session, but the official examples answer 400."""
    if (
        response.status_code == httpx2.codes.BAD_REQUEST
        and "mcp-session-id" in response.request.headers
        and _NO_SUCH_SESSION.search(await response.aread())
    ):
        response.status_code = httpx2.codes.NOT_FOUND


class _EndReporter:
    """This stream reports its end, which the SDK would mention only at the next call."""

    def __init__(self, stream: Any, on_end: Callable[[str], None]) -> None:
        self._stream = stream
        self._on_end = on_end
        self.receive, self.aclose = stream.receive, stream.aclose

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._stream)
        except StopAsyncIteration:
            self._on_end("its process ended")
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
