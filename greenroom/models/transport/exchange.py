"""One HTTP exchange through the openai client. Slow to import, so it is loaded on first use."""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import aiohttp
import httpx2
import openai
from aiohttp.http import HttpProcessingError

from greenroom.base.clock import Clock
from greenroom.base.errors import summarise
from greenroom.models.endpoint import OPENAI_URL, Endpoint
from greenroom.models.failures import Failure, read_retry_after, refusal
from greenroom.models.protocols.chat import ReplyBuilder
from greenroom.models.transport.http import AiohttpClient, body_of
from greenroom.models.transport.sse import EventSplitter
from greenroom.models.transport.watchdog import Watchdog

_NETWORK_ERRORS = (openai.APIConnectionError, aiohttp.ClientError, HttpProcessingError, OSError)
_MAX_ERROR_BYTES = 64 * 1024
_LINGER = 1.0  # A connection can be used again only if its response is read to the very end.
_NOT_SENT = dict.fromkeys(
    ("authorization", "x-stainless-read-timeout", "x-stainless-retry-count"), openai.omit
)
_Unparsed = openai.AsyncStream[Any]


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The stock ones include the host's organisation, project and OPENAI_CUSTOM_HEADERS.
        return {"content-type": "application/json", "user-agent": "greenroom"}


class Transport:
    """One client serves every endpoint and tenant, so it holds no key and keeps no cookie."""

    def __init__(self, clock: Clock) -> None:
        """Reads certificates from disk: call it off the event loop, and `open` on it."""
        self._clock = clock
        self._watchdogs: set[Watchdog] = set()
        self._http = AiohttpClient(self._raise_refusal)
        self._client = _Client(
            api_key="",
            admin_api_key="",
            base_url=OPENAI_URL,  # Unused: each request has a whole URL.
            http_client=self._http,
            max_retries=0,
        )

    def open(self) -> None:
        self._http.open()

    async def close(self) -> None:
        # Closing a session does not wake those who are reading from it.
        for watchdog in self._watchdogs:
            watchdog.trip("the gateway was closed")
        await self._client.close()

    async def exchange(
        self,
        endpoint: Endpoint,
        headers: dict[str, Any],
        body: bytes,
        builder: ReplyBuilder,
        *,
        streamed: bool,
    ) -> None:
        """Send `body` and feed the response to `builder`, or raise `Failure`."""
        watchdog = Watchdog(self._clock, endpoint.timeout)
        self._watchdogs.add(watchdog)
        try:
            async with watchdog, await self._post(endpoint, headers, body) as response:
                if _has_events(response, streamed):
                    await _read_events(response, endpoint, builder, watchdog)
                else:
                    builder.add(await _read_whole(response, endpoint.max_response_bytes))
        except aiohttp.ClientHttpProxyError as error:
            kind = "bad_proxy" if error.status in (401, 403, 407) else "connection_failed"
            raise Failure(kind, f"the proxy refused a tunnel with HTTP {error.status}") from None
        except _NETWORK_ERRORS as error:
            if not builder.is_whole:
                raise Failure("connection_failed", summarise(error.__cause__ or error)) from None
        except Failure as failure:
            if not (builder.is_whole and failure.kind == "model_timeout"):
                raise
        finally:
            self._watchdogs.discard(watchdog)

    async def _post(
        self, endpoint: Endpoint, headers: dict[str, Any], body: bytes
    ) -> aiohttp.ClientResponse:
        response = await self._client.post(
            f"{endpoint.base_url}/chat/completions",
            content=body,
            # These are given because the client would copy or make up a default for each.
            options={
                "headers": {**_NOT_SENT, **headers},
                "idempotency_key": "",
                "max_retries": 0,
                "params": {},
                "security": {},
                "timeout": None,
            },
            cast_to=httpx2.Response,
            stream=True,
            stream_cls=_Unparsed,
        )
        assert isinstance(response, httpx2.Response)
        return body_of(response)

    async def _raise_refusal(self, response: aiohttp.ClientResponse) -> None:
        """Runs before the openai client sees an error, whose body it would read without limit."""
        if response.status < 300:
            return
        if response.status < 400:
            target = response.headers.get("location", "")
            raise Failure("bad_request", f"redirected to {target!r}; check base_url")
        body = bytearray()
        with suppress(*_NETWORK_ERRORS):
            while chunk := await response.content.readany():
                body += chunk
                if len(body) > _MAX_ERROR_BYTES:
                    break
        wait = read_retry_after(response.headers, self._clock.now())
        raise refusal(response.status, body.decode(errors="replace"), wait)


def _has_events(response: aiohttp.ClientResponse, streamed: bool) -> bool:
    """Some servers ignore `stream`, and some label their events as plain text."""
    kind = response.headers.get("content-type", "").lower()
    return "event-stream" in kind or (streamed and "json" not in kind and "html" not in kind)


async def _read_whole(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body).removeprefix(BOM_UTF8)


async def _read_events(
    response: aiohttp.ClientResponse, endpoint: Endpoint, builder: ReplyBuilder, watchdog: Watchdog
) -> None:
    splitter, size = EventSplitter(), 0
    watchdog.allow_silence(endpoint.stall_timeout)
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > endpoint.max_response_bytes:
            raise _too_large(endpoint.max_response_bytes)
        if not builder.done:
            watchdog.note_data()
            builder.add_events(splitter.feed(chunk))
            if builder.done:
                watchdog.allow_silence(_LINGER)
    builder.add_events(splitter.finish())
    if not (builder.done or builder.finish_reason):
        raise Failure("connection_failed", "the stream ended before the reply did")


def _too_large(limit: int) -> Failure:
    return Failure("response_too_large", f"the response is over max_response_bytes={limit}")
